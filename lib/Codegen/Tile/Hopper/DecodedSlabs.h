//===- DecodedSlabs.h - Packed weights on their way to a stage --*- C++ -*-===//
//
// The copy engine cannot decode, so threads fill the lines of a packed factor.
// Each loads the words of a few pieces, one slab ahead, and stores what they
// decode to. The multipliers then find what a bulk copy would have left.
//
//===----------------------------------------------------------------------===//

#ifndef TENON_CODEGEN_TILE_HOPPER_DECODEDSLABS_H
#define TENON_CODEGEN_TILE_HOPPER_DECODEDSLABS_H

#include "Tile/Decoder.h"
#include "Tile/Hopper/BulkFeed.h"
#include "Tile/Span.h"

namespace tenon::hopper {

class DecodedSlabs {
public:
  /// So many neighbouring `warps` share a slab of `extent` of the `side`.
  DecodedSlabs(Evaluator &values, const Product &product, const BulkFeed &feed,
               int extent, int warps, Point batch, Span side);

  /// Issues this thread's loads of `slab`.
  Values fetch(Int slab);
  /// Decodes those into the stage that starts so many `bytes` after `lines`.
  void stash(Int slab, mlir::ValueRange fetched, mlir::Value lines, Int bytes);

private:
  Span getSteps(Int slab) const;
  /// Those of each piece in turn.
  llvm::SmallVector<Point, 0> listPoints(const Span &steps) const;
  /// From a row of the side and a step, to a line and a place in it.
  Cell toLines(Cell cell) const;

  KernelBuilder &k;
  Evaluator &values;
  const Product &product;
  const BulkFeed &feed;
  int extent;
  Point batch;
  Span side;
  Vector piece;
  FragmentLayout pieces; ///< Where a thread's start.
  std::vector<Decoder> decoders;
};

} // namespace tenon::hopper

#endif // TENON_CODEGEN_TILE_HOPPER_DECODEDSLABS_H
