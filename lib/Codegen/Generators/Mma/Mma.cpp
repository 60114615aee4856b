//===- Mma.cpp - Choosing and checking #tenon.mma -------------------------===//

#include "Generators/Mma/Mma.h"

#include "Generators/Neighbours.h"

using namespace mlir;
using namespace tenon;

MmaGenerator::MmaGenerator(const Fusion &fusion, const Target &target)
    : GeneratorOf(fusion, target) {
  std::optional<Product> product = Product::matchLone(fusion, target);
  if (!product)
    return;
  plain.emplace(*product);
  if (!skewed.emplace(*product, /*realigns=*/true).hasSkewedFactor())
    skewed.reset();
}

void MmaGenerator::listCandidates(Search &search) const {
  constexpr PerSide<int> parts[] = {{16, 8},  {32, 8},  {64, 8},  {16, 16},
                                    {16, 32}, {32, 16}, {64, 16}, {32, 32},
                                    {32, 64}, {64, 32}, {64, 64}};
  auto list = [&](const TiledProduct &product) {
    listTilings(search, product, parts, /*rounds=*/{1, 2, 4, 8},
                [&](const Tiling &t) {
                  return Schedule::get(context, t.extent[0], t.extent[1],
                                       t.depth, t.part[0], t.part[1], t.slices,
                                       t.stages, t.splits, t.occupancy, t.band,
                                       product.hasSkewedFactor(), t.blocks);
                });
  };
  if (plain)
    list(*plain);
  // Realigning keeps more slabs in flight, which a single short one cannot use.
  constexpr int shortSlab = 32;
  if (skewed && skewed->maxSteps > shortSlab)
    list(*skewed);
}

bool MmaGenerator::verify(Verifier &check, Schedule s) const {
  return isTileable(check, "mma") &&
         check.require(plain.has_value(),
                       "mma needs a matrix instruction, but " + target.arch +
                           " has none for these factors") &&
         check.require(!s.getRealign() || target.hasAsyncCopy,
                       "realign needs asynchronous copies, but " + target.arch +
                           " has none") &&
         check.require(!s.getRealign() || skewed.has_value(),
                       "realign needs a factor that is a plain load of evenly "
                       "spaced rows, which start inside words") &&
         getProduct(s).verify(check, Tiling::of(s));
}

Resources MmaGenerator::count(Schedule s, Pick pick) const {
  return countTiling(getProduct(s), Tiling::of(s), pick);
}

uint64_t MmaGenerator::getLargestIndex(Schedule s) const {
  return countPartials(s.getSplits());
}

Neighbours MmaGenerator::listNeighbours(Schedule s) const {
  return varyEach(s, s.getM(), s.getN(), s.getK(), s.getSubgroupM(),
                  s.getSubgroupN(), s.getSlices(), s.getStages(), s.getSplits(),
                  s.getOccupancy(), s.getBand(), s.getRealign(), s.getBlocks());
}
