//===- SplitCost.h - The launch that combines a split product ---*- C++ -*-===//

#ifndef TENON_CODEGEN_TILE_SPLITCOST_H
#define TENON_CODEGEN_TILE_SPLITCOST_H

#include "Cost/Resources.h"
#include "Emit/Splits.h"
#include "Fusion/Geometry.h"

namespace tenon {

/// In a block of `threads`, `members` share the splits of each vector of
/// `width` outputs, and each has room for `loads` of them.
struct Combining {
  int threads, members, width, loads;
};

Combining chooseCombining(const Fusion &fusion, const Target &target,
                          int splits);

/// Carries `count` splits of `mostTiles`, which fill `blocks`, over to as few
/// as `fewestTiles`. The reduced axes have at most so many `granules`.
Splits fitProductSplits(int count, int64_t blocks, int64_t fewestTiles,
                        int64_t mostTiles, int64_t granules);

/// Adds what `splits` add to a product's main launch: storing the sums, and the
/// launch that reads them, which takes `start`. Nothing if there is one.
void countSplits(Resources &resources, const Fusion &fusion,
                 const Target &target, int splits, Pick pick,
                 Price start = &Prices::splitStart);

} // namespace tenon

#endif // TENON_CODEGEN_TILE_SPLITCOST_H
