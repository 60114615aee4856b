//===- Candidates.cpp - Schedules for Skinny ------------------------------===//

#include "Generators/Skinny/Skinny.h"
#include "Tile/SplitCost.h"

#include <cmath>

using namespace mlir;
using namespace tenon;
using namespace tenon::model;

constexpr int maxRegisters = 168;

bool SkinnyGenerator::fitsRegisters(Schedule s) const {
  Verifier check(fusion, target);
  return verify(check, s) &&
         countRegisters(s) <=
             std::min(maxRegisters, registersPerUnit / s.getThreads());
}

bool SkinnyGenerator::canStream() const {
  const SkinnyProduct &product = getProduct();
  return runsAlongK(product.rows) &&
         fusion.space.getSize(product.steps.back()).max() *
                 product.rows.lead->getElementBytes() >=
             int64_t{2} * target.cacheLineBytes;
}

void SkinnyGenerator::listSplits(
    function_ref<void(Schedule)> offer,
    function_ref<Schedule(Splits)> withSplits) const {
  const SkinnyProduct &product = getProduct();
  Schedule whole = withSplits(1);
  if (!fitsRegisters(whole))
    return;
  // Small blocks end together, so subgroups take different rows only where the
  // reduced axes are too short for more slices, or the blocks are many. Beside
  // packed rows it also pays to share several columns.
  SkinnyBlock block(fusion, product, whole);
  if (whole.getSlices() * target.subgroupSize < whole.getThreads() &&
      !(product.rows.isDecoded &&
        (top.columns > 2 || !product.rows.isAlongSteps)) &&
      2 * block.steps < top.length &&
      (whole.getThreads() > 128 ||
       countTiles(block, top) < 4 * target.computeUnits))
    return;
  // Packed rows take half as long again if a round has less than a line of
  // each.
  if (product.rows.isDecoded && product.rows.isAlongSteps &&
      block.steps < top.length &&
      block.steps * rowBytes < contractions * target.cacheLineBytes)
    return;
  offer(whole);

  // Splits fill at most one wave, which bounds their partial sums.
  int perUnit = std::min(countResident(whole, block), 4);
  double tiles = countTiles(block, top),
         chunks = std::ceil(top.length / block.steps);
  double most = std::min(perUnit * target.computeUnits / tiles, chunks);
  for (int count = 2; count <= most && whole.getFold() == 1 && canSplit();
       count *= 2)
    offer(withSplits(fitProductSplits(count, std::llround(count * tiles),
                                      std::llround(countTiles(block, bottom)),
                                      std::llround(tiles),
                                      std::llround(chunks))));
}

void SkinnyGenerator::listBlocks(function_ref<void(Schedule)> offer, int vector,
                                 bool peel) const {
  const SkinnyProduct &product = getProduct();
  int columns =
      static_cast<int>(std::ceil(top.columns / product.instruction.n));
  Deal depth(product.instruction.lhs, &Cell::column, vector);
  int least = std::max(depth.countEach() / vector, 1);
  bool stream = canStream();

  // A subgroup then takes whole lines of its rows, if it has the registers.
  SmallVector<int> unrolls = {2 * least, 4 * least};
  if (!stream || peel || columns > 2)
    unrolls.push_back(least);

  // A fold pays by whole lines and smaller blocks, and costs more sums.
  // Converted bytes leave no registers for those.
  bool canFold = stream && !peel &&
                 product.rows.lead->getElementBytes() ==
                     getBytes(product.instruction.lhs.type);

  for (int threads : {128, 256, 512})
    for (int slices = threads / target.subgroupSize; slices >= 1; slices /= 2)
      for (int rows : {1, 2, 4})
        for (int unroll : unrolls)
          for (int fold = 1; fold <= (canFold && rows == 1 ? 2 : 1); ++fold)
            listSplits(offer, [&](Splits splits) {
              return Schedule::get(context, threads, slices, rows, columns,
                                   vector, unroll * fold, fold, peel, stream,
                                   splits.most, /*occupancy=*/1, splits.blocks,
                                   /*stage=*/false, /*half=*/false);
            });
}

void SkinnyGenerator::listCandidates(Search &search) const {
  bool decodes = !products.empty() && getProduct().rows.isDecoded;
  double widest = decodes ? maxRowsWithoutCopy : 64;
  if (products.empty() || top.columns > widest ||
      top.batch * top.columns * top.length == 0)
    return;

  // Wide products side by side come close to memory's time in tiles, as
  // separate kernels.
  const Prices &prices = getPrices(target);
  double apart = 1.1 * prices.skinnyMemory * timeMemory(getShape(getLesser)) +
                 3 * contractions * (prices.launch + prices.tileStart);
  bool isWide = contractions > 1 && top.columns > 2 * maxColumns && !decodes;
  auto offer = [&](Schedule s) {
    if (!isWide || time(count(s, getLesser), prices) <= apart)
      search.offer(s);
  };

  // The vectors are those of the larger operand that runs along k.
  const SkinnyProduct &product = getProduct();
  const SkinnySide &side =
      runsAlongK(product.rows) ? product.rows : product.columns;
  int full = 1, aligned = 1;
  if (runsAlongK(side)) {
    full = target.vectorBytes / side.lead->getElementBytes();
    aligned = getAlignedWidth(fusion, *side.lead, product.steps.back(), full);
  }
  if (product.chunks)
    return listOrderedBlocks(offer, decodes ? getPackedVector() : aligned,
                             decodes || canStream());
  if (decodes)
    listDecodingBlocks(offer);
  if (decodes && !runsAlongK(product.rows))
    return;
  if (!runsAlongK(side))
    return listBlocks(offer, /*vector=*/1, /*peel=*/false);
  if (!decodes)
    listBlocks(offer, aligned, /*peel=*/false);
  if (aligned < full)
    listBlocks(offer, full, /*peel=*/true);
}
