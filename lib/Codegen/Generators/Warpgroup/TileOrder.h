//===- TileOrder.h - Which tiles a block takes ------------------*- C++ -*-===//
//
// There is at most one block for each multiprocessor. The clusters take turns
// at patches, which have a tile for each of their blocks.
//
// The copy engine is slow to fill lines past an edge, so the last tile down is
// loaded from higher up, by whole warps. Those warps that then repeat rows of
// the tile above take the places past the edge, where nothing is stored:
//
//   150 rows in tiles of 64    warp            0     1     2     3
//                              loads from     96   112   128   144
//                              stores from   160   176   128   144
//
//===----------------------------------------------------------------------===//

#ifndef TENON_CODEGEN_GENERATORS_WARPGROUP_TILEORDER_H
#define TENON_CODEGEN_GENERATORS_WARPGROUP_TILEORDER_H

#include "Generators/Warpgroup/Instructions.h"
#include "Tile/SplitK.h"

namespace tenon::hopper {

/// One split of one tile of the result.
struct Tile {
  BatchIndex matrix;
  Int top, left; ///< These may lie past the end.
  Int loadedTop;
  Int split, firstSlab, endSlab;
};

class TileOrder {
public:
  /// Sets the grid, of blocks of `threads`.
  TileOrder(Evaluator &values, const ProductAxes &axes, const ProductSink &sink,
            WarpgroupScheduleAttr schedule, int threads);

  /// This block's place in its cluster.
  Int getRow() const { return getRank() % schedule.getClusterM(); }
  Int getColumn() const { return getRank() / schedule.getClusterM(); }
  int getClusterSize() const {
    return schedule.getClusterM() * schedule.getClusterN();
  }

  /// Loops over this block's tiles. `body` also gets how many tiles and how
  /// many slabs the block had before. Returns how many slabs it has in all.
  Int forEach(llvm::function_ref<void(const Tile &, Int nth, Int slabsBefore)>
                  body) const;
  /// Emits the tile's position here, and not where it is first used.
  Tile place(Tile tile) const;

private:
  Int getRank() const { return k.block() % getClusterSize(); }
  Int lift(Int top) const;
  Tile locate(Int patch) const;

  KernelBuilder &k;
  Evaluator &values;
  const ProductAxes &axes;
  const ProductSink &sink;
  WarpgroupScheduleAttr schedule;
  /// The patches down and across a matrix, those in all, and their takers.
  mlir::AffineExpr down, across, patches, clusters;
};

} // namespace tenon::hopper

#endif // TENON_CODEGEN_GENERATORS_WARPGROUP_TILEORDER_H
