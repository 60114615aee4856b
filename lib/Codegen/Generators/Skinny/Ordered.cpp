//===- Ordered.cpp - Candidates and counts of a batch-invariant product ---===//
//
// Its chunks fix the slices, so a tile of rows has few subgroups. They make up
// for that with tiles of half the height, and with more loads in flight.
//
//===----------------------------------------------------------------------===//

#include "Generators/Skinny/Exchange.h"
#include "Generators/Skinny/Skinny.h"
#include "Generators/Skinny/Staging.h"

#include <cmath>

using namespace mlir;
using namespace tenon;

void SkinnyGenerator::listOrderedBlocks(function_ref<void(Schedule)> offer,
                                        int longest, bool stream) const {
  const SkinnyProduct &product = getProduct();
  constexpr int mostUnroll = 16, fewestThreads = 128;
  int slices = countChunkSlices(), columns = countColumnTiles();
  int each = Deal(product.instruction.lhs, &Cell::column).countEach();
  int64_t steps = std::min<int64_t>(Chunks::getLength(product.length.max()),
                                    product.length.max());
  int64_t share = model::ceilDiv(steps * each, product.instruction.k);
  int mostRows = countMostRowTiles();

  auto list = [&](int threads, int vector, int unroll, bool stage) {
    // No rows stand for half a tile.
    for (int rows = 0; rows <= mostRows; rows = std::max(2 * rows, 1)) {
      auto with = [&](int occupancy) {
        return Schedule::get(context, threads, slices, std::max(rows, 1),
                             columns, vector, unroll, /*fold=*/1,
                             /*peel=*/false, stream, /*splits=*/1, occupancy,
                             /*blocks=*/0, stage, /*half=*/rows == 0);
      };
      if (fitsRegisters(with(1)))
        offer(with(countOccupancy(with(1))));
    }
  };
  for (int threads = std::max(slices * target.subgroupSize, fewestThreads);
       threads <= target.maxBlockThreads; threads *= 2)
    for (int vector = longest; vector >= std::max(longest / 2, 1); vector /= 2)
      for (int least = std::max(each / vector, 1), unroll = least;
           unroll == least ||
           (unroll <= mostUnroll && int64_t{unroll} * vector < 2 * share);
           unroll *= 2)
        for (bool stage : {false, true})
          list(threads, vector, unroll, stage);
}

/// The instructions that trade one vector of each of a lane's rows.
double SkinnyGenerator::weighExchange(Schedule s) const {
  const SkinnyProduct &product = getProduct();
  Exchange exchange(product, s.getVector());
  if (exchange.isIdle())
    return 0;
  auto weigh = [&](const SkinnySide &side, int tiles, double loadedBytes) {
    return contractions * tiles * Deal(side.layout, &Cell::row).countEach() *
           exchange.weigh(exchange.findPackedLoad(side.getNode())
                              ? loadedBytes / contractions
                              : product.operandBytes);
  };
  return weigh(product.getRows(s), s.getRows(), rowBytes) +
         (s.getStage() && exchange.hasWholeSpans()
              ? 0
              : weigh(product.columns, s.getColumns(), columnBytes));
}

Resources SkinnyGenerator::countOrdered(Schedule s, Pick pick) const {
  const SkinnyProduct &product = getProduct();
  constexpr int sharpness = 4;
  Shape shape = getShape(pick);
  SkinnyBlock block(fusion, product, s);
  Loads large = getLoads(s, product.rows), small = getLoads(s, product.columns);
  double length =
      std::min(static_cast<double>(Chunks::getLength(pick(product.length))),
               shape.length);
  double roundSteps = 1.0 * block.steps / s.getSlices();
  double rounds = std::ceil(length / roundSteps);
  // These are the busiest unit's.
  double blocks = std::ceil(countTiles(block, shape) / target.computeUnits);
  double waves = std::ceil(blocks / std::max(countResident(s, block), 1));
  double subgroups = blocks * s.getThreads() / target.subgroupSize;
  double each = weighRound(s, large, small) + s.getUnroll() * weighExchange(s);
  double smallBytes = shape.length * block.realColumns * columnBytes;

  Resources r(sharpness);
  r.addLaunch(&Prices::orderedStart);
  double rated = timeMemory(shape);
  auto countHalvings = [](double ratio) {
    return std::max(std::log2(ratio), 0.0);
  };
  r.addFirstTrip(rated);
  if (product.rows.isDecoded) {
    r.add(Limit::Memory, &Prices::orderedPackedMemory, rated);
  } else {
    r.add(Limit::Memory, &Prices::orderedMemory, rated);
    r.add(Limit::Memory, &Prices::orderedHalving,
          rated *
              countHalvings(1.0 * target.cacheLineBytes / large.pieceBytes));
    // A streamed load has L2 fetch two lines, which a round may not finish.
    if (s.getStream())
      r.add(Limit::Memory, &Prices::orderedShortRound,
            rated * countHalvings(2 * target.cacheLineBytes * contractions /
                                  (roundSteps * rowBytes)));
  }
  r.add(Limit::Path, &Prices::orderedByte,
        blocks * shape.length * block.realRows * rowBytes + smallBytes);
  r.add(Limit::Local, &Prices::orderedLoad,
        subgroups * rounds * (large.count + small.count));
  r.add(Limit::Local, &Prices::orderedLine,
        subgroups * rounds * (large.lines + small.lines));
  r.add(Limit::Issue, &Prices::orderedIssue, subgroups * rounds * each);
  r.add(Limit::Issue, &Prices::orderedSubgroup, subgroups);
  r.add(Limit::Trips, &Prices::orderedRound, waves * rounds);
  r.add(Limit::Trips, &Prices::orderedDelay, waves * rounds * each);
  r.add(Limit::Serial, &Prices::orderedFirstIssue, subgroups / waves * each);
  r.add(Limit::Serial, &Prices::orderedFirstDelay, each);
  r.add(Limit::Serial, &Prices::orderedChain, waves * rounds * each);
  r.add(Limit::Serial, &Prices::orderedLateRound, waves * rounds - 1);
  // A block that is alone on its unit has nothing to hide its start.
  r.add(Limit::Serial, &Prices::orderedLoneBlock,
        waves == blocks ? waves - 1 : 0);
  r.add(Limit::Serial, &Prices::orderedSharedByte, blocks * block.sumBytes);
  if (s.getStage()) {
    r.add(Limit::Serial, &Prices::orderedStagedByte, blocks * smallBytes);
    r.add(Limit::Serial, &Prices::orderedStaging,
          waves * smallBytes / (s.getThreads() * target.vectorBytes));
  } else {
    r.add(Limit::Trips, &Prices::orderedColumnsTrip, waves * rounds);
    // Lanes with long vectors read the columns' lines in many pieces.
    r.add(Limit::Local, &Prices::orderedColumnsVector,
          subgroups * rounds * small.lines * s.getVector() * columnBytes /
              target.vectorBytes);
  }
  if (fusion.prelude)
    countPrelude(r, s, pick, blocks, waves, rounds);
  return r;
}
