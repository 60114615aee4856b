//===- BlockReduce.cpp - Combines partial results within a block ----------===//

#include "Emit/BlockReduce.h"

using namespace mlir;
using namespace tenon;

Int Teams::getTeam(Int thread) const {
  if (count == 1)
    return thread * 0;
  return memberStride == 1 ? thread / members : thread % count;
}

Int Teams::getMember(Int thread) const {
  return count == 1 ? thread : thread / memberStride % members;
}

PartialArray::PartialArray(KernelBuilder &k, ArrayRef<Type> types, Value memory,
                           Int capacity)
    : k(k), types(types), arrays(types.size()) {
  // The widest values go first, so that all stay aligned.
  for (int bytes : {8, 4, 2, 1})
    for (auto [type, array] : llvm::zip_equal(types, arrays))
      if (getByteSize(type) == bytes)
        array = std::exchange(memory, k.advance(memory, type, capacity));
}

Partial PartialArray::load(Int index) const {
  Partial partial;
  for (auto [type, array] : llvm::zip_equal(types, arrays))
    partial.push_back(k.load(type, array, index));
  return partial;
}

void PartialArray::store(const Partial &partial, Int index) const {
  for (auto [value, array] : llvm::zip_equal(partial, arrays))
    k.store(value, array, index);
}

static int getAlignment(KernelBuilder &k, Type type, int width) {
  return std::min(width * getByteSize(type), k.getTarget().vectorBytes);
}

Partials PartialArray::loadVector(Int first, int width) const {
  Partials partials(width);
  for (auto [type, array] : llvm::zip_equal(types, arrays)) {
    Values lanes = k.loadLanes(type, width, k.advance(array, type, first),
                               getAlignment(k, type, width));
    for (auto [partial, lane] : llvm::zip_equal(partials, lanes))
      partial.push_back(lane);
  }
  return partials;
}

void PartialArray::storeVector(ArrayRef<Partial> partials, Int first) const {
  for (auto [nth, type] : llvm::enumerate(types)) {
    Values lanes;
    for (const Partial &partial : partials)
      lanes.push_back(partial[nth]);
    k.storeLanes(lanes, k.advance(arrays[nth], type, first),
                 getAlignment(k, type, static_cast<int>(lanes.size())));
  }
}

/// Combines `kept` with what the lane at distance `mask` has `sent`.
static Partial exchange(Reducer &reducer, const Partial &kept, Partial sent,
                        int mask) {
  KernelBuilder &k = reducer.getBuilder();
  for (Value &value : sent)
    value = k.shuffleXor(value, k.constant(mask));
  return reducer.combine(kept, sent);
}

/// Each of the two lanes keeps one of the partials, and sends the other.
static Partial shareOut(Reducer &reducer, Value isLower, const Partial &lower,
                        const Partial &upper, int mask) {
  Partial kept = reducer.select(isLower, lower, upper);
  return exchange(reducer, kept, reducer.select(isLower, upper, lower), mask);
}

/// Lanes share out the steps while there are several. The low bits of a step's
/// number then are those of a lane's, which are crossed a second time.
Partial tenon::shareInCrew(Reducer &reducer, const Teams &teams,
                           Partials steps) {
  KernelBuilder &k = reducer.getBuilder();
  int first = teams.memberStride, end = first * teams.crew, dealt = first;
  for (; dealt < end && steps.size() > 1; dealt *= 2) {
    Value isLower = k.equal(k.thread() / dealt % 2, 0);
    steps.resize(llvm::alignTo(steps.size(), 2), reducer.getIdentity());
    for (size_t pair : llvm::seq(steps.size() / 2))
      steps[pair] = shareOut(reducer, isLower, steps[2 * pair],
                             steps[2 * pair + 1], dealt);
    steps.truncate(steps.size() / 2);
  }
  for (auto [from, to] : {std::pair(dealt, end), std::pair(first, dealt)})
    for (int mask = from; mask < to; mask *= 2)
      for (Partial &step : steps)
        step = exchange(reducer, step, step, mask);
  return reducer.combine(std::move(steps));
}

/// The neighbouring members that already have one partial result.
static int countAgreeing(const Reducer &reducer, const Teams &teams) {
  return reducer.getStage().isOrdered() ? teams.crew : 1;
}

/// Combines across the members of a team that are in one subgroup.
///
/// While their number is even, two lanes share out the slots: each keeps one
/// half and sends the other. That takes about one shuffle per slot in all,
/// rather than one per slot and level.
static SmallVector<BlockTotal> reduceAcrossLanes(KernelBuilder &k,
                                                 Reducer &reducer,
                                                 const Teams &teams,
                                                 Partials partials) {
  Int firstOutput = teams.getTeam(k.thread()) * std::ssize(partials);
  Value isOwner;
  int end = teams.memberStride * teams.countInSubgroup(k.getTarget());
  for (int mask = teams.memberStride; mask < end; mask *= 2) {
    Int side = k.thread() / mask % 2;
    Value isLower = k.equal(side, 0);
    bool agree = mask < teams.memberStride * countAgreeing(reducer, teams);

    if (partials.size() % 2 != 0) {
      for (Partial &partial : partials)
        partial = agree ? partial : exchange(reducer, partial, partial, mask);
      isOwner = k.both(isOwner, isLower);
      continue;
    }
    int64_t half = std::ssize(partials) / 2;
    for (int64_t slot : llvm::seq(half)) {
      const Partial &lower = partials[slot], &upper = partials[slot + half];
      partials[slot] = agree ? reducer.select(isLower, lower, upper)
                             : shareOut(reducer, isLower, lower, upper, mask);
    }
    partials.truncate(half);
    firstOutput = firstOutput + side * half;
  }

  SmallVector<BlockTotal> totals;
  for (const Partial &partial : partials)
    totals.push_back({firstOutput + std::ssize(totals), isOwner, partial});
  return totals;
}

/// One vote does for a whole subgroup that shares one boolean.
static BlockTotal voteAcrossLanes(KernelBuilder &k, Reducer &reducer,
                                  const Teams &teams, const Partial &partial) {
  Value isOwner = k.equal(k.thread() % k.getTarget().subgroupSize, 0);
  return {teams.getTeam(k.thread()), isOwner,
          reducer.fromDecisive(k.anyInSubgroup(reducer.isDecisive(partial)))};
}

SmallVector<BlockTotal>
tenon::reduceInBlock(Evaluator &values, const Teams &teams, Partials partials) {
  KernelBuilder &k = values.getBuilder();
  Reducer reducer(values);
  int outputs = teams.count * static_cast<int>(partials.size());
  int subgroupSize = k.getTarget().subgroupSize;
  int membersPerSubgroup = teams.countInSubgroup(k.getTarget());
  const Stage &stage = reducer.getStage();

  SmallVector<BlockTotal> totals;
  if (stage.isVote() && partials.size() == 1 &&
      membersPerSubgroup == subgroupSize)
    totals = {voteAcrossLanes(k, reducer, teams, partials.front())};
  else
    totals = reduceAcrossLanes(k, reducer, teams, std::move(partials));

  int copies = teams.members / membersPerSubgroup;
  if (copies == 1)
    return totals;

  // Each subgroup leaves its copy in shared memory, and one thread for each
  // output adds them up.
  int capacity = copies * outputs;
  Value memory = k.allocateShared(capacity * stage.countPartialBytes());
  PartialArray shared(k, reducer.getTypes(), memory, k.constant(capacity));
  Int copy = teams.getMember(k.thread()) / membersPerSubgroup;
  k.when(totals.front().isOwner, [&] {
    for (const BlockTotal &total : totals)
      shared.store(total.value, copy * outputs + total.output);
  });
  k.barrier();

  totals.clear();
  for (int first = 0; first < outputs; first += teams.getNumThreads()) {
    Int output = k.thread() + first;
    Value isOwner;
    if (first + teams.getNumThreads() > outputs) {
      isOwner = k.less(output, k.constant(outputs));
      output =
          outputs == 1 ? k.constant(0) : k.min(output, k.constant(outputs - 1));
    }
    Values sum = k.when(isOwner, reducer.getIdentity(), [&] {
      return reducer.combine(
          llvm::map_to_vector(llvm::seq<int64_t>(copies), [&](int64_t nth) {
            return shared.load(output + nth * outputs);
          }));
    });
    totals.push_back({output, isOwner, sum});
  }
  return totals;
}

/// Gives each of `lanes` neighbours the combination of all their partials, of
/// which each `agreeing` have one between them.
static Partial shareAcrossLanes(Reducer &reducer, Partial partial, int lanes,
                                int agreeing = 1) {
  KernelBuilder &k = reducer.getBuilder();
  if (reducer.getStage().isVote() && lanes == k.getTarget().subgroupSize)
    return reducer.fromDecisive(k.anyInSubgroup(reducer.isDecisive(partial)));
  for (int mask = agreeing; mask < lanes; mask *= 2)
    partial = exchange(reducer, partial, partial, mask);
  return partial;
}

Partials tenon::shareInTeam(Reducer &reducer, const Teams &teams,
                            Partials partials, int blocks) {
  KernelBuilder &k = reducer.getBuilder();
  int subgroupSize = k.getTarget().subgroupSize;
  for (Partial &partial : partials)
    partial =
        shareAcrossLanes(reducer, partial, teams.countInSubgroup(k.getTarget()),
                         countAgreeing(reducer, teams));
  int subgroups = llvm::divideCeil(teams.members, subgroupSize);
  int copies = subgroups * blocks;
  if (copies == 1)
    return partials;

  // Lane b of each subgroup leaves its copy with block b.
  int64_t slots = std::ssize(partials);
  int capacity = teams.count * static_cast<int>(slots) * copies;
  Value memory =
      k.allocateShared(capacity * reducer.getStage().countPartialBytes());
  Int lane = k.thread() % subgroupSize;
  Int first = teams.getTeam(k.thread()) * slots * copies;
  Int own = k.split() % blocks * subgroups +
            teams.getMember(k.thread()) / subgroupSize;
  k.when(k.less(lane, k.constant(blocks)), [&] {
    PartialArray theirs(k, reducer.getTypes(),
                        blocks == 1 ? memory : k.inBlockOfCluster(memory, lane),
                        k.constant(capacity));
    for (int64_t slot : llvm::seq(slots))
      theirs.store(partials[slot], first + own + slot * copies);
  });
  if (blocks == 1)
    k.barrier();
  else
    k.clusterBarrier();

  // A few copies are quicker to read than to shuffle.
  int readers = copies <= 8 ? 1 : std::min(copies, subgroupSize);
  int each = copies / readers;
  PartialArray ours(k, reducer.getTypes(), memory, k.constant(capacity));
  for (int64_t slot : llvm::seq(slots)) {
    Partials read;
    for (int copy : llvm::seq(each))
      read.push_back(
          ours.load(first + lane % readers * each + (slot * copies + copy)));
    partials[slot] = shareAcrossLanes(reducer, reducer.combine(read), readers);
  }
  return partials;
}
