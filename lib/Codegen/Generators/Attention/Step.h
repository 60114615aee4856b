//===- Step.h - A subgroup's queries against one tile of keys ---*- C++ -*-===//
//
// A row's new mixture depends on its old one, its query and its live keys, and
// on nothing else. With no live key, it keeps its bits.
//
//===----------------------------------------------------------------------===//

#ifndef TENON_CODEGEN_GENERATORS_ATTENTION_STEP_H
#define TENON_CODEGEN_GENERATORS_ATTENTION_STEP_H

#include "Generators/Attention/Mixture.h"
#include "Generators/Attention/Reading.h"

namespace tenon::attention {

/// Mixtures are those of the tile's `rows`, with its `mixed` columns.
class Step {
public:
  /// Loads the queries.
  Step(const Station &at, Feed &feed);

  Mixtures getEmpty() const;
  /// Adds the tile with this `index` to `state`, or starts anew if that has no
  /// rows. A plain tile lies within the keys, and hides none from any row.
  Mixtures run(Int index, Mixtures state, bool isPlain);
  /// Adds up the lanes' parts of each sum, which ends the steps.
  Mixtures close(Mixtures state);

private:
  void assume(NodeId test, const Point &point);
  Values addPartners(Values own);
  Held findLive(const Span &keys,
                llvm::ArrayRef<llvm::SmallVector<Point>> points,
                std::optional<NodeId> mask);
  Values findLiveInAnyRow(const Held &areLive);
  Values weigh(Mixture &row, mlir::ValueRange scores, bool isNew);
  void addWeights(Mixtures &state, const Held &weights);
  void addValues(Held &sums, const Held &weights, const Values &areUsed);
  mlir::Value mayLeak(const Held &areLive);
  void addValuesByRow(Held &sums, const Held &weights, const Held &areLive);

  const Station &at;
  KernelBuilder &k;
  Evaluator &values;
  const Problem &problem;
  const Engine &engine;
  const Tile &tile;
  Feed &feed;
  llvm::SmallVector<Point> rows;
  Held queries;
};

} // namespace tenon::attention

#endif // TENON_CODEGEN_GENERATORS_ATTENTION_STEP_H
