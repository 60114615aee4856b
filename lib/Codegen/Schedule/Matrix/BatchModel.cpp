//===- BatchModel.cpp - Choosing #tenon.batch -----------------------------===//
//
// Global memory costs the same however the work is divided. What differs is the
// instructions that a unit must issue, and the cycles for which its shared
// memory is busy: an access takes one for each word in its fullest bank. The
// constants were fitted to an H100.
//
//===----------------------------------------------------------------------===//

#include "Schedule/Matrix/BatchProduct.h"
#include "Schedule/Matrix/TilingCost.h"
#include "Schedule/Model.h"

#include <cmath>
#include <numeric>

using namespace mlir;
using namespace tenon;
using namespace tenon::batch;
using model::ceilDiv;

constexpr int banks = 32, bankBytes = 4;
/// The instructions of a thread to find its place, to move a vector, and to
/// find an element of a tensor that is not flat.
constexpr int setUpCost = 90, vectorCost = 6, gatherCost = 8;
/// The nanoseconds of an instruction on a busy unit and for a lone subgroup, of
/// a cycle of the banks, and of a block's waits.
constexpr double issueTime = 0.145, loneIssueTime = 1.4, bankTime = 0.475;
constexpr double latency = 400;
/// The share of the rated bandwidth that a loop of nothing but copies reaches.
constexpr double copyEfficiency = 0.875;
/// The chip starts one block at a time, in so many nanoseconds.
constexpr double dispatchTime = 1.15;
constexpr int64_t minProductsPerUnit = 4;

namespace {
/// What a subgroup does for one matrix of each of its teams.
struct Work {
  double instructions = 0, bankCycles = 0;
};
} // namespace

/// The elements of `operand` that a lane accesses at once.
static int getWidth(const Division &division, const Matrices &operand) {
  auto [rows, columns] = operand.sides;
  Side inner = operand.strides[rows] == 1 ? rows : columns;
  int run = division.spacing[inner];
  if (inner == columns && columns != K)
    run *= operand.layout->getRunInRow();
  int64_t aligned = operand.lead->alignment / operand.lead->getElementBytes();
  const Product &product = *division.product;
  return std::gcd(std::gcd(run, product.sizes[inner]),
                  std::gcd(static_cast<int>(aligned),
                           product.target.vectorBytes / operand.getBytes()));
}

/// The word of `operand` at which `thread` starts, moved by `shift` elements.
static int findWord(const Division &division, const Matrices &operand,
                    int thread, int shift) {
  const Product &product = *division.product;
  int lanes = product.instruction.countLanes(), team = thread / lanes;
  int across = division.countTeams(N), down = division.countTeams(M);
  Triple teams = {team / across % down, team % across, 0};
  Cell cell = operand.layout->locate(thread % lanes, 0);
  int index = team / across / down * operand.size + shift;
  for (auto [side, position] : {std::pair(operand.sides[0], cell.row),
                                std::pair(operand.sides[1], cell.column)})
    index += (teams[side] * division.getTeamStride(side) +
              position / product.runs[side] * division.spacing[side]) *
             operand.strides[side];
  return index * operand.getBytes() / bankBytes;
}

/// The cycles of one access by the first lanes. Wide accesses are served a few
/// lanes at a time, or twice as many if those ask for the same in pairs.
static int countBankCycles(const Division &division, const Matrices &operand,
                           int width, int shift) {
  std::array<int, banks> words;
  for (int thread : llvm::seq(banks))
    words[thread] = findWord(division, operand, thread, shift);
  auto arePairs = [&](int apart) {
    return llvm::all_of(llvm::seq(banks), [&](int thread) {
      return words[thread] == words[thread ^ apart];
    });
  };
  int together = banks / std::max(width * operand.getBytes() / bankBytes, 1);
  if (together < banks && (arePairs(1) || arePairs(2)))
    together *= 2;

  int cycles = 0;
  for (int first = 0; first < banks; first += together) {
    ArrayRef<int> served = ArrayRef(words).slice(first, together);
    std::array<int, banks> asked = {};
    for (auto [nth, word] : llvm::enumerate(served))
      asked[word % banks] += !llvm::is_contained(served.take_front(nth), word);
    cycles += *llvm::max_element(asked);
  }
  return cycles;
}

static Work countWork(const Division &division) {
  const Product &product = *division.product;
  Triple slots;
  double multiplies = 1;
  for (Side side : {M, N, K}) {
    slots[side] = division.getExtent(side) / product.lanes[side];
    multiplies *= ceilDiv(division.getExtent(side), product.units[side]);
  }
  bool isSlow = !product.isFma() || product.operands.back().getBytes() > 4;
  Work work = {.instructions = multiplies * (isSlow ? 2 : 1)};

  for (const Matrices &operand : product.operands) {
    auto [rows, columns] = operand.sides;
    double elements = slots[rows] * slots[columns];
    if (columns != K)
      elements *= 1.0 * product.lanes[M] * product.lanes[N] /
                  product.instruction.countLanes();
    int width = getWidth(division, operand);
    double cycles = countBankCycles(division, operand, width, 0);
    if (width * operand.getBytes() < bankBytes)
      cycles = (cycles + countBankCycles(division, operand, width, width)) / 2;
    work.bankCycles += elements / width * cycles;
    work.instructions += elements / width;
    // Narrow elements are packed, or converted.
    if (operand.getBytes() < bankBytes)
      work.instructions += elements * (product.isFma() ? 1 : 0.5);
  }
  return work;
}

/// The back end reads about three rounds of FMAs ahead, or all without a loop.
static int countRegisters(const Division &division) {
  constexpr int others = 32, granule = 8;
  const Product &product = *division.product;
  int words = product.fusion.stages.front().countPartialWords();
  int sides = division.part[M] + division.part[N];
  int ahead = product.sizes[K] < 2 * division.unroll ? product.sizes[K] : 3;
  int operands = product.isFma() ? ahead * division.turns * sides * words
                                 : sides / 4 * std::min(division.unroll, 2);
  return llvm::alignTo<int>(others + division.countSums() * words + operands,
                            granule);
}

static int countResidentBlocks(const Division &division) {
  constexpr int schedulers = 4, registersPerLane = 512;
  constexpr int maxBlocks = 32, reservedBytes = 1024;
  const Target &target = division.product->target;
  int threads = division.countThreads();
  int subgroups = registersPerLane / countRegisters(division) * schedulers;
  return std::min(
      {subgroups * target.subgroupSize / threads,
       target.sharedBytes / (division.getSharedBytes() + reservedBytes),
       target.threadsPerUnit / threads, maxBlocks});
}

/// The time of a unit's share of memory, for one product.
static double timeMoving(const Product &product) {
  double bytes = 0;
  for (const Matrices &operand : product.operands)
    bytes += operand.size * operand.lead->getElementBytes();
  return bytes * product.target.computeUnits /
         (product.target.speed.gigabytesPerSecond * copyEfficiency);
}

static double getNanoseconds(const Division &division, const Work &work) {
  const Product &product = *division.product;
  const Target &target = product.target;
  double threads = division.countThreads();
  double subgroups = threads / target.subgroupSize;

  // For one block.
  double perSubgroup = setUpCost + division.turns * work.instructions;
  double bankCycles = subgroups * division.turns * work.bankCycles;
  for (const Matrices &operand : product.operands) {
    double elements = division.countMatrices() * operand.size;
    perSubgroup += std::ceil(elements / operand.width / threads) *
                   (vectorCost + gatherCost * operand.gathers * operand.width);
    bankCycles += elements * operand.getBytes() / (banks * bankBytes) *
                  (operand.isAsync ? 1 : 2);
  }
  double computing =
      std::max(perSubgroup * subgroups * issueTime, bankCycles * bankTime);
  double alone = perSubgroup * loneIssueTime;
  double each = overlap({division.countMatrices() * timeMoving(product),
                         computing, (latency + alone) / division.occupancy});

  // Nothing overlaps the arithmetic of the last blocks.
  int64_t blocks =
      ceilDiv(model::getTypical(product.count), division.countMatrices());
  double tail = 0.6 * alone + 1.8 * computing;
  return target.speed.launchNanoseconds + tail +
         static_cast<double>(blocks) *
             std::max(each / target.computeUnits, dispatchTime);
}

/// Threads of an FMA have no lanes to keep apart, only vectors to fill.
static bool isUseful(const Product &product, Side side, int spacing) {
  return !product.isFma() || spacing == 1 ||
         (4 % spacing == 0 && product.sizes[side] % spacing == 0 &&
          llvm::any_of(product.operands, [&](const Matrices &operand) {
            return operand.strides[side] == 1;
          }));
}

/// The parts of a side that waste the least for their number of teams, each
/// with the spacings that it allows.
static SmallVector<std::pair<int, int>> listParts(const Product &product,
                                                  Side side) {
  constexpr int maxSlots = 9;
  int lanes = product.lanes[side];
  int64_t slots = ceilDiv(product.sizes[side], lanes);
  SmallVector<std::pair<int, int>> parts;
  for (int each : llvm::seq_inclusive(1, maxSlots))
    for (int spacing : llvm::seq_inclusive(1, each))
      if (each % spacing == 0 && isUseful(product, side, spacing) &&
          (each - spacing) * ceilDiv(slots, each) < slots)
        parts.emplace_back(each * lanes, spacing);
  return parts;
}

/// Tries the sizes of blocks for the parts and spacings of `division`.
static void chooseBlock(Division division, Proposal &best) {
  constexpr int maxRegisters = 160;
  const Product &product = *division.product;
  int perMatrix = division.countTeams() * product.instruction.countLanes();
  if (countRegisters(division) > maxRegisters ||
      perMatrix > product.target.maxBlockThreads / 2)
    return;
  Work work = countWork(division);
  Verifier check(product.fusion, product.target);
  for (int threads : {32, 64, 128, 256})
    for (int turns : {1, 2, 4, 8}) {
      division.matrices = std::max(threads / perMatrix, 1);
      division.turns = turns;
      division.occupancy = countResidentBlocks(division);
      if (countRegisters(division) > maxRegisters || division.occupancy == 0)
        break;
      if (double time = getNanoseconds(division, work);
          time < best.nanoseconds && division.verify(check))
        best = {division.getSchedule(), time};
    }
}

static void chooseDivision(const Product &product, Proposal &best) {
  // A trip has four of each lane's steps, or as many more as its spacing needs.
  int slots = product.units[K] / product.lanes[K];
  for (auto [rows, spacingM] : listParts(product, M))
    for (auto [columns, spacingN] : listParts(product, N))
      for (int spacingK : {1, 2, 3, 4, 8, 16})
        if (isUseful(product, K, spacingK))
          chooseBlock({.product = &product,
                       .part = {rows, columns},
                       .spacing = {spacingM, spacingN, spacingK},
                       .unroll = std::lcm(spacingK, std::max(slots, 4)) / slots,
                       .vector = product.operands.back().width},
                      best);
}

std::optional<Proposal> tenon::proposeBatch(const Fusion &fusion,
                                            const Target &target) {
  Verifier check(fusion, target);
  if (!Product::match(check, /*isFma=*/true))
    return std::nullopt;
  // Tiles share a few products among more units, and load rows with gaps
  // between them as vectors.
  Product product(fusion, target, /*isFma=*/true);
  if (product.count.max() < minProductsPerUnit * target.computeUnits ||
      !llvm::all_of(product.operands, std::mem_fn(&Matrices::lead)))
    return std::nullopt;

  // Map, Row and Column make no proposals, and one of them would beat this.
  double moving = static_cast<double>(model::getTypical(product.count)) *
                  timeMoving(product) / target.computeUnits;
  Proposal best = {nullptr, 2 * (target.speed.launchNanoseconds + moving)};
  if (Product::match(check, /*isFma=*/false))
    chooseDivision(Product(fusion, target, /*isFma=*/false), best);
  chooseDivision(product, best);
  if (!best.schedule)
    return std::nullopt;
  // The rivals' models leave out the edges, which in a small product that does
  // not fill its tile add from a tenth to a third.
  constexpr int smallTile = 32;
  if (product.sizes[M] % smallTile != 0 || product.sizes[N] % smallTile != 0)
    best.nanoseconds /= 1.1;
  return best;
}
