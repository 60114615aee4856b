//===- Candidates.cpp - The tilings that are worth counting ---------------===//

#include "Generators/Tiled/Count.h"
#include "Tile/SplitCost.h"

#include <cmath>

using namespace mlir;
using namespace tenon;
using namespace tenon::model;

/// A longer loop misses the instruction cache, and is slow to compile.
constexpr int maxInstructions = 1024, maxCopies = 16;
/// Another stage has to gain this much.
constexpr double worthwhile = 1.006;

namespace {
class Lister {
public:
  Lister(Search &search, const TiledProduct &product,
         function_ref<Attribute(const Tiling &)> spell)
      : search(search), product(product), spell(spell),
        smallest(product.getSizes(std::mem_fn(&Size::min))),
        largest(product.getSizes(getLargest)) {}

  /// Tries the promising values of the fields after `slices`.
  void complete(Tiling tiling);

private:
  bool wantsFringe(const Tiling &tiling, int side) const;
  void tryStages(Tiling tiling);
  /// Returns the least time that it saw.
  double trySplits(Tiling tiling, int resident);
  double tryChunks(Tiling tiling);
  double offer(const Tiling &tiling);

  Search &search;
  const TiledProduct &product;
  function_ref<Attribute(const Tiling &)> spell;
  ProductSizes smallest, largest;
};
} // namespace

/// Room for more subgroups would leave an epilogue too few registers.
static int getOccupancy(const TiledProduct &product, const Tiling &tiling,
                        int resident) {
  int threads =
      std::max(product.countThreads(tiling), product.target.subgroupSize);
  return std::clamp(16 * product.target.subgroupSize / threads, 1, resident);
}

/// Of equals, take the one that loads less: it leans less on the cache.
double Lister::offer(const Tiling &tiling) {
  double loads = 1.0 / tiling.extent[0] + 1.0 / tiling.extent[1];
  return search.offer(spell(tiling), 1 + loads / 2);
}

/// A block takes all chunks, or one if that leaves a few waves at most.
double Lister::tryChunks(Tiling tiling) {
  constexpr int mostWaves = 4;
  int64_t units = product.target.computeUnits,
          tiles = countTiles(largest, tiling);
  double least = INFINITY;
  for (int splits : {1, product.chunks.value().countMost()}) {
    tiling.splits = splits;
    int resident = countResidentBlocks(product, tiling);
    if (resident == 0 ||
        (splits > 1 && tiles * splits > mostWaves * resident * units))
      continue;
    tiling.occupancy =
        tiles * splits > units ? getOccupancy(product, tiling, resident) : 1;
    least = std::min(least, offer(tiling));
  }
  return least;
}

/// Splits fill at most one wave, which bounds their partial sums.
double Lister::trySplits(Tiling tiling, int resident) {
  int64_t units = product.target.computeUnits,
          tiles = countTiles(largest, tiling);
  int64_t slabs = ceilDiv(largest.steps, tiling.depth);
  int crowded = getOccupancy(product, tiling, resident);
  double least = INFINITY;
  for (int perUnit : {0, 1, 2, 4}) {
    if (perUnit > resident || (perUnit > 2 && perUnit > crowded))
      break;
    int count = atMost(std::max<int64_t>(perUnit * units / tiles, 1), slabs);
    Splits splits = fitProductSplits(
        count, perUnit * units, countTiles(smallest, tiling), tiles, slabs);
    tiling.splits = splits.most;
    tiling.blocks = splits.blocks;
    tiling.occupancy = tiles * count > units ? crowded : 1;
    if (perUnit == 0 || tiling.splits > 1)
      least = std::min(least, offer(tiling));
  }
  return least;
}

/// Beside matrix instructions, a thin tile's copies cost as much as a whole
/// one.
bool Lister::wantsFringe(const Tiling &tiling, int side) const {
  int extent = tiling.extent[side];
  auto leavesFringe = [&](const ProductSizes &sizes) {
    int64_t rest = sizes.sides[side] % extent;
    return rest > 0 && rest <= tiling.countTeams(side);
  };
  return product.isFma() && smallest.sides[side] > extent &&
         (leavesFringe(smallest) || leavesFringe(largest));
}

void Lister::complete(Tiling tiling) {
  // A skewed vector takes a second copy, to a spare.
  auto countCopies = [&](int side) {
    return product.countCopies(tiling, side) *
           (product.feeds[side].isSkewed ? 2 : 1);
  };
  if (product.countInstructions(tiling) > maxInstructions ||
      std::max(countCopies(0), countCopies(1)) > maxCopies ||
      boundNanoseconds(product, tiling, smallest) > search.getBound())
    return;
  constexpr int band = 8;
  if (largest.sides[0] > band * tiling.extent[0] &&
      largest.sides[1] > 2 * band * tiling.extent[1])
    tiling.band = band;
  tryStages(tiling);

  // A fringe takes about as long to compile as half of the longest loop.
  tiling.fringe = {wantsFringe(tiling, 0), wantsFringe(tiling, 1)};
  if (llvm::is_contained(tiling.fringe, true) &&
      product.countInstructions(tiling) <= maxInstructions / 2)
    tryStages(tiling);
}

void Lister::tryStages(Tiling tiling) {
  Verifier check(product.fusion, product.target);
  if (!product.verify(check, tiling))
    return;
  double previous = INFINITY;
  for (int stages : {2, 3, 4, 6, 8}) {
    tiling.stages = stages;
    int resident = countResidentBlocks(product, tiling);
    if (resident == 0 && !product.chunks)
      return;
    double least =
        product.chunks ? tryChunks(tiling) : trySplits(tiling, resident);
    // One slab needs no stages, and registers hold only one.
    if (!product.isAsync() || product.hasOneSlab({.depth = tiling.depth}) ||
        hasEnoughStages(product, tiling))
      return;
    if (llvm::isPowerOf2_32(stages) &&
        least * worthwhile >= std::exchange(previous, least))
      return;
  }
}

/// From `part` up to what covers the `side`.
static SmallVector<int> listExtents(const TiledProduct &product, int side,
                                    int part) {
  int64_t size = product.factors[side].size.max();
  // An order makes scaled slabs deep. If the other factor comes an element at a
  // time, it takes two subgroups along this side to copy it.
  if (product.chunks && product.isScaled() &&
      product.feeds[1 - side].width == 1)
    size = std::max<int64_t>(size, int64_t{2} * product.getUnit(side));
  SmallVector<int> extents = {part};
  while (extents.back() < std::min<int64_t>(size, maxTileExtent))
    extents.push_back(2 * extents.back());
  return extents;
}

void tenon::listTilings(Search &search, const TiledProduct &product,
                        ArrayRef<PerSide<int>> parts, ArrayRef<int> rounds,
                        function_ref<Attribute(const Tiling &)> spell) {
  // The threads of a larger block have no registers to spare for slabs.
  int maxThreads = product.isAsync() || !product.isFma() ? 512 : 256;
  Lister lister(search, product, spell);
  auto addSlices = [&](Tiling tiling) {
    int threads = product.countThreads(tiling);
    // Only a product that is one tile, or one slab, can do with few threads.
    bool isAll = tiling.extent[0] >= product.factors[0].size.max() &&
                 tiling.extent[1] >= product.factors[1].size.max();
    int most = product.chunks ? std::min(threads, maxThreads) : maxThreads;
    for (; threads * tiling.slices <= most; tiling.slices *= 2)
      for (int count : rounds) {
        tiling.depth = count * tiling.slices * product.instruction.k;
        bool isSmall = isAll || product.hasOneSlab(tiling);
        if (product.chunks || threads * tiling.slices >=
                                  (isSmall ? product.target.subgroupSize : 128))
          lister.complete(tiling);
      }
  };
  for (PerSide<int> part : parts)
    if (part[1] >= product.instruction.n)
      for (int m : listExtents(product, 0, part[0]))
        for (int n : listExtents(product, 1, part[1]))
          addSlices({.extent = {m, n}, .part = part});
}
