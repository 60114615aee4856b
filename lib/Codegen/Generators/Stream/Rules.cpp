//===- Rules.cpp - Which of Map, Row and Column suits a kernel ------------===//

#include "Generators/Stream/StreamGenerator.h"

using namespace mlir;
using namespace tenon;
using namespace tenon::model;

/// Short reductions, and products of matrices that one thread's tile spans.
bool StreamRules::prefersMap() const {
  if (!fusion.getReducedSize().isConstant() || fusion.prelude)
    return false;
  int64_t length = fusion.getReducedSize().max();
  if (length <= shortReduction)
    return true;
  if (length > 2 * shortReduction || !isLoneProduct(fusion) ||
      hasOrderedProduct(fusion))
    return false;
  ProductAxes axes(fusion, *fusion.getReductions().front());
  const Access *lead = findLargestLoad(fusion, axes.rhs);
  if (!lead || axes.m.empty() || axes.n.empty() ||
      space.getSize(axes.n).max() > 32 ||
      !isContiguous(fusion, *lead, axes.n.back()))
    return false;
  // Without vectors, the loads soon cost more than a tile's barriers.
  return length <= 3 * shortReduction / 2 ||
         getAlignedWidth(fusion, *lead, axes.n.back(), 2) > 1;
}

bool StreamRules::prefersRow() const {
  // Column is better where the lead's rows come in pieces of at most a sector,
  // with those of the next output in between.
  Stream stream = Stream::ofReduction(fusion);
  int64_t run = space.getSize(stream.reduced.back()).max();
  bool hasShortRuns =
      stream.reduced.size() > 1 &&
      run * stream.lead->getElementBytes() <= sectorBytes &&
      getDistance(fusion, *stream.lead, stream.parallel.back()) <= run;
  return fusion.isChained() || (runsAlongRows(*stream.lead) && !hasShortRuns);
}

bool StreamRules::prefersTiles() const {
  // A second pass over long rows is cheaper than the transposing of tiles.
  int passes = fusion.getReducedSize().max() > longRow ? 2 : 1;
  return llvm::any_of(fusion.getReductions(), [&](const Reduction *reduction) {
    if (!reduction->isContraction())
      return false;
    ProductAxes axes(fusion, *reduction);
    return std::min(space.getSize(axes.m).max(), space.getSize(axes.n).max()) >
           int64_t{passes} * maxColumns;
  });
}

bool StreamRules::runsAlongRows(const Access &access) const {
  auto getNearest = [&](ArrayRef<AxisId> axes) {
    return std::ranges::min(llvm::map_to_vector(
        axes, [&](AxisId axis) { return getDistance(fusion, access, axis); }));
  };
  return getNearest(space.getReducedAxes()) <=
         getNearest(space.getParallelAxes());
}

std::optional<std::string> StreamRules::findObjection() const {
  if (prefersMap() ||
      (fusion.getReductions().size() == 1 && !fusion.isChained()))
    return std::nullopt;
  if (hasOrderedProduct(fusion))
    return "a batch-invariant product shares a kernel only with its like";
  if (prefersTiles())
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
      getTypical(fusion.countOutputs()) * target.maxClusterBlocks <
          target.computeUnits / 2 &&
      fusion.getReducedSize().max() >
          std::max(target.maxClusterBlocks, 2) * maxResidentElements)
    return "its few long rows would leave most of the chip idle";
  return std::nullopt;
}
