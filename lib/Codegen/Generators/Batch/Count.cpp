//===- Count.cpp - What a batch of small products uses --------------------===//

#include "Generators/Batch/Count.h"

#include "Cost/Model.h"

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
constexpr int sharpness = 4;

/// The elements of `operand` that a lane accesses at once.
static int getWidth(const Division &division, const Matrices &operand) {
  auto [rows, columns] = operand.sides;
  Side inner = operand.strides[rows] == 1 ? rows : columns;
  int run = division.spacing[inner];
  if (inner == columns && columns != K)
    run *= operand.layout->getRunInRow();
  int64_t aligned = operand.lead->alignment / operand.lead->getElementBytes();
  const SmallProduct &product = *division.product;
  return std::gcd(std::gcd(run, product.sizes[inner]),
                  std::gcd(static_cast<int>(aligned),
                           product.target.vectorBytes / operand.getBytes()));
}

/// The word of `operand` at which `thread` starts, moved by `shift` elements.
static int findWord(const Division &division, const Matrices &operand,
                    int thread, int shift) {
  const SmallProduct &product = *division.product;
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

/// The issue slots that one multiplying instruction lasts.
static double countSlots(const SmallProduct &product) {
  const MatrixInstruction &mma = product.instruction;
  const Speed &speed = product.target.speed;
  if (mma.isDouble())
    return 1.0 * mma.m * mma.n * mma.k / mma.countLanes() * speed.gigaflops /
           speed.doubleMatrixGigaflops;
  return !product.isFma() || product.operands.back().getBytes() > 4 ? 2 : 1;
}

Work batch::countWork(const Division &division) {
  const SmallProduct &product = *division.product;
  Triple slots;
  double multiplies = 1;
  for (Side side : {M, N, K}) {
    slots[side] = division.getExtent(side) / product.lanes[side];
    multiplies *= ceilDiv(division.getExtent(side), product.units[side]);
  }
  Work work = {.instructions = multiplies * countSlots(product)};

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
int batch::countRegisters(const Division &division) {
  constexpr int others = 32, granule = 8;
  const SmallProduct &product = *division.product;
  int words = product.fusion.stages.front().countPartialWords();
  int sides = division.part[M] + division.part[N];
  int ahead = product.sizes[K] < 2 * division.unroll ? product.sizes[K] : 3;
  int operands = product.isFma()
                     ? ahead * division.turns * sides * words
                     : sides / 4 * std::min(division.unroll, 2) * words;
  return llvm::alignTo<int>(others + division.countSums() * words + operands,
                            granule);
}

int batch::countResidentBlocks(const Division &division) {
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

Resources batch::countResources(const Division &division, const Work &work,
                                Pick pick) {
  const SmallProduct &product = *division.product;
  const Target &target = product.target;
  double threads = division.countThreads();
  double subgroups = threads / target.subgroupSize;

  // For one block.
  double perSubgroup = setUpCost + division.turns * work.instructions;
  double bankCycles = subgroups * division.turns * work.bankCycles;
  double bytes = 0;
  for (const Matrices &operand : product.operands) {
    double elements = division.countMatrices() * operand.size;
    bytes += elements * (operand.lead ? operand.lead->getElementBytes() : 0);
    perSubgroup += std::ceil(elements / operand.width / threads) *
                   (vectorCost + gatherCost * operand.gathers * operand.width);
    bankCycles += elements * operand.getBytes() / (banks * bankBytes) *
                  (operand.isAsync ? 1 : 2);
  }

  auto blocks = static_cast<double>(
      ceilDiv(pick(product.count), division.countMatrices()));
  double perUnit = blocks / target.computeUnits;
  double waves = perUnit / division.occupancy;
  Resources r(sharpness);
  r.addLaunch(&Prices::batchStart);
  double rated = blocks * bytes / target.speed.gigabytesPerSecond;
  r.addFirstTrip(rated);
  r.add(Limit::Memory, &Prices::batchMemory, rated);
  r.add(Limit::Issue, &Prices::batchIssue, perUnit * perSubgroup * subgroups);
  r.add(Limit::Local, &Prices::batchBank, perUnit * bankCycles);
  r.add(Limit::Thread, &Prices::batchWait, waves);
  r.add(Limit::Thread, &Prices::batchLoneIssue, waves * perSubgroup);
  r.add(Limit::Dispatch, &Prices::batchDispatch, blocks);

  // Nothing overlaps the arithmetic of the last blocks.
  r.add(Limit::Serial, &Prices::batchLastIssue, perSubgroup);
  r.add(Limit::Serial, &Prices::batchIssue, perSubgroup * subgroups / 2,
        &Prices::batchLastWork);
  r.add(Limit::Serial, &Prices::batchBank, bankCycles / 2,
        &Prices::batchLastWork);
  return r;
}
