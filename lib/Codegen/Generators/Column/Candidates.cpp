//===- Candidates.cpp - Schedules for Column ------------------------------===//

#include "Generators/Column/Column.h"

#include "Emit/BlockReduce.h"

using namespace mlir;
using namespace tenon;
using namespace tenon::model;

/// A load of at most this many bytes is narrow.
constexpr int narrowBytes = 4;

/// Shared memory must combine them, with room to collect the splits. L1 holds
/// the loads in flight, so it is left most of a store that the two divide.
int ColumnGenerator::countColumnThreads(int slots) const {
  int sharedBytes = target.sharedDisplacesCache ? 48 << 10 : target.sharedBytes;
  return roundDown(sharedBytes / (slots + 2) /
                       fusion.stages.back().countPartialBytes(),
                   target.subgroupSize, target.maxBlockThreads);
}

Walk ColumnGenerator::chooseColumnWalk(int vector, int columns) const {
  int slots = vector * columns;
  int64_t tiles = ceilDiv(outputs, slots);
  int64_t bytes = getTypical(fusion.getFootprint(*stream.lead));
  int vectorBytes = vector * stream.lead->getElementBytes();
  Walk walk{.unroll = columns > 1 ? 4 : vectorBytes > narrowBytes ? 8 : 16};

  // Half the units can saturate memory, and a third nearly. To get that many
  // blocks, each reads a line of a row, or else half a line; only then is the
  // reduction split. Narrow loads get a fraction of a unit's rate, and need
  // more units sooner than whole lines.
  bool isNarrow = vectorBytes <= narrowBytes;
  int64_t half = std::max(target.computeUnits / 2, 1);
  int64_t wanted = std::clamp<int64_t>(
      bytes / (isNarrow ? bytesPerTrip / 4 : bytesPerTrip), 1, half);
  bool isLong = bytes > 4 * half * bytesPerTrip;
  int line = target.cacheLineBytes / vectorBytes;
  int narrowest = atMost(3 * tiles >= 2 * wanted * line ? line : line / 2,
                         target.subgroupSize);
  if (isNarrow && !isLong)
    narrowest = 8;
  int widest = roundUp(space.getSize(stream.parallel.back()).max() / vector, 1,
                       target.subgroupSize);
  walk.lanes = std::min(
      roundDown(tiles / wanted, narrowest, target.subgroupSize), widest);
  int64_t grid = 0; // The blocks that splits should make.
  int maxThreads = target.maxBlockThreads;
  if (isNarrow && isLong && tiles > target.subgroupSize) {
    // Every unit gets two blocks, wherever in its range a size lies.
    walk.lanes = widest;
    grid = 4 * half;
    maxThreads = grid / ceilDiv(tiles, walk.lanes) > 1 ? 512 : maxThreads;
  } else if (isNarrow && !isLong) {
    // With few outputs to a block, tags can combine its splits.
    if (int64_t blocks = ceilDiv(tiles, walk.lanes); 2 * blocks < wanted) {
      walk.lanes = std::clamp(widest / 4, 1, walk.lanes);
      grid = 2 * wanted;
    }
  } else if (2 * ceilDiv(tiles, walk.lanes) < wanted) {
    // A small split is all latency, and least so with few outputs to combine.
    // A large one reads whole lines, with a block on each unit.
    bool isSmall = wanted < half && tiles < wanted;
    walk.lanes = isSmall ? 1 : std::min(line, widest);
    walk.unroll = isSmall ? 4 : walk.unroll;
    grid = (isSmall ? 3 : 2) * wanted;
  }

  // The rest of a block shares the reduced axis, as far as that reaches.
  int most = std::min(countColumnThreads(slots), maxThreads);
  int fewest = std::min(256, most);
  int64_t unsplit = ceilDiv(tiles, walk.lanes);
  int64_t blocks = unsplit * std::max<int64_t>(grid / unsplit, 1);
  int threads = roundDown(
      std::min(busyThreads * 64 / (walk.unroll * vectorBytes), bytes / 64) /
          blocks,
      fewest, most);
  int members = roundUp(ceilDiv(length, walk.unroll), 1, threads / walk.lanes);
  walk.threads = std::max(walk.lanes * members, fewest);
  walk.lanes = walk.threads / members;
  walk.unroll = atMost(walk.unroll, ceilDiv(length, members));
  return walk.fill(grid, unsplit,
                   ceilDiv(length, int64_t{members} * walk.unroll));
}

ColumnScheduleAttr ColumnGenerator::spell(Walk walk, Width width,
                                          int columns) const {
  walk = fitOrder(walk);
  int slots = width.vector * columns;
  Combine combine = chooseCombine(walk, walk.lanes * slots);
  Splits splits = fitSplits(
      walk, combine, Teams::interleaved(walk.threads, walk.lanes), slots);
  return ColumnScheduleAttr::get(context, walk.threads, walk.lanes,
                                 width.vector, walk.unroll, columns, width.peel,
                                 splits.most, combine, splits.blocks);
}

ColumnScheduleAttr ColumnGenerator::followRules() const {
  int columns = chooseColumns();
  int vector = getAlignedWidth(
      fusion, *stream.lead, stream.parallel.back(),
      std::min(target.vectorBytes / stream.lead->getElementBytes(),
               columns > 1 ? 4 : 8));
  return spell(chooseColumnWalk(vector, columns), {vector, /*peel=*/false},
               columns);
}

void ColumnGenerator::listWalks(Search &search, Width width, int threads,
                                int columns) const {
  auto [vector, peel] = width;
  int slots = vector * columns, helpers = peel ? 1 : 0;
  int64_t row = getTypical(space.getSize(stream.parallel.back()));
  int64_t tiles =
      ceilDiv(outputs, row * columns) * (ceilDiv(row, vector) + helpers);
  for (int unroll : {4, 8, 16})
    for (int lanes = roundUp(tiles, 1, threads); lanes > helpers; lanes /= 2) {
      int64_t chunk = int64_t{threads} / lanes * unroll;
      if (2 * length <= chunk || int64_t{2} * slots * unroll > maxPoints)
        continue;
      for (Walk walk : listSplits({threads, lanes, unroll},
                                  ceilDiv(tiles - helpers, lanes - helpers),
                                  ceilDiv(length, chunk)))
        search.offer(spell(walk, width, columns));
    }
}

void ColumnGenerator::listCandidates(Search &search) const {
  if (fusion.isChained() || !isWanted(search, /*isRow=*/false) ||
      !offerRuled(search, followRules()))
    return;
  int columns = chooseColumns();
  for (Width width :
       listWidths(stream.parallel.back(), columns > 1 ? 4 : 8, /*fewest=*/0))
    for (int threads = 128;
         threads <= countColumnThreads(width.vector * columns); threads *= 2)
      listWalks(search, width, threads, columns);
}
