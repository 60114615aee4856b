//===- Count.cpp - What a product in tiles uses ---------------------------===//

#include "Generators/Tiled/Count.h"

#include "Tile/Layouts.h"
#include "Tile/SplitCost.h"

#include <cmath>

using namespace tenon;
using namespace tenon::model;

constexpr int sharpness = 4;
/// A unit runs this many subgroups at once.
constexpr int schedulers = 4;
constexpr int bankBytes = 4;
/// Memory delivers pieces of this many bytes at its full rate.
constexpr int longPiece = 512;

/// How often a thread scales its partial sums in a slab.
static int countParts(const TiledProduct &product, const Tiling &tiling) {
  return tiling.depth / std::max(product.getScaleRun(tiling.depth),
                                 tiling.slices * product.instruction.k);
}

/// Those that it needs each time. Each has an address too.
static int countScales(const TiledProduct &product, const Tiling &tiling,
                       int side) {
  if (!product.isScaled())
    return 0;
  Deal sums(product.instruction.sum, side == 0 ? &Cell::row : &Cell::column);
  return product.countScales(side, tiling.extent[side],
                             tiling.part[side] / sums.countLanes());
}

/// The sums, the operands of two rounds, and what the copies hold.
static int countRegisters(const TiledProduct &product, const Tiling &tiling) {
  constexpr int others = 16, temporaries = 16, granule = 8,
                hoistedAddresses = 8, realigned = 32;
  int bytes = tiling.part[0] * tiling.part[1] * product.sumBytes /
              product.instruction.countLanes();
  // Partial sums. Back ends start the next before they have scaled the last.
  if (product.isScaled())
    bytes *= countParts(product, tiling) > 1 ? 3 : 2;
  if (product.foldsChunks(tiling.splits))
    bytes *= 2;
  for (auto [side, factor] : llvm::enumerate(product.feeds)) {
    int operands = tiling.part[side] / product.getUnit(side) *
                   product.getLayout(side).size() * product.operandBytes;
    int copies = product.countCopies(tiling, side);
    int held = std::max(factor.width * factor.loadedBytes, 4);
    bytes += 3 * product.sumBytes * countScales(product, tiling, side);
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
  // two fifths more registers than are counted, or four fifths for integers.
  int maxRegisters = 256;
  if (product.isFma() && !target.hasAsyncCopy)
    maxRegisters = product.sumType.isInteger() ? 136 : 176;
  int registers = countRegisters(product, tiling);
  if (registers > maxRegisters)
    return 0;
  int threads = std::max(product.countThreads(tiling), target.subgroupSize);
  int subgroups = registersPerLane / registers * schedulers;
  return std::min({subgroups * target.subgroupSize / threads,
                   target.threadsPerUnit / threads, maxBlocks,
                   target.sharedBytes / product.getSharedBytes(tiling)});
}

/// Whether ptxas widens the operands to f16 in registers. Only a warpgroup
/// multiplies 8-bit floats as they are on Hopper.
static bool isWidened(const TiledProduct &product) {
  return product.instruction.isFloat8() && product.target.hasWarpgroups;
}

/// What one thread's instruction takes of a unit, at the rated speed.
static double timeSlot(const Target &target) {
  return 2.0 * target.computeUnits / target.speed.gigaflops;
}

/// The same for adding one product.
static double timeMultiplication(const TiledProduct &product) {
  const Target &target = product.target;
  int bytes = isWidened(product) ? 2 : product.operandBytes;
  if (product.instruction.isDouble())
    return 2.0 * target.computeUnits / target.speed.doubleMatrixGigaflops;
  if (!product.isFma())
    return 1.0 * bytes * target.computeUnits / target.speed.matrixGigaflops;
  if (product.operandType.isF64())
    return 2.0 * target.computeUnits / target.speed.doubleGigaflops;
  // Integers have half the lanes, and 64 bits take four multiplications.
  return timeSlot(target) *
         (product.operandType.isF32() ? 1 : bytes * bytes / 8);
}

/// The bytes of a factor that are neighbours both in a slab and in memory.
static int getPieceBytes(const TiledProduct &product, const Tiling &tiling,
                         int side) {
  const SlabFeed &factor = product.feeds[side];
  int length = factor.isAlongSteps ? tiling.depth : tiling.extent[side];
  bool takesWholeRows =
      length >= (factor.isAlongSteps ? product.maxSteps : factor.maxRows);
  return std::max(factor.loadedBytes, 1) *
         (takesWholeRows ? tiling.depth * tiling.extent[side] : length);
}

/// The elements of a factor's slab that are not past its last row.
static double countLoaded(const TiledProduct &product, const Tiling &tiling,
                          int side) {
  return atMost(product.feeds[side].maxRows, tiling.extent[side]) *
         tiling.depth;
}

/// What a block takes of its unit to bring a slab to its teams, and multiply.
static Resources countSlab(const TiledProduct &product, const Tiling &tiling) {
  Resources slab(sharpness);
  auto issue = [&, slot = timeSlot(product.target)](Price price, double count) {
    slab.add(Limit::Issue, price, count * slot);
  };
  int threads = product.countThreads(tiling), bytes = product.operandBytes;
  issue(&Prices::tileLoop, threads);
  if (!llvm::isPowerOf2_32(tiling.stages))
    issue(&Prices::tileRemainder, threads);

  double slots = 0, copies = 0, sharedBytes = 0, loadedBytes = 0, pieces = 0;
  for (auto [side, factor] : llvm::enumerate(product.feeds)) {
    double copied = tiling.extent[side] * tiling.depth;
    double real = countLoaded(product, tiling, side);
    loadedBytes += real * factor.loadedBytes;
    pieces += real * factor.loadedBytes / getPieceBytes(product, tiling, side);
    copies += copied / factor.width * (factor.isAsync ? 1 : 2);
    if (factor.isAsync)
      slab.add(Limit::Path, &Prices::tileCopy,
               real / factor.width / product.target.subgroupSize);
    else if (factor.loadedBytes == bytes)
      slots += copied;
    else
      issue(&Prices::tileConversion, copied);

    if (factor.isTransposed)
      slab.add(Limit::Local, &Prices::tileTransposedByte, copied * bytes);
    else
      sharedBytes += copied * std::max(bytes, bankBytes / factor.width);
    if (factor.isSkewed) {
      issue(&Prices::tileRealigning, copied / factor.width);
      slab.add(Limit::Local, &Prices::tileRealignedByte, copied * bytes);
      slab.add(Limit::Path, &Prices::tileSpare,
               real / product.getStretch(tiling, side));
    }

    double read = copied * tiling.countTeams(1 - side);
    int width = product.target.vectorBytes / bytes;
    if (factor.interleave > 1) {
      width = std::min(width, tiling.part[side] / product.getUnit(side));
      slots += bytes < 4 ? read : 0; // To sort them into words.
    }
    slots += read / width + (isWidened(product) ? read : 0);
    if (!product.isFma() && product.operandType.isF32())
      issue(&Prices::tileRounding, read);
    // Neighbouring threads of an FMA share their reads.
    sharedBytes += read * bytes / (product.isFma() ? 2 : 1);
  }
  // Narrow sums and partial ones are added to the totals.
  double sums = 1.0 * tiling.extent[0] * tiling.extent[1];
  if (product.instruction.hasNarrowSum)
    slots += sums * tiling.depth / product.instruction.k;
  else if (product.isScaled())
    slots += sums * tiling.slices * countParts(product, tiling);
  issue(&Prices::tileSlot, slots);
  issue(&Prices::tileCopySlots, copies);
  slab.add(Limit::Local, &Prices::tileSharedByte, sharedBytes);
  slab.add(Limit::Path, &Prices::tileLoadedByte, loadedBytes);
  slab.add(Limit::Path, &Prices::tilePiece, pieces);

  double multiplying = timeMultiplication(product) * tiling.extent[0] *
                       tiling.extent[1] * tiling.depth;
  // FMAs compete with all else for issue slots.
  if (product.isFma())
    slab.add(Limit::Issue, &Prices::tileFma, multiplying);
  else if (product.instruction.isDouble())
    slab.add(Limit::Multiply, &Prices::doubleMatrix, multiplying);
  else
    slab.add(Limit::Multiply, &Prices::tileMatrix, multiplying);
  return slab;
}

static double timeSlab(const TiledProduct &product, const Tiling &tiling) {
  return time(countSlab(product, tiling), getPrices(product.target));
}

bool tenon::hasEnoughStages(const TiledProduct &product, const Tiling &tiling) {
  return (tiling.stages - 1) * timeSlab(product, tiling) >=
         getPrices(product.target).tileTrip;
}

double tenon::boundNanoseconds(const TiledProduct &product,
                               const Tiling &tiling,
                               const ProductSizes &sizes) {
  double slabs = 1.0 * sizes.batch * ceilDiv(sizes.steps, tiling.depth);
  for (int side : {0, 1})
    slabs *= std::max<int64_t>(sizes.sides[side] / tiling.extent[side], 1);
  Resources least = countSlab(product, tiling);
  least.scale(std::max(slabs / product.target.computeUnits, 1.0));
  least.addLaunch(&Prices::tileStart);
  return time(least, getPrices(product.target));
}

int64_t tenon::countTiles(const ProductSizes &sizes, const Tiling &tiling) {
  const auto &[sides, steps, batch] = sizes;
  return batch * ceilDiv(sides[0], tiling.extent[0]) *
         ceilDiv(sides[1], tiling.extent[1]);
}

namespace {
class Counter {
public:
  Counter(const TiledProduct &product, const Tiling &tiling,
          const ProductSizes &sizes);

  /// Of the main launch.
  Resources count() &&;

private:
  void distribute();
  /// The share by which the loads in flight would slow memory.
  double getThrashing() const;
  void countMemory();
  /// These are the busiest unit's.
  void countLoops();
  void countEnds();

  const TiledProduct &product;
  const Tiling &tiling;
  const ProductSizes &sizes;
  Resources resources{sharpness};
  int resident;
  /// The whole tiles, those of the busiest unit, and the slabs of each.
  int64_t tiles = 0, blocks = 0, slabs = 0;
  int64_t thinBlocks = 0; ///< Those of that unit which nothing hides.
  bool usesCache = false;
  double sharedShare, slabBytes = 0, misalignedBytes = 0;
  Tally copying;     ///< For a thread to ask for a slab.
  int realigned = 0; ///< The vectors of a slab that it shifts into place.
};
} // namespace

static bool isAligned(const TiledProduct &product, const SlabFeed &factor) {
  return factor.width * product.operandBytes == product.target.vectorBytes;
}

Counter::Counter(const TiledProduct &product, const Tiling &tiling,
                 const ProductSizes &sizes)
    : product(product), tiling(tiling), sizes(sizes),
      resident(std::max(countResidentBlocks(product, tiling), 1)),
      sharedShare(1.0 * product.getSharedBytes(tiling) /
                  product.target.sharedBytes) {
  for (auto [side, factor] : llvm::enumerate(product.feeds)) {
    double loaded = countLoaded(product, tiling, side) * factor.loadedBytes;
    slabBytes += loaded;
    if (!isAligned(product, factor) && factor.isAsync && !factor.isAlongSteps &&
        !factor.isReused)
      misalignedBytes += loaded;
    usesCache |= product.target.sharedDisplacesCache &&
                 (!isAligned(product, factor) || !factor.isAsync);
    int copies = product.countCopies(tiling, side);
    copying.add(factor.isAsync ? &Prices::tileCopyDelay
                               : &Prices::tileLoadDelay,
                copies);
    if (factor.isSkewed) {
      realigned += copies;
      if (factor.lead->alignment < product.target.vectorBytes)
        resources.add(Limit::Serial, &Prices::tileUnalignedStart);
    }
  }
  copying.add(&Prices::tileRealigningTrip, realigned);
  distribute();
}

static Tiling getThinTiling(const Tiling &tiling) {
  return tiling.getFringe(tiling.fringe[0] ? 0 : 1);
}

void Counter::distribute() {
  int splits = tiling.getSplits().allow(countTiles(sizes, tiling));
  slabs =
      std::max<int64_t>(ceilDiv(ceilDiv(sizes.steps, tiling.depth), splits), 1);
  tiles = sizes.batch * ceilDiv(sizes.steps, slabs * tiling.depth);
  int64_t all = tiles;
  for (int side : {0, 1}) {
    int thin = tiling.fringe[side] ? tiling.countTeams(side) : 0;
    tiles *= ceilDiv(sizes.sides[side] - thin, tiling.extent[side]);
    all *= ceilDiv(sizes.sides[side], tiling.extent[side]);
  }
  int64_t units = product.target.computeUnits;
  blocks = std::max<int64_t>(ceilDiv(tiles, units), 1);
  if (all == tiles)
    return;

  // Thin tiles that find no room beside the others take turns in the gaps.
  int64_t gaps = blocks * units - tiles;
  bool areHidden =
      blocks % resident == 0 && gaps > 0 &&
      ceilDiv(all - tiles, gaps) * timeSlab(product, getThinTiling(tiling)) <=
          timeSlab(product, tiling);
  thinBlocks = areHidden ? 0 : ceilDiv(all, units) - blocks;
}

/// A misaligned copy holds two lines of L1 until it is done. In a long loop,
/// those of all stages compete for what shared memory leaves of that cache.
double Counter::getThrashing() const {
  // L1 keeps this much when shared memory takes all that it can.
  constexpr int longLoop = 24, leastCacheBytes = 29 << 10;
  constexpr double usable = 0.7;
  if (slabs < longLoop || !product.target.sharedDisplacesCache)
    return 0;
  double held =
      2 * misalignedBytes * atMost(blocks, resident) * (tiling.stages - 1);
  double room = leastCacheBytes + product.target.sharedBytes -
                resident * sharedShare * product.target.sharedBytes;
  return std::clamp(held / room - usable, 0.0, 1.0);
}

/// The bytes that must pass to or from memory, and more where pieces are short.
void Counter::countMemory() {
  double rate = product.target.speed.gigabytesPerSecond;
  auto add = [&](Price price, double bytes) {
    resources.add(Limit::Memory, price, bytes * sizes.batch / rate);
  };
  auto [rows, columns] = sizes.sides;
  double all = 1.0 * rows * columns * product.storedBytes;
  if (std::min(product.storedGrain, tiling.extent[1]) * product.storedBytes <
      sectorBytes)
    add(&Prices::tileSharedSector,
        1.0 * rows * (ceilDiv(columns, tiling.extent[1]) - 1));
  for (auto [side, factor] : llvm::enumerate(product.feeds)) {
    double bytes = 1.0 * sizes.sides[side] * sizes.steps * factor.loadedBytes;
    int piece = std::min(getPieceBytes(product, tiling, side), longPiece);
    all += bytes;
    if (factor.isAlongSteps)
      add(&Prices::tileHalving, bytes * llvm::Log2_32(longPiece / piece));
    if (!isAligned(product, factor))
      add(&Prices::tileStraddle, bytes / piece);
  }
  resources.addFirstTrip(all * sizes.batch / rate);
  add(&Prices::tileMemory, all);
  add(&Prices::tileThrashing, all * getThrashing());
  resources.add(Limit::Cache, &Prices::tileCache,
                slabBytes * slabs * tiles / rate);
}

void Counter::countLoops() {
  // A wave takes as long as its fullest scheduler.
  int64_t together = std::min<int64_t>(blocks, resident);
  double perBlock = 1.0 * product.countThreads(tiling) /
                    (product.target.subgroupSize * schedulers);
  int64_t fullWaves = blocks / together;
  double turns = (fullWaves * std::ceil(together * perBlock) +
                  std::ceil(blocks % together * perBlock)) /
                 perBlock;
  double waves = ceilDiv(blocks, together);
  Resources slab = countSlab(product, tiling);
  resources.add(slab, slabs * turns);
  resources.add(slab, slabs * waves / perBlock, &Prices::tileStall);
  if (together == 1 && product.isFma())
    resources.add(slab, slabs * turns, &Prices::tileLoneBlock);
  if (double crowding = together * sharedShare; usesCache)
    resources.add(slab,
                  slabs * turns * crowding * crowding * crowding * crowding,
                  &Prices::tileCrowding);
  if (thinBlocks > 0)
    resources.add(countSlab(product, getThinTiling(tiling)),
                  1.0 * slabs * thinBlocks);

  // The first trip is part of the launch. Registers hold only one slab.
  int ahead = tiling.stages - 1;
  double trips =
      std::max<double>(slabs - ahead, 0) / (product.isAsync() ? ahead : 1);
  Tally trip = copying;
  trip.add(&Prices::tileTrip);
  resources.add(Limit::Trips, trip, waves * trips + (waves - 1) / together);
  resources.add(Limit::Thread, &Prices::tileSlabDelay, waves * slabs);
  resources.add(Limit::Thread, &Prices::tileRealigningDelay,
                waves * slabs * realigned);
  resources.add(Limit::Thread, &Prices::tileFillDelay,
                waves * atMost(slabs, ahead));
}

void Counter::countEnds() {
  auto [rows, columns] = tiling.extent;
  double realRows = atMost(sizes.sides[0], rows);
  int bytes = tiling.splits > 1 ? product.sumBytes : product.storedBytes;
  Tally epilogue;
  epilogue.add(&Prices::tileSumByte,
               1.0 * rows * columns * tiling.slices * product.sumBytes);
  epilogue.add(&Prices::tileStoredByte,
               realRows * atMost(sizes.sides[1], columns) * bytes);
  epilogue.add(&Prices::tileStore, realRows *
                                       ceilDiv(columns, product.storedWidth) /
                                       product.target.subgroupSize);
  // The unit's other epilogues hold up whatever bounds its loops.
  for (Limit limit :
       {Limit::Local, product.isFma() ? Limit::Issue : Limit::Multiply})
    resources.add(limit, epilogue, blocks - 1.0);

  Tally ends = copying;
  ends.add(&Prices::tileStoreDelay, 1.0 * rows * columns / product.storedWidth /
                                        product.countThreads(tiling));
  double later = std::max(1.0 * blocks / resident - 1, 0.0);
  resources.add(Limit::Thread, ends, later);
  resources.add(Limit::Thread, &Prices::tileBlock, later);

  // Nothing overlaps the first slab's arrival, or the last epilogue.
  resources.add(Limit::Serial, &Prices::tileLoadedByte, slabBytes);
  resources.add(Limit::Serial, ends);
  resources.add(Limit::Serial, epilogue);
}

Resources Counter::count() && {
  resources.addLaunch(&Prices::tileStart);
  countMemory();
  countLoops();
  countEnds();
  resources.add(Limit::Dispatch, &Prices::tileDispatch, 1.0 * tiles);
  return std::move(resources);
}

Resources tenon::countTiling(const TiledProduct &product, const Tiling &tiling,
                             Pick pick) {
  ProductSizes sizes = product.getSizes(pick);
  Resources resources = Counter(product, tiling, sizes).count();
  countSplits(resources, product.fusion, product.target,
              tiling.getSplits().allow(countTiles(sizes, tiling)), pick);
  return resources;
}
