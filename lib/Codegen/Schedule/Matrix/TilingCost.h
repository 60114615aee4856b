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

/// The share of the rated bandwidth that a loop of nothing but copies reaches.
constexpr double copyEfficiency = 0.875;
/// The chip starts one block at a time, in so many nanoseconds.
constexpr double dispatchTime = 1.15;

/// The time of things that overlap, but not perfectly.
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
  /// Those that must pass to or from memory.
  double countBytes(const ProductSizes &sizes) const;
  /// Of the busiest unit, if a slab takes `trip` to arrive.
  double timeLoops(const Load &load, double trip) const;
  double timeEpilogue() const;

  const TiledProduct &product;
  const Tiling &tiling;
  int resident, storedBytes = 0;
  double slabBytes, slabTime, thinSlabTime = 0;
};

} // namespace tenon

#endif // TENON_CODEGEN_SCHEDULE_MATRIX_TILINGCOST_H
