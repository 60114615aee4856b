//===- Choose.cpp - Which generator, and what their models share ----------===//

#include "Schedule/Model.h"

#include "tenon/Plan/Recipe.h"

using namespace mlir;
using namespace tenon;
using namespace tenon::model;

/// Whether it is a product too wide to stream.
bool Model::prefersTiles(const Reduction &reduction) const {
  if (!reduction.isContraction())
    return false;
  ProductAxes axes(fusion, reduction);
  int64_t narrow =
      std::min(space.getSize(axes.m).max(), space.getSize(axes.n).max());
  // A second pass over long rows is cheaper than the transposing of tiles.
  int passes = fusion.getReducedSize().max() > longRow ? 2 : 1;
  return narrow > int64_t{passes} * maxColumns;
}

bool Model::runsAlongRows(const Access &access) const {
  auto getNearest = [&](ArrayRef<AxisId> axes) {
    return std::ranges::min(llvm::map_to_vector(
        axes, [&](AxisId axis) { return getDistance(fusion, access, axis); }));
  };
  return getNearest(space.getReducedAxes()) <=
         getNearest(space.getParallelAxes());
}

bool Model::hasShortRuns(const Stream &stream) const {
  int64_t run = space.getSize(stream.reduced.back()).max();
  return stream.reduced.size() > 1 &&
         run * stream.lead->getElementBytes() <= sectorBytes &&
         getDistance(fusion, *stream.lead, stream.parallel.back()) <= run;
}

Attribute Model::choose() const {
  bool isMap = prefersMap();
  if (auto batch = isMap ? chooseBatchOverMap() : std::nullopt)
    return batch->schedule;
  Stream stream =
      isMap ? Stream::ofStores(fusion) : Stream::ofReduction(fusion);
  if (fusion.isChained())
    return isMap ? chooseMap() : chooseChainedRow(stream);

  std::optional<Proposal> product = chooseProduct(fusion, target);
  if (product && !isMap && prefersTiles(*fusion.getReductions().front()))
    return product->schedule;
  bool isRow = runsAlongRows(*stream.lead) && !hasShortRuns(stream);
  Attribute ruled = isMap   ? chooseMap()
                    : isRow ? chooseRow(stream)
                            : chooseColumn(stream);
  Proposal own = refine(stream, ruled);
  if (!product || (isMap && isa<BatchScheduleAttr>(product->schedule)))
    return own.schedule;
  // A close call goes to matrix instructions over Row and Column, and otherwise
  // to the rules.
  if (!isMap && !isa<TileScheduleAttr>(product->schedule))
    own.nanoseconds *= clearGain;
  else if (own.schedule == ruled)
    own.nanoseconds /= clearGain;
  return product->nanoseconds < own.nanoseconds ? product->schedule
                                                : own.schedule;
}

std::optional<std::string> Model::findObjection() const {
  SmallVector<const Reduction *> reductions = fusion.getReductions();
  if (prefersMap() || (reductions.size() == 1 && !fusion.isChained()))
    return std::nullopt;
  if (llvm::any_of(reductions, [&](auto *each) { return prefersTiles(*each); }))
    return "a product this wide is faster in tiles, which hold only one";

  // What fits a few trips to L2 is fast in any order.
  const Access &lead = *Stream::ofReduction(fusion).lead;
  int64_t bytes = fusion.getFootprint(lead).max();
  if (bytes <= 4 * bytesPerTrip)
    return std::nullopt;
  bool alongRows = fusion.isChained() || runsAlongRows(lead);
  for (const Access *access : fusion.getAccesses())
    if (fusion.getFootprint(*access).max() > bytes / 4 &&
        runsAlongRows(*access) != alongRows)
      return "its large tensors would not all be read and written in order";
  // Reading a short row again costs less than the launches that it saves.
  if (fusion.isChained() &&
      outputs * target.maxClusterBlocks < target.computeUnits / 2 &&
      length > std::max(target.maxClusterBlocks, 2) * maxResidentElements)
    return "its few long rows would leave most of the chip idle";
  return std::nullopt;
}

std::pair<int, bool> Model::chooseVector(const Stream &stream,
                                         AxisId axis) const {
  int full = target.vectorBytes / stream.lead->getElementBytes();
  int aligned = getAlignedWidth(fusion, *stream.lead, axis, full);
  bool peel = aligned < full && canPeel(fusion, stream, axis) &&
              space.getSize(axis).min() >= minPeeledVectors * full;
  return {peel ? full : aligned, peel};
}

int Model::chooseColumns(const Stream &stream) const {
  int64_t size = stream.column ? space.getSize(*stream.column).max() : 1;
  return static_cast<int>(ceilDiv(size, ceilDiv(size, maxColumns)));
}

int64_t Model::getBytesPerElement() const {
  int64_t bytes = 0;
  for (NodeId id : fusion.getLoads(fusion.getReducedNodes()))
    bytes += fusion.nodes[id].access.getElementBytes();
  return std::max<int64_t>(bytes, 1);
}

Combine Model::chooseCombine(const Walk &walk, int blockOutputs) const {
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

Attribute tenon::chooseSchedule(const Fusion &fusion, const Target &target) {
  return Model(fusion, target).choose();
}

std::optional<std::string> tenon::findObjection(const Fusion &fusion,
                                                const Target &target) {
  std::optional<std::string> objection = Model(fusion, target).findObjection();
  // The search is slow, so it comes last.
  return objection && !chooseProduct(fusion, target) ? objection : std::nullopt;
}
