//===- Packed.cpp - Candidates and counts where rows are decoded ----------===//

#include "Generators/Skinny/Skinny.h"
#include "Generators/Skinny/Staging.h"

#include <cmath>
#include <numeric>

using namespace mlir;
using namespace tenon;

/// Left to itself, ptxas spends registers on decoding far ahead.
int SkinnyGenerator::countOccupancy(Schedule s) const {
  if (s.getSlices() == 0)
    return 1;
  SkinnyBlock block(fusion, getProduct(), s);
  int wanted = static_cast<int>(std::min<double>(
      std::ceil(countTiles(block, top) * s.getSplits() / target.computeUnits),
      countResident(s, block)));
  return std::max(wanted, 1);
}

int SkinnyGenerator::countColumnTiles() const {
  constexpr int mostTiles = 8;
  double tiles = std::ceil(top.columns / getProduct().instruction.n);
  return static_cast<int>(std::ceil(tiles / std::ceil(tiles / mostTiles)));
}

int SkinnyGenerator::countMostRowTiles() const {
  const SkinnySide &side = getProduct().rows;
  return side.isDecoded &&
                 Packing(fusion, *side.lead, side.axis).countSharers() > 1
             ? 8
             : 4;
}

int SkinnyGenerator::getPackedVector() const {
  const SkinnyProduct &product = getProduct();
  Packing steps(fusion, *product.rows.lead, product.steps.back());
  return static_cast<int>(
      std::gcd(product.rows.isAlongSteps ? steps.countWithin(target.vectorBytes)
                                         : Packing::widest,
               fusion.space.getSize(product.steps.back()).getFactor()));
}

/// A lane's vector is as long as one load of the weights, or shorter if they
/// are packed along the rows.
void SkinnyGenerator::listDecodingBlocks(
    function_ref<void(Schedule)> offer) const {
  const SkinnyProduct &product = getProduct();
  int columns = countColumnTiles(), longest = getPackedVector();
  int mostRows = countMostRowTiles();
  bool isShorter = !product.rows.isAlongSteps || top.columns > 1;
  int each = Deal(product.instruction.lhs, &Cell::column).countEach();

  for (bool stage : {false, true}) {
    if (stage && !llvm::all_of(products, Staging::suits))
      break;
    for (int vector = longest;
         vector == longest || (isShorter && vector >= Staging::width);
         vector /= 2)
      for (int threads : {128, 256, 512, 1024})
        for (int groups : {1, 2, 4, 8})
          for (int rows = 1; rows <= mostRows; rows *= 2)
            for (int unroll : {1, 2})
              listSplits(offer, [&](Splits splits) {
                auto with = [&](int occupancy) {
                  return Schedule::get(context, threads,
                                       threads / target.subgroupSize / groups,
                                       rows, columns, vector,
                                       unroll * std::max(each / vector, 1),
                                       /*fold=*/1, /*peel=*/false,
                                       /*stream=*/true, splits.most, occupancy,
                                       splits.blocks, stage, /*half=*/false);
                };
                return with(countOccupancy(with(1)));
              });
  }
}

void SkinnyGenerator::describePackedLoads() {
  const SkinnySide &side = getProduct().rows;
  for (NodeId id : fusion.getLoads(side.nodes))
    if (const Node &load = fusion.nodes[id]; !isLoadedLate(fusion, load))
      packed.push_back({&load.access,
                        {fusion, load.access, side.axis},
                        {fusion, load.access, getProduct().steps.back()}});
  decodingWeight = weighDecoding(fusion, side.getNode());
  lookups = countLookups(fusion, side.getNode()) * contractions;
}

SkinnyGenerator::Loads SkinnyGenerator::getPackedLoads(Schedule s) const {
  const SkinnyProduct &product = getProduct();
  SkinnySide side = product.getRows(s);
  Deal across = side.deal(fusion, target, s.getRows());
  Deal depth(side.layout, &Cell::column, s.getVector());
  int run = across.getRun();
  int boxes =
      s.getRows() * across.countEach() / run * s.getUnroll() / s.getFold();
  // A lookup in a table goes the way of a load.
  Loads loads = {.count = lookups * s.getRows() * across.countEach() *
                          s.getVector() * s.getUnroll() / s.getFold()};
  for (const auto &[access, rows, steps] : packed) {
    int bytes = access->getElementBytes(), most = target.vectorBytes / bytes;
    int alongRows = rows.countPerLoad(run, most);
    int width = std::max(alongRows, steps.countPerLoad(s.getVector(), most));
    int count = boxes * rows.countElements(run) *
                steps.countElements(s.getVector()) / width;
    bool isAlongRows = getDistance(fusion, *access, side.axis) <
                       getDistance(fusion, *access, product.steps.back());
    loads.count += count;
    loads.lines += count * (isAlongRows ? depth : across).countLanes();
    loads.registers += count * std::max(width * bytes / 4, 1);
    if (access == side.lead)
      loads.pieceBytes =
          isAlongRows
              ? std::max(
                    bytes * run * across.countLanes() / rows.countSharers(), 1)
              : bytes * width * depth.countLanes();
  }
  return loads;
}

double SkinnyGenerator::weighRound(Schedule s, const Loads &large,
                                   const Loads &small) const {
  const SkinnyProduct &product = getProduct();
  // Besides: the loop, and a load's address.
  constexpr double perRound = 25, perLoad = 3;
  Deal depth(product.instruction.lhs, &Cell::column);
  double instructions = 1.0 * contractions * s.getRows() * s.getVector() *
                        s.getUnroll() / s.getFold() / depth.countEach();
  double elements = product.instruction.lhs.size() / (s.getHalf() ? 2.0 : 1);
  return perRound +
         instructions *
             (decodingWeight * elements + s.getColumns() * s.getFold()) +
         perLoad * (large.lines + small.lines) / 8;
}

/// Nothing can be decoded before the first loads have come, so some of the
/// first wave's instructions are not hidden.
void SkinnyGenerator::countDecoding(Resources &resources, Schedule s,
                                    const Loads &large, const Loads &small,
                                    double blocks, double waves,
                                    double rounds) const {
  constexpr double perBlock = 150; // Its start and end.
  double each = weighRound(s, large, small);
  double subgroups = blocks * s.getThreads() / target.subgroupSize;
  resources.add(Limit::Serial, &Prices::decodedStart);
  resources.add(Limit::Issue, &Prices::decodedIssue,
                subgroups * (rounds * each + perBlock));
  resources.add(Limit::Serial, &Prices::decodedFirstIssue,
                subgroups / waves * each);
  resources.add(Limit::Serial, &Prices::decodedDelay, each);
  resources.add(Limit::Local, &Prices::decodedLine,
                subgroups * rounds * (large.lines + small.lines));
  resources.add(Limit::Trips, &Prices::decodedRound, waves * rounds);
  resources.add(Limit::Trips, &Prices::decodedDelay, waves * rounds * each);
  resources.add(Limit::Serial, &Prices::decodedRoundDelay,
                (waves * rounds - 1) * each / 100);
  // A block that is alone on its unit has nothing to hide its start.
  if (waves == blocks)
    resources.add(Limit::Serial, &Prices::decodedRound,
                  (waves - 1) * (fusion.prelude ? 2 : 1));
  resources.add(Limit::Serial, &Prices::decodedSlice, s.getSlices());
  if (s.getStage())
    resources.add(Limit::Trips, &Prices::decodedStaging, waves);
  else
    resources.add(Limit::Serial, &Prices::decodedColumnsTrip,
                  waves * rounds - 1);
}
