//===- StreamGenerator.cpp - What Map, Row and Column share ---------------===//

#include "Generators/Stream/StreamGenerator.h"

#include "Emit/GridReduce.h"
#include "Emit/Prelude.h"

#include "tenon/Plan/Recipe.h"

#include <cmath>

using namespace mlir;
using namespace tenon;
using namespace tenon::model;

/// Longer code is slow to compile, and misses the instruction cache.
constexpr int maxUnrolledNodes = 4096;
/// Bounds on what a thread unrolls, which keep compile times sane.
constexpr int maxUnroll = 32, maxOutputsPerThread = 128;

StreamGenerator::StreamGenerator(const Fusion &fusion, const Target &target,
                                 Stream stream)
    : Generator(fusion, target), space(fusion.space), rules(fusion, target),
      counter(fusion, target), stream(std::move(stream)),
      outputs(getTypical(fusion.countOutputs())),
      length(fusion.getReducedSize().max()),
      busyThreads(target.computeUnits * busyThreadsPerUnit),
      maxPoints(maxUnrolledNodes /
                std::max<int64_t>(std::ssize(fusion.nodes), 8)) {}

bool StreamGenerator::isWanted(const Search &search, bool isRow) const {
  if (rules.prefersMap() || hasOrderedProduct(fusion) ||
      (search.hasChoice() && rules.prefersTiles()))
    return false;
  return search.isThorough() || rules.prefersRow() == isRow;
}

bool StreamGenerator::offerRuled(Search &search, Attribute ruled) const {
  search.offer(ruled, 1 / clearGain);
  if (fusion.isChained() || counter.defiesCounting())
    return false;
  // Close to the time of its bytes, a kernel has nothing to gain.
  const Prices &prices = getPrices(target);
  return search.isThorough() ||
         std::sqrt(time(counter.countLeast(getLesser), prices) *
                   time(counter.countLeast(getLargest), prices)) <
             search.getBound();
}

Walk StreamGenerator::fitOrder(Walk walk) const {
  if (fusion.isOrdered()) {
    walk.unroll = roundUp(walk.unroll, 1, maxUnroll);
    walk.blocks = 0;
  }
  return walk;
}

StreamGenerator::Width StreamGenerator::chooseVector(AxisId axis) const {
  int full = target.vectorBytes / stream.lead->getElementBytes();
  int aligned = getAlignedWidth(fusion, *stream.lead, axis, full);
  bool peel = aligned < full && mayPeel() && canPeel(fusion, stream, axis) &&
              space.getSize(axis).min() >= minPeeledVectors * full;
  return {peel ? full : aligned, peel};
}

int StreamGenerator::chooseColumns() const {
  int64_t size = stream.column ? space.getSize(*stream.column).max() : 1;
  return static_cast<int>(ceilDiv(size, ceilDiv(size, maxColumns)));
}

int64_t StreamGenerator::getBytesPerElement() const {
  int64_t bytes = 0;
  for (NodeId id : fusion.getLoads(fusion.getReducedNodes()))
    bytes += fusion.nodes[id].access.getElementBytes();
  return std::max<int64_t>(bytes, 1);
}

Combine StreamGenerator::chooseCombine(const Walk &walk,
                                       int blockOutputs) const {
  const Stage &stage = fusion.stages.back();
  if (walk.splits == 1)
    return Combine::Fenced;
  if (stage.isVote() && blockOutputs == 1)
    return Combine::Vote;
  int words = blockOutputs * walk.splits * stage.countPartialWords();
  int64_t blocks = ceilDiv(fusion.countOutputs().max(), blockOutputs);
  int64_t room = (mailboxSlotBytes - target.cacheLineBytes) / 8;
  bool fits =
      words <= maxTaggedWords * walk.threads && blocks <= room / (words + 1);
  return fits ? Combine::Tagged : Combine::Fenced;
}

Splits StreamGenerator::fitSplits(const Walk &walk, Combine combine,
                                  const Teams &teams, int slots) const {
  if (walk.splits == 1 || walk.blocks == 0)
    return walk.splits;
  int blockOutputs = teams.count * slots;
  Collection collection(fusion.stages.back(), target, combine, teams,
                        blockOutputs, walk.splits);
  Size all = fusion.countOutputs();
  return Splits::fit(walk.splits, walk.blocks, ceilDiv(all.min(), blockOutputs),
                     ceilDiv(all.max(), blockOutputs), collection.room);
}

int64_t StreamGenerator::getBytesSharedAlong(AxisId axis) const {
  int64_t bytes = 0;
  for (NodeId id : fusion.getLoads(fusion.getReducedNodes()))
    if (!fusion.nodes[id].axes[axis])
      bytes += fusion.nodes[id].access.getElementBytes();
  return bytes;
}

SmallVector<StreamGenerator::Width>
StreamGenerator::listWidths(AxisId axis, int widest, int fewest) const {
  widest =
      std::min(target.vectorBytes / stream.lead->getElementBytes(), widest);
  int aligned = getAlignedWidth(fusion, *stream.lead, axis, widest);
  SmallVector<Width> widths;
  for (int vector : {widest, widest / 2})
    if (vector > aligned && mayPeel() &&
        space.getSize(axis).min() / vector >= fewest)
      widths.push_back({vector, true});
  for (int vector : {aligned, aligned / 2, aligned / 4})
    if (vector > 0)
      widths.push_back({vector, false});
  return widths;
}

SmallVector<Walk> StreamGenerator::listSplits(Walk walk, int64_t blocks,
                                              int64_t chunks) const {
  SmallVector<Walk> walks = {walk};
  for (int64_t halves : {1, 2, 4, 8, 16}) {
    walk.fill(halves * target.computeUnits / 2, blocks, chunks);
    if (walk.splits > walks.back().splits &&
        halves * walk.threads / 2 <= target.threadsPerUnit)
      walks.push_back(walk);
  }
  return walks;
}

bool StreamGenerator::hasTeams(Verifier &check, const Walk &walk,
                               int columns) const {
  return check.isBlockSize(walk.threads) &&
         check.isPowerOfTwo("lanes", walk.lanes, walk.threads) &&
         check.isInRange("unroll", walk.unroll, maxUnroll) &&
         check.isInRange("columns", columns, 16) &&
         check.areSplits({walk.splits, walk.blocks});
}

bool StreamGenerator::keepsOrder(Verifier &check, const Walk &walk,
                                 const Teams &teams, Width width) const {
  if (!fusion.isOrdered())
    return true;
  bool isOneChunk = length <= int64_t{teams.crew} * walk.unroll * width.vector;
  return check.require(!hasOrderedProduct(fusion),
                       "neither row nor column keeps the order of a "
                       "batch-invariant product") &&
         check.require(!width.peel, "peel would let addresses decide the "
                                    "order of a batch-invariant sum") &&
         check.require(
             llvm::isPowerOf2_32(walk.unroll) || isOneChunk,
             "unroll = " + Twine(walk.unroll) +
                 " must be a power of two in a batch-invariant sum") &&
         check.require(walk.blocks == 0,
                       "the splits of a batch-invariant sum follow from its "
                       "length, whatever the blocks");
}

bool StreamGenerator::canCombine(Verifier &check, const Walk &walk,
                                 Combine combine, int teams, int slots) const {
  const Stage &stage = fusion.stages.back();
  int totals = teams * slots;
  int copies =
      std::min(walk.threads / teams, walk.threads / target.subgroupSize);
  if (!check.isInRange("outputs per thread", slots, maxOutputsPerThread) ||
      !check.fitsSharedMemory(
          "threads and their outputs",
          copies * totals * stage.countPartialBytes() * (teams < walk.threads) +
              countPreludeBytes(fusion, target, walk.threads)))
    return false;

  switch (combine) {
  case Combine::Fenced:
    return true;
  case Combine::Tagged:
    return check.require(totals * walk.splits * stage.countPartialWords() <=
                             maxTaggedWords * walk.threads,
                         "combine = tagged allows at most " +
                             Twine(maxTaggedWords) +
                             " words of partial results per thread");
  case Combine::Vote:
    return check.require(stage.isVote() && totals == 1,
                         "combine = vote needs an `or` or `and` of i1, and one "
                         "output per block");
  case Combine::Cluster:
    return check.isPowerOfTwo("splits of a cluster", walk.splits,
                              target.maxClusterBlocks) &&
           check.require(
               walk.blocks == 0,
               "a cluster has all of its splits, whatever the blocks");
  }
  llvm_unreachable("unknown way to combine");
}
