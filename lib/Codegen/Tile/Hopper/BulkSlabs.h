//===- BulkSlabs.h - One factor's part of each stage ------------*- C++ -*-===//
//
// Lines along the steps form a single panel, and lines along the side one for
// each line's worth of it. Blocks of a cluster that need the same slab each
// load a share of every panel, for all of them.
//
//===----------------------------------------------------------------------===//

#ifndef TENON_CODEGEN_TILE_HOPPER_BULKSLABS_H
#define TENON_CODEGEN_TILE_HOPPER_BULKSLABS_H

#include "Tile/Hopper/Repack.h"

namespace tenon::hopper {

class BulkSlabs {
public:
  /// This block is the `nth` of `count`, whose ranks start at `first` and are
  /// `distance` apart.
  struct Loaders {
    int count;
    Int nth, first;
    int distance;
  };

  /// Each node has `extent` of its side. They lie one after another, as if they
  /// were one longer side.
  BulkSlabs(Evaluator &values, const Product &product, const BulkFeed &feed,
            llvm::ArrayRef<Repacked> repacked, int extent,
            const Loaders &loaders);

  int getStageBytes() const { return feed.countNodes() * extent * lineBytes; }
  void place(mlir::Value memory) { lines = memory; }
  mlir::Value getLines() const { return lines; }
  /// Those that the copy engine brings to a stage.
  mlir::AffineExpr countBytes() const;
  void prefetchMaps() const;

  /// Starts to load the slab from `step` on, of the side from `start`, into
  /// `stage`. If the product has a range, `matrix` is a window.
  void load(const BatchIndex &matrix, Int start, Int step, Int stage,
            mlir::Value barrier) const;
  /// The `quarter` of a stage's steps, for the side from `start`, which is a
  /// multiple of 64.
  GroupOperand read(Int stage, Int start, int quarter) const;

private:
  /// The lines of a panel that this block loads.
  mlir::AffineExpr getShare() const {
    return k.host(panelLines).floorDiv(loaders.count);
  }
  /// How much of the side a panel spans.
  int getPanelWidth() const { return feed.isAlongSteps ? extent : depth; }
  mlir::Value getLoaderMask() const;
  Values hold(Int bytes) const;

  KernelBuilder &k;
  const Product &product;
  const BulkFeed &feed;
  int depth, extent;
  Size panelLines;
  Loaders loaders;
  llvm::SmallVector<BulkTensor, 2> tensors;
  mlir::Value lines;
};

} // namespace tenon::hopper

#endif // TENON_CODEGEN_TILE_HOPPER_BULKSLABS_H
