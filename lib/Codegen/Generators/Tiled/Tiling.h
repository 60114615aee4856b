//===- Tiling.h - What the Tile and Mma schedules share ---------*- C++ -*-===//
//
// Both cut a product into tiles, and a tile into the parts of teams. A team is
// whatever runs one instruction: a subgroup for a matrix instruction, and a
// single thread for an FMA, which counts as one of 1 x 1 x 1.
//
//===----------------------------------------------------------------------===//

#ifndef TENON_CODEGEN_GENERATORS_TILED_TILING_H
#define TENON_CODEGEN_GENERATORS_TILED_TILING_H

#include "Generators/Generator.h"
#include "Tile/Product.h"

namespace tenon {

constexpr int maxTileExtent = 256;

/// The fields of either schedule.
struct Tiling {
  static Tiling of(TileScheduleAttr schedule);
  static Tiling of(MmaScheduleAttr schedule);

  int countTeams(int side) const { return extent[side] / part[side]; }
  int countTeams() const { return countTeams(0) * countTeams(1) * slices; }
  Splits getSplits() const { return {splits, blocks}; }
  /// That of the thin tiles along `side`.
  Tiling getFringe(int side) const;

  PerSide<int> extent, part;
  int depth, slices = 1, stages = 2, splits = 1, occupancy = 1, band = 1;
  PerSide<bool> fringe = {};
  int blocks = 0;
};

/// How a factor gets to shared memory, and from there to a team.
struct SlabFeed : Factor {
  /// Whether a line of a slab in shared memory is a row, or else a step.
  bool hasRowsAsLines() const { return isAlongSteps && !isTransposed; }

  int loadedBytes = 0; ///< Of an element of its lead.
  int64_t maxRows = 1; ///< The most that its side may have.
  /// Whether shared memory has it the other way round from global memory.
  bool isTransposed = false;
  int width = 1; ///< The elements that a thread can copy at once.
  bool isAsync = false, usesMatrixLoads = false;
  /// Whether its lines start anywhere, and are copied in aligned vectors that
  /// must then be shifted into place.
  bool isSkewed = false;
  /// Whether it is small enough for L1 to serve a unit's later blocks. In L2 it
  /// lies in so few slices that all blocks would queue for them.
  bool isReused = false;
  /// So many of a team's instructions along the side take turns at its rows,
  /// which lets one read of shared memory serve them all.
  int interleave = 1;
};

/// A lone product, and how its factors pass through shared memory.
struct TiledProduct : Product {
  /// With `realigns`, the factors that can be are skewed.
  explicit TiledProduct(const Product &product, bool realigns = false);

  int countThreads(const Tiling &tiling) const {
    return tiling.countTeams() * instruction.countLanes();
  }
  bool isAsync() const { return feeds[0].isAsync && feeds[1].isAsync; }
  bool hasAsyncFactor() const { return feeds[0].isAsync || feeds[1].isAsync; }
  bool hasSkewedFactor() const {
    return feeds[0].isSkewed || feeds[1].isSkewed;
  }
  /// Whether no block takes a second slab.
  bool hasOneSlab(const Tiling &tiling) const {
    return maxSteps > 0 &&
           maxSteps <= int64_t{tiling.depth} * tiling.getSplits().getFewest();
  }
  /// What a thread does for each slab: the instructions that multiply, and the
  /// vectors that it copies.
  int countInstructions(const Tiling &tiling) const;
  int countCopies(const Tiling &tiling, int side) const;
  /// The bytes between the lines of a slab in shared memory, and its size.
  int getPitch(const Tiling &tiling, int side) const;
  int getSlabBytes(const Tiling &tiling, int side) const;
  /// The elements of a skewed line that one subgroup copies. Each such stretch
  /// has a spare vector after the slab's lines.
  int getStretch(const Tiling &tiling, int side) const;
  /// The elements between the lines of a load in memory. It is 0 unless they
  /// are contiguous and evenly spaced, and none precedes the tensor's first
  /// element.
  Size getLineStride(const Factor &factor) const;
  int getSharedBytes(const Tiling &tiling) const;

  bool verify(Verifier &check, const Tiling &tiling) const;

  int64_t maxSteps;
  PerSide<SlabFeed> feeds;
  /// The bytes of all results for one output; the outputs that a thread can
  /// store at once; and a power of two that divides a row of them.
  int storedBytes = 0, storedWidth = 1, storedGrain;
};

/// Checks what a TiledProduct takes for granted.
bool isTileable(Verifier &check, llvm::StringRef generator);

Resources countTiling(const TiledProduct &product, const Tiling &tiling,
                      Pick pick);

/// Offers the tilings whose teams have one of `parts`, and run one of `rounds`
/// rounds of instructions on a slab, as `spell` writes them.
void listTilings(Search &search, const TiledProduct &product,
                 llvm::ArrayRef<PerSide<int>> parts, llvm::ArrayRef<int> rounds,
                 llvm::function_ref<mlir::Attribute(const Tiling &)> spell);

} // namespace tenon

#endif // TENON_CODEGEN_GENERATORS_TILED_TILING_H
