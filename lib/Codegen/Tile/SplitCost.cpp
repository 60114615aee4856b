//===- SplitCost.cpp - The launch that combines a split product -----------===//

#include "Tile/SplitCost.h"

#include "Cost/Model.h"
#include "Tile/Chunks.h"

#include <numeric>

using namespace tenon;
using namespace tenon::model;

constexpr int loadsInFlight = 8;

Combining tenon::chooseCombining(const Fusion &fusion, const Target &target,
                                 int splits) {
  constexpr int minThreads = 128, maxThreads = 256;
  Size row = fusion.space.getSize(Stream::ofStores(fusion).parallel.back());
  int bytes = fusion.stages.back().countPartialBytes();
  int width = static_cast<int>(
      std::gcd(row.getFactor(), roundDown(target.vectorBytes / bytes, 1, 4)));
  int64_t vectors = getTypical(fusion.countOutputs()) / width;

  if (Chunks::apply(fusion))
    return {minThreads, /*members=*/1, splits > loadsInFlight ? 1 : width,
            splits};

  // Once the splits are shared at all, more members cost nothing, and spread
  // the loads over more units.
  int members = roundUp(ceilDiv(splits, loadsInFlight), 1, maxThreads);
  while (members > 1 && members < std::min(splits / 2, maxThreads) &&
         vectors * members < int64_t{target.computeUnits} * minThreads)
    members *= 2;
  // A spare load hits L1, and lets many numbers of splits share a kernel.
  int loads = roundUp(ceilDiv(splits, members), loadsInFlight / 2, maxSplits);
  return {std::clamp(4 * members, minThreads, maxThreads), members, width,
          loads};
}

Splits tenon::fitProductSplits(int count, int64_t blocks, int64_t fewestTiles,
                               int64_t mostTiles, int64_t granules) {
  // What one thread can combine must not come to need a barrier.
  int room = count <= loadsInFlight ? loadsInFlight : maxSplits;
  return Splits::fit(count, blocks, fewestTiles, mostTiles,
                     atMost(granules, room));
}

void tenon::countSplits(Resources &resources, const Fusion &fusion,
                        const Target &target, int splits, Pick pick,
                        Price start) {
  if (splits == 1)
    return;
  double bytes = static_cast<double>(pick(fusion.countOutputs())) * splits *
                 fusion.stages.back().countPartialBytes();
  resources.addLaunch(start);
  resources.add(Limit::Serial, &Prices::splitMemory,
                bytes / target.speed.gigabytesPerSecond);
}
