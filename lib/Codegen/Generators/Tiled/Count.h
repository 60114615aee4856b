//===- Count.h - What a product in tiles uses -------------------*- C++ -*-===//
//
// A unit's blocks share its arithmetic, its shared memory and its path to L2,
// so a slab costs about the most that it needs of any of these. They are busy
// only if there are subgroups and slabs enough to hide latencies. The kernel
// takes as long as the unit with the most blocks, or as memory needs for its
// bytes.
//
//===----------------------------------------------------------------------===//

#ifndef TENON_CODEGEN_GENERATORS_TILED_COUNT_H
#define TENON_CODEGEN_GENERATORS_TILED_COUNT_H

#include "Generators/Tiled/Tiling.h"

namespace tenon {

/// With the thin ones.
int64_t countTiles(const ProductSizes &sizes, const Tiling &tiling);

/// The blocks that fit a unit together; none if one would spill registers.
int countResidentBlocks(const TiledProduct &product, const Tiling &tiling);

/// Whether the slabs on their way last for a trip. More only cost registers.
bool hasEnoughStages(const TiledProduct &product, const Tiling &tiling);

/// No stages, splits or fringe make `tiling` faster than this.
double boundNanoseconds(const TiledProduct &product, const Tiling &tiling,
                        const ProductSizes &sizes);

} // namespace tenon

#endif // TENON_CODEGEN_GENERATORS_TILED_COUNT_H
