//===- Splits.h - How many blocks share a reduction -------------*- C++ -*-===//
//
// A reduction with few tiles of outputs is split to fill the chip. If the tiles
// vary within a class, no one count does that, so a schedule may name the grid
// instead, and leave the count to planning. With `splits = 8, blocks = 132`:
//
//   tiles    12  16  20  24  32  80
//   splits    8   8   6   5   4   2
//
// The model and the emitters both take their count from here.
//
//===----------------------------------------------------------------------===//

#ifndef TENON_CODEGEN_EMIT_SPLITS_H
#define TENON_CODEGEN_EMIT_SPLITS_H

#include "mlir/IR/AffineExpr.h"

#include <algorithm>

namespace tenon {

struct Splits {
  Splits(int most = 1, int blocks = 0) : most(most), blocks(blocks) {}

  template <typename Schedule>
  static Splits of(Schedule schedule) {
    return {schedule.getSplits(), schedule.getBlocks()};
  }

  /// Turns `count` splits, which fill `blocks` for some number of tiles, into
  /// those that do for any from `fewestTiles` to `mostTiles`, as far as the
  /// kernel has `room`.
  static Splits fit(int count, int64_t blocks, int64_t fewestTiles,
                    int64_t mostTiles, int room);

  /// What a kernel may count on in any launch.
  int getFewest() const { return blocks == 0 ? most : std::min(most, 2); }

  /// For a launch with so many tiles. A short reduction may use fewer.
  int allow(int64_t tiles) const {
    return static_cast<int>(std::clamp<int64_t>(
        blocks / std::max<int64_t>(tiles, 1), getFewest(), most));
  }
  mlir::AffineExpr allow(mlir::AffineExpr tiles) const;

  int most;   ///< What the kernel can combine.
  int blocks; ///< The grid to fill; 0 if every launch may take `most`.
};

} // namespace tenon

#endif // TENON_CODEGEN_EMIT_SPLITS_H
