//===- Attention.cpp - Which attention schedules there are ----------------===//

#include "Generators/Attention/Attention.h"

#include "Generators/Neighbours.h"

#include "llvm/ADT/SetVector.h"

using namespace mlir;
using namespace tenon;
using namespace tenon::attention;
using namespace tenon::model;

/// These bound what a thread unrolls, which keeps compile times sane.
constexpr int maxKeyUnits = 4, maxColumnsOfBlock = 256;
/// The last block reads what all of them found.
constexpr int maxKeySplits = 256;

/// Of NVIDIA's chips, those with asynchronous copies have the hint for it.
static bool canStream(const Target &target) {
  return target.hasAsyncCopy || !target.hasMatrixLoads;
}

AttentionGenerator::AttentionGenerator(const Fusion &fusion,
                                       const Target &target)
    : GeneratorOf(fusion, target), problem(Problem::match(fusion)) {
  if (problem)
    engine.emplace(*problem, target);
}

bool AttentionGenerator::verify(Verifier &check, Schedule s) const {
  if (!check.require(engine.has_value(),
                     "attention needs a softmax_matmul of a product's scores"))
    return false;
  int keys = engine.value().getKeyUnit(), columns = engine.value().second.n;
  bool isCluster = s.getCombine() == Combine::Cluster;
  if (!(check.isBlockSize(s.getThreads()) &&
        check.isPowerOfTwo("slices", s.getSlices(),
                           s.getThreads() / target.subgroupSize) &&
        check.isPowerOfTwo("keys", s.getKeys(),
                           std::max(maxKeyUnits * keys, 32), keys) &&
        check.require(!s.getStream() || canStream(target),
                      "stream needs sm_80 or later") &&
        check.isInRange("columns", s.getColumns(), maxColumnsOfBlock) &&
        check.require(s.getColumns() % columns == 0,
                      "columns must be a multiple of " + Twine(columns)) &&
        check.areSplits(Splits::of(s)) &&
        check.require(isCluster || s.getCombine() == Combine::Fenced,
                      "combine must be fenced or cluster") &&
        check.require(!isCluster || (s.getSplits() > 1 && s.getBlocks() == 0),
                      "combine = cluster needs splits, and no blocks") &&
        check.isInRange("splits", s.getSplits(),
                        isCluster ? target.maxClusterBlocks : maxKeySplits) &&
        check.isInRange("occupancy", s.getOccupancy(),
                        target.threadsPerUnit / s.getThreads())))
    return false;
  return (!problem.value().isOrdered() || keepsOrder(check, s)) &&
         check.fitsSharedMemory("threads and columns",
                                getShare(s).countSharedBytes());
}

bool AttentionGenerator::keepsOrder(Verifier &check, Schedule s) const {
  int keys = engine.value().getOrderedKeys();
  return check.require(s.getKeys() == keys,
                       "batch invariance needs keys = " + Twine(keys)) &&
         check.require(maxStrands % (s.getSlices() * s.getSplits()) == 0 &&
                           s.getBlocks() == 0,
                       "batch invariance needs slices * splits to divide " +
                           Twine(maxStrands) + ", and no blocks");
}

void AttentionGenerator::listSplits(Search &search, int subgroups, int slices,
                                    int keys, int columns) const {
  int threads = subgroups * target.subgroupSize;
  auto make = [&](Splits splits, Combine combine, bool stream, int occupancy) {
    return Schedule::get(context, threads, slices, keys, columns, stream,
                         splits.most, combine, occupancy, splits.blocks);
  };
  Schedule whole = make(1, Combine::Fenced, false, 1);
  bool isOrdered = problem.value().isOrdered();
  // Strands that a block has no room for may still fit those of a cluster.
  if (Verifier check(fusion, target); !isOrdered && !verify(check, whole))
    return;
  Share share = getShare(whole);
  int64_t most = countBlocks(share, getLargest);
  int64_t fewest = countBlocks(share, std::mem_fn(&Size::min));
  int resident = std::clamp(registersPerUnit / threads / countRegisters(share),
                            1, target.threadsPerUnit / threads);
  auto offer = [&](Splits splits, Combine combine) {
    // Other subgroups find the keys in L1 only if that keeps them.
    bool stream = slices == subgroups && canStream(target);
    int64_t perUnit = ceilDiv(most * splits.allow(most), target.computeUnits);
    search.offer(make(splits, combine, stream, atMost(perUnit, resident)));
  };

  offer(1, Combine::Fenced);
  int turns =
      atMost(ceilDiv(problem.value().length.size.max(), int64_t{keys} * slices),
             maxKeySplits);
  if (isOrdered)
    turns = roundUp(turns, 1, maxStrands / slices);
  for (int count = 2; count <= std::min(turns, target.maxClusterBlocks);
       count *= 2)
    offer(count, Combine::Cluster);
  if (isOrdered) {
    for (int count = 2; count <= turns; count *= 2)
      offer(count, Combine::Fenced);
    return;
  }
  auto offerFenced = [&](int count) {
    if (count > 1 && count <= turns)
      offer(Splits::fit(count, count * most, fewest, most, turns),
            Combine::Fenced);
  };
  for (int count = 2;
       count * most <= int64_t{4} * resident * target.computeUnits; count *= 2)
    offerFenced(count);
  for (int perUnit = 1; perUnit <= resident; ++perUnit)
    offerFenced(atMost(int64_t{perUnit} * target.computeUnits / most, turns));
}

void AttentionGenerator::listCandidates(Search &search) const {
  if (!problem || !engine)
    return;
  int unit = engine->second.n, keyUnit = engine->getKeyUnit();
  int width = atMost(problem->columns.size.max(), maxColumnsOfBlock);
  llvm::SmallSetVector<int, 4> widths;
  widths.insert(static_cast<int>(llvm::alignTo(width, unit)));
  for (int parts : {1, 2, 4})
    widths.insert(std::max(roundUp(width, 1, maxColumnsOfBlock) / parts, unit));

  constexpr int maxSubgroups = 16;
  int64_t length = problem->length.size.max();
  int teams = roundUp(ceilDiv(problem->rows.size.max(), engine->first.m), 1,
                      maxSubgroups);
  // In a nearly empty cache a subgroup has a single step, which should be
  // short. A mask by rows takes registers for each score, and FMAs have few.
  bool isShort =
      problem->mask && !(problem->masksByRow() && engine->first.isFma());
  int units = isShort ? maxKeyUnits / 2 : maxKeyUnits;
  int fewest = keyUnit, most = roundUp(length, keyUnit, units * keyUnit);
  if (problem->isOrdered())
    fewest = most = engine->getOrderedKeys();
  for (int columns : widths)
    for (int keys = fewest; keys <= most; keys *= 2)
      for (int down = teams; down >= 1; down /= 2)
        for (int slices = 1;
             slices * down <= maxSubgroups &&
             (slices == 1 || int64_t{slices} * keys < 2 * length);
             slices *= 2)
          listSplits(search, slices * down, slices, keys, columns);
}

uint64_t AttentionGenerator::getLargestIndex(Schedule s) const {
  Share share = getShare(s);
  return llvm::SaturatingMultiply<uint64_t>(countBlocks(share, getLargest),
                                            int64_t{share.countSplitParts()} *
                                                share.rows * share.getPitch());
}

Neighbours AttentionGenerator::listNeighbours(Schedule s) const {
  // How much a mask skips depends on the data.
  if (problem.value().mask)
    return {};
  return varyEach(s, s.getThreads(), s.getSlices(), s.getKeys(), s.getColumns(),
                  s.getStream(), s.getSplits(), s.getCombine(),
                  s.getOccupancy(), s.getBlocks());
}
