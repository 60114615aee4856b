//===- GridReduce.cpp - Combines partial results across blocks ------------===//

#include "Emit/GridReduce.h"

#include "Cost/Model.h"
#include "Emit/SumTree.h"

using namespace mlir;
using namespace tenon;

static int countOutputs(const ReductionGrid &grid) {
  return grid.teams.count * grid.tiling.getNumSlots();
}

static void emitEpilogue(Evaluator &values, const ReductionGrid &grid,
                         ArrayRef<BlockTotal> totals) {
  KernelBuilder &k = values.getBuilder();
  const OutputTiling &tiling = grid.tiling;
  for (const BlockTotal &total : totals) {
    Int tile = grid.getFirstTile(k), slot = total.output;
    Value isOwner = total.isOwner;
    if (tiling.countHelpers() > 0)
      isOwner = k.both(isOwner, k.less(slot / tiling.getNumSlots(),
                                       k.constant(grid.countOwnTiles())));
    if (grid.teams.count > 1) {
      tile = tile + slot / tiling.getNumSlots();
      slot = slot % tiling.getNumSlots();
    }
    k.when(k.both(isOwner, tiling.contains(tile, slot)), [&] {
      Point point = tiling.locate(tile, slot);
      Reducer(values).finish(total.value, point);
      values.write(values.computeWrites(point));
    });
  }
}

Collection::Collection(const Stage &stage, const Target &target,
                       Combine combine, const Teams &block, int outputs,
                       int splits)
    : isOrdered(stage.isOrdered()) {
  constexpr int loadsInFlight = 16;
  bool isTagged = combine == Combine::Tagged;
  auto countTaggable = [&](int threads) {
    return model::maxTaggedWords * threads /
           (outputs * stage.countPartialWords());
  };
  // One subgroup collects tags where it can, since that takes no barrier.
  int subgroup = target.subgroupSize;
  bool holdsAllTotals =
      outputs <= subgroup && block.members * block.memberStride > subgroup;
  int threads = isTagged && holdsAllTotals && splits <= countTaggable(subgroup)
                    ? subgroup
                    : block.getNumThreads();

  teams = Teams::interleaved(threads, model::roundUp(outputs, 1, threads));
  slots = llvm::divideCeil(outputs, teams.count);
  rounds = llvm::divideCeil(splits, teams.members);
  unroll = isTagged ? rounds : std::clamp(loadsInFlight / slots, 1, rounds);
  if (isOrdered) {
    rounds = static_cast<int>(countTreeRounds(splits, teams.members));
    unroll = model::roundUp(unroll, 1, rounds);
  }
  room = isTagged ? countTaggable(threads) : model::maxSplits;
  if (unroll == rounds && combine != Combine::Vote)
    room = std::min(room, rounds * teams.members);
}

namespace {

/// The threads that combine the outputs of all splits, if their block is the
/// last to arrive.
class Collectors : public Collection {
public:
  Collectors(Evaluator &values, const ReductionGrid &grid)
      : Collection(values.getFusion().stages.back(),
                   values.getBuilder().getTarget(), grid.combine, grid.teams,
                   countOutputs(grid), grid.limits.most),
        k(values.getBuilder()), values(values), grid(grid),
        outputs(countOutputs(grid)), splits(k.param(grid.splits)) {}

  /// A place holds one output of one block.
  AffineExpr countPlaces() const { return grid.blocks * grid.splits * outputs; }
  Int getOwnPlace(const BlockTotal &total) const {
    return getPlace(k.split(), total.output);
  }

  /// Where this thread collects `slot` from in `round`, and whether there is
  /// anything. If not, the place is still one that it may read.
  std::pair<Int, Value> locate(int slot, Int round) const;

  /// Counts this block, and then emits `meanwhile`, which needs no answer.
  /// Returns whether the block is the last, in which case it resets `counter`.
  Value arrive(Value counter, bool fenced,
               function_ref<void()> meanwhile = nullptr);

  /// Takes what this thread has collected for each slot.
  void finish(Partials sums);

  bool areOneSubgroup() const {
    return teams.getNumThreads() == k.getTarget().subgroupSize;
  }
  Int getRealRounds() const {
    return isOrdered ? k.min(k.constant(rounds), splits)
                     : k.param(grid.splits.ceilDiv(teams.members));
  }

private:
  Int getPlace(Int split, Int output) const {
    return (k.block() * splits + split) * outputs + output;
  }
  bool haveSpareSlots() const { return teams.count * slots > outputs; }

  KernelBuilder &k;
  Evaluator &values;
  const ReductionGrid &grid;
  int outputs;
  Int splits;
};

} // namespace

std::pair<Int, Value> Collectors::locate(int slot, Int round) const {
  Int member = teams.getMember(k.thread());
  Int split =
      isOrdered ? member * rounds + round : member + round * teams.members;
  Int output = teams.getTeam(k.thread()) * slots + slot;
  Value isReal = k.less(split, splits);
  if (haveSpareSlots()) {
    isReal = k.both(isReal, k.less(output, k.constant(outputs)));
    output = k.min(output, k.constant(outputs - 1));
  }
  return {getPlace(k.min(split, splits - 1), output), isReal};
}

Value Collectors::arrive(Value counter, bool fenced,
                         function_ref<void()> meanwhile) {
  Type i32 = k.getI32Type();
  Value isFirstThread = k.equal(k.thread(), 0);
  Values earlier = k.when(isFirstThread, k.integer(i32, -1), [&] {
    return Values{ArriveOp::create(k, i32, counter, k.integer(i32, 1), fenced)};
  });
  if (meanwhile)
    meanwhile();

  Value isLast = k.equal(k.toInt(earlier.front()) - splits, -1);
  k.when(isLast, [&] { k.store(k.zero(i32), counter, k.constant(0)); });
  if (areOneSubgroup() && !fenced)
    return k.anyInSubgroup(isLast);
  Value flag = k.allocateShared(1);
  k.when(isFirstThread, [&] { k.store(isLast, flag, k.constant(0)); });
  k.barrier();
  return k.load(k.getI1Type(), flag, k.constant(0));
}

void Collectors::finish(Partials sums) {
  SmallVector<BlockTotal> totals =
      reduceInBlock(values, teams, std::move(sums));
  if (haveSpareSlots())
    for (BlockTotal &total : totals)
      total.isOwner =
          k.both(total.isOwner, k.less(total.output, k.constant(outputs)));
  emitEpilogue(values, grid, totals);
}

//===----------------------------------------------------------------------===//
// Fenced
//===----------------------------------------------------------------------===//

static Partials collectScratch(Evaluator &values, const Collectors &collectors,
                               const PartialArray &scratch) {
  KernelBuilder &k = values.getBuilder();
  Reducer reducer(values);
  int slots = collectors.slots, unroll = collectors.unroll;

  auto addRounds = [&](Int first) {
    SmallVector<Partials> terms(slots);
    for (int nth : llvm::seq(unroll))
      for (int slot : llvm::seq(slots)) {
        auto [place, isReal] = collectors.locate(slot, first + nth);
        Partial term = scratch.load(place);
        terms[slot].push_back(
            reducer.select(isReal, term, reducer.getIdentity()));
      }
    return llvm::map_to_vector(
        terms, [&](const Partials &own) { return reducer.combine(own); });
  };
  Int zero = k.constant(0);
  if (unroll == collectors.rounds)
    return addRounds(zero);
  auto loop = [&](const Values &start, auto body) {
    return k.loop(zero, collectors.getRealRounds(), k.constant(unroll), start,
                  body);
  };

  if (collectors.isOrdered) {
    RoundSums trips(reducer, slots, collectors.rounds / unroll);
    return trips.finish(loop(trips.start(), [&](Int first, ValueRange carried) {
      return trips.add(carried, addRounds(first));
    }));
  }
  Values none = Reducer::flatten(Partials(slots, reducer.getIdentity()));
  return reducer.unflatten(loop(none, [&](Int first, ValueRange carried) {
    Partials sums = reducer.unflatten(carried), more = addRounds(first);
    for (auto [sum, term] : llvm::zip_equal(sums, more))
      sum = reducer.combine(sum, term);
    return Reducer::flatten(sums);
  }));
}

static void combineFenced(Evaluator &values, const ReductionGrid &grid,
                          ArrayRef<BlockTotal> totals) {
  KernelBuilder &k = values.getBuilder();
  const Stage &stage = values.getFusion().stages.back();
  Collectors collectors(values, grid);
  AffineExpr places = collectors.countPlaces();
  Value memory = k.allocateScratch(places * stage.countPartialBytes());
  Value counters = k.allocateMailbox(grid.blocks * 4);
  PartialArray scratch(k, stage.getPartialTypes(), memory, k.param(places));

  for (const BlockTotal &total : totals)
    k.when(total.isOwner,
           [&] { scratch.store(total.value, collectors.getOwnPlace(total)); });
  k.barrier();

  Value counter = k.advance(counters, k.getI32Type(), k.block());
  k.when(collectors.arrive(counter, /*fenced=*/true), [&] {
    collectors.finish(collectScratch(values, collectors, scratch));
  });
}

//===----------------------------------------------------------------------===//
// Tagged
//===----------------------------------------------------------------------===//

namespace {

/// A mailbox with a counter for each tile, then from the next cache line the
/// words of each place. A word has 32 bits of a partial result and, once it is
/// posted, a 1 above them.
class TaggedMailbox {
public:
  TaggedMailbox(Evaluator &values, const ReductionGrid &grid,
                const Collectors &collectors)
      : k(values.getBuilder()), reducer(values), collectors(collectors),
        words(values.getFusion().stages.back().countPartialWords()) {
    int line = k.getTarget().cacheLineBytes / 8;
    AffineExpr counters = grid.blocks.ceilDiv(line) * line;
    memory =
        k.allocateMailbox((counters + collectors.countPlaces() * words) * 8);
    firstWord = k.param(counters);
  }

  Value getCounter() { return k.advance(memory, k.getI64Type(), k.block()); }
  void post(const BlockTotal &total);
  /// Finds the words that this thread collects, and takes a first look.
  void startCollecting();
  /// Waits for those words, clears them, and sums them for each slot.
  Partials finishCollecting();

private:
  Value getAddress(Int place, int64_t word) {
    return k.advance(memory, k.getI64Type(), firstWord + place * words + word);
  }
  Values peek();
  Values await();
  Partial decode(ValueRange tagged);

  KernelBuilder &k;
  Reducer reducer;
  const Collectors &collectors;
  int words; ///< Of one place.
  Value memory;
  Int firstWord;
  Values addresses, areReal, seen;
};

} // namespace

void TaggedMailbox::post(const BlockTotal &total) {
  k.when(total.isOwner, [&] {
    Value tag = k.integer(k.getI32Type(), 1);
    int next = 0;
    for (Value value : total.value)
      for (Value word : k.toWords(value)) {
        Value tagged = k.fromWords({word, tag}, k.getI64Type());
        PostOp::create(k, tagged,
                       getAddress(collectors.getOwnPlace(total), next++));
      }
  });
}

Values TaggedMailbox::peek() {
  return llvm::map_to_vector(addresses, [&](Value address) -> Value {
    return PeekOp::create(k, k.getI64Type(), address);
  });
}

void TaggedMailbox::startCollecting() {
  for (int slot : llvm::seq(collectors.slots))
    for (int round : llvm::seq(collectors.rounds)) {
      auto [place, isReal] = collectors.locate(slot, k.constant(round));
      for (int word : llvm::seq(words)) {
        addresses.push_back(getAddress(place, word));
        areReal.push_back(isReal);
      }
    }
  seen = peek();
}

/// Every block has arrived by now, so a missing word is on its way.
Values TaggedMailbox::await() {
  auto isAnyMissing = [&](ValueRange tagged) {
    Value missing = k.zero(k.getI1Type());
    for (auto [word, isReal] : llvm::zip_equal(tagged, areReal)) {
      Value isEmpty = k.compare(arith::CmpIPredicate::eq, word, 0);
      missing = arith::OrIOp::create(k, missing, k.both(isReal, isEmpty));
    }
    return missing;
  };
  return k.loopWhile(seen, isAnyMissing, [&](ValueRange) { return peek(); });
}

Partial TaggedMailbox::decode(ValueRange tagged) {
  Partial partial;
  for (Type type : reducer.getTypes()) {
    size_t count = llvm::divideCeil(getByteSize(type), 4);
    Values bits =
        llvm::map_to_vector(tagged.take_front(count), [&](Value word) {
          return k.convert(word, k.getI32Type());
        });
    partial.push_back(k.fromWords(bits, type));
    tagged = tagged.drop_front(count);
  }
  return partial;
}

Partials TaggedMailbox::finishCollecting() {
  Values arrived = await();
  ValueRange tagged = arrived;
  for (auto [address, isReal] : llvm::zip_equal(addresses, areReal))
    k.when(isReal, [&] { PostOp::create(k, k.zero(k.getI64Type()), address); });

  Partial identity = reducer.getIdentity();
  Partials sums, parts;
  for (size_t first = 0; first < tagged.size(); first += words) {
    parts.push_back(reducer.select(
        areReal[first], decode(tagged.slice(first, words)), identity));
    if (std::ssize(parts) == collectors.rounds)
      sums.push_back(reducer.combine(std::exchange(parts, {})));
  }
  return sums;
}

/// A block that peeks before it knows that it is the last saves a little time
/// if it is. But peeks delay the posts to the same lines, so they must be few.
static bool peekEarly(const Fusion &fusion, const ReductionGrid &grid) {
  constexpr int maxPeeks = 8192;
  int64_t tiles =
      llvm::divideCeilSigned(fusion.countOutputs().max(), countOutputs(grid));
  int splits = grid.limits.allow(tiles);
  return tiles <= maxPeeks / splits / splits &&
         grid.limits.blocks <= maxPeeks / grid.limits.most;
}

static void combineTagged(Evaluator &values, const ReductionGrid &grid,
                          ArrayRef<BlockTotal> totals) {
  KernelBuilder &k = values.getBuilder();
  Collectors collectors(values, grid);
  int threads = collectors.teams.getNumThreads();
  TaggedMailbox mailbox(values, grid, collectors);

  Value isCollector;
  if (threads < grid.teams.getNumThreads())
    isCollector = k.less(k.thread(), k.constant(threads));
  k.when(isCollector, [&] {
    for (const BlockTotal &total : totals)
      mailbox.post(total);
    if (!collectors.areOneSubgroup())
      k.barrier();
    bool isEarly = peekEarly(values.getFusion(), grid);
    Value isLast =
        collectors.arrive(mailbox.getCounter(), /*fenced=*/false, [&] {
          if (isEarly)
            mailbox.startCollecting();
        });
    k.when(isLast, [&] {
      if (!isEarly)
        mailbox.startCollecting();
      collectors.finish(mailbox.finishCollecting());
    });
  });
}

//===----------------------------------------------------------------------===//
// Vote
//===----------------------------------------------------------------------===//

/// The counter's low half counts arrivals, and its high half the blocks whose
/// result is decisive.
constexpr int half = 1 << 16;

static Value getVoteCounter(KernelBuilder &k, const ReductionGrid &grid) {
  return k.advance(k.allocateMailbox(grid.blocks * 8), k.getI64Type(),
                   k.block());
}

Value tenon::peekAtVote(KernelBuilder &k, const ReductionGrid &grid) {
  Value counter = getVoteCounter(k, grid);
  Type i64 = k.getI64Type();
  return k
      .when(k.equal(k.thread(), 0), k.zero(i64),
            [&] { return Values{PeekOp::create(k, i64, counter)}; })
      .front();
}

Value tenon::isVoteDecided(KernelBuilder &k, Value tally) {
  return k.less(k.constant(half), k.toInt(tally));
}

static void combineVote(Evaluator &values, const ReductionGrid &grid,
                        const BlockTotal &total) {
  KernelBuilder &k = values.getBuilder();
  Reducer reducer(values);
  Type i32 = k.getI32Type();
  k.when(total.isOwner, [&] {
    Int isDecisive = k.toInt(reducer.isDecisive(total.value));
    Value ballot = k.convert(k.emit(isDecisive * half + 1), i32);
    Value counter = getVoteCounter(k, grid);
    Value earlier = ArriveOp::create(k, i32, counter, ballot, /*fenced=*/false);
    Value tally = arith::AddIOp::create(k, earlier, ballot);

    k.when(k.equal(k.toInt(tally) % half - k.param(grid.splits), 0), [&] {
      k.store(k.zero(i32), counter, k.constant(0));
      Partial result = reducer.fromDecisive(isVoteDecided(k, tally));
      emitEpilogue(values, grid, BlockTotal{k.constant(0), Value(), result});
    });
  });
}

void tenon::finishReduction(Evaluator &values, const ReductionGrid &grid,
                            Partials partials) {
  SmallVector<BlockTotal> totals =
      reduceInBlock(values, grid.teams, std::move(partials));
  if (grid.splits == 1)
    return emitEpilogue(values, grid, totals);
  switch (grid.combine) {
  case Combine::Fenced:
    return combineFenced(values, grid, totals);
  case Combine::Tagged:
    return combineTagged(values, grid, totals);
  case Combine::Vote:
    return combineVote(values, grid, totals.front());
  case Combine::Cluster:
    llvm_unreachable("clusters share their totals instead");
  }
}
