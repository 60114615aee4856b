//===- Column.cpp - Reductions along a strided axis -----------------------===//
//
// `lanes` neighbouring threads hold neighbouring vectors of outputs. The rest
// of the block, and `splits` blocks, share the reduced axis.
//
//===----------------------------------------------------------------------===//

#include "Emit/Accumulate.h"
#include "Emit/Generators.h"
#include "Emit/GridReduce.h"
#include "Schedule/Geometry.h"

using namespace mlir;
using namespace tenon;

void tenon::emitKernel(Evaluator &values, ColumnScheduleAttr schedule) {
  KernelBuilder &k = values.getBuilder();
  const Fusion &fusion = values.getFusion();
  Stream stream = Stream::ofReduction(fusion);
  Teams teams = Teams::interleaved(schedule.getThreads(), schedule.getLanes());
  Vector vector{stream.parallel.back(), schedule.getVector()};

  Axes axes = stream.parallel;
  if (stream.column)
    axes.insert(axes.end() - 1, *stream.column);
  OutputTiling tiling(values, axes);
  tiling.tile(vector.axis, vector.width);
  if (stream.column)
    tiling.tile(*stream.column, schedule.getColumns());

  Sweep sweep(k, fusion.getReducedSize(), /*width=*/1, teams.members,
              schedule.getUnroll(), schedule.getSplits());
  ReductionGrid grid(k, schedule, teams, tiling, sweep.getNumSplits());

  Accumulator accumulator(
      values, fusion.stages.front(),
      tiling.locate(k.block() * teams.count + teams.getTeam(k.thread())));
  accumulator.add(sweep, teams.getMember(k.thread()), vector,
                  [&](const Point &output, Int step) {
                    return values.locate(output, stream.reduced, step);
                  });
  finishReduction(values, grid, accumulator.getPartials());
}
