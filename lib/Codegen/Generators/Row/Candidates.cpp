//===- Candidates.cpp - Schedules for Row ---------------------------------===//

#include "Generators/Row/Row.h"

#include "Emit/BlockReduce.h"

using namespace mlir;
using namespace tenon;
using namespace tenon::model;

/// Beyond this, a microsecond to combine blocks no longer shows.
constexpr int64_t longKernelBytes = 192 << 20;
/// The most blocks whose sums a subgroup of 32 collects by their tags.
constexpr int maxTaggedSplits = 32 * maxTaggedWords;
/// Row may peel shorter rows than Map, whose stores to a row's ends fill
/// sectors in part. In still fewer loads, the ends would be most of the work.
constexpr int minPeeledLoads = 8;

bool RowGenerator::gathersAlong(AxisId axis, AxisId vectorAxis) const {
  return llvm::any_of(fusion.getLoads(fusion.getReducedNodes()),
                      [&](NodeId id) {
                        const Node &load = fusion.nodes[id];
                        return !load.axes[axis] && load.axes[vectorAxis] &&
                               !isContiguous(fusion, load.access, vectorAxis);
                      });
}

bool RowGenerator::staysNarrow(int vector) const {
  return !mayPeel() &&
         vector * stream.lead->getElementBytes() < target.vectorBytes;
}

/// Shares each of `tiles` rows, which have one output each, among blocks.
Walk RowGenerator::splitRows(int vector, int64_t tiles) const {
  int64_t steps = length / vector;
  // What fits in one round is all latency, which is least with the smallest
  // blocks whose number a vote, or the tags of one subgroup, can combine.
  bool votes = fusion.stages.back().isVote();
  int64_t most = atMost(4 * int64_t{target.computeUnits} / tiles,
                        votes ? steps : target.subgroupSize);
  for (int lanes = votes ? target.subgroupSize : 128; lanes <= 256; lanes *= 2)
    for (int unroll = 4; unroll <= (votes ? 8 : 4); unroll *= 2)
      if (int64_t splits = ceilDiv(steps, int64_t{lanes} * unroll);
          splits <= most)
        return {lanes, lanes, unroll, static_cast<int>(splits)};
  if (votes)
    return Walk{256, 256, 4}.fill(busyThreads / 256, tiles,
                                  ceilDiv(steps, 1024));

  for (int lanes : {256, 512})
    if (int64_t splits = ceilDiv(steps, int64_t{lanes} * 4);
        splits <= atMost(busyThreads / lanes / tiles, maxTaggedSplits / 2))
      return {lanes, lanes, 4, static_cast<int>(splits)};

  // Otherwise few large blocks keep the results few enough for tags. Only a
  // long kernel gains more from small blocks that end together.
  int64_t bytes = getBytesPerElement();
  int unroll =
      getMostUnroll(vector) / (bytes > stream.lead->getElementBytes() ? 2 : 1);
  bool isLong = length > longKernelBytes / bytes / tiles;
  Walk walk = {512, 512, unroll};
  walk.fill(int64_t{isLong ? 32 : 2} * target.computeUnits, tiles,
            ceilDiv(steps, int64_t{512} * unroll));
  walk.splits = std::min(walk.splits, isLong ? maxSplits : maxTaggedSplits);
  return walk;
}

Walk RowGenerator::chooseRowWalk(int vector, bool peel, int rows,
                                 int columns) const {
  int64_t tiles = ceilDiv(outputs, int64_t{rows} * columns);
  int64_t steps = length / vector;
  Walk walk{.threads = rows * columns > 1 ? 128 : 256};

  // A single output is cheap to combine, so it takes as many lanes as get a
  // full chunk. Several take only those that fill the chip. Either way a short
  // row keeps a line's worth.
  int filling = roundUp(busyThreads / tiles, 1, walk.threads);
  walk.lanes =
      columns > 1 ? std::max(filling, target.subgroupSize) : walk.threads;
  bool hasFewLoads = vector == 1 && walk.lanes == target.subgroupSize;
  walk.unroll = (columns == 1 && (rows == 1 || peel)) || hasFewLoads ? 4 : 2;
  int64_t perLane = walk.lanes > filling ? walk.unroll : 2;
  walk.lanes =
      roundUp(std::max(ceilDiv(steps, perLane), std::min<int64_t>(steps, 8)), 1,
              walk.lanes);
  walk.threads = roundUp(walk.lanes >= 128 ? walk.lanes : tiles * walk.lanes,
                         target.subgroupSize, walk.threads);

  // A vote costs one trip to L2, and any other way to combine two or more.
  int64_t blocks = ceilDiv(tiles, walk.threads / walk.lanes);
  int64_t trips = fusion.stages.back().isVote() ? 1 : 2;
  // A narrow load takes as long as a whole vector.
  int64_t stepBytes = getBytesPerElement() * target.vectorBytes /
                      stream.lead->getElementBytes();
  bool isLong = steps > trips * bytesPerTrip / stepBytes;
  if (isLong && rows * columns == 1 && tiles <= target.computeUnits)
    walk = splitRows(vector, tiles);
  else if (isLong && columns > 1 && blocks < 2 * int64_t{target.computeUnits})
    walk.fill(busyThreads / walk.threads, blocks,
              ceilDiv(steps, int64_t{walk.lanes} * walk.unroll));
  else if (columns == 1 && blocks < 2 * int64_t{target.computeUnits})
    walk.unroll = 8; // Too few blocks overlap each other's rounds.
  walk.unroll = atMost(walk.unroll, ceilDiv(steps, walk.lanes));
  return walk;
}

/// The rows that a thread needs to have enough bytes in flight.
int RowGenerator::gatherShortRows(const Walk &walk, int vector) const {
  constexpr int wantedBytes = 64, maxLoads = 16, maxRows = 4;
  int bytes = walk.unroll * vector * stream.lead->getElementBytes();
  if (2 * bytes >= wantedBytes || walk.splits > 1)
    return 1;
  int64_t spare = std::min(outputs / (busyThreads / walk.lanes),
                           space.getSize(stream.parallel.back()).min() / 4);
  return roundDown(
      spare, 1,
      std::min({wantedBytes / bytes, maxLoads / walk.unroll, maxRows}));
}

RowScheduleAttr RowGenerator::spell(Walk walk, Width width, int rows,
                                    int columns, bool earlyExit) const {
  walk = fitOrder(walk);
  Teams teams = Teams::ofNeighbours(walk.threads, walk.lanes);
  Combine combine = chooseCombine(walk, teams.count * rows * columns);
  Splits splits = fitSplits(walk, combine, teams, rows * columns);
  return RowScheduleAttr::get(context, walk.threads, walk.lanes, width.vector,
                              walk.unroll, rows, columns, width.peel,
                              splits.most, combine, earlyExit, /*occupancy=*/1,
                              splits.blocks);
}

RowScheduleAttr RowGenerator::followRules() const {
  AxisId inner = stream.reduced.back(), rowAxis = stream.parallel.back();
  int columns = chooseColumns();
  auto [vector, peel] = chooseVector(inner);
  // Lanes that gather from a narrow operand must stay within a few lines, or
  // L1 becomes the limit.
  if (columns * vector > 20 && gathersAlong(rowAxis, inner))
    std::tie(vector, peel) = std::pair(1, false);

  // Rows share the loads of other operands. One vector load is not worth
  // sharing; several, or the scalar loads beside a peeled row, are.
  int64_t shared = getBytesSharedAlong(rowAxis);
  int rows = 1;
  // Eight rows of 64-bit accumulators would spill.
  bool isNarrow = fusion.stages.back().countPartialWords() == 1;
  if (shared > 0 && columns > 1)
    rows = columns > 4 && vector <= 4 && isNarrow ? 8 : 4;
  else if (shared > stream.lead->getElementBytes() || (shared > 0 && peel))
    rows = 2;
  rows = roundDown(getTypical(space.getSize(rowAxis)) / target.computeUnits, 1,
                   rows);

  Walk walk = chooseRowWalk(vector, peel, rows, columns);
  if (columns == 1 && !peel)
    rows = std::max(rows, gatherShortRows(walk, vector));
  int blockOutputs = walk.threads / walk.lanes * rows * columns;

  // Leaving early saves all rounds but two.
  int64_t round = int64_t{walk.splits} * walk.lanes * walk.unroll * vector;
  bool earlyExit =
      fusion.stages.front().isVote() && blockOutputs == 1 && length / 2 > round;
  return spell(walk, {vector, peel}, rows, columns, earlyExit);
}

/// Registers hold a row padded to the top of its class, and each narrow load
/// clamps its own index. So long rows that fill the chip are quicker to read
/// again from the caches, in loops whose chunks are whole.
RowScheduleAttr RowGenerator::chooseRereading(int vector) const {
  constexpr int unroll = 8, rounds = 8;
  int lanes =
      roundUp(length / vector / unroll / rounds, 1, target.maxBlockThreads);
  if (lanes < target.subgroupSize || outputs < busyThreads / lanes)
    return {};
  return spell({std::max(lanes, 128), lanes, unroll}, {vector, /*peel=*/false},
               /*rows=*/1, /*columns=*/1, /*earlyExit=*/false);
}

/// The row stays in the registers of as few threads as can hold it, of a
/// cluster if need be. A longer one is read again for each stage.
RowScheduleAttr RowGenerator::chooseChained() const {
  auto [vector, peel] = chooseVector(stream.reduced.back());
  int64_t steps = length / vector;
  if (Schedule again = staysNarrow(vector) ? chooseRereading(vector) : nullptr)
    return again;
  int elements = elementsPerThread;
  // Half as many let more threads overlap loads with arithmetic, unless a row
  // then needs a barrier or a large block.
  bool isMidSized = length > int64_t{elements} * target.subgroupSize &&
                    length <= int64_t{elements} / 2 * maxResidentThreads;
  if (isMidSized || stream.lead->getElementBytes() > 4 ||
      getBytesPerElement() > 8)
    elements /= 2;
  int unroll = std::clamp(elements / vector, 1, 16);

  // Idle units are worth more threads for each row, while each has work.
  int64_t holding = ceilDiv(steps, unroll);
  int64_t wanted = std::max({holding, std::min<int64_t>(steps, 8),
                             std::min(busyThreads / outputs, steps / 2)});
  int lanes = roundUp(wanted, 1, maxResidentThreads);
  int splits = roundUp(ceilDiv(holding, lanes), 1, target.maxClusterBlocks);
  int threads =
      std::max(lanes, roundUp(outputs * lanes, target.subgroupSize, 128));
  // A unit needs a second block to load while the first waits for its cluster.
  int occupancy = splits > 1 ? 2 : 1;
  int64_t needed = ceilDiv(steps, int64_t{lanes} * splits);
  unroll = needed <= unroll ? static_cast<int>(needed) : std::min(unroll, 4);
  // A row that one subgroup holds is a tree by itself.
  if (lanes > target.subgroupSize)
    unroll = fitOrder({.unroll = unroll}).unroll;
  return RowScheduleAttr::get(context, threads, lanes, vector, unroll,
                              /*rows=*/1,
                              /*columns=*/1, peel, splits,
                              splits > 1 ? Combine::Cluster : Combine::Fenced,
                              /*early_exit=*/false, occupancy, /*blocks=*/0);
}

/// One team, which holds the row as the prelude's does, and has all its loads
/// in flight meanwhile. Two rows share the arithmetic that applies the totals.
RowScheduleAttr RowGenerator::chooseAfterPrelude() const {
  constexpr int smallBlock = 128, maxUnroll = 4, maxProducts = 12;
  Width width = chooseVector(stream.reduced.back());
  int64_t steps = length / width.vector;
  if (stream.column || steps < smallBlock / 2)
    return followRules();
  int lanes = roundUp(ceilDiv(steps, steps > smallBlock ? 2 : 1), 1,
                      maxResidentThreads);
  int rows =
      roundDown(std::min(outputs / target.computeUnits,
                         maxProducts / std::ssize(fusion.getReductions())),
                1, 2);
  return spell({lanes, lanes, atMost(ceilDiv(steps, lanes), maxUnroll)}, width,
               rows, /*columns=*/1, /*earlyExit=*/false);
}

void RowGenerator::listWalks(Search &search, Width width, int rows, int columns,
                             bool earlyExit) const {
  int vector = width.vector;
  for (int unroll = 1; unroll <= getMostUnroll(vector); unroll *= 2)
    for (int lanes = 512; lanes >= 1; lanes /= 2) {
      int64_t chunk = int64_t{lanes} * unroll;
      int64_t chunks = ceilDiv(length / vector, chunk);
      bool isMostlyIdle = 2 * length <= chunk * vector;
      // Memory is slow to deliver many short pieces of long rows.
      int64_t fewestLanes =
          std::clamp<int64_t>(2 * chunks, 8, target.subgroupSize);
      bool isSparse = chunks > 1 && (unroll == 1 || lanes < fewestLanes);
      if (isMostlyIdle || isSparse ||
          int64_t{rows} * columns * vector * unroll > maxPoints)
        continue;

      // Many short rows need larger blocks, which can only start so fast.
      bool areMany = lanes < 8 && outputs * lanes > 4 * busyThreads;
      int threads = std::max(lanes, areMany ? 256 : 128);
      int totals = threads / lanes * rows * columns;
      for (Walk walk : listSplits({threads, lanes, unroll},
                                  ceilDiv(outputs, totals), chunks))
        search.offer(spell(walk, width, rows, columns, earlyExit));
    }
}

void RowGenerator::listCandidates(Search &search) const {
  if (!isWanted(search, /*isRow=*/true))
    return;
  Schedule ruled = fusion.isChained() ? chooseChained()
                   : fusion.prelude   ? chooseAfterPrelude()
                                      : followRules();
  if (!offerRuled(search, ruled))
    return;
  // What leaving early saves depends on the data, so no variant gives that up.
  // Only narrow loads need more threads than the rules give them.
  if (ruled.getEarlyExit()) {
    int vector = ruled.getVector();
    if (vector * stream.lead->getElementBytes() < target.vectorBytes)
      listWalks(search, {vector, ruled.getPeel()}, /*rows=*/1, /*columns=*/1,
                /*earlyExit=*/true);
    return;
  }
  int maxRows = atMost(getTypical(space.getSize(stream.parallel.back())), 8);
  for (Width width :
       listWidths(stream.reduced.back(), target.vectorBytes, minPeeledLoads))
    for (int rows = 1; rows <= maxRows; rows *= 2) {
      listWalks(search, width, rows, ruled.getColumns());
      // A second pass may cost less than the registers of a full set.
      if (ruled.getColumns() == maxColumns)
        listWalks(search, width, rows, maxColumns / 2);
    }
}
