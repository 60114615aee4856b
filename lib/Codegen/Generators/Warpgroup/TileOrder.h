//===- TileOrder.h - Which tiles a block takes ------------------*- C++ -*-===//
//
// There is at most one block for each multiprocessor. The clusters take turns
// at patches, which have a tile for each of their blocks.
//
// The copy engine is slow to fill lines past an edge, so the last tiles start
// earlier, and overlap others. Where no result may be stored twice, only the
// last tile down is loaded from higher up, by whole warps. Those that then
// repeat rows take the places past the edge, where nothing is stored:
//
//   150 rows in tiles of 64    warp            0     1     2     3
//                              loads from     96   112   128   144
//                              stores from   160   176   128   144
//
// The slabs of a range of steps end where it does. The first may start before
// it, and is then loaded from above the window at its first step.
//
//===----------------------------------------------------------------------===//

#ifndef TENON_CODEGEN_GENERATORS_WARPGROUP_TILEORDER_H
#define TENON_CODEGEN_GENERATORS_WARPGROUP_TILEORDER_H

#include "Generators/Warpgroup/BulkProduct.h"
#include "Tile/Hopper/Instructions.h"
#include "Tile/SplitK.h"
#include "Tile/WorkOrder.h"

namespace tenon::hopper {

/// One split or piece of one tile of the result.
struct Tile {
  Int countSlabs() const { return turn.endSlab - turn.firstSlab; }

  struct Range {
    Int first;  ///< Its first step.
    Int origin; ///< That of slab 0, which is no later.
  };

  Turn turn;
  BatchIndex matrix;
  Int top, left; ///< These may lie past the end.
  Int loadedTop;
  Int split;
  std::optional<Range> range;
};

class TileOrder {
public:
  /// Sets the grid, of blocks of `threads`.
  TileOrder(Evaluator &values, const BulkTiling &tiling,
            const ProductSink &sink, int threads);

  const Waves &getWaves() const { return waves; }
  /// This block's place in its cluster.
  Int getRank() const { return k.block() % tiling.getClusterSize(); }
  Int getRow() const { return getRank() % tiling.cluster[0]; }
  Int getColumn() const { return getRank() / tiling.cluster[0]; }

  /// Loops over this block's tiles. `body` also gets how many tiles and how
  /// many slabs the block had before. Returns how many slabs it has in all.
  Int forEach(llvm::function_ref<void(const Tile &, Int nth, Int slabsBefore)>
                  body) const;
  /// Emits the tile's position here, and not where it is first used.
  Tile place(Tile tile) const;
  /// The matrix that a slab is loaded from, and its first step in that.
  std::pair<BatchIndex, Int> locateSlab(const Tile &tile, Int slab) const;

private:
  mlir::AffineExpr countPatches(int side) const;
  /// Its matrix counts the splits too.
  TileIndex locatePatch(Int nth) const;
  Int pullBack(int side, Int start) const;
  /// Also gives `turn` its split's share of the range's slabs.
  Tile::Range shareRange(const Point &batch, Int split, Turn &turn) const;
  Tile locate(Turn turn) const;

  KernelBuilder &k;
  Evaluator &values;
  const BulkTiling &tiling;
  const Product &product;
  const ProductSink &sink;
  Waves waves;
};

} // namespace tenon::hopper

#endif // TENON_CODEGEN_GENERATORS_WARPGROUP_TILEORDER_H
