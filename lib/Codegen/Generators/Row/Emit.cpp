//===- Emit.cpp - Reductions along the contiguous axis --------------------===//
//
// `lanes` neighbouring threads walk along `rows` rows together, a vector each,
// and `splits` blocks share a long row.
//
// Chained reductions walk the row once for each stage, and once more to store.
// If a walk is a single round, it asks the evaluator for the same points as the
// one before, and so finds their values still in registers.
//
//===----------------------------------------------------------------------===//

#include "Emit/Accumulate.h"
#include "Emit/GridReduce.h"
#include "Emit/Launches.h"
#include "Emit/PeeledRow.h"
#include "Emit/Prelude.h"
#include "Fusion/Geometry.h"
#include "Generators/Row/Row.h"

#include <functional>

using namespace mlir;
using namespace tenon;

namespace {

/// A thread's share of its rows: vectors, and the scalars at the ends of peeled
/// rows.
class RowWalk {
public:
  RowWalk(Evaluator &values, const Stream &stream, const ReductionGrid &grid,
          Sweep sweep, const Vector &vector);

  Partials reduce(const Stage &stage, bool earlyExit);
  /// Makes `stage`'s totals known to every thread of the row.
  void reduceAndShare(const Stage &stage, int clusterBlocks);
  void writeResults();

private:
  Point atScalar(const Point &output, Int position) const {
    return values.locate(output, vector.axis, position);
  }
  Point atVector(const Point &output, Int step) const {
    return peeled ? atScalar(output, peeled->locateVector(step))
                  : values.locate(output, stream.reduced, step, vector.width);
  }
  Partial shareVote(Reducer &reducer, function_ref<Partial()> addChunk);
  void writeElements(ArrayRef<Step> steps, const Vector &along,
                     Accumulator::Locator locate);

  KernelBuilder &k;
  Evaluator &values;
  const Stream &stream;
  const ReductionGrid &grid;
  Sweep sweep;
  Vector vector;
  Int tile, member;
  SmallVector<Point> outputs;
  std::optional<PeeledRow> peeled;
  SmallVector<Step> scalars;
};

} // namespace

RowWalk::RowWalk(Evaluator &values, const Stream &stream,
                 const ReductionGrid &grid, Sweep sweep, const Vector &vector)
    : k(values.getBuilder()), values(values), stream(stream), grid(grid),
      sweep(sweep), vector(vector),
      tile(grid.getFirstTile(k) + grid.teams.getTeam(k.thread())),
      member(grid.teams.getMember(k.thread())),
      outputs(grid.tiling.locate(tile)) {
  if (!vector.peeledFor)
    return;
  // All of a thread's rows are misaligned alike. The first split takes the
  // scalars.
  const PeeledRow &row = peeled.emplace(values, outputs.front(), vector);
  this->sweep.shortenTo(row.getNumVectors());
  for (int first = 0; first < row.getMaxScalars();
       first += grid.teams.members) {
    Int position = row.locateScalar(member + first);
    Value isReal = k.less(member + first, row.getNumScalars());
    scalars.push_back({position, k.both(isReal, k.equal(k.split(), 0))});
  }
}

/// Adds a chunk, and tells the block whether it or another has seen enough. The
/// look at the others travels with the chunk's loads.
Partial RowWalk::shareVote(Reducer &reducer, function_ref<Partial()> addChunk) {
  Value tally = grid.splits == 1 ? Value() : peekAtVote(k, grid);
  Partial partial = addChunk();
  if (tally)
    partial =
        reducer.combine(partial, reducer.fromDecisive(isVoteDecided(k, tally)));
  partial = shareInTeam(reducer, grid.teams, {partial}).front();
  // The next round reuses the shared memory.
  k.barrier();
  return partial;
}

Partials RowWalk::reduce(const Stage &stage, bool earlyExit) {
  Accumulator accumulator(values, stage, outputs);
  Reducer reducer(values, stage);
  auto toScalar = std::bind_front(&RowWalk::atScalar, this);
  auto toVector = std::bind_front(&RowWalk::atVector, this);

  // The scalars load while the vectors are added.
  accumulator.prefetch(scalars, Vector{vector.axis}, toScalar);
  emitPrelude(values, grid.teams.getNumThreads(), outputs,
              [&] { accumulator.prefetch(sweep, member, vector, toVector); });
  if (earlyExit)
    accumulator.addUntilDecided(sweep, member, vector, toVector,
                                [&](function_ref<Partial()> addChunk) {
                                  return shareVote(reducer, addChunk);
                                });
  else
    accumulator.add(sweep, member, vector, toVector);
  if (peeled)
    accumulator.add(scalars, Vector{vector.axis}, toScalar);
  return accumulator.getPartials();
}

void RowWalk::reduceAndShare(const Stage &stage, int clusterBlocks) {
  Partials partials = reduce(stage, /*earlyExit=*/false);
  if (clusterBlocks > 1 && &stage == values.getFusion().stages.begin())
    k.clusterBarrier(/*relaxed=*/true);
  Reducer reducer(values, stage);
  for (auto [output, total] : llvm::zip_equal(
           outputs, shareInTeam(reducer, grid.teams, partials, clusterBlocks)))
    reducer.finish(total, output);
}

void RowWalk::writeElements(ArrayRef<Step> steps, const Vector &along,
                            Accumulator::Locator locate) {
  SmallVector<NodeId> stored = values.getFusion().getStoredNodes(Per::Element);
  for (const Step &step : steps)
    for (const Point &output : outputs)
      values.prefetch(stored, locate(output, step.index), along);

  for (int slot : llvm::seq<int>(outputs.size())) {
    Value isInside = grid.tiling.contains(tile, k.constant(slot));
    for (const Step &step : steps)
      k.when(k.both(isInside, step.isReal), [&] {
        values.write(values.computeWrites(locate(outputs[slot], step.index),
                                          along, Per::Element));
      });
  }
}

void RowWalk::writeResults() {
  const Fusion &fusion = values.getFusion();
  if (!fusion.getStoredNodes(Per::Element).empty()) {
    // What is the same all along a row is computed once, not for each vector.
    for (const Point &output : outputs)
      values.computeRowInvariants(output);
    sweep.run(member, {}, [&](ValueRange, ArrayRef<Step> steps) {
      writeElements(steps, vector, std::bind_front(&RowWalk::atVector, this));
      return Values();
    });
    writeElements(scalars, Vector{vector.axis},
                  std::bind_front(&RowWalk::atScalar, this));
  }

  if (fusion.getStoredNodes(Per::Output).empty())
    return;
  Value isFirst = k.equal(member, 0);
  isFirst = k.both(isFirst, k.equal(k.split(), 0));
  for (int slot : llvm::seq<int>(outputs.size()))
    k.when(k.both(isFirst, grid.tiling.contains(tile, k.constant(slot))),
           [&] { values.write(values.computeWrites(outputs[slot])); });
}

static OutputTiling tileRows(Evaluator &values, const Stream &stream,
                             RowScheduleAttr schedule) {
  AxisId rowAxis = stream.parallel.back();
  int spacing = 1;
  if (schedule.getPeel())
    spacing = getAlignmentPeriod(values.getFusion(), *stream.lead, rowAxis,
                                 schedule.getVector() *
                                     stream.lead->getElementBytes());
  Axes axes = stream.parallel;
  if (stream.column)
    axes.push_back(*stream.column);
  OutputTiling tiling(values, axes);
  tiling.tile(rowAxis, schedule.getRows(), spacing);
  if (stream.column)
    tiling.tile(*stream.column, schedule.getColumns());
  return tiling;
}

static void emitKernel(Evaluator &values, RowScheduleAttr schedule,
                       const Teams &teams) {
  KernelBuilder &k = values.getBuilder();
  const Fusion &fusion = values.getFusion();
  Stream stream = Stream::ofReduction(fusion);
  Vector vector{stream.reduced.back(), schedule.getVector(),
                schedule.getPeel() ? stream.lead : nullptr};
  bool isCluster = schedule.getCombine() == Combine::Cluster;

  OutputTiling tiling = tileRows(values, stream, schedule);
  Sweep sweep(k, fusion.getReducedSize(), vector.width, teams.members,
              schedule.getUnroll(), Splits::of(schedule), isCluster);
  if (fusion.isOrdered())
    sweep.keepOrder(teams);
  ReductionGrid grid(k, schedule, teams, tiling, sweep);
  k.setOccupancy(schedule.getOccupancy());
  if (isCluster)
    k.setCluster(schedule.getSplits());

  RowWalk walk(values, stream, grid, sweep, vector);
  if (!fusion.isChained() && !isCluster)
    return finishReduction(
        values, grid,
        walk.reduce(fusion.stages.front(), schedule.getEarlyExit()));
  for (const Stage &stage : fusion.stages)
    walk.reduceAndShare(stage, schedule.getSplits());
  walk.writeResults();
}

void RowGenerator::emit(Launches &launches, Schedule s) const {
  launches.storeResults(
      "", [&](Evaluator &values) { emitKernel(values, s, formTeams(s)); });
}
