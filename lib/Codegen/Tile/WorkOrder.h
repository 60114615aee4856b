//===- WorkOrder.h - Which tiles a block takes ------------------*- C++ -*-===//
//
// A *worker*, which is a block or a cluster, may stay and take a tile of each
// wave. The last wave seldom has a tile for all. Its slabs can instead be
// shared out, as in stream-K: each tile is cut into equal *heads* and a shorter
// *tail*, and the workers that have no head take several tails. With four
// tiles, A to D, and six workers:
//
//   worker 0    A A A A A A A A       worker 4    a a a a c c c c
//   worker 1    B B B B B B B B       worker 5    b b b b d d d d
//   worker 2    C C C C C C C C
//   worker 3    D D D D D D D D
//
// Unlike equal stretches of all slabs in a row, that keeps tiles which share an
// operand at the same step of it, so L2 serves them as one.
//
//===----------------------------------------------------------------------===//

#ifndef TENON_CODEGEN_TILE_WORKORDER_H
#define TENON_CODEGEN_TILE_WORKORDER_H

#include "Emit/KernelBuilder.h"
#include "Tile/Product.h"

namespace tenon {

struct TileIndex {
  Int matrix;
  PerSide<Int> position;
};

/// Where the `nth` tile is, in matrices of `count` tiles each. Each `band` rows
/// are walked column by column, so tiles that run together are a compact patch,
/// and share their operands. If it `isPassed`, the code does not depend on it.
TileIndex locateTile(KernelBuilder &k, Int nth, bool hasSeveralMatrices,
                     PerSide<mlir::AffineExpr> count, int band,
                     bool isPassed = false);

/// How the tiles of the last wave are cut, in numbers of a model or a kernel.
template <typename Number>
struct LastWave {
  /// The wave has so many `tiles` of so many `slabs`. Handing over a piece
  /// takes as long as `handover` slabs.
  template <typename Min>
  LastWave(Number tiles, Number slabs, Number workers, int sharers,
           int handover, Min min) {
    Number zero = workers * 0, one = zero + 1;
    heads = min(min(workers / tiles, zero + (sharers - 1)), slabs);
    helpers = min(workers - heads * tiles, tiles);
    Number some = min(helpers, one), divisor = helpers + 1 - some;
    // All heads together are so many times as long as a tail and its handover.
    Number ratio = heads * ((tiles + divisor - 1) / divisor);
    tail = some * ((slabs - min(ratio * handover, slabs)) / (ratio + 1));
  }

  Number heads;   ///< Of a tile.
  Number helpers; ///< The workers that take tails.
  Number tail;    ///< Its slabs. With none, there are only heads.
};

/// A worker's time at one tile.
struct Turn {
  Int tile;
  Int firstSlab, endSlab;
  /// Of the last wave: the tile's number in that, and its pieces.
  Int late, piece, pieces;
};

class Waves {
public:
  /// Up to `resident` workers take turns at `tiles`, and up to `sharers` of
  /// them at the `slabs` of one in the last wave. This is the `worker`th.
  Waves(KernelBuilder &k, mlir::AffineExpr tiles, mlir::AffineExpr slabs,
        int resident, int sharers, int handover, Int worker);

  mlir::AffineExpr countWorkers() const { return workers; }
  /// The tiles of the last wave, and a bound on their pieces.
  mlir::AffineExpr countLateTiles() const { return lateTiles; }
  mlir::AffineExpr boundPieces() const { return workers + lateTiles; }

  /// Loops over this worker's turns, and carries `values` through `body`.
  Values forEach(
      mlir::ValueRange values,
      llvm::function_ref<Values(const Turn &, mlir::ValueRange)> body) const;

private:
  KernelBuilder &k;
  mlir::AffineExpr workers, lateTiles;
  Int worker, slabs;
  /// The worker counts from its own number, by waves, up to `end`.
  Int lateStart, end;
  /// Its first turn in the last wave, and the tiles from one to the next.
  std::optional<Turn> late;
  Int lateStep;
};

} // namespace tenon

#endif // TENON_CODEGEN_TILE_WORKORDER_H
