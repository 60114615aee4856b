//===- StreamCost.cpp - The time of a Map, Row or Column kernel -----------===//

#include "Schedule/StreamCost.h"

#include "Schedule/Model.h"
#include "Schedule/Shares.h"

#include <numeric>

using namespace mlir;
using namespace tenon;
using namespace tenon::model;

namespace {

/// Fitted to an H100. Times are in nanoseconds, and for one subgroup.
namespace fitted {
constexpr double launch = 1400, efficiency = 0.935, norm = 2;
/// However short they are, the chip starts no block sooner after the last.
constexpr double dispatch = 1.1;
/// A round's trip to memory, and the share of a wave that the last one idles.
constexpr double trip = 390, tail = 0.44;
/// An instruction takes one time of its unit, and another of its thread.
constexpr double issue = 0.079, dependent = 1.8;
/// The instructions of an access, a division, and storing a total.
constexpr double access = 3.5, division = 24, total = 22;
/// Those of adding a boolean, an extremum in f64, and one with its position.
constexpr double boolean = 0.7, doubleExtremum = 10, argument = 9.2;
/// What a team's output, and moving it to the next lane, cost in additions.
constexpr double slot = 4.9, unskewing = 7.6;
/// For each line that an access looks up in L1, and each turn of its banks.
constexpr double line = 0.42, reusedLine = 0.18, turn = 0.091;
/// For each line that a load misses, and that a store writes.
constexpr double missedLine = 0.57, storedLine = 0.43;
/// For a sector that a store fills in part, and a total in shared memory.
constexpr double partSector = 1, sharedTotal = 0.33;
/// Of an operand that many threads read: how fast a unit first gets it, and the
/// share that misses again if L1 cannot hold it.
constexpr double coldRate = 200, missesAgain = 0.39;
/// What memory loses each time that a block's pieces halve below 512 bytes, and
/// to each piece that is misaligned.
constexpr double halving = 0.014, straddledBytes = 2.3;
/// A scalar at a row's end, as a share of a vector's instructions and lines.
constexpr double endShare = 0.11, endLines = 0.76;
/// The same in Map: the instructions for each step, a trip, and a row's stores.
constexpr double endStep = 4.7, endTrip = 0.56, endStores = 51;
/// For each word of a partial result that is shuffled, or read from a subgroup.
constexpr double shuffle = 8.2, sharedLoad = 7.5;
/// Combining blocks, and what each block, load and peek adds.
constexpr double vote = 220, tagged = 650, blockCollects = 270, fenced = 1150;
constexpr double arrival = 0.099, collecting = 30, peek = 0.01;
/// What it costs instead if only the last block peeks.
constexpr double latePeek = 80;
/// A thread's registers: some, and more for each word that it loads.
constexpr double registers = 43, perWord = 0.89;
} // namespace fitted

constexpr int maxRegisters = 224, maxBlocks = 32, cachedBytes = 96 << 10;

/// What a subgroup does, in each round or else once.
struct Work {
  double instructions = 0, l1 = 0, l2 = 0, registers = 0, trips = 0;
};

/// What one instruction of a subgroup touches.
struct Footprint {
  int width; ///< The elements of a lane.
  double lines, turns, partSectors;
  double density; ///< The share of its pieces that is not gaps.
};

class StreamCost {
public:
  StreamCost(const Fusion &fusion, const Target &target, const Stream &stream,
             Attribute schedule, Pick pick)
      : fusion(fusion), space(fusion.space), target(target), stream(stream),
        pick(pick), shares(Shares::of(fusion, target, stream, schedule, pick)),
        words(fusion.stages.empty()
                  ? 0
                  : fusion.stages.back().countPartialWords()) {
    addNodes();
    addTotals();
    if (shares.boundary)
      addEnds();
  }

  double time() const;

private:
  int getWidth(const Access &access) const;
  int getAlignment(const Access &access, int width) const;
  Footprint measure(const Access &access) const;

  Work &getWork(const AxisSet &axes) {
    return !shares.loop || axes[*shares.loop] ? round : once;
  }
  void addAccess(const Access &access, const AxisSet &axes, bool isStore);
  void addNodes();
  void addTotals();
  void addEnds();

  double timeMemory() const;
  double timeTeams() const;
  double timeSplits() const;

  const Fusion &fusion;
  const IndexSpace &space;
  const Target &target;
  const Stream &stream;
  Pick pick;
  Shares shares;
  int words; ///< Of a partial result.
  Work round, once;
  double coldTime = 0; ///< For a unit to get the operands that it reuses.
};

} // namespace

//===----------------------------------------------------------------------===//
// One access
//===----------------------------------------------------------------------===//

/// A run of elements goes on into the next row if the thread has that too.
int StreamCost::getWidth(const Access &access) const {
  const Along &vector = shares.getVector();
  if (shares.boundary && &access == stream.lead)
    return static_cast<int>(vector.count);

  int64_t run = 1;
  AxisSet spanned;
  for (bool grew = true; std::exchange(grew, false);)
    for (auto [axis, count, step] : shares.own)
      if (step == 1 && count > 1 && !spanned[axis] &&
          !(shares.boundary && axis == vector.axis) &&
          space.getStride(access.offset, axis) == run &&
          space.getSize(axis).isMultipleOf(count)) {
        run *= count;
        spanned[axis] = grew = true;
      }
  run = std::gcd(run, std::min<int64_t>(target.vectorBytes, access.alignment) /
                          access.getElementBytes());
  for (const Term &term : access.offset.terms)
    if (term.kind != Term::Kind::Axis || !spanned[term.id])
      run = std::gcd(run, term.scale.getFactor());
  return static_cast<int>(run);
}

/// Of a piece. A row that starts on a whole vector is taken to start on a line.
int StreamCost::getAlignment(const Access &access, int width) const {
  if (shares.boundary && &access == stream.lead)
    return shares.boundary;
  int bytes = access.getElementBytes();
  auto keepsVectors = [&](const Term &term) {
    return term.scale == 1 ||
           term.scale.isMultipleOf(target.vectorBytes / bytes);
  };
  return access.alignment >= target.vectorBytes &&
                 llvm::all_of(access.offset.terms, keepsVectors)
             ? target.cacheLineBytes
             : width * bytes;
}

Footprint StreamCost::measure(const Access &access) const {
  int bytes = access.getElementBytes();
  SmallVector<std::pair<double, double>, 4> strides;
  double conflicts = 1;
  for (auto [axis, count, step] : shares.lanes) {
    Size stride =
        space.getStride(access.offset, axis).value_or(1) * (step * bytes);
    if (stride == 0)
      continue;
    strides.emplace_back(pick(stride), count);
    // Lanes that are a multiple of a line apart meet in one bank.
    int64_t period = target.cacheLineBytes /
                     std::gcd(stride.getFactor(), target.cacheLineBytes);
    conflicts *= static_cast<double>(ceilDiv(count, period));
  }
  llvm::sort(strides);

  // The lanes' elements lie in pieces, far from each other. A piece spans runs
  // with short gaps between them.
  int width = getWidth(access);
  double pieces = 1, run = width * bytes, span = run, all = run;
  for (auto [stride, count] : strides) {
    all *= count;
    run *= stride <= run ? count : 1;
    if (stride < target.cacheLineBytes || stride <= span)
      span += stride * (count - 1);
    else
      pieces *= count;
  }
  int alignment = getAlignment(access, width);
  double more = std::max(span - alignment, 0.0) / target.cacheLineBytes;
  bool fills = alignment >= sectorBytes && std::fmod(run, sectorBytes) == 0;
  double sectors = pieces * std::ceil(span / sectorBytes);
  return {width, std::min<double>(pieces * (1 + more), target.subgroupSize),
          std::max(conflicts, all / target.cacheLineBytes),
          fills ? 0 : std::min(all / run, sectors),
          std::min(all / pieces / span, 1.0)};
}

void StreamCost::addAccess(const Access &access, const AxisSet &axes,
                           bool isStore) {
  Footprint touched = measure(access);
  Work &work = getWork(axes);
  int bytes = access.getElementBytes();
  double elements = shares.countPoints(axes), count = elements / touched.width;
  bool isConverted = bytes < 4 && !access.getElementType().isInteger(1);
  work.instructions += count * fitted::access + (isConverted ? elements : 0);
  bool isReused = llvm::any_of(stream.parallel, [&](AxisId axis) {
    return !axes[axis] && space.getSize(axis) != 1;
  });
  work.l1 +=
      count * (touched.lines * (isReused ? fitted::reusedLine : fitted::line) +
               touched.turns * fitted::turn);
  if (isStore) {
    work.l2 += count * (touched.lines * fitted::storedLine +
                        touched.partSectors * fitted::partSector);
    return;
  }
  work.registers +=
      count * std::max(touched.width * bytes / 4, 1) * fitted::perWord;

  // Of the loads that fill each other's gaps, only the first misses.
  double misses = count * touched.density;
  if (isReused) {
    double all =
        static_cast<double>(pick(fusion.getFootprint(access))) / shares.splits;
    misses *= all > cachedBytes ? fitted::missesAgain : 0;
    coldTime += std::min<double>(all, cachedBytes) / fitted::coldRate *
                (shares.slots > 0);
  }
  work.l2 += misses * touched.lines * fitted::missedLine;
}

//===----------------------------------------------------------------------===//
// A subgroup's work
//===----------------------------------------------------------------------===//

/// The instructions that add an element.
static double weigh(const Reduction &reduction) {
  Type type = reduction.types.front();
  if (reduction.position)
    return fitted::argument;
  if (type.isF64())
    return isArithmetic(reduction.kind) ? 2 : fitted::doubleExtremum;
  return type.isInteger(1) ? fitted::boolean : 1;
}

void StreamCost::addNodes() {
  for (const Node &node : fusion.nodes)
    if (node.kind == Node::Kind::Load)
      addAccess(node.access, node.axes, /*isStore=*/false);
    else if (node.kind == Node::Kind::Compute)
      getWork(node.axes).instructions +=
          shares.countPoints(node.axes) * weighCompute(node);
  for (const Reduction *reduction : fusion.getReductions())
    round.instructions += shares.countPoints(~AxisSet()) * weigh(*reduction);

  if (shares.slots == 0)
    for (const Store &store : fusion.stores)
      addAccess(store.access, space.getAxes(store.access.offset),
                /*isStore=*/true);
  round.instructions += shares.divisions * fitted::division;
}

/// What Row and Column do after their last round.
void StreamCost::addTotals() {
  once.registers += shares.slots * words;
  once.instructions += fitted::total * shares.slots / shares.members;
  if (shares.members == 1)
    return;
  once.instructions += shares.slots * fitted::slot *
                       (words + weigh(*fusion.getReductions().front()));
  // Lanes whose outputs are a vector apart meet in the same banks.
  if (shares.members * shares.spacing > target.subgroupSize)
    once.l1 += fitted::sharedTotal * shares.slots * words *
               static_cast<double>(shares.getVector().count) *
               std::min(1.0 * shares.spacing / target.subgroupSize, 1.0);
}

/// The scalars of peeled rows.
void StreamCost::addEnds() {
  auto [axis, width, step] = shares.getVector();
  double turns = std::ceil(shares.ends);
  if (shares.slots > 0) {
    double rounds = turns / static_cast<double>(shares.own[1].count);
    once.instructions += rounds * round.instructions * fitted::endShare;
    once.l1 += rounds * round.l1 * fitted::endLines;
    if (!space.isReduced(axis))
      once.instructions += shares.slots * (words + turns) * fitted::unskewing;
    return;
  }
  // In Map they share no loads, and only some subgroups have any.
  turns = std::min(turns, 2 * shares.ends);
  auto steps = static_cast<double>(pick(fusion.getReducedSize()));
  once.instructions += turns * (steps + 1) * fitted::endStep;
  once.l2 += shares.ends / static_cast<double>(width) * fitted::endStores;
  once.trips += turns * fitted::endTrip;
}

//===----------------------------------------------------------------------===//
// The time
//===----------------------------------------------------------------------===//

double StreamCost::timeMemory() const {
  double bytes = 0;
  for (const Size &footprint : getTraffic(fusion))
    bytes += static_cast<double>(pick(footprint));

  // A block of Column reads a piece of each row.
  auto [axis, width, step] = shares.getVector();
  if (int64_t elements = shares.spacing * width;
      shares.members > 1 && !space.isReduced(axis) &&
      elements < pick(space.getSize(axis))) {
    auto piece = static_cast<double>(elements * stream.lead->getElementBytes());
    bool isAligned = getAlignedWidth(fusion, *stream.lead, axis, 4) == 4;
    bytes *= 1 + fitted::halving * std::max(std::log2(512 / piece), 0.0) +
             (isAligned ? 0 : fitted::straddledBytes / piece);
  }
  return bytes / (fitted::efficiency * target.speed.gigabytesPerSecond);
}

/// From a block's last round to its totals.
double StreamCost::timeTeams() const {
  int inSubgroup =
      std::clamp(target.subgroupSize / shares.spacing, 1, shares.members);
  double time = words * fitted::shuffle * std::log2(inSubgroup);
  if (int copies = shares.members / inSubgroup; copies > 1)
    time += fitted::sharedLoad * words * copies *
            llvm::divideCeil(shares.slots, shares.members);
  return time;
}

double StreamCost::timeSplits() const {
  if (shares.maxSplits == 1)
    return 0;
  double arriving = shares.splits * fitted::arrival;
  if (shares.combine == Combine::Vote)
    return arriving + fitted::vote;
  int outputs = shares.threads / shares.members * shares.slots;
  double posted = 1.0 * outputs * shares.maxSplits * words;
  if (shares.combine == Combine::Fenced)
    return arriving + fitted::fenced + timeTeams() +
           posted / shares.threads * fitted::collecting;

  // One subgroup collects a few words, with no barrier.
  bool areFew = outputs <= target.subgroupSize &&
                posted <= maxTaggedWords * target.subgroupSize;
  return arriving + fitted::tagged +
         std::min(posted * shares.blocks * fitted::peek, fitted::latePeek) +
         (areFew ? 0 : fitted::blockCollects + timeTeams());
}

double StreamCost::time() const {
  double registers = fitted::registers + round.registers + once.registers;
  double room = registersPerUnit / registers / shares.threads;
  double spilling = std::max({registers / maxRegisters, 1 / room, 1.0});
  double resident = std::clamp<double>(
      room, 1, std::min(maxBlocks, target.threadsPerUnit / shares.threads));

  // These are the busiest unit's.
  double blocks = std::ceil(shares.blocks / target.computeUnits);
  double subgroups = blocks * shares.threads / target.subgroupSize;
  double later = std::max(blocks / resident - 1, 0.0);
  double waves = 1 + later + std::min(later, fitted::tail);
  auto sum = [&](double Work::*part) {
    return shares.rounds * (round.*part) + (once.*part);
  };

  double life = (shares.rounds + once.trips) * fitted::trip +
                sum(&Work::instructions) * fitted::dependent + timeTeams();
  double busy = overlap(
      fitted::norm,
      {timeMemory(), subgroups * sum(&Work::instructions) * fitted::issue,
       subgroups * sum(&Work::l1), subgroups * sum(&Work::l2) + coldTime,
       waves * life + later * timeSplits() - fitted::trip});
  busy = std::max(busy, shares.blocks * fitted::dispatch);
  return (fitted::launch + busy + timeSplits()) * spilling;
}

double tenon::timeStream(const Fusion &fusion, const Target &target,
                         const Stream &stream, Attribute schedule, Pick pick) {
  return StreamCost(fusion, target, stream, schedule, pick).time();
}
