//===- TilingCost.h - The time of a product in tiles ------------*- C++ -*-===//
//
// A unit's blocks share its arithmetic, its shared memory and its path to L2,
// so a slab costs about the most that it needs of any of these. They are busy
// only if there are subgroups and slabs enough to hide latencies. The kernel
// takes as long as the unit with the most blocks, or as memory needs for its
// bytes.
//
//===----------------------------------------------------------------------===//

#ifndef TENON_CODEGEN_SCHEDULE_MATRIX_TILINGCOST_H
#define TENON_CODEGEN_SCHEDULE_MATRIX_TILINGCOST_H

#include "Schedule/Matrix/Tiling.h"

#include <cmath>

namespace tenon {

/// As `overlap` with a sharpness of 4, but quick enough for a long search.
inline double overlap(std::initializer_list<double> times) {
  double sum = 0;
  for (double time : times)
    sum += time * time * time * time;
  return std::sqrt(std::sqrt(sum));
}

/// The sizes of one launch.
struct ProductSizes {
  PerSide<int64_t> sides;
  int64_t steps, batch;
};

/// The blocks that fit a unit together; none if one would spill registers.
int countResidentBlocks(const TiledProduct &product, const Tiling &tiling);

/// Whether the slabs on their way last for a trip. More only cost registers.
bool hasEnoughStages(const TiledProduct &product, const Tiling &tiling);

/// No stages, splits or fringe make `tiling` faster than this.
double boundNanoseconds(const TiledProduct &product, const Tiling &tiling,
                        const ProductSizes &sizes);

class TilingCost {
public:
  TilingCost(const TiledProduct &product, const Tiling &tiling);

  /// Of the main launch.
  double estimateNanoseconds(const ProductSizes &sizes) const;

private:
  struct Load {
    /// The whole tiles, those of the busiest unit, and the slabs of each.
    int64_t tiles, blocks, slabs;
    double fringe; ///< What thin tiles add to that unit's time for a slab.
  };
  Load distribute(const ProductSizes &sizes) const;
  /// Those that must pass to or from memory, and more where pieces are short.
  double countBytes(const ProductSizes &sizes) const;
  /// The factor by which the loads in flight slow memory.
  double getThrashing(const Load &load) const;
  /// These are the busiest unit's.
  double timeLoops(const Load &load) const;
  double timeEpilogue(const ProductSizes &sizes) const;

  const TiledProduct &product;
  const Tiling &tiling;
  int resident;
  bool usesCache = false;
  double sharedShare, slabTime, thinSlabTime = 0;
  double slabBytes = 0, misalignedBytes = 0;
  double copyingTime = 0; ///< For a thread to ask for a slab.
  double startTime = 0; ///< What it may wait before it has asked for the first.
  int realigned = 0;    ///< The vectors of a slab that it shifts into place.
  PerSide<double> waste; ///< The share that memory loses on a factor.
};

} // namespace tenon

#endif // TENON_CODEGEN_SCHEDULE_MATRIX_TILINGCOST_H
