//===- Prelude.h - A block reduces the rows of a factor ---------*- C++ -*-===//

#ifndef TENON_CODEGEN_EMIT_PRELUDE_H
#define TENON_CODEGEN_EMIT_PRELUDE_H

#include "Cost/Resources.h"
#include "Emit/BlockReduce.h"
#include "Fusion/Geometry.h"

namespace tenon {

/// How a block of `threads` shares the kernel's prelude: a team for each row.
class PreludeWalk {
public:
  PreludeWalk(const Fusion &fusion, const Target &target, int threads);

  /// Makes the totals known at every point, and has the first block write the
  /// prelude's results. What `meanwhile` loads travels while the block reduces.
  void emit(Evaluator &values, llvm::function_ref<void()> meanwhile) const;

  /// What the busiest unit does for the product.
  struct Load {
    double blocks, waves, rounds;
    /// Those of a thread at which a node that varies along the row differs.
    llvm::function_ref<double(const Node &)> countPoints;
  };
  /// Returns a thread's instructions for the factors that need the totals,
  /// whose issue slots it leaves to the caller.
  double count(Resources &resources, Pick pick, const Load &product) const;

private:
  double
  countInstructions(llvm::ArrayRef<NodeId> roots,
                    llvm::function_ref<double(const Node &)> countPoints) const;
  void shareAmongTeams(Evaluator &values, const Point &row) const;

  const Fusion &fusion;
  const Target &target;
  bool isOrdered;
  Teams teams;
  Vector vector;
  int unroll;
};

/// Emits the kernel's prelude, if it has one, and computes what follows from
/// its totals at `outputs`. The whole block must get here.
void emitPrelude(Evaluator &values, int threads, llvm::ArrayRef<Point> outputs,
                 llvm::function_ref<void()> meanwhile);

/// A bound on the shared memory that it takes.
int countPreludeBytes(const Fusion &fusion, const Target &target, int threads);

} // namespace tenon

#endif // TENON_CODEGEN_EMIT_PRELUDE_H
