//===- Block.cpp - A block's share of attention ---------------------------===//

#include "Generators/Attention/Block.h"

#include "Cost/Model.h"
#include "Generators/Attention/Staging.h"

using namespace mlir;
using namespace tenon;
using namespace tenon::attention;

Share::Share(const Problem &problem, const Engine &engine, const Target &target,
             AttentionScheduleAttr schedule)
    : problem(problem), engine(engine), schedule(schedule),
      tile(problem, engine, schedule.getKeys(), schedule.getColumns()),
      subgroups(schedule.getThreads() / target.subgroupSize),
      rows(subgroups / schedule.getSlices() * tile.height) {
  int merged = leavesStrands() && isCluster() ? countOwnRows() : rows;
  vector = problem.columns.getVector(model::roundUp(
      merged * schedule.getColumns() / schedule.getThreads(), 1, 4));
  isStaged =
      schedule.getSlices() == 1 && subgroups > 1 && !engine.first.isFma() &&
      countSharedBytes() + countStagingBytes(*this) <= target.sharedBytes;
}

int Share::countOwnRows() const {
  return llvm::divideCeilSigned(rows, schedule.getSplits());
}

int64_t Share::countTiles() const {
  return model::ceilDiv(problem.length.size.max(), schedule.getKeys());
}

int Share::countOwnStrands() const {
  if (!problem.isOrdered())
    return 1;
  return llvm::divideCeilSigned(model::atMost(countTiles(), maxStrands),
                                countWalkers());
}

int Share::countBlockParts() const {
  if (!leavesStrands())
    return schedule.getSlices();
  return schedule.getSplits() == 1 ? countStrands() : 0;
}

int Share::countSplitParts() const {
  return leavesStrands() ? countStrands() : schedule.getSplits();
}

int Share::countSliceBytes() const {
  return countBlockParts() * rows * getPitch() * 4;
}

int Share::countInboxBytes() const {
  return isCluster() ? countSplitParts() * countOwnRows() * getPitch() * 4 : 0;
}

int Share::countSharedBytes() const {
  constexpr int flagBytes = 16;
  return countSliceBytes() + countInboxBytes() + flagBytes +
         (isStaged ? countStagingBytes(*this) : 0);
}

/// Whether L2 holds the keys and values of all heads.
static bool staysInCache(const Problem &problem, const Target &target) {
  return problem.batch.size.max() <= target.cacheBytes / 2 /
                                         problem.countKeyBytes() /
                                         problem.length.size.max();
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
  // Under a causal mask the last rows take longest, so they start first.
  if (problem.masksByRow() && down != 1) {
    if (staysInCache(problem, k.getTarget())) {
      Int matrices = k.param(problem.batch.size);
      matrix = rest % matrices;
      row = rest / matrices;
    }
    row = k.seal(k.param(down) - 1 - row);
  }
  origin = values.locate(values.getOrigin(), problem.batch.axes, matrix);
  rows = makeSpan(problem.rows, row * share.rows, share.rows);
  columns = makeSpan(problem.columns, column * schedule.getColumns(),
                     schedule.getColumns());

  Int subgroup = k.thread() / k.getTarget().subgroupSize;
  slice = subgroup % schedule.getSlices();
  firstRow = share.rows == share.tile.height
                 ? k.constant(0)
                 : subgroup / schedule.getSlices() * share.tile.height;
  ownRows = rows;
  ownRows.first = rows.first + firstRow;
}

Span Station::getKeys(Int index) const {
  int count = share.schedule.getKeys();
  return makeSpan(share.problem.length, index * count, count);
}

SmallVector<Point> Station::locate(const Point &point, const Span &span,
                                   const Positions &positions) const {
  Int own = positions.locate(k);
  return llvm::map_to_vector(positions.offsets, [&](int offset) {
    return span.locate(values, point, own + offset);
  });
}
