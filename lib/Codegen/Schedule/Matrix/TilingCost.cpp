//===- TilingCost.cpp - The time of a product in tiles --------------------===//
//
// Times are in nanoseconds. The constants were fitted to an H100.
//
//===----------------------------------------------------------------------===//

#include "Schedule/Matrix/TilingCost.h"

#include "Schedule/Model.h"

#include <cmath>

using namespace tenon;
using namespace tenon::model;

/// The shares of the rated speeds that a loop of nothing else reaches.
constexpr double fmaEfficiency = 0.93, matrixEfficiency = 0.57;
/// The bytes that a unit gets from shared memory, and from L2, in a nanosecond.
constexpr double sharedRate = 225, cacheRate = 110;
/// All of L2 is this many times as fast as memory.
constexpr double cacheSpeedUp = 2.5;
/// From asking for a slab to having it, and what that gains if all of it comes
/// from memory.
constexpr double cacheTrip = 850, memoryTrip = 220;
/// What a block takes to find its tile.
constexpr double setUpTime = 100;
/// What a barrier costs a block that has no other to fill the gap.
constexpr double barrierTime = 25;
/// A unit runs this many subgroups at once. One that is alone on its scheduler
/// leaves it idle for this share of its time.
constexpr int schedulers = 4;
constexpr double stallShare = 0.06;

/// The sums, the operands of two rounds, and what the copies hold.
static int countRegisters(const TiledProduct &product, const Tiling &tiling) {
  constexpr int others = 16, temporaries = 16, granule = 8,
                hoistedAddresses = 8;
  int bytes = tiling.part[0] * tiling.part[1] * getByteSize(product.sumType) /
              product.instruction.countLanes();
  for (auto [side, factor] : llvm::enumerate(product.factors)) {
    bytes += 2 * tiling.part[side] / product.getUnit(side) *
             product.getLayout(side).size() * getByteSize(product.operandType);
    int copies = product.countCopies(tiling, side);
    int held = std::max(factor.width * factor.loadedBytes, 4);
    bytes += factor.isAsync ? 4 * std::min(copies, hoistedAddresses)
                            : copies * (8 + held);
  }
  return static_cast<int>(llvm::alignTo(
      others + (product.isAsync() ? 0 : temporaries) + bytes / 4, granule));
}

int tenon::countResidentBlocks(const TiledProduct &product,
                               const Tiling &tiling) {
  constexpr int registersPerLane = 512, maxBlocks = 16;
  const Target &target = product.target;
  // AMD's back end reads several rounds of FMAs ahead, which takes up to
  // two fifths more registers than are counted.
  int maxRegisters = product.isFma() && !target.hasAsyncCopy ? 176 : 256;
  int registers = countRegisters(product, tiling);
  if (registers > maxRegisters)
    return 0;
  int threads = std::max(product.countThreads(tiling), target.subgroupSize);
  int subgroups = registersPerLane / registers * schedulers;
  return std::min({subgroups * target.subgroupSize / threads,
                   target.threadsPerUnit / threads, maxBlocks,
                   target.sharedBytes / product.getSharedBytes(tiling)});
}

/// The instructions, of one thread each, that a unit issues in a nanosecond.
static double getIssueRate(const Target &target) {
  return fmaEfficiency * target.speed.gigaflops / 2 / target.computeUnits;
}

/// The products that it adds.
static double getMultiplyRate(const TiledProduct &product) {
  const Target &target = product.target;
  int bytes = getByteSize(product.operandType);
  if (!product.isFma())
    return matrixEfficiency * target.speed.matrixGigaflops / bytes /
           target.computeUnits;
  if (product.operandType.isF64())
    return getIssueRate(target) * target.speed.doubleGigaflops /
           target.speed.gigaflops;
  // Integers have half the lanes, and 64 bits take four multiplications.
  return getIssueRate(target) /
         (product.operandType.isF32() ? 1 : bytes * bytes / 8);
}

namespace {
/// What it takes to bring a slab to the teams.
struct Feeding {
  Feeding(const TiledProduct &product, const Tiling &tiling);

  double instructions, sharedBytes = 0, loadedBytes = 0;
};
} // namespace

Feeding::Feeding(const TiledProduct &product, const Tiling &tiling) {
  // In issue slots, of which a copy also loses some to its queue.
  constexpr int loopCost = 16, copyCost = 10, conversionCost = 11;
  // A copy holds shared memory for each line of the cache that it touches.
  constexpr int transposingTurns = 5, bankBytes = 4;
  int bytes = getByteSize(product.operandType);
  instructions = loopCost * product.countThreads(tiling);
  for (auto [side, factor] : llvm::enumerate(product.factors)) {
    double copied = tiling.extent[side] * tiling.depth;
    loadedBytes += copied * factor.loadedBytes;
    instructions += copied / factor.width * copyCost * (factor.isAsync ? 1 : 2);
    if (!factor.isAsync)
      instructions +=
          copied * (factor.loadedBytes == bytes ? 1 : conversionCost);
    sharedBytes += copied * (factor.isTransposed
                                 ? transposingTurns * bytes
                                 : std::max(bytes, bankBytes / factor.width));

    double read = copied * tiling.countTeams(1 - side);
    int width = product.target.vectorBytes / bytes;
    if (factor.interleave > 1) {
      width = std::min(width, tiling.part[side] / product.getUnit(side));
      instructions += bytes < 4 ? read : 0; // To sort them into words.
    }
    instructions += read / width;
    // Neighbouring threads of an FMA share their reads.
    sharedBytes += read * bytes / (product.isFma() ? 2 : 1);
  }
}

static double timeSlab(const TiledProduct &product, const Tiling &tiling) {
  Feeding feeding(product, tiling);
  double multiplying = static_cast<double>(tiling.extent[0]) *
                       tiling.extent[1] * tiling.depth /
                       getMultiplyRate(product);
  double issuing = feeding.instructions / getIssueRate(product.target);
  // FMAs compete with all else for issue slots.
  return overlap({product.isFma() ? multiplying + issuing
                                  : overlap({multiplying, issuing}),
                  feeding.sharedBytes / sharedRate,
                  feeding.loadedBytes / cacheRate});
}

double tenon::boundNanoseconds(const TiledProduct &product,
                               const Tiling &tiling,
                               const ProductSizes &sizes) {
  double slabs = 1.0 * sizes.batch * ceilDiv(sizes.steps, tiling.depth);
  for (int side : {0, 1})
    slabs *= std::max<int64_t>(sizes.sides[side] / tiling.extent[side], 1);
  return product.target.speed.launchNanoseconds + setUpTime +
         slabs * timeSlab(product, tiling) / product.target.computeUnits;
}

TilingCost::TilingCost(const TiledProduct &product, const Tiling &tiling)
    : product(product), tiling(tiling),
      resident(countResidentBlocks(product, tiling)),
      slabBytes(Feeding(product, tiling).loadedBytes),
      slabTime(timeSlab(product, tiling)) {
  for (const Store &store : product.fusion.stores)
    storedBytes += store.access.getElementBytes();
  for (int side : {0, 1})
    if (tiling.fringe[side])
      thinSlabTime =
          std::max(thinSlabTime, timeSlab(product, tiling.getFringe(side)));
}

TilingCost::Load TilingCost::distribute(const ProductSizes &sizes) const {
  int64_t slabs = ceilDiv(ceilDiv(sizes.steps, tiling.depth), tiling.splits);
  int64_t whole = sizes.batch * ceilDiv(sizes.steps, slabs * tiling.depth);
  int64_t all = whole;
  for (int side : {0, 1}) {
    int thin = tiling.fringe[side] ? tiling.countTeams(side) : 0;
    whole *= ceilDiv(sizes.sides[side] - thin, tiling.extent[side]);
    all *= ceilDiv(sizes.sides[side], tiling.extent[side]);
  }

  // Thin tiles that find no room beside the others take turns in the gaps.
  int64_t units = product.target.computeUnits, blocks = ceilDiv(whole, units);
  int64_t gaps = blocks * units - whole;
  bool areHidden = blocks % resident == 0 && gaps > 0 &&
                   ceilDiv(all - whole, gaps) * thinSlabTime <= slabTime;
  return {whole, blocks, slabs,
          areHidden ? 0 : (ceilDiv(all, units) - blocks) * thinSlabTime};
}

double TilingCost::countBytes(const ProductSizes &sizes) const {
  double bytes = 1.0 * sizes.sides[0] * sizes.sides[1] * storedBytes;
  for (int side : {0, 1})
    bytes += 1.0 * sizes.sides[side] * sizes.steps *
             product.factors[side].loadedBytes;
  return bytes * sizes.batch;
}

double TilingCost::timeLoops(const Load &load, double trip) const {
  int64_t together = std::min<int64_t>(load.blocks, resident);
  auto timeWave = [&](int64_t blocks) {
    double subgroups = 1.0 * blocks * product.countThreads(tiling) /
                       (product.target.subgroupSize * schedulers);
    return blocks == 0 ? 0
                       : blocks * slabTime / subgroups *
                             (std::ceil(subgroups) + stallShare);
  };
  int64_t wholeWaves = load.blocks / together;
  double busy = load.slabs * (wholeWaves * timeWave(together) +
                              timeWave(load.blocks % together) + load.fringe +
                              (together == 1 ? load.blocks * barrierTime : 0));

  // The first trip is part of the launch. Registers hold only one slab.
  int ahead = tiling.stages - 1;
  double waves = ceilDiv(load.blocks, together);
  double trips =
      std::max<double>(load.slabs - ahead, 0) / (product.isAsync() ? ahead : 1);
  return overlap({busy, waves * trips * trip}) + (waves - 1) * trip / together;
}

/// Each sum goes to shared memory and back, at about half its full rate.
double TilingCost::timeEpilogue() const {
  int sumBytes = getByteSize(product.sumType);
  return tiling.extent[0] * tiling.extent[1] *
         (4 * tiling.slices * sumBytes / sharedRate +
          (tiling.splits > 1 ? sumBytes : storedBytes) / cacheRate);
}

double TilingCost::estimateNanoseconds(const ProductSizes &sizes) const {
  const Speed &speed = product.target.speed;
  Load load = distribute(sizes);
  double moved = countBytes(sizes),
         loaded = slabBytes * load.slabs * load.tiles;
  double trip = cacheTrip + std::min(moved / loaded, 1.0) * memoryTrip;
  double onChip = timeLoops(load, trip) + (load.blocks - 1) * timeEpilogue();
  double offChip = std::max(moved / copyEfficiency, loaded / cacheSpeedUp) /
                   speed.gigabytesPerSecond;
  // Nothing overlaps the first slab's arrival, or the last epilogue.
  return speed.launchNanoseconds + setUpTime + slabBytes / cacheRate +
         overlap({onChip, offChip, load.tiles * dispatchTime}) + timeEpilogue();
}
