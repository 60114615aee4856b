//===- Count.cpp - What a Map, Row or Column kernel uses ------------------===//

#include "Generators/Stream/Count.h"

#include "Cost/Traffic.h"
#include "Emit/Prelude.h"
#include "Fusion/Decoding.h"
#include "Generators/Stream/StreamGenerator.h"

#include <cmath>
#include <numeric>

using namespace mlir;
using namespace tenon;
using namespace tenon::model;

namespace {

constexpr int maxRegisters = 224, maxBlocks = 32, cachedBytes = 96 << 10;
/// ptxas gives a thread about so many registers, and more for each loaded word.
constexpr double ownRegisters = 43, registersPerWord = 0.89;
constexpr int sharpness = 2;

/// What a subgroup does, in each round or else once.
struct Work {
  Tally instructions, l1, l2, delays;
  double registers = 0;
  double coldLines = 0; ///< Of reused operands.
};

/// What one instruction of a subgroup touches.
struct Footprint {
  int width; ///< The elements of a lane.
  double lines, turns, partSectors;
  double density; ///< The share of its pieces that is not gaps.
};

class Counter {
public:
  Counter(const Fusion &fusion, const Target &target, const Stream &stream,
          Shares dealt, Pick pick, double rated)
      : fusion(fusion), space(fusion.space), target(target), stream(stream),
        pick(pick), rated(rated), shares(std::move(dealt)),
        words(fusion.stages.empty()
                  ? 0
                  : fusion.stages.back().countPartialWords()) {
    addNodes();
    addTotals();
    if (shares.levels > 0)
      addTree();
    if (shares.boundary)
      addEnds();
  }

  Resources count() const;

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
  void addTree();
  void addEnds();

  void countPieces(Resources &resources) const;
  void countGaps(Resources &resources, double blocks, double resident,
                 double waves) const;
  Tally countTeams() const;
  Tally countSplits() const;

  const Fusion &fusion;
  const IndexSpace &space;
  const Target &target;
  const Stream &stream;
  Pick pick;
  double rated; ///< The time of the bytes at the rated bandwidth.
  Shares shares;
  int words; ///< Of a partial result.
  Work round, once;
  double coldBytes = 0; ///< Of the operands that a unit reuses.
};

} // namespace

//===----------------------------------------------------------------------===//
// One access
//===----------------------------------------------------------------------===//

/// A run of elements goes on into the next row if the thread has that too.
int Counter::getWidth(const Access &access) const {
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
int Counter::getAlignment(const Access &access, int width) const {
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

Footprint Counter::measure(const Access &access) const {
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

void Counter::addAccess(const Access &access, const AxisSet &axes,
                        bool isStore) {
  Footprint touched = measure(access);
  Work &work = getWork(axes);
  int bytes = access.getElementBytes();
  double elements = shares.countPoints(axes), count = elements / touched.width;
  bool isConverted = bytes < 4 && !access.getElementType().isInteger(1);
  work.instructions.add(&Prices::access, count);
  work.instructions.add(&Prices::plain, isConverted ? elements : 0);
  bool isReused = llvm::any_of(stream.parallel, [&](AxisId axis) {
    return !axes[axis] && space.getSize(axis) != 1;
  });
  work.l1.add(isReused ? &Prices::streamReusedLine : &Prices::streamLine,
              count * touched.lines);
  work.l1.add(&Prices::streamTurn, count * touched.turns);
  if (isStore) {
    work.l2.add(&Prices::streamStoredLine, count * touched.lines);
    work.l2.add(&Prices::streamPartSector, count * touched.partSectors);
    return;
  }
  work.registers +=
      count * std::max(touched.width * bytes / 4, 1) * registersPerWord;

  // Of the loads that fill each other's gaps, only the first misses.
  double misses = count * touched.density * touched.lines;
  if (!isReused)
    return work.l2.add(&Prices::streamMiss, misses);
  double all =
      static_cast<double>(pick(fusion.getFootprint(access))) / shares.splits;
  work.l2.add(&Prices::streamMissAgain, all > cachedBytes ? misses : 0);
  work.coldLines += misses;
  coldBytes += shares.slots > 0 ? std::min<double>(all, cachedBytes) : 0;
}

//===----------------------------------------------------------------------===//
// A subgroup's work
//===----------------------------------------------------------------------===//

/// The instructions that add an element.
static std::pair<Price, double> weigh(const Reduction &reduction) {
  Type type = reduction.types.front();
  if (reduction.position)
    return {&Prices::argument, 1};
  if (type.isF64() && !isArithmetic(reduction.kind))
    return {&Prices::doubleExtremum, 1};
  return {type.isInteger(1) ? &Prices::boolean : &Prices::plain,
          type.isF64() ? 2 : 1};
}

static double countItems(const Tally &tally) {
  auto counts = llvm::make_second_range(tally.items);
  return std::accumulate(counts.begin(), counts.end(), 0.0);
}

void Counter::addNodes() {
  double computed[2] = {};
  for (const Node &node : fusion.nodes)
    if (node.kind == Node::Kind::Load)
      addAccess(node.access, node.axes, /*isStore=*/false);
    else if (node.kind == Node::Kind::Compute)
      computed[&getWork(node.axes) == &once] +=
          shares.countPoints(node.axes) * weighCompute(node);
  round.instructions.add(&Prices::plain, computed[0]);
  once.instructions.add(&Prices::plain, computed[1]);
  for (const Reduction *reduction : fusion.getReductions()) {
    auto [price, count] = weigh(*reduction);
    round.instructions.add(price, shares.countPoints(~AxisSet()) * count);
    for (NodeId factor : reduction->inputs)
      if (reduction->isContraction() && isa<FloatType>(reduction->types[0]) &&
          isDecoded(fusion, factor))
        round.instructions.add(&Prices::decodedAlone,
                               shares.countPoints(fusion.nodes[factor].axes));
  }

  for (const Store &store : fusion.stores)
    if (shares.slots == 0 || store.per == Per::Element)
      addAccess(store.access, space.getAxes(store.access.offset),
                /*isStore=*/true);
  round.instructions.add(&Prices::division, shares.divisions);
}

/// What Row and Column do after their last round.
void Counter::addTotals() {
  once.registers += shares.slots * words;
  once.instructions.add(&Prices::total, 1.0 * shares.slots / shares.members);
  if (shares.members == 1)
    return;
  for (const Reduction *reduction : fusion.getReductions()) {
    // Each step across the team is one more such addition.
    constexpr int steps = 5;
    auto [price, count] = weigh(*reduction);
    once.instructions.add(price, shares.slots * steps * count);
  }
  once.instructions.add(&Prices::slot, shares.slots * words);
  // Lanes whose outputs are a vector apart meet in the same banks.
  if (shares.members * shares.spacing > target.subgroupSize)
    once.l1.add(&Prices::streamSharedTotal,
                shares.slots * words *
                    static_cast<double>(shares.getVector().count) *
                    std::min(1.0 * shares.spacing / target.subgroupSize, 1.0));
}

/// What keeping the order adds to each round.
void Counter::addTree() {
  double sums = shares.slots * words;
  // Each shuffle has an addition and two selections, and each level one of
  // both.
  double shuffles =
      shares.crew > 1 ? shares.unroll + std::log2(shares.crew) : 0;
  round.instructions.add(&Prices::plain,
                         sums * (4 * shuffles + 2 * (shares.levels - 1)));
  round.l1.add(&Prices::streamLine, sums * shuffles);
  round.delays.add(&Prices::streamShuffle,
                   std::log2(shares.crew) +
                       std::log2(std::min(shares.crew, shares.unroll)));
  round.registers += sums * (shares.levels - 1);
}

/// The scalars of peeled rows.
void Counter::addEnds() {
  auto [axis, width, step] = shares.getVector();
  double turns = std::ceil(shares.ends);
  if (shares.slots > 0) {
    double rounds = turns / static_cast<double>(shares.own[1].count);
    once.instructions.add(&Prices::endShare,
                          rounds * countItems(round.instructions));
    once.l1.add(&Prices::streamEndLine, rounds * countItems(round.l1));
    if (!space.isReduced(axis))
      once.instructions.add(&Prices::unskewing, shares.slots * (words + turns));
    return;
  }
  // In Map they share no loads, and only some subgroups have any.
  turns = std::min(turns, 2 * shares.ends);
  auto steps = static_cast<double>(pick(fusion.getReducedSize()));
  once.instructions.add(&Prices::endStep, turns * (steps + 1));
  once.l2.add(&Prices::streamEndStores,
              shares.ends / static_cast<double>(width));
  once.delays.add(&Prices::streamEndTrip, turns);
}

//===----------------------------------------------------------------------===//
// The kernel
//===----------------------------------------------------------------------===//

static Resources countMemory(double rated) {
  Resources resources(sharpness);
  resources.addLaunch(&Prices::streamStart);
  resources.addFirstTrip(rated);
  resources.add(Limit::Memory, &Prices::streamMemory, rated);
  return resources;
}

/// A block of Column reads a piece of each row.
void Counter::countPieces(Resources &resources) const {
  auto [axis, width, step] = shares.getVector();
  int64_t elements = shares.spacing * width;
  if (shares.members == 1 || space.isReduced(axis) ||
      elements >= pick(space.getSize(axis)))
    return;
  auto piece = static_cast<double>(elements * stream.lead->getElementBytes());
  resources.add(Limit::Memory, &Prices::streamHalving,
                rated * std::max(std::log2(512 / piece), 0.0));
  if (getAlignedWidth(fusion, *stream.lead, axis, 4) < 4)
    resources.add(Limit::Memory, &Prices::streamStraddle, rated / piece);
}

/// What keeps memory from being busy all the time, by the busiest unit's
/// blocks.
void Counter::countGaps(Resources &resources, double blocks, double resident,
                        double waves) const {
  auto add = [&](Price price, double share) {
    resources.add(Limit::Memory, price, rated * share);
  };
  add(&Prices::streamIdleUnit,
      1 - shares.blocks / blocks / target.computeUnits);
  add(&Prices::streamTurnover, (1 - 1 / waves) / std::floor(resident));
  if (stream.lead)
    add(&Prices::streamNarrowing,
        std::log2(std::max(1.0 * target.vectorBytes / getWidth(*stream.lead) /
                               stream.lead->getElementBytes(),
                           1.0)));
  if (shares.slots == 0) {
    add(&Prices::streamLastWave, 1 / waves);
    add(&Prices::streamMapRounds, std::log2(shares.rounds));
  }
}

/// From a block's last round to its totals.
Tally Counter::countTeams() const {
  int inSubgroup =
      std::clamp(target.subgroupSize / shares.spacing, 1, shares.members);
  Tally tally;
  tally.add(&Prices::streamShuffle,
            words * std::log2(inSubgroup / shares.crew));
  if (int copies = shares.members / inSubgroup; copies > 1)
    tally.add(&Prices::streamSharedLoad,
              words * copies * llvm::divideCeil(shares.slots, shares.members));
  return tally;
}

Tally Counter::countSplits() const {
  if (shares.maxSplits == 1)
    return {};
  int outputs = shares.threads / shares.members * shares.slots;
  double posted = 1.0 * outputs * shares.allowedSplits * words;
  // One subgroup collects a few tagged words, with no barrier.
  bool areFew = outputs <= target.subgroupSize &&
                outputs * shares.maxSplits * words <=
                    maxTaggedWords * target.subgroupSize;
  // Beyond so many, only the last block peeks.
  constexpr double mostPeeks = 8000;

  Tally tally;
  switch (shares.combine) {
  case Combine::Vote:
    tally.add(&Prices::combineVote);
    break;
  case Combine::Cluster:
    tally.add(&Prices::combineCluster,
              static_cast<double>(fusion.stages.size()));
    break;
  case Combine::Fenced:
    tally = countTeams();
    tally.add(&Prices::combineFenced);
    tally.add(&Prices::combineLoad, posted / shares.threads);
    break;
  case Combine::Tagged:
    tally = areFew ? Tally() : countTeams();
    tally.add(&Prices::combineTagged);
    tally.add(&Prices::combineInBlock, !areFew);
    tally.add(&Prices::combinePeek,
              std::min(posted * shares.blocks, mostPeeks));
    break;
  }
  tally.add(&Prices::combineArrival, shares.splits);
  return tally;
}

Resources Counter::count() const {
  double registers = ownRegisters + round.registers + once.registers;
  double room = registersPerUnit / registers / shares.threads;
  double resident = std::clamp<double>(
      room, 1, std::min(maxBlocks, target.threadsPerUnit / shares.threads));

  // These are the busiest unit's. Its last wave idles for nearly half.
  constexpr double tail = 0.44;
  double blocks = std::ceil(shares.blocks / target.computeUnits);
  double subgroups = blocks * shares.threads / target.subgroupSize;
  double later = std::max(blocks / resident - 1, 0.0);
  double waves = 1 + later + std::min(later, tail);
  // A chained kernel's row stays in registers only if it takes one round.
  double chained = fusion.isChained() ? std::ssize(fusion.stages) : 0;
  double rounds = shares.rounds * (shares.rounds > 1 ? chained + 1 : 1);

  Resources resources = countMemory(rated);
  countPieces(resources);
  countGaps(resources, blocks, resident, waves);
  auto add = [&](Limit limit, Tally Work::*part, double times,
                 Price factor = nullptr) {
    resources.add(limit, round.*part, times * shares.rounds, factor);
    resources.add(limit, once.*part, times, factor);
  };
  add(Limit::Issue, &Work::instructions, subgroups, &Prices::streamIssue);
  add(Limit::Local, &Work::l1, subgroups);
  add(Limit::Path, &Work::l2, subgroups);
  resources.add(Limit::Path, &Prices::streamColdByte, coldBytes);
  // Until a unit has a reused operand, its loads of that miss as well.
  resources.add(Limit::Path, &Prices::streamColdLine,
                std::min((round.coldLines * shares.rounds + once.coldLines) *
                             subgroups / waves,
                         coldBytes / sectorBytes));

  // The first trip is part of the launch.
  resources.add(Limit::Thread, &Prices::streamTrip, waves * rounds - 1);
  add(Limit::Thread, &Work::instructions, waves, &Prices::streamDependent);
  add(Limit::Thread, &Work::delays, waves);
  resources.add(Limit::Thread, countTeams(), waves * std::max(chained, 1.0));
  resources.add(Limit::Thread, &Prices::streamStage, waves * chained);
  Tally splits = countSplits();
  resources.add(Limit::Thread, splits, later);
  resources.add(Limit::Serial, splits);
  resources.add(Limit::Dispatch, &Prices::streamDispatch, shares.blocks);
  auto countPoints = [&](const Node &node) {
    return shares.countPoints(node.axes) * shares.rounds;
  };
  if (fusion.prelude)
    PreludeWalk(fusion, target, shares.threads)
        .count(resources, pick, {blocks, waves, rounds, countPoints});

  // Spills slow everything.
  double excess = std::max({registers / maxRegisters, 1 / room, 1.0});
  resources.add(Limit::Memory, &Prices::streamSpill, rated * (excess - 1));
  resources.scale(excess);
  return resources;
}

static bool isEmptyOrVast(const Fusion &fusion) {
  constexpr int64_t vast = int64_t{1} << 44;
  int64_t points = (fusion.countOutputs() * fusion.getReducedSize()).max();
  return points == 0 || points > vast ||
         llvm::any_of(fusion.getAccesses(), [&](const Access *access) {
           return fusion.space.getBound(access->offset) > vast;
         });
}

StreamCounter::StreamCounter(const Fusion &fusion, const Target &target)
    : fusion(fusion), target(target), traffic(getTraffic(fusion)),
      isCountable(!isEmptyOrVast(fusion)) {}

double StreamCounter::timeBytes(Pick pick) const {
  double bytes = 0;
  for (const Size &footprint : traffic)
    bytes += static_cast<double>(pick(footprint));
  return bytes / target.speed.gigabytesPerSecond;
}

Resources StreamCounter::countLeast(Pick pick) const {
  return countMemory(timeBytes(pick));
}

Resources StreamCounter::count(const Stream &stream, Pick pick,
                               function_ref<Shares()> deal) const {
  if (defiesCounting())
    return countLeast(pick);
  return Counter(fusion, target, stream, deal(), pick, timeBytes(pick)).count();
}
