//===- ChooseTiling.cpp - The search for the fastest tiling ---------------===//
//
// Of a `?` only a range is known, and a tiling that fills the chip at one size
// needs a second wave at the next. So each is timed at a few sizes of the
// range, and judged by the geometric mean.
//
//===----------------------------------------------------------------------===//

#include "Schedule/Matrix/SplitCost.h"
#include "Schedule/Matrix/TilingCost.h"
#include "Schedule/Model.h"

#include <cmath>

using namespace mlir;
using namespace tenon;
using namespace tenon::model;

/// A longer loop misses the instruction cache, and is slow to compile.
constexpr int maxInstructions = 1024, maxCopies = 16;
/// Another stage, or more code, has to gain this much.
constexpr double worthwhile = 1.006;

/// In a wide range, round sizes are mostly powers of two, at its top. The
/// others are often just off one, on either side.
static SmallVector<int64_t, 3> sample(const Size &size) {
  if (size.isConstant())
    return {size.max()};
  if (size.max() - size.min() < size.min() / 4)
    return {size.min(), size.max()};
  if (size.isMultipleOf(16))
    return {size.max() / 4 * 3, size.max(), size.max()};
  return {size.min(), getTypical(size), size.max()};
}

static ProductSizes measure(const TiledProduct &product, Pick pick) {
  const Fusion &fusion = product.fusion;
  return {{pick(product.getSize(0)), pick(product.getSize(1))},
          pick(fusion.getReducedSize()),
          pick(fusion.space.getSize(product.axes.batch))};
}

double tenon::timeTiling(const TiledProduct &product, const Tiling &tiling,
                         Pick pick) {
  return TilingCost(product, tiling)
             .estimateNanoseconds(measure(product, pick)) +
         estimateSplitNanoseconds(product.fusion, product.target,
                                  tiling.splits);
}

namespace {
class Search {
public:
  Search(const TiledProduct &product, double toBeat);

  /// Tries the promising values of the fields after `slices`.
  void complete(Tiling tiling);
  std::optional<std::pair<Tiling, double>> getBest() const { return best; }

private:
  bool wantsFringe(const Tiling &tiling, int side) const;
  void tryStages(Tiling tiling);
  /// These return the least time that they saw.
  double trySplits(Tiling tiling, int resident);
  double score(const Tiling &tiling);

  const TiledProduct &product;
  PerSide<Size> sides;
  ProductSizes smallest, typical, largest;
  double toBeat;
  SmallVector<ProductSizes, 0> samples;
  std::optional<std::pair<Tiling, double>> best;
  double bestScore = INFINITY;
};
} // namespace

Search::Search(const TiledProduct &product, double toBeat)
    : product(product), sides{product.getSize(0), product.getSize(1)},
      smallest(measure(product, std::mem_fn(&Size::min))),
      typical(measure(product, getTypical)),
      largest(measure(product, std::mem_fn(&Size::max))), toBeat(toBeat) {
  for (int64_t m : sample(sides[0]))
    for (int64_t n : sample(sides[1]))
      samples.push_back({{m, n}, largest.steps, largest.batch});
}

double Search::score(const Tiling &tiling) {
  TilingCost cost(product, tiling);
  double combining =
      estimateSplitNanoseconds(product.fusion, product.target, tiling.splits);
  double nanoseconds = cost.estimateNanoseconds(typical) + combining;
  if (best && nanoseconds > 1.5 * best->second)
    return nanoseconds;
  double logs = 0;
  for (const ProductSizes &sizes : samples)
    logs += std::log(cost.estimateNanoseconds(sizes) + combining);
  // Of equals, take the one that loads less: it leans less on the cache.
  double loads = 1.0 / tiling.extent[0] + 1.0 / tiling.extent[1];
  double judged = std::exp(logs / samples.size()) * (1 + loads / 2);
  if (judged * worthwhile < bestScore) {
    bestScore = judged;
    best = {tiling, nanoseconds};
  }
  return nanoseconds;
}

/// Splits fill at most one wave, which bounds their partial sums.
double Search::trySplits(Tiling tiling, int resident) {
  int64_t units = product.target.computeUnits, tiles = largest.batch;
  for (int side : {0, 1})
    tiles *= ceilDiv(largest.sides[side], tiling.extent[side]);
  int64_t slabs = ceilDiv(largest.steps, tiling.depth);
  // Room for more subgroups would leave an epilogue too few registers.
  int room = 16 * product.target.subgroupSize / product.countThreads(tiling);
  int crowded = std::clamp(room, 1, resident);
  double least = INFINITY;
  for (int perUnit : {0, 1, 2, 4}) {
    if (perUnit > resident || (perUnit > 2 && perUnit > crowded))
      break;
    tiling.splits =
        atMost(std::max<int64_t>(perUnit * units / tiles, 1), slabs);
    tiling.occupancy = tiles * tiling.splits > units ? crowded : 1;
    if (perUnit == 0 || tiling.splits > 1)
      least = std::min(least, score(tiling));
  }
  return least;
}

/// Beside matrix instructions, a thin tile's copies cost as much as a whole
/// one.
bool Search::wantsFringe(const Tiling &tiling, int side) const {
  int extent = tiling.extent[side];
  return product.isFma() && sides[side].min() > extent &&
         llvm::any_of(samples, [&](const ProductSizes &sizes) {
           int64_t rest = sizes.sides[side] % extent;
           return rest > 0 && rest <= tiling.countTeams(side);
         });
}

void Search::complete(Tiling tiling) {
  // A skewed vector takes a second copy, to a spare.
  auto countCopies = [&](int side) {
    return product.countCopies(tiling, side) *
           (product.factors[side].isSkewed ? 2 : 1);
  };
  if (product.countInstructions(tiling) > maxInstructions ||
      std::max(countCopies(0), countCopies(1)) > maxCopies ||
      boundNanoseconds(product, tiling, smallest) > std::min(toBeat, bestScore))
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

void Search::tryStages(Tiling tiling) {
  Verifier check(product.fusion, product.target);
  if (!product.verify(check, tiling))
    return;
  double previous = INFINITY;
  for (int stages : {2, 3, 4, 6, 8}) {
    tiling.stages = stages;
    int resident = countResidentBlocks(product, tiling);
    if (resident == 0)
      return;
    double least = trySplits(tiling, resident);
    // One slab needs no stages, and registers hold only one.
    if (!product.isAsync() || product.hasOneSlab({.depth = tiling.depth}) ||
        hasEnoughStages(product, tiling))
      return;
    if (llvm::isPowerOf2_32(stages) &&
        least * worthwhile >= std::exchange(previous, least))
      return;
  }
}

/// From `part` up to what covers `size`.
static SmallVector<int> listExtents(const Size &size, int part) {
  SmallVector<int> extents = {part};
  while (extents.back() < std::min<int64_t>(size.max(), maxTileExtent))
    extents.push_back(2 * extents.back());
  return extents;
}

std::optional<std::pair<Tiling, double>>
tenon::chooseTiling(const TiledProduct &product, ArrayRef<PerSide<int>> parts,
                    ArrayRef<int> rounds, double toBeat) {
  // The threads of a larger block have no registers to spare for slabs.
  int maxThreads = product.isAsync() || !product.isFma() ? 512 : 256;
  Search search(product, toBeat);
  auto addSlices = [&](Tiling tiling) {
    int threads = product.countThreads(tiling);
    // Only a product that is one tile, or one slab, can do with few threads.
    bool isAll = tiling.extent[0] >= product.getSize(0).max() &&
                 tiling.extent[1] >= product.getSize(1).max();
    for (; threads * tiling.slices <= maxThreads; tiling.slices *= 2)
      for (int count : rounds) {
        tiling.depth = count * tiling.slices * product.instruction.k;
        bool isSmall = isAll || product.hasOneSlab(tiling);
        if (threads * tiling.slices >=
            (isSmall ? product.target.subgroupSize : 128))
          search.complete(tiling);
      }
  };
  for (PerSide<int> part : parts)
    if (part[1] >= product.instruction.n)
      for (int m : listExtents(product.getSize(0), part[0]))
        for (int n : listExtents(product.getSize(1), part[1]))
          addSlices({.extent = {m, n}, .part = part});
  return search.getBest();
}
