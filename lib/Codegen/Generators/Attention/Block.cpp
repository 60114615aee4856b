//===- Block.cpp - A block's share of attention ---------------------------===//

#include "Generators/Attention/Block.h"

#include "Cost/Model.h"

using namespace mlir;
using namespace tenon;
using namespace tenon::attention;

Share::Share(const Problem &problem, const Engine &engine, const Target &target,
             AttentionScheduleAttr schedule)
    : problem(problem), engine(engine), schedule(schedule),
      tile(problem, engine, schedule.getKeys(), schedule.getColumns()),
      rows(schedule.getThreads() / target.subgroupSize / schedule.getSlices() *
           tile.height),
      vector(problem.columns.getVector(model::roundUp(
          rows * schedule.getColumns() / schedule.getThreads(), 1, 4))) {}

int Share::countOwnRows() const {
  return llvm::divideCeilSigned(rows, schedule.getSplits());
}

int Share::countSliceBytes() const {
  return schedule.getSlices() * rows * getPitch() * 4;
}

int Share::countInboxBytes() const {
  return isCluster() ? schedule.getSplits() * countOwnRows() * getPitch() * 4
                     : 0;
}

Station::Station(Evaluator &values, const Share &share)
    : values(values), k(values.getBuilder()), share(share) {
  const Problem &problem = share.problem;
  AttentionScheduleAttr schedule = share.schedule;
  auto countBlocks = [&](const Group &group, int each) {
    return group.size.max() <= each ? k.host(1)
                                    : k.host(group.size).ceilDiv(each);
  };
  AffineExpr down = countBlocks(problem.rows, share.rows);
  AffineExpr across = countBlocks(problem.columns, schedule.getColumns());
  blocks = k.host(problem.batch.size) * down * across;
  splits = Splits::of(schedule).allow(blocks);
  k.setGrid(schedule.getThreads(), blocks, splits);
  k.setOccupancy(schedule.getOccupancy());
  if (share.isCluster())
    k.setCluster(schedule.getSplits());

  // Neighbouring blocks read the same keys.
  Int column = k.block() % k.param(across), rest = k.block() / k.param(across);
  Int row = rest % k.param(down), matrix = rest / k.param(down);
  origin = values.locate(values.getOrigin(), problem.batch.axes, matrix);
  rows = makeSpan(problem.rows, row * share.rows, share.rows);
  columns = makeSpan(problem.columns, column * schedule.getColumns(),
                     schedule.getColumns());

  Int subgroup = k.thread() / k.getTarget().subgroupSize;
  slice = subgroup % schedule.getSlices();
  firstRow = share.rows == share.tile.height
                 ? k.constant(0)
                 : subgroup / schedule.getSlices() * share.tile.height;
}
