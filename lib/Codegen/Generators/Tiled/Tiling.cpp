//===- Tiling.cpp - What the Tile and Mma schedules share -----------------===//

#include "Generators/Tiled/Tiling.h"

#include "Fusion/Decoding.h"
#include "Tile/StepRange.h"

#include <numeric>

using namespace mlir;
using namespace tenon;

/// Bounds on what a thread unrolls, which keep compile times sane.
constexpr int maxDepth = 1024, maxSlices = 128, maxStages = 8;
constexpr int maxSums = 128, maxInstructions = 4096, maxCopies = 64;
constexpr int64_t maxReusedBytes = 256 << 10;

template <typename Schedule>
static Tiling getTiling(Schedule s, PerSide<int> part, PerSide<bool> fringe) {
  return {.extent = {s.getM(), s.getN()},
          .part = part,
          .depth = s.getK(),
          .slices = s.getSlices(),
          .stages = s.getStages(),
          .splits = s.getSplits(),
          .occupancy = s.getOccupancy(),
          .band = s.getBand(),
          .fringe = fringe,
          .blocks = s.getBlocks()};
}

Tiling Tiling::of(TileScheduleAttr s) {
  return getTiling(s, {s.getThreadM(), s.getThreadN()},
                   {s.getFringeM(), s.getFringeN()});
}

Tiling Tiling::of(MmaScheduleAttr s) {
  return getTiling(s, {s.getSubgroupM(), s.getSubgroupN()}, {});
}

Tiling Tiling::getFringe(int side) const {
  Tiling thin = *this;
  thin.extent[side] = countTeams(side);
  thin.part[side] = thin.band = 1;
  return thin;
}

/// Whether `layout` starts as that of `tenon.load_matrices` does.
static bool fitsMatrixLoads(const FragmentLayout &layout, int elementBytes) {
  int word = 4 / elementBytes;
  Cell lanes[] = {{0, word}, {0, 2 * word}, {1, 0}, {2, 0}, {4, 0}};
  return word > 0 && llvm::equal(layout.laneBits, lanes) &&
         layout.getRunInRow() == word;
}

Size TiledProduct::getLineStride(const Factor &factor) const {
  ArrayRef<AxisId> along = steps, across = factor.axes;
  if (!factor.isAlongSteps)
    std::swap(along, across);
  const Access &access = *factor.lead;
  auto isForward = [](const Term &term) {
    return term.kind != Term::Kind::Digit && term.scale.getFactor() > 0;
  };
  if (along.size() != 1 || across.size() != 1 ||
      !isContiguous(fusion, access, along.front()) ||
      !llvm::all_of(access.offset.terms, isForward))
    return 0;
  return fusion.space.getStride(access.offset, across.front()).value_or(0);
}

static SlabFeed describe(const TiledProduct &product, int side, bool realigns) {
  const auto &[fusion, target] = std::tie(product.fusion, product.target);
  const FragmentLayout &layout = product.getLayout(side);
  SlabFeed factor = {product.factors[side]};
  int bytes = product.operandBytes;
  int vector = target.vectorBytes / bytes;

  if (const Access *lead = factor.lead) {
    factor.loadedBytes = factor.isDecoded ? 1 : lead->getElementBytes();
    factor.isReused = fusion.getFootprint(*lead).max() <= maxReusedBytes;
    factor.width = (factor.isDecoded ? getPackedWidth : getAlignedWidth)(
        fusion, *lead,
        (factor.isAlongSteps ? product.steps : factor.axes).back(), vector);
  }
  factor.maxRows = factor.size.max();
  // An FMA takes one step, so only a vector along the side is of use.
  factor.isTransposed = product.isFma() && factor.isAlongSteps;

  bool isPlain = target.hasAsyncCopy &&
                 findPlainLoad(fusion, factor.getNode(), factor.type);
  factor.isSkewed = realigns && isPlain && factor.width * bytes < 4 &&
                    product.getLineStride(factor) != 0;
  if (factor.isSkewed)
    factor.width = vector;
  factor.isAsync = isPlain && factor.width * bytes >= 4;
  if (factor.isAsync && factor.isTransposed)
    factor.width = 1;

  factor.usesMatrixLoads = target.hasMatrixLoads &&
                           fitsMatrixLoads(layout, bytes) &&
                           (factor.isAlongSteps || bytes == 2);
  // An instruction wants its doubles in consecutive registers. To sort them
  // there takes a move and a second register for each, and a read of one double
  // is as wide as the banks already.
  bool staysInOrder = bytes == 8 && layout.size() > 1;
  if (!factor.hasRowsAsLines() && !factor.usesMatrixLoads && !staysInOrder)
    factor.interleave = vector;
  return factor;
}

TiledProduct::TiledProduct(const Product &product, bool realigns)
    : Product(product), maxSteps(length.max()),
      storedGrain(std::gcd(factors[1].size.getFactor(), maxTileExtent)) {
  range = findRange(product);
  feeds = {describe(*this, 0, realigns), describe(*this, 1, realigns)};
  for (const Store &store : fusion.stores)
    storedBytes += store.access.getElementBytes();
  if (const Access &store = fusion.stores.front().access;
      !factors[1].axes.empty())
    storedWidth = getAlignedWidth(fusion, store, factors[1].axes.back(),
                                  target.vectorBytes / store.getElementBytes());
}

int TiledProduct::countInstructions(const Tiling &tiling) const {
  return tiling.part[0] / instruction.m * (tiling.part[1] / instruction.n) *
         (tiling.depth / tiling.slices / instruction.k);
}

int TiledProduct::countCopies(const Tiling &tiling, int side) const {
  int vectors = tiling.extent[side] * tiling.depth / feeds[side].width;
  return std::max(vectors / countThreads(tiling), 1);
}

/// Padding spreads the steps that neighbouring threads transpose over the
/// banks. Other slabs are swizzled instead.
int TiledProduct::getPitch(const Tiling &tiling, int side) const {
  const SlabFeed &factor = feeds[side];
  if (factor.isTransposed)
    return tiling.extent[side] * operandBytes + target.vectorBytes;
  return (factor.isAlongSteps ? tiling.depth : tiling.extent[side]) *
         operandBytes;
}

int TiledProduct::getSlabBytes(const Tiling &tiling, int side) const {
  int lines = feeds[side].hasRowsAsLines() ? tiling.extent[side] : tiling.depth;
  int bytes = lines * getPitch(tiling, side);
  if (feeds[side].isSkewed)
    bytes +=
        bytes / operandBytes / getStretch(tiling, side) * target.vectorBytes;
  return static_cast<int>(llvm::alignTo(bytes, target.cacheLineBytes));
}

int TiledProduct::getStretch(const Tiling &tiling, int side) const {
  return std::min(getPitch(tiling, side) / operandBytes,
                  target.subgroupSize * feeds[side].width);
}

/// The sums take the place of the slabs.
int TiledProduct::getSharedBytes(const Tiling &tiling) const {
  int stage = getSlabBytes(tiling, 0) + getSlabBytes(tiling, 1);
  int sums = tiling.extent[0] * tiling.extent[1] * tiling.slices;
  int stages = hasOneSlab(tiling) ? 1 : tiling.stages;
  return std::max(stages * stage, sums * sumBytes);
}

bool TiledProduct::verify(Verifier &check, const Tiling &tiling) const {
  StringRef team = isFma() ? "thread_" : "subgroup_";
  for (auto [side, name] :
       llvm::enumerate(std::array<StringRef, 2>{"m", "n"})) {
    int extent = tiling.extent[side], unit = getUnit(side);
    if (!check.isPowerOfTwo(name, extent, maxTileExtent, unit) ||
        !check.isPowerOfTwo((team + name).str(), tiling.part[side],
                            std::min(extent, 16 * unit), unit))
      return false;
  }
  if (!check.isPowerOfTwo("k", tiling.depth, maxDepth, instruction.k) ||
      !check.isPowerOfTwo("slices", tiling.slices,
                          std::min(tiling.depth / instruction.k, maxSlices)) ||
      !check.require(tiling.stages >= 2 && tiling.stages <= maxStages,
                     "stages = " + Twine(tiling.stages) +
                         " must be from 2 to " + Twine(maxStages)))
    return false;

  int shallowest = isScaled() ? getScaleRun(Chunks::scaledSteps) : 1;
  if (chunks &&
      !(check.require(tiling.slices == 1 && (!range || tiling.splits == 1),
                      "a batch-invariant product has no slices, nor splits of "
                      "a range") &&
        check.isPowerOfTwo("k", tiling.depth, Chunks::granule, shallowest)))
    return false;

  int threads = countThreads(tiling);
  int outputs = tiling.part[0] * tiling.part[1];
  return check.isInRange("threads per block", threads,
                         target.maxBlockThreads) &&
         check.isInRange("outputs per thread",
                         outputs / instruction.countLanes(), maxSums) &&
         check.hasEnoughSums(instruction,
                             outputs / (instruction.m * instruction.n)) &&
         check.isInRange("instructions per slab", countInstructions(tiling),
                         maxInstructions) &&
         check.isInRange(
             "copies per thread and slab",
             std::max(countCopies(tiling, 0), countCopies(tiling, 1)),
             maxCopies) &&
         check.areSplits(tiling.getSplits()) &&
         check.keepsChunks(chunks, tiling.getSplits()) &&
         check.isOccupancy(tiling.occupancy,
                           std::max(threads, target.subgroupSize),
                           instruction) &&
         check.isInRange("band", tiling.band, maxTileExtent) &&
         check.fitsSharedMemory("m, n, k, slices and stages",
                                getSharedBytes(tiling));
}

bool tenon::isTileable(Verifier &check, StringRef generator) {
  return check.hasReduction(generator) &&
         check.require(isLoneProduct(check.fusion),
                       generator +
                           " needs a contraction, and no other reduction");
}
