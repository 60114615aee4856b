//===- Accumulate.cpp - A thread's walk along the reduced axes ------------===//

#include "Emit/Accumulate.h"

#include "Emit/SumTree.h"
#include "Fusion/Geometry.h"

using namespace mlir;
using namespace tenon;

Sweep::Sweep(KernelBuilder &k, const Size &length, int width, int members,
             int unroll, Splits splits, bool isCluster)
    : k(k), length(length), width(width), members(members), unroll(unroll),
      splits(splits), isCluster(isCluster) {
  int64_t chunk = int64_t{members} * unroll;
  AffineExpr steps = k.host(length).floorDiv(width);
  chunks = steps.ceilDiv(chunk);
  isOneRound = length.max() / width <= chunk * splits.getFewest();
  numSteps = k.param(steps);
  areAllWhole =
      numSteps.getDivisor() % (isCluster ? chunk * splits.most : chunk) == 0;
}

int64_t Sweep::countRounds(int64_t elements) const {
  return countTreeRounds(elements / width,
                         int64_t{members} * unroll * splits.most);
}

void Sweep::keepOrder(const Teams &teams) {
  ordered = teams;
  if (isOneRound)
    return;
  areAllWhole = numSteps.getDivisor() % (int64_t{teams.crew} * unroll) == 0;
  // An affine expression has no comparison, but rounding up gives a 0 or a 1.
  int64_t fewest = countRounds(length.min()), most = getMostRounds();
  AffineExpr more = (chunks - 1).floorDiv(splits.most);
  rounds = k.host(fewest);
  for (int64_t power = fewest; power < most; power *= 2)
    rounds = rounds + more.floorDiv(power).ceilDiv(most) * power;
}

AffineExpr Sweep::split(AffineExpr tiles) {
  if (splits.most == 1 || isCluster)
    return numSplits = k.host(splits.most);
  if (isOneRound)
    return numSplits = chunks;
  if (!ordered)
    rounds = chunks.ceilDiv(splits.allow(tiles));
  return numSplits = chunks.ceilDiv(rounds);
}

Sweep::Run Sweep::locateInterleaved() {
  int64_t chunk = int64_t{members} * unroll;
  Int first = splits.most == 1 ? k.constant(0) : k.split() * chunk;
  return {first, isOneRound ? Int() : k.param(numSplits) * chunk, numSteps,
          chunk};
}

Sweep::Run Sweep::locateSubtree(Int member) {
  int64_t chunk = int64_t{ordered->crew} * unroll;
  int crews = members / ordered->crew;
  Int own = crews == 1 ? k.constant(0) : member / ordered->crew;
  if (splits.most > 1)
    own = own + k.split() * crews;
  if (isOneRound)
    return {own * chunk, Int(), numSteps, chunk};
  Int span = k.param(rounds) * chunk, first = own * span;
  return {first, k.constant(chunk), k.min(first + span, numSteps), chunk};
}

Values Sweep::run(Int member, Values values, Body body,
                  function_ref<Value(ValueRange)> goesOn) {
  int abreast = ordered ? ordered->crew : members;
  Int place = ordered ? member % abreast : member;
  auto addChunk = [&](ValueRange carried, Chunk chunk) {
    SmallVector<Step> steps;
    for (int64_t nth : llvm::seq(unroll)) {
      Step &step = steps.emplace_back(chunk(place + nth * abreast));
      if (repeatsOwn && step.isReal)
        step.index = k.select(step.isReal, step.index, member);
    }
    return body(carried, steps);
  };
  return runChunks(ordered ? locateSubtree(member) : locateInterleaved(),
                   std::move(values), addChunk, goesOn);
}

Values Sweep::runChunks(Values values,
                        function_ref<Values(ValueRange, Chunk)> body,
                        function_ref<Value(ValueRange)> goesOn) {
  return runChunks(locateInterleaved(), std::move(values), body, goesOn);
}

Values Sweep::runChunks(const Run &run, Values values,
                        function_ref<Values(ValueRange, Chunk)> body,
                        function_ref<Value(ValueRange)> goesOn) {
  // Past the end a thread repeats the last step rather than branch, so that all
  // the loads of a chunk are in flight together.
  auto addChunk = [&](ValueRange values, Int first, bool isWhole) {
    return body(values, [&](Int offset) {
      Int index = first + offset;
      return isWhole
                 ? Step{index}
                 : Step{k.min(index, numSteps - 1), k.less(index, numSteps)};
    });
  };

  if (isOneRound)
    return addChunk(values, run.first, areAllWhole);

  // The loop also carries where the next chunk starts.
  Int end = run.end - (run.chunk - 1);
  auto addRound = [&](Int start, ValueRange carried) {
    Values next = addChunk(carried.drop_back(), start, true);
    next.push_back(k.emit(start + run.stride));
    return next;
  };
  auto startsBefore = [&](Int limit, ValueRange carried) {
    Value isBefore = k.less(k.toInt(carried.back()), limit);
    return goesOn ? k.both(isBefore, goesOn(carried.drop_back())) : isBefore;
  };
  values.push_back(k.emit(run.first));
  if (goesOn)
    values = k.loopWhile(
        values, [&](ValueRange carried) { return startsBefore(end, carried); },
        [&](ValueRange carried) {
          return addRound(k.toInt(carried.back()), carried);
        });
  else
    values = k.loop(run.first, end, run.stride, values, addRound);

  Value hasRest = areAllWhole ? Value() : startsBefore(run.end, values);
  Int rest = k.toInt(values.pop_back_val());
  if (areAllWhole)
    return values;
  return k.when(hasRest, values, [&] { return addChunk(values, rest, false); });
}

Accumulator::Accumulator(Evaluator &values, const Stage &stage,
                         SmallVector<Point> outputs)
    : k(values.getBuilder()), values(values), fusion(values.getFusion()),
      stage(stage), reducer(values, stage), outputs(std::move(outputs)),
      partials(this->outputs.size(), reducer.getIdentity()) {}

void Accumulator::prefetch(ArrayRef<Step> steps, const Vector &vector,
                           Locator locate) {
  for (const Step &step : steps)
    for (size_t slot = 0; slot < outputs.size();
         slot += getOutputsPerVector(vector))
      values.prefetch(stage.getInputs(), locate(outputs[slot], step.index),
                      vector);
}

void Accumulator::prefetch(Sweep &sweep, Int member, const Vector &vector,
                           Locator locate) {
  if (sweep.hasOneRound())
    sweep.run(member, {}, [&](ValueRange, ArrayRef<Step> steps) {
      prefetch(steps, vector, locate);
      return Values();
    });
}

/// Whether this is a vote on booleans in memory, which come in aligned words.
bool Accumulator::canAddWords(const Step &step, const Vector &vector,
                              Locator locate) const {
  const Node &input = fusion.nodes[stage.getInputs().front()];
  if (!stage.isVote() || input.kind != Node::Kind::Load || vector.width < 4 ||
      !input.access.getElementType().isInteger(1) ||
      !isContiguous(fusion, input.access, vector.axis))
    return false;
  for (size_t slot = 0; slot < outputs.size();
       slot += getOutputsPerVector(vector))
    if (values.getAlignment(input.access, locate(outputs[slot], step.index),
                            vector) < 4)
      return false;
  return true;
}

/// Sets the top bit of each byte that is zero, and clears all other bits.
static Value markZeroBytes(KernelBuilder &k, Value word) {
  Value low = k.integer(word.getType(), 0x7f7f7f7f);
  Value carries =
      arith::AddIOp::create(k, arith::AndIOp::create(k, word, low), low);
  Value nonZero =
      arith::OrIOp::create(k, arith::OrIOp::create(k, carries, word), low);
  return arith::XOrIOp::create(k, nonZero, k.integer(word.getType(), -1));
}

/// Joins the decisive bytes four at a time, and tests them once for all steps.
void Accumulator::addWords(ArrayRef<Step> steps, const Vector &vector,
                           Locator locate) {
  const Access &access = fusion.nodes[stage.getInputs().front()].access;
  bool falseDecides = llvm::is_contained(
      {ReductionKind::And, ReductionKind::Min, ReductionKind::UMin},
      stage.reductions.front().kind);
  Type i32 = k.getI32Type();
  int spanned = getOutputsPerVector(vector);

  for (size_t slot = 0; slot < outputs.size(); slot += spanned) {
    Values words(std::max(spanned / 4, 1), k.zero(i32));
    for (const Step &step : steps) {
      Point point = locate(outputs[slot], step.index);
      Values loaded =
          k.loadLanes(i32, vector.width / 4, values.getAddress(access, point),
                      values.getAlignment(access, point, vector));
      for (auto [index, word] : llvm::enumerate(loaded)) {
        Value &joined = words[index % words.size()];
        joined = arith::OrIOp::create(
            k, joined, falseDecides ? markZeroBytes(k, word) : word);
      }
    }
    for (int lane : llvm::seq(spanned)) {
      Value bits = words[lane / 4];
      if (spanned > 1)
        bits = arith::AndIOp::create(
            k, bits, k.integer(i32, int64_t{0xff} << (lane % 4 * 8)));
      Partial &partial = partials[slot + lane];
      partial = reducer.combine(
          partial, reducer.fromDecisive(k.fromStorage(bits, k.getI1Type())));
    }
  }
}

SmallVector<Reducer::Piece> Accumulator::getPieces(const Point &output,
                                                   ArrayRef<Step> steps,
                                                   Locator locate) {
  return llvm::map_to_vector(steps, [&](const Step &step) {
    return Reducer::Piece{locate(output, step.index), step.isReal};
  });
}

void Accumulator::add(ArrayRef<Step> steps, const Vector &vector,
                      Locator locate) {
  if (canAddWords(steps.front(), vector, locate))
    return addWords(steps, vector, locate);

  prefetch(steps, vector, locate);
  Vector along = getReducedPart(vector);
  size_t together = reducer.prefersTogether(std::ssize(steps) * along.width)
                        ? steps.size()
                        : 1;
  for (; !steps.empty(); steps = steps.drop_front(together))
    for (auto [output, partial] : llvm::zip_equal(outputs, partials))
      partial = reducer.add(
          partial, getPieces(output, steps.take_front(together), locate),
          along);
}

/// The sums of a crew's chunk, of which this thread has `steps`.
Partials Accumulator::addSubtree(const Teams &teams, ArrayRef<Step> steps,
                                 const Vector &vector, Locator locate) {
  prefetch(steps, vector, locate);
  // Only in a crew of one are a thread's steps neighbours.
  size_t together = teams.crew == 1 ? steps.size() : 1;
  Partials sums;
  for (const Point &output : outputs) {
    Partials own;
    for (size_t first = 0; first < steps.size(); first += together)
      own.push_back(
          reducer.add(reducer.getIdentity(),
                      getPieces(output, steps.slice(first, together), locate),
                      getReducedPart(vector)));
    sums.push_back(shareInCrew(reducer, teams, std::move(own)));
  }
  return sums;
}

void Accumulator::addInOrder(Sweep &sweep, Int member, const Vector &vector,
                             Locator locate) {
  RoundSums rounds(reducer, outputs.size(), sweep.getMostRounds());
  auto addChunk = [&](ValueRange carried, ArrayRef<Step> steps) {
    return rounds.add(
        carried, addSubtree(sweep.getOrderedTeams(), steps, vector, locate));
  };
  partials = rounds.finish(sweep.run(member, rounds.start(), addChunk));
}

void Accumulator::add(Sweep &sweep, Int member, const Vector &vector,
                      Locator locate) {
  if (stage.isOrdered())
    return addInOrder(sweep, member, vector, locate);
  auto addChunk = [&](ValueRange carried, ArrayRef<Step> steps) {
    partials = reducer.unflatten(carried);
    add(steps, vector, locate);
    return Reducer::flatten(partials);
  };
  partials = reducer.unflatten(
      sweep.run(member, Reducer::flatten(partials), addChunk));
}

void Accumulator::addUntilDecided(
    Sweep &sweep, Int member, const Vector &vector, Locator locate,
    function_ref<Partial(function_ref<Partial()>)> share) {
  auto addChunk = [&](ValueRange carried, ArrayRef<Step> steps) {
    return share([&] {
      partials = {carried};
      add(steps, vector, locate);
      return partials.front();
    });
  };
  auto isOpen = [&](ValueRange carried) -> Value {
    return arith::XOrIOp::create(k, reducer.isDecisive(carried),
                                 k.integer(k.getI1Type(), 1));
  };
  partials = {sweep.run(member, partials.front(), addChunk, isOpen)};
}
