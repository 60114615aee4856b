//===- Tile.cpp - Choosing and checking #tenon.tile -----------------------===//

#include "Generators/Tile/Tile.h"

#include "Generators/Neighbours.h"

using namespace mlir;
using namespace tenon;
using namespace tenon::model;

TileGenerator::TileGenerator(const Fusion &fusion, const Target &target)
    : GeneratorOf(fusion, target) {
  if (auto lone = Product::matchLone(fusion, target, /*byFma=*/true))
    product.emplace(*lone);
}

void TileGenerator::listCandidates(Search &search) const {
  if (!product)
    return;
  // Only TF32 and f64 are ever slower than this, or worth avoiding.
  if (std::optional<Product> rival = Product::matchLone(fusion, target);
      rival && (rival->chunks || (!rival->instruction.roundsToTF32 &&
                                  !rival->instruction.isDouble())))
    return;
  // Row streams many long rows in whole vectors, and a tile transposes them an
  // element at a time.
  auto [narrow, wide] =
      std::ranges::minmax(product->feeds, {}, &SlabFeed::maxRows);
  if (!product->chunks && narrow.maxRows <= maxColumns && wide.isTransposed &&
      product->maxSteps > longRow &&
      wide.maxRows > int64_t{32} * target.computeUnits)
    return;
  constexpr PerSide<int> parts[] = {{2, 4}, {4, 2}, {4, 4},
                                    {4, 8}, {8, 4}, {8, 8}};
  listTilings(search, *product, parts, /*rounds=*/{4, 8, 16},
              [&](const Tiling &t) {
                return Schedule::get(context, t.extent[0], t.extent[1], t.depth,
                                     t.part[0], t.part[1], t.slices, t.stages,
                                     t.splits, t.occupancy, t.band, t.fringe[0],
                                     t.fringe[1], t.blocks);
              });
}

bool TileGenerator::verify(Verifier &check, Schedule s) const {
  return isTileable(check, "tile") &&
         check.require(!product.value().chunks ||
                           !Product::matchLone(fusion, target),
                       "a batch-invariant product of these types takes a "
                       "matrix instruction") &&
         product.value().verify(check, Tiling::of(s));
}

Resources TileGenerator::count(Schedule s, Pick pick) const {
  return countTiling(product.value(), Tiling::of(s), pick);
}

uint64_t TileGenerator::getLargestIndex(Schedule s) const {
  return countPartials(s.getSplits());
}

Neighbours TileGenerator::listNeighbours(Schedule s) const {
  return varyEach(s, s.getM(), s.getN(), s.getK(), s.getThreadM(),
                  s.getThreadN(), s.getSlices(), s.getStages(), s.getSplits(),
                  s.getOccupancy(), s.getBand(), s.getFringeM(), s.getFringeN(),
                  s.getBlocks());
}
