//===- Count.cpp - What an attention kernel uses --------------------------===//
//
// Every key is taken to count, since a mask's values are not known.
//
//===----------------------------------------------------------------------===//

#include "Generators/Attention/Attention.h"

#include <cmath>

using namespace mlir;
using namespace tenon;
using namespace tenon::attention;
using namespace tenon::model;

int64_t attention::countBlocks(const Share &share, Pick pick) {
  const Problem &problem = share.problem;
  return pick(problem.batch.size) *
         ceilDiv(pick(problem.rows.size), share.rows) *
         ceilDiv(pick(problem.columns.size), share.schedule.getColumns());
}

/// The elements of keys, and of values, that a lane has in a step.
static int countKeyElements(const Tile &tile) {
  return tile.keys.size() * tile.depth.size();
}
static int countValueElements(const Tile &tile) {
  return tile.weighed.size() * tile.columns.size();
}

int attention::countRegisters(const Share &share) {
  constexpr int forAddresses = 28;
  const Tile &tile = share.tile;
  int bytes = getByteSize(share.problem.type);
  // An instruction's factor takes registers even for rows that are not there.
  const Turned &first = share.engine.first;
  int queries = first.isFma() ? tile.rows.size()
                              : Deal(first.lhs, &Cell::row).countEach();
  int factors = (countKeyElements(tile) + countValueElements(tile)) * bytes / 4;
  // It has its share of the next tile, and takes this one a part at a time.
  if (share.isStaged)
    factors = factors / share.subgroups + factors / 4;
  // That of a lone tile takes the place of its keys.
  bool hasOne = share.countOwnStrands() == 1;
  int mixtures =
      int{hasOne || share.winds()} + int{!hasOne && !share.leavesStrands()};
  return forAddresses +
         queries * tile.depth.size() * (first.isFma() ? 4 : bytes) / 4 +
         tile.rows.size() *
             (tile.scored.size() + mixtures * tile.mixed.size()) +
         factors;
}

/// Of one step of a subgroup.
static double countInstructions(const Share &share) {
  constexpr double perStep = 60, perScore = 12, perLoad = 4, perProduct = 4;
  const Tile &tile = share.tile;
  const Turned &instruction = share.engine.first;
  const Problem &problem = share.problem;
  double keys = countKeyElements(tile), values = countValueElements(tile);
  double rows = tile.rows.size();
  double loads = keys / problem.depth.getVector(tile.depth.run) +
                 values / problem.columns.getVector(tile.columns.run);
  // A thread loads its share of a staged tile, stores it, and finds its place.
  if (share.isStaged)
    loads = 3 * loads / share.subgroups;
  double products =
      instruction.isFma()
          ? rows * (keys + values)
          : perProduct * (keys + values) / instruction.rhs.size() + values;
  return perStep + perLoad * loads + products +
         rows * (perScore * tile.scored.size() + tile.mixed.size());
}

/// The bytes that `node` loads for each point of `head` and each key.
static double getLoadedBytes(const Problem &problem, NodeId node,
                             const Group &head) {
  const Access *lead = findLargestLoad(problem.fusion, node);
  return lead && problem.varies(node, head) ? lead->getElementBytes() : 0;
}

Resources AttentionGenerator::count(Schedule s, Pick pick) const {
  constexpr int maxRegisters = 255;
  Share share = getShare(s);
  const Problem &sizes = share.problem;
  auto get = [&](const Group &group) {
    return static_cast<double>(pick(group.size));
  };
  int64_t whole = countBlocks(share, pick);
  double splits = Splits::of(s).allow(whole);
  double blocks = static_cast<double>(whole) * splits;
  double steps =
      std::ceil(get(sizes.length) / s.getKeys() / s.getSlices() / splits);

  int needed = countRegisters(share);
  int allowed = std::min(maxRegisters,
                         registersPerUnit / s.getThreads() / s.getOccupancy());
  double resident =
      std::min({registersPerUnit / s.getThreads() / std::min(needed, allowed),
                std::max(target.sharedBytes / share.countSharedBytes(), 1),
                target.threadsPerUnit / s.getThreads()});
  // A cluster lies within one part of the chip, and some units are left over.
  double units = target.computeUnits;
  if (share.isCluster() && splits > 2)
    units = std::max(units - 1.5 * splits, splits);
  double perUnit = std::ceil(blocks / units),
         waves = std::ceil(perUnit / resident);

  double ofKey =
      get(sizes.depth) * getLoadedBytes(sizes, sizes.keys, sizes.depth);
  double ofColumn = getLoadedBytes(sizes, sizes.values, sizes.columns);
  double once = get(sizes.batch) * get(sizes.length) *
                (ofKey + get(sizes.columns) * ofColumn);
  double ofBlock =
      get(sizes.length) / splits *
      (ofKey + std::min<double>(s.getColumns(), get(sizes.columns)) * ofColumn);
  double ofRows = get(sizes.batch) * get(sizes.rows) *
                  (get(sizes.depth) + get(sizes.columns)) *
                  getByteSize(sizes.type);
  double rate = target.speed.gigabytesPerSecond;
  double instructions = countInstructions(share);
  int subgroups = s.getThreads() / target.subgroupSize;

  Resources resources(/*sharpness=*/4);
  resources.addLaunch(&Prices::attentionStart);
  double memory = (once + ofRows) / rate;
  resources.add(Limit::Memory, &Prices::attentionMemory, memory);
  resources.add(Limit::Memory, &Prices::streamIdleUnit,
                memory * std::max(1 - blocks / target.computeUnits, 0.0));
  resources.add(Limit::Cache, &Prices::attentionCache, blocks * ofBlock / rate);
  resources.add(Limit::Path, &Prices::attentionByte, perUnit * ofBlock);
  resources.add(Limit::Issue, &Prices::attentionIssue,
                perUnit * subgroups * steps * instructions);
  // A staged tile travels during the step before. But only other blocks hide a
  // block's first trips and its last.
  constexpr double stagedEnds = 3;
  if (share.isStaged)
    resources.add(Limit::Serial, &Prices::attentionTrip,
                  waves * stagedEnds / std::min(perUnit, resident));
  else
    resources.add(Limit::Trips, &Prices::attentionTrip,
                  waves * (steps + (sizes.mask ? 0.5 : 0)));
  resources.add(Limit::Trips, &Prices::attentionDependent,
                waves * steps * instructions);
  resources.add(Limit::Serial, &Prices::attentionSpill,
                perUnit * subgroups / 4 * steps *
                    std::max(needed - allowed, 0));
  resources.add(Limit::Dispatch, &Prices::attentionDispatch, blocks);

  auto countRounds = [&](int rows) {
    return std::ceil(static_cast<double>(rows) * s.getColumns() / share.vector /
                     s.getThreads());
  };
  resources.add(Limit::Serial, &Prices::attentionMerge,
                waves * countRounds(share.rows) * share.countBlockParts());
  if (splits == 1)
    return resources;
  // Where clusters leave units over, they wait for blocks that share one.
  if (perUnit > std::ceil(blocks / target.computeUnits))
    resources.add(Limit::Serial, &Prices::attentionStart);
  int rows = share.isCluster() ? share.countOwnRows() : share.rows;
  resources.add(Limit::Serial,
                share.isCluster() ? &Prices::attentionTrip
                                  : &Prices::combineFenced,
                waves);
  double parts = share.leavesStrands() ? share.countStrands() : splits;
  double merges = share.leavesStrands() ? std::ceil(perUnit / splits) : 1;
  resources.add(Limit::Serial, &Prices::attentionMerge,
                merges * countRounds(rows) * parts);
  resources.add(Limit::Serial, &Prices::attentionMergedByte,
                merges * 4 * parts * rows * share.getPitch());
  if (share.leavesStrands() || share.isStaged)
    resources.add(Limit::Serial, &Prices::attentionSentByte,
                  perUnit * 4 * parts / splits * share.rows * share.getPitch());
  return resources;
}
