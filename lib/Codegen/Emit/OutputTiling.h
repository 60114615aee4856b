//===- OutputTiling.h - Which outputs a thread has --------------*- C++ -*-===//

#ifndef TENON_CODEGEN_EMIT_OUTPUTTILING_H
#define TENON_CODEGEN_EMIT_OUTPUTTILING_H

#include "Emit/Evaluator.h"

namespace tenon {

/// Cuts parallel axes into numbered tiles, each with the same number of slots.
/// In both numberings the last axis varies fastest.
///
/// A tile may stick out of the space, and a block may have more tiles than
/// exist. Such slots are located at a real output, so that their loads need no
/// branch; only their stores must ask `contains`.
class OutputTiling {
public:
  OutputTiling(Evaluator &values, llvm::ArrayRef<AxisId> axes);

  /// Gives a tile `count` positions along `axis`, `spacing` apart. With count 2
  /// and spacing 3, the tiles are {0, 3}, {1, 4}, {2, 5}, {6, 9}, ...
  void tile(AxisId axis, int count, int spacing = 1);
  /// Has each tile followed by the next along the last axis, in the same block.
  /// For that, the axis and each block end with a *helper*, which has no
  /// outputs.
  void addHelpers() { cuts.back().helpers = 1; }
  int countHelpers() const { return cuts.back().helpers; }
  /// The blocks that it takes, if each has `tilesPerBlock` tiles.
  mlir::AffineExpr distribute(int tilesPerBlock);

  mlir::AffineExpr getNumTiles() const;
  int getNumSlots() const;

  Point locate(Int tile, Int slot) const;
  /// The points of all slots.
  llvm::SmallVector<Point> locate(Int tile) const;
  mlir::Value contains(Int tile, Int slot) const;

private:
  struct Cut {
    AxisId axis;
    Size size;
    int count = 1, spacing = 1, helpers = 0;

    bool isRagged() const {
      return helpers > 0 || !size.isMultipleOf(int64_t{count} * spacing);
    }
  };

  mlir::AffineExpr countTiles(const Cut &cut) const;
  /// Calls `visit` with each cut, the tile's first position on it, and which of
  /// the tile's positions the slot has.
  void decode(Int tile, Int slot,
              llvm::function_ref<void(const Cut &, Int, Int)> visit) const;

  KernelBuilder &k;
  Evaluator &values;
  llvm::SmallVector<Cut> cuts;
  bool hasSpareTiles = false;
};

} // namespace tenon

#endif // TENON_CODEGEN_EMIT_OUTPUTTILING_H
