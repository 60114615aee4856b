//===- TilingCost.cpp - The time of a product in tiles --------------------===//

#include "Schedule/Matrix/TilingCost.h"

#include "Schedule/Model.h"

#include <cmath>

using namespace tenon;
using namespace tenon::model;

namespace {
/// Fitted to an H100. Rates are for one unit, and times in nanoseconds.
namespace fitted {
/// The shares of the rated speeds that a loop of nothing else reaches.
constexpr double fmaShare = 0.93, matrixShare = 0.57, memoryShare = 0.86;
/// The bytes that a unit gets from shared memory, and from L2.
constexpr double sharedRate = 190, cacheRate = 190;
/// All of L2 is this many times as fast as memory.
constexpr double cacheSpeedUp = 2.5;
/// What a subgroup's asynchronous copy takes of the path to L2, and what each
/// piece of a row or step does.
constexpr double copy = 2.3, piece = 0.49;
/// What memory loses each time that a slab's pieces of rows halve; to a
/// misaligned piece; and to a sector that two tiles write to.
constexpr double halving = 0.042;
constexpr double straddledBytes = 1.3, sharedSectorBytes = 88;
/// From asking for a slab to having it, and what each of a thread's copies
/// adds.
constexpr double trip = 1200, copyDelay = 3, loadDelay = 6.2;
/// What a thread takes for a slab even on an idle unit, and to start one early.
constexpr double slabDelay = 53, fillDelay = 94;
/// What narrow copies, which pass through L1, lose if shared memory leaves it
/// no room.
constexpr double crowded = 0.41;
/// What memory loses if they need more than a share of that room.
constexpr double thrashed = 0.6, usableCache = 0.7;
/// A subgroup that is alone on its scheduler leaves it idle for this share.
constexpr double stallShare = 0.052;
/// The issue slots of a loop and a copy, and of converting an element.
constexpr double loopCost = 43, copyCost = 6.5, conversionCost = 11;
/// Those that a stage costs more to find by a remainder than by a mask.
constexpr double remainderCost = 25;
/// A transposing copy holds shared memory for each line that it touches. Each
/// sum passes through it too.
constexpr double transposingTurns = 3.5, sumTurns = 2.2;
/// Realigning a vector takes issue slots and turns of shared memory, and each
/// spare takes the path to L2.
constexpr double realigningCost = 75, realigningTurns = 4.1, spare = 1.3;
/// It lengthens the slab's trip, and the thread's own time for a slab.
constexpr double realigningTrip = 36, realigningDelay = 58;
/// One thread waits this long for the elements at a tensor's unaligned start.
constexpr double unalignedStart = 330;
/// The issue slots that round an operand to TF32.
constexpr double roundingCost = 13;
/// A subgroup's store takes one time of its unit, and another of its thread.
constexpr double store = 0.43, storeDelay = 8.2;
/// A block's start; and all of its life besides the loop.
constexpr double dispatch = 0.92, setUp = 250, block = 320;
} // namespace fitted
} // namespace

/// A unit runs this many subgroups at once.
constexpr int schedulers = 4;
constexpr int bankBytes = 4;
/// Memory delivers pieces of this many bytes at its full rate.
constexpr int longPiece = 512;

/// The sums, the operands of two rounds, and what the copies hold.
static int countRegisters(const TiledProduct &product, const Tiling &tiling) {
  constexpr int others = 16, temporaries = 16, granule = 8,
                hoistedAddresses = 8, realigned = 32;
  int bytes = tiling.part[0] * tiling.part[1] * product.sumBytes /
              product.instruction.countLanes();
  for (auto [side, factor] : llvm::enumerate(product.factors)) {
    int operands = tiling.part[side] / product.getUnit(side) *
                   product.getLayout(side).size() * product.operandBytes;
    int copies = product.countCopies(tiling, side);
    int held = std::max(factor.width * factor.loadedBytes, 4);
    bytes += operands + (factor.isSkewed ? realigned + 6 * copies : 0);
    if (!product.hasOneSlab(tiling))
      bytes +=
          operands + (factor.isAsync ? 4 * std::min(copies, hoistedAddresses)
                                     : copies * (8 + held));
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
  return fitted::fmaShare * target.speed.gigaflops / 2 / target.computeUnits;
}

/// The products that it adds.
static double getMultiplyRate(const TiledProduct &product) {
  const Target &target = product.target;
  int bytes = product.operandBytes;
  if (!product.isFma())
    return fitted::matrixShare * target.speed.matrixGigaflops / bytes /
           target.computeUnits;
  if (product.operandType.isF64())
    return getIssueRate(target) * target.speed.doubleGigaflops /
           target.speed.gigaflops;
  // Integers have half the lanes, and 64 bits take four multiplications.
  return getIssueRate(target) /
         (product.operandType.isF32() ? 1 : bytes * bytes / 8);
}

/// The bytes of a factor that are neighbours both in a slab and in memory.
static int getPieceBytes(const TiledProduct &product, const Tiling &tiling,
                         int side) {
  const Factor &factor = product.factors[side];
  int length = factor.isAlongSteps ? tiling.depth : tiling.extent[side];
  bool takesWholeRows =
      length >= (factor.isAlongSteps ? product.maxSteps : factor.maxRows);
  return std::max(factor.loadedBytes, 1) *
         (takesWholeRows ? tiling.depth * tiling.extent[side] : length);
}

/// The elements of a factor's slab that are not past its last row.
static double countLoaded(const TiledProduct &product, const Tiling &tiling,
                          int side) {
  return atMost(product.factors[side].maxRows, tiling.extent[side]) *
         tiling.depth;
}

namespace {
/// What it takes to bring a slab to the teams.
struct Feeding {
  Feeding(const TiledProduct &product, const Tiling &tiling);

  double instructions, sharedBytes = 0, loadingTime = 0;
};
} // namespace

Feeding::Feeding(const TiledProduct &product, const Tiling &tiling)
    : instructions(fitted::loopCost * product.countThreads(tiling)) {
  if (!llvm::isPowerOf2_32(tiling.stages))
    instructions += fitted::remainderCost * product.countThreads(tiling);
  int bytes = product.operandBytes;
  for (auto [side, factor] : llvm::enumerate(product.factors)) {
    double copied = tiling.extent[side] * tiling.depth;
    double real = countLoaded(product, tiling, side);
    double loaded = real * factor.loadedBytes;
    loadingTime +=
        loaded / fitted::cacheRate +
        loaded / getPieceBytes(product, tiling, side) * fitted::piece +
        real / factor.width / product.target.subgroupSize *
            (factor.isAsync ? fitted::copy : 0);

    instructions +=
        copied / factor.width * fitted::copyCost * (factor.isAsync ? 1 : 2);
    if (!factor.isAsync)
      instructions +=
          copied * (factor.loadedBytes == bytes ? 1 : fitted::conversionCost);
    sharedBytes += copied * (factor.isTransposed
                                 ? fitted::transposingTurns * bytes
                                 : std::max(bytes, bankBytes / factor.width));

    if (factor.isSkewed) {
      instructions += copied / factor.width * fitted::realigningCost;
      sharedBytes += copied * bytes * fitted::realigningTurns;
      loadingTime += real / product.getStretch(tiling, side) * fitted::spare;
    }

    double read = copied * tiling.countTeams(1 - side);
    int width = product.target.vectorBytes / bytes;
    if (factor.interleave > 1) {
      width = std::min(width, tiling.part[side] / product.getUnit(side));
      instructions += bytes < 4 ? read : 0; // To sort them into words.
    }
    instructions += read / width;
    if (!product.isFma() && product.operandType.isF32())
      instructions += read * fitted::roundingCost;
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
                  feeding.sharedBytes / fitted::sharedRate,
                  feeding.loadingTime});
}

bool tenon::hasEnoughStages(const TiledProduct &product, const Tiling &tiling) {
  return (tiling.stages - 1) * timeSlab(product, tiling) >= fitted::trip;
}

double tenon::boundNanoseconds(const TiledProduct &product,
                               const Tiling &tiling,
                               const ProductSizes &sizes) {
  double slabs = 1.0 * sizes.batch * ceilDiv(sizes.steps, tiling.depth);
  for (int side : {0, 1})
    slabs *= std::max<int64_t>(sizes.sides[side] / tiling.extent[side], 1);
  return product.target.speed.launchNanoseconds + fitted::setUp +
         std::max(slabs / product.target.computeUnits, 1.0) *
             timeSlab(product, tiling);
}

TilingCost::TilingCost(const TiledProduct &product, const Tiling &tiling)
    : product(product), tiling(tiling),
      resident(std::max(countResidentBlocks(product, tiling), 1)),
      sharedShare(1.0 * product.getSharedBytes(tiling) /
                  product.target.sharedBytes),
      slabTime(timeSlab(product, tiling)) {
  for (auto [side, factor] : llvm::enumerate(product.factors)) {
    double loaded = countLoaded(product, tiling, side) * factor.loadedBytes;
    slabBytes += loaded;
    int piece = std::min(getPieceBytes(product, tiling, side), longPiece);
    bool isAligned =
        factor.width * product.operandBytes == product.target.vectorBytes;
    waste[side] = llvm::Log2_32(longPiece / piece) *
                      (factor.isAlongSteps ? fitted::halving : 0) +
                  (isAligned ? 0 : fitted::straddledBytes / piece);
    if (!isAligned && factor.isAsync && !factor.isAlongSteps &&
        !factor.isReused)
      misalignedBytes += loaded;
    usesCache |=
        product.target.sharedDisplacesCache && (!isAligned || !factor.isAsync);
    copyingTime += product.countCopies(tiling, side) *
                   (factor.isAsync ? fitted::copyDelay : fitted::loadDelay);
    if (factor.isSkewed) {
      realigned += product.countCopies(tiling, side);
      if (product.fusion.nodes[factor.node].access.alignment <
          product.target.vectorBytes)
        startTime += fitted::unalignedStart;
    }
    if (tiling.fringe[side])
      thinSlabTime =
          std::max(thinSlabTime, timeSlab(product, tiling.getFringe(side)));
  }
  copyingTime += realigned * fitted::realigningTrip;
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
  auto [rows, columns] = sizes.sides;
  double bytes = 1.0 * rows * columns * product.storedBytes;
  if (std::min(product.storedGrain, tiling.extent[1]) * product.storedBytes <
      sectorBytes)
    bytes += fitted::sharedSectorBytes * rows *
             (ceilDiv(columns, tiling.extent[1]) - 1);
  for (auto [side, factor] : llvm::enumerate(product.factors))
    bytes += (1 + waste[side]) * sizes.sides[side] * sizes.steps *
             factor.loadedBytes;
  return bytes * sizes.batch;
}

/// A misaligned copy holds two lines of L1 until it is done. In a long loop,
/// those of all stages compete for what shared memory leaves of that cache.
double TilingCost::getThrashing(const Load &load) const {
  // L1 keeps this much when shared memory takes all that it can.
  constexpr int longLoop = 24, leastCacheBytes = 29 << 10;
  if (load.slabs < longLoop || !product.target.sharedDisplacesCache)
    return 1;
  double held =
      2 * misalignedBytes * atMost(load.blocks, resident) * (tiling.stages - 1);
  double room = leastCacheBytes + product.target.sharedBytes -
                resident * sharedShare * product.target.sharedBytes;
  return 1 + fitted::thrashed *
                 std::clamp(held / room - fitted::usableCache, 0.0, 1.0);
}

double TilingCost::timeLoops(const Load &load) const {
  int64_t together = std::min<int64_t>(load.blocks, resident);
  auto timeWave = [&](int64_t blocks) {
    double subgroups = 1.0 * blocks * product.countThreads(tiling) /
                       (product.target.subgroupSize * schedulers);
    return blocks == 0 ? 0
                       : blocks * slabTime / subgroups *
                             (std::ceil(subgroups) + fitted::stallShare);
  };
  int64_t wholeWaves = load.blocks / together;
  double crowding = 1.0 * together * sharedShare;
  crowding = usesCache
                 ? fitted::crowded * crowding * crowding * crowding * crowding
                 : 0;
  double busy = (1 + crowding) * load.slabs *
                (wholeWaves * timeWave(together) +
                 timeWave(load.blocks % together) + load.fringe);

  // The first trip is part of the launch. Registers hold only one slab.
  int ahead = tiling.stages - 1;
  double waves = ceilDiv(load.blocks, together),
         trip = fitted::trip + copyingTime;
  double trips =
      std::max<double>(load.slabs - ahead, 0) / (product.isAsync() ? ahead : 1);
  double alone =
      load.slabs * (fitted::slabDelay + realigned * fitted::realigningDelay) +
      atMost(load.slabs, ahead) * fitted::fillDelay;
  return overlap({busy, waves * trips * trip, waves * alone}) +
         (waves - 1) * trip / together;
}

double TilingCost::timeEpilogue(const ProductSizes &sizes) const {
  auto [rows, columns] = tiling.extent;
  double realRows = atMost(sizes.sides[0], rows);
  int bytes = tiling.splits > 1 ? product.sumBytes : product.storedBytes;
  return fitted::sumTurns * rows * columns * tiling.slices * product.sumBytes /
             fitted::sharedRate +
         realRows * atMost(sizes.sides[1], columns) * bytes /
             fitted::cacheRate +
         realRows * ceilDiv(columns, product.storedWidth) /
             product.target.subgroupSize * fitted::store;
}

double TilingCost::estimateNanoseconds(const ProductSizes &sizes) const {
  const Speed &speed = product.target.speed;
  Load load = distribute(sizes);
  double epilogue = timeEpilogue(sizes);
  double onChip = timeLoops(load) + (load.blocks - 1) * epilogue;
  double offChip =
      std::max(countBytes(sizes) / fitted::memoryShare,
               slabBytes * load.slabs * load.tiles / fitted::cacheSpeedUp) /
      speed.gigabytesPerSecond * getThrashing(load);
  double ends = copyingTime + fitted::storeDelay * tiling.extent[0] *
                                  tiling.extent[1] / product.storedWidth /
                                  product.countThreads(tiling);
  double laterLives =
      std::max(1.0 * load.blocks / resident - 1, 0.0) * (fitted::block + ends);
  // Nothing overlaps the first slab's arrival, or the last epilogue.
  return speed.launchNanoseconds + fitted::setUp + startTime +
         slabBytes / fitted::cacheRate + ends +
         overlap({onChip, offChip, laterLives, load.tiles * fitted::dispatch}) +
         epilogue;
}
