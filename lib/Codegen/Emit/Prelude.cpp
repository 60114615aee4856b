//===- Prelude.cpp - A block reduces the rows of a factor -----------------===//

#include "Emit/Prelude.h"

#include "Cost/Model.h"
#include "Cost/Traffic.h"
#include "Emit/Accumulate.h"
#include "Fusion/Prelude.h"

#include <cmath>

using namespace mlir;
using namespace tenon;

PreludeWalk::PreludeWalk(const Fusion &fusion, const Target &target,
                         int threads)
    : fusion(fusion), target(target) {
  constexpr int maxUnroll = 8;
  int rows = model::roundUp(fusion.space.getSize(fusion.prelude.rows).max(), 1,
                            threads);
  teams = Teams::ofNeighbours(threads, threads / rows);
  vector.axis = fusion.space.getReducedAxes().back();
  if (const Access *lead =
          findLargestLoad(fusion, fusion.prelude.getInputs())) {
    vector.axis =
        std::ranges::min(fusion.space.getReducedAxes(), {}, [&](AxisId axis) {
          return getDistance(fusion, *lead, axis);
        });
    vector.width =
        getAlignedWidth(fusion, *lead, vector.axis,
                        target.vectorBytes / lead->getElementBytes());
  }
  unroll = model::atMost(model::ceilDiv(fusion.getReducedSize().max(),
                                        int64_t{vector.width} * teams.members),
                         maxUnroll);
}

void PreludeWalk::shareAmongTeams(Evaluator &values, const Point &row) const {
  KernelBuilder &k = values.getBuilder();
  for (const Stage &stage : fusion.prelude.stages)
    for (const Reduction &reduction : stage.reductions) {
      Value total = values.at(reduction.total, row);
      Value array =
          k.allocateShared(teams.count * getByteSize(total.getType()));
      k.when(k.equal(teams.getMember(k.thread()), 0),
             [&] { k.store(total, array, teams.getTeam(k.thread())); });
      values.setTotals(reduction, array);
    }
  k.barrier();
}

void PreludeWalk::emit(Evaluator &values,
                       function_ref<void()> meanwhile) const {
  KernelBuilder &k = values.getBuilder();
  Int team = teams.getTeam(k.thread()), member = teams.getMember(k.thread());
  Point row =
      values.locateClamped(values.getOrigin(), fusion.prelude.rows, team);
  Axes reduced(fusion.space.getReducedAxes());
  llvm::erase(reduced, vector.axis);
  reduced.push_back(vector.axis);
  auto locate = [&](const Point &output, Int step) {
    return values.locate(output, reduced, step, vector.width);
  };
  Sweep sweep(k, fusion.getReducedSize(), vector.width, teams.members, unroll,
              Splits(1));
  sweep.split(k.host(1));

  for (const Stage &stage : fusion.prelude.stages)
    Accumulator(values, stage, {row}).prefetch(sweep, member, vector, locate);
  meanwhile();
  for (const Stage &stage : fusion.prelude.stages) {
    Accumulator accumulator(values, stage, {row});
    accumulator.add(sweep, member, vector, locate);
    Reducer reducer(values, stage);
    reducer.finish(shareInTeam(reducer, teams, accumulator.getPartials())[0],
                   row);
  }
  if (teams.count > 1)
    shareAmongTeams(values, row);

  if (fusion.getStoredNodes(Per::Prelude).empty())
    return;
  Int rows = k.param(fusion.space.getSize(fusion.prelude.rows));
  Value isFirst = k.equal(k.block() + k.split(), 0);
  k.when(k.both(isFirst, k.less(team, rows)), [&] {
    sweep.run(member, {}, [&](ValueRange, ArrayRef<Step> steps) {
      auto writes = llvm::map_to_vector(steps, [&](const Step &step) {
        return values.computeWrites(locate(row, step.index), vector,
                                    Per::Prelude);
      });
      for (auto [step, own] : llvm::zip_equal(steps, writes))
        k.when(step.isReal, [&] { values.write(own); });
      return Values();
    });
  });
}

void tenon::emitPrelude(Evaluator &values, int threads, ArrayRef<Point> outputs,
                        function_ref<void()> meanwhile) {
  const Fusion &fusion = values.getFusion();
  if (!fusion.prelude)
    return;
  PreludeWalk(fusion, values.getBuilder().getTarget(), threads)
      .emit(values, meanwhile);
  for (const Point &output : outputs)
    values.computeRowInvariants(output);
}

int tenon::countPreludeBytes(const Fusion &fusion, const Target &target,
                             int threads) {
  constexpr int padding = 16;
  int copies = threads / target.subgroupSize + maxPreludeRows, bytes = 0;
  for (const Stage &stage : fusion.prelude.stages)
    bytes += 8 * copies * stage.countPartialWords() + padding;
  return bytes;
}

void PreludeWalk::count(Resources &resources, Pick pick, double blocks,
                        double waves, double rounds) const {
  double steps = std::ceil(static_cast<double>(pick(fusion.getReducedSize())) /
                           vector.width / teams.members);
  double trips = std::ceil(steps / unroll);
  // A thread's instructions, and the bytes that it loads.
  double instructions = 0, bytes = 0;
  for (NodeId id : fusion.getNeeded(fusion.prelude.getInputs())) {
    const Node &node = fusion.nodes[id];
    double points = node.axes[vector.axis] ? steps * vector.width : 1;
    if (node.kind == Node::Kind::Load)
      bytes += points * node.access.getElementBytes();
    instructions +=
        points * (node.kind == Node::Kind::Compute ? weighCompute(node) : 1);
  }

  double threads = blocks * teams.getNumThreads();
  auto stages = static_cast<double>(fusion.prelude.stages.size());
  resources.add(Limit::Issue, &Prices::plain,
                instructions * threads / target.subgroupSize,
                &Prices::streamIssue);
  resources.add(Limit::Local, &Prices::streamReusedLine,
                bytes * threads / target.cacheLineBytes);
  // Its first trip goes along with those of a product of one round.
  resources.add(Limit::Serial, &Prices::streamTrip,
                trips * (trips > 1 ? stages : 1) - (rounds > 1 ? 0 : 1));
  resources.add(Limit::Thread, &Prices::plain, waves * instructions,
                &Prices::streamDependent);
  resources.add(Limit::Thread, &Prices::streamStage,
                waves * (stages + (teams.count > 1)));
}
