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
    : fusion(fusion), target(target),
      isOrdered(
          llvm::any_of(fusion.prelude.stages, std::mem_fn(&Stage::isOrdered))) {
  constexpr int maxUnroll = 8;
  int rows = model::roundUp(fusion.space.getSize(fusion.prelude.rows).max(), 1,
                            threads);
  teams = Teams::ofNeighbours(threads, threads / rows);
  vector.axis = fusion.space.getReducedAxes().back();
  if (const Access *lead =
          findLargestLoad(fusion, fusion.prelude.getInputs())) {
    if (!isOrdered)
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
  if (isOrdered) {
    teams.crew = teams.countInSubgroup(target);
    unroll = model::roundUp(unroll, 1, maxUnroll);
  }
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
  if (isOrdered)
    sweep.keepOrder(teams);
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

double PreludeWalk::countInstructions(
    ArrayRef<NodeId> roots,
    function_ref<double(const Node &)> countPoints) const {
  double instructions = 0;
  for (NodeId id : fusion.getNeeded(roots))
    if (const Node &node = fusion.nodes[id]; node.axes[vector.axis])
      instructions +=
          countPoints(node) *
          (node.kind == Node::Kind::Compute ? weighCompute(node) : 1);
  return instructions;
}

/// The factors that depend on the prelude.
static SmallVector<NodeId> findLateFactors(const Fusion &fusion) {
  return llvm::filter_to_vector(fusion.getReducedNodes(), [&](NodeId factor) {
    return llvm::any_of(fusion.getNeeded(factor), [&](NodeId id) {
      return fusion.nodes[id].kind == Node::Kind::Total;
    });
  });
}

double PreludeWalk::count(Resources &resources, Pick pick,
                          const Load &product) const {
  double steps = std::ceil(static_cast<double>(pick(fusion.getReducedSize())) /
                           vector.width / teams.members);
  double elements = steps * vector.width, trips = std::ceil(steps / unroll);
  SmallVector<NodeId> inputs = fusion.prelude.getInputs();
  double reducing =
      countInstructions(inputs, [&](const Node &) { return elements; });
  // A thread that has the same points in both still has their values.
  SmallVector<NodeId> reduced = fusion.getNeeded(inputs);
  double applying =
      countInstructions(findLateFactors(fusion), [&](const Node &node) {
        double points = product.countPoints(node);
        bool isKnown =
            product.rounds <= 1 && points == elements &&
            llvm::binary_search(reduced, &node - fusion.nodes.data());
        return isKnown ? 0 : points;
      });
  double bytes = 0;
  for (NodeId id : fusion.getLoads(inputs))
    if (const Node &load = fusion.nodes[id]; load.axes[vector.axis])
      bytes += elements * load.access.getElementBytes();

  double threads = product.blocks * teams.getNumThreads();
  double subgroups = threads / target.subgroupSize;
  auto stages = static_cast<double>(fusion.prelude.stages.size());
  resources.add(Limit::Issue, &Prices::plain, reducing * subgroups,
                &Prices::streamIssue);
  resources.add(Limit::Local, &Prices::streamReusedLine,
                bytes * threads / target.cacheLineBytes);
  resources.add(Limit::Thread, &Prices::streamStage,
                product.waves * (stages + (teams.count > 1)));
  // Its first trip goes along with those of a product of one round.
  resources.add(Limit::Serial, &Prices::streamTrip,
                trips * (trips > 1 ? stages : 1) - (product.rounds <= 1));
  // The first wave's subgroups take turns while memory idles. The more waves
  // there are, the sooner they fall out of step.
  constexpr double schedulers = 4;
  double turns = std::max(subgroups / product.waves / schedulers, 1.0);
  resources.add(Limit::Serial, &Prices::plain,
                (reducing + applying) * turns / std::sqrt(product.waves),
                &Prices::streamDependent);
  return applying;
}
