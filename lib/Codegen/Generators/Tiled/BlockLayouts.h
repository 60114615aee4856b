//===- BlockLayouts.h - Which thread holds what of a tile -------*- C++ -*-===//
//
// An instruction's layout says what each bit of a lane's number and of an
// element's adds to a place. More lane bits tell a block's teams apart, and
// more element bits a team's instructions. Along a side they count, lowest
// first:
//
//   interleaved instructions, rows of one, teams, the other instructions
//
// So of 128 rows with 8 FMAs of f32 for each thread, thread 3 along that side
// has rows 12 to 15 and 76 to 79, which are two vectors.
//
//===----------------------------------------------------------------------===//

#ifndef TENON_CODEGEN_GENERATORS_TILED_BLOCKLAYOUTS_H
#define TENON_CODEGEN_GENERATORS_TILED_BLOCKLAYOUTS_H

#include "Generators/Tiled/Tiling.h"
#include "Tile/Layouts.h"

namespace tenon {

struct BlockLayouts {
  BlockLayouts(const TiledProduct &product, const Tiling &tiling);

  /// Of one round, in which each slice has the steps of one instruction.
  PerSide<FragmentLayout> factors;
  /// The tile of each slice lies below that of the last.
  FragmentLayout sums;
  PerSide<int> instructions; ///< Those of a team.
};

} // namespace tenon

#endif // TENON_CODEGEN_GENERATORS_TILED_BLOCKLAYOUTS_H
