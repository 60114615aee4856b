//===- Emit.cpp - Reductions along a strided axis -------------------------===//
//
// `lanes` neighbouring threads hold neighbouring vectors of outputs. The rest
// of the block, and `splits` blocks, share the reduced axis.
//
// Where rows start anywhere, a thread takes only rows that are misaligned
// alike, and loads the aligned vector in which its first output lies. Its sums
// are then off by a *skew*, and its neighbour has the rest of them:
//
//   column        . . . 0 | 1 2 3 4 | 5 6 . .       Vectors of 4, and a skew
//   loaded by     lane 0  | lane 1  | lane 2        of 3. A block's last lane
//   output of           0   0 0 0 1   1 1           only helps.
//
// Such vectors hang over into the rows before and after, which is harmless. The
// first and last row have no such neighbours, and are read as scalars.
//
//===----------------------------------------------------------------------===//

#include "Emit/Accumulate.h"
#include "Emit/GridReduce.h"
#include "Emit/Launches.h"
#include "Emit/Prelude.h"
#include "Fusion/Geometry.h"
#include "Generators/Column/Column.h"

#include <functional>

using namespace mlir;
using namespace tenon;

namespace {
class ColumnWalk {
public:
  ColumnWalk(Evaluator &values, const Stream &stream, const ReductionGrid &grid,
             const Vector &vector)
      : k(values.getBuilder()), values(values), stream(stream), grid(grid),
        vector(vector), stage(values.getFusion().stages.front()),
        reducer(values), team(grid.teams.getTeam(k.thread())),
        member(grid.teams.getMember(k.thread())),
        tile(grid.getFirstTile(k) + team) {}

  Partials reduce(Sweep &sweep);
  Partials reducePeeled(Sweep &sweep);

private:
  /// An element of the first or last row, for one lane of each vector.
  struct Edge {
    Accumulator accumulator;
    Step step;
    Int lane;
  };

  Point atRow(const Point &output, Int row) const {
    return values.locate(output, stream.reduced, row);
  }
  Partials reduce(Sweep &sweep, const SmallVector<Point> &outputs,
                  Accumulator::Locator locate);
  std::vector<Edge> fetchEdges();
  void addEdge(Edge &edge, Partials &partials);
  Partials reduceInnerRows(Sweep &sweep);
  Partials unskew(ArrayRef<Partial> own, Int skew);

  KernelBuilder &k;
  Evaluator &values;
  const Stream &stream;
  const ReductionGrid &grid;
  Vector vector;
  const Stage &stage;
  Reducer reducer;
  Int team, member, tile;
};
} // namespace

Partials ColumnWalk::reduce(Sweep &sweep, const SmallVector<Point> &outputs,
                            Accumulator::Locator locate) {
  Accumulator accumulator(values, stage, outputs);
  emitPrelude(values, grid.teams.getNumThreads(), outputs,
              [&] { accumulator.prefetch(sweep, member, vector, locate); });
  accumulator.add(sweep, member, vector, locate);
  return accumulator.getPartials();
}

Partials ColumnWalk::reduce(Sweep &sweep) {
  return reduce(sweep, grid.tiling.locate(tile),
                std::bind_front(&ColumnWalk::atRow, this));
}

/// The members of the first split share them.
std::vector<ColumnWalk::Edge> ColumnWalk::fetchEdges() {
  Int last = k.param(values.getFusion().getReducedSize()) - 1;
  int count = 2 * vector.width;
  std::vector<Edge> edges;
  for (int first = 0; first < count; first += grid.teams.members) {
    Int index = member + first, lane = index / 2 % vector.width;
    SmallVector<Point> outputs;
    for (int slot = 0; slot < grid.tiling.getNumSlots(); slot += vector.width)
      outputs.push_back(grid.tiling.locate(tile, lane + slot));
    Value isReal = k.less(index, k.constant(count));
    Step step = {index % 2 * last, k.both(isReal, k.equal(k.split(), 0))};
    edges.push_back({Accumulator(values, stage, outputs), step, lane});
    edges.back().accumulator.prefetch(
        step, Vector{vector.axis}, std::bind_front(&ColumnWalk::atRow, this));
  }
  return edges;
}

void ColumnWalk::addEdge(Edge &edge, Partials &partials) {
  edge.accumulator.add(Step{edge.step.index}, Vector{vector.axis},
                       std::bind_front(&ColumnWalk::atRow, this));
  for (int slot : llvm::seq<int>(partials.size())) {
    Value isOwn = k.equal(edge.lane, slot % vector.width);
    Partial sum = reducer.combine(
        partials[slot], edge.accumulator.getPartials()[slot / vector.width]);
    partials[slot] =
        reducer.select(k.both(edge.step.isReal, isOwn), sum, partials[slot]);
  }
}

/// The sums of a vector of outputs, which start at lane `skew` of `own`.
Partials ColumnWalk::unskew(ArrayRef<Partial> own, Int skew) {
  Value next = k.emit((team + 1) % grid.teams.count);
  Int mask = k.toInt(arith::XOrIOp::create(k, next, k.emit(team)));
  Partials lanes(own);
  for (Partial partial : own.drop_back()) {
    for (Value &value : partial)
      value = k.shuffleXor(value, mask);
    lanes.push_back(partial);
  }
  for (int shift = vector.width / 2; shift > 0; shift /= 2) {
    Value stays = k.equal(skew / shift % 2, 0);
    for (size_t lane : llvm::seq(lanes.size() - shift))
      lanes[lane] = reducer.select(stays, lanes[lane], lanes[lane + shift]);
    lanes.pop_back_n(shift);
  }
  return lanes;
}

Partials ColumnWalk::reduceInnerRows(Sweep &sweep) {
  SmallVector<Point> outputs = grid.tiling.locate(tile);
  Int skew = values.getSkew(atRow(outputs.front(), member + 1), vector);
  Int first = k.seal(outputs.front()[vector.axis] - skew);
  for (int slot : llvm::seq<int>(outputs.size()))
    outputs[slot][vector.axis] = first + slot % vector.width;

  sweep.shortenTo(k.param(values.getFusion().getReducedSize()) - 2);
  sweep.repeatOwnSteps();
  Partials skewed = reduce(sweep, outputs, [&](const Point &output, Int step) {
    return atRow(output, step + 1);
  });

  Partials partials;
  for (ArrayRef<Partial> rest = skewed; !rest.empty();
       rest = rest.drop_front(vector.width))
    partials.append(unskew(rest.take_front(vector.width), skew));
  return partials;
}

/// The scalars load while the vectors are added.
Partials ColumnWalk::reducePeeled(Sweep &sweep) {
  std::vector<Edge> edges = fetchEdges();
  Partials partials = reduceInnerRows(sweep);
  for (Edge &edge : edges)
    addEdge(edge, partials);
  return partials;
}

static void emitKernel(Evaluator &values, ColumnScheduleAttr schedule,
                       const Teams &teams) {
  KernelBuilder &k = values.getBuilder();
  const Fusion &fusion = values.getFusion();
  Stream stream = Stream::ofReduction(fusion);
  Vector vector{stream.parallel.back(), schedule.getVector(),
                schedule.getPeel() ? stream.lead : nullptr};

  Axes axes = stream.parallel;
  if (stream.column)
    axes.insert(axes.end() - 1, *stream.column);
  OutputTiling tiling(values, axes);
  tiling.tile(vector.axis, vector.width);
  if (stream.column)
    tiling.tile(*stream.column, schedule.getColumns());
  if (schedule.getPeel())
    tiling.addHelpers();

  Sweep sweep(k, fusion.getReducedSize(), /*width=*/1, teams.members,
              schedule.getUnroll(), Splits::of(schedule));
  if (fusion.isOrdered())
    sweep.keepOrder(teams);
  ReductionGrid grid(k, schedule, teams, tiling, sweep);
  ColumnWalk walk(values, stream, grid, vector);
  finishReduction(values, grid,
                  schedule.getPeel() ? walk.reducePeeled(sweep)
                                     : walk.reduce(sweep));
}

void ColumnGenerator::emit(Launches &launches, Schedule s) const {
  launches.storeResults(
      "", [&](Evaluator &values) { emitKernel(values, s, formTeams(s)); });
}
