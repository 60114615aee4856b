//===- Route.h - Which tiles a subgroup visits ------------------*- C++ -*-===//
//
// The slices of all splits take the tiles in turn, which shares out a cache
// however little of it is used. In a batch-invariant program they take whole
// strands in turn. The second of 16 slices then has these tiles of 70:
//
//   position   0   1   2   3   4   5
//   tile       1  33  65  17  49  (81, which is none)
//
// With a mask, the lanes first look at up to 32 positions side by side, so that
// only the tiles in which some key counts need be visited.
//
//===----------------------------------------------------------------------===//

#ifndef TENON_CODEGEN_GENERATORS_ATTENTION_ROUTE_H
#define TENON_CODEGEN_GENERATORS_ATTENTION_ROUTE_H

#include "Generators/Attention/Block.h"

namespace tenon::attention {

/// A bit for each of some positions.
struct Survey {
  mlir::Value haveLive;
  /// Those that are not plain. Null if it would not pay to tell them apart.
  mlir::Value haveMasked;
};

class Route {
public:
  explicit Route(const Station &at);

  /// This subgroup's first tile, and so its first strand. It may be none.
  Int getFirstTile() const { return first; }
  Int getTile(Int position) const;
  /// Whether a position before `end` has a tile.
  mlir::Value hasTile(Int position) const;
  /// The keys of `tile`, or of the last if there is no such.
  Span getKeysNear(Int tile) const {
    return at.getKeys(k.min(tile, tiles - 1));
  }

  /// Whether any tile may not be plain.
  bool mayHide() const { return problem.mask || !at.getKeys(first).isWhole; }

  /// The positions that a survey covers.
  int countSurveyed() const { return surveyed; }
  Survey survey(Int from) const;

  Int begin, end, stride; ///< Of the positions.

private:
  Survey scan(Int from) const;
  llvm::SmallVector<Point> probe(Int tile) const;

  const Station &at;
  KernelBuilder &k;
  const Problem &problem;
  Int first, tiles;
  std::optional<Int> turns; ///< Of a strand, if the route is not by tiles.
  /// Whether a row's keys are masked from some key on, or up to one.
  bool hasEdge;
  int alike; ///< The rows in turn that are masked alike.
  int scanned, surveyed;
};

} // namespace tenon::attention

#endif // TENON_CODEGEN_GENERATORS_ATTENTION_ROUTE_H
