//===- SplitCost.cpp - The launch that combines a split product -----------===//

#include "Schedule/Matrix/SplitCost.h"

#include "Schedule/Model.h"

#include <numeric>

using namespace tenon;
using namespace tenon::model;

Combining tenon::chooseCombining(const Fusion &fusion, const Target &target,
                                 int splits) {
  constexpr int loadsInFlight = 8, minThreads = 128, maxThreads = 256;
  Size row = fusion.space.getSize(Stream::ofStores(fusion).parallel.back());
  int bytes = fusion.stages.back().countPartialBytes();
  int width = static_cast<int>(
      std::gcd(row.getFactor(), roundDown(target.vectorBytes / bytes, 1, 4)));
  int64_t vectors = getTypical(fusion.countOutputs()) / width;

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

double tenon::estimateSplitNanoseconds(const Fusion &fusion,
                                       const Target &target, int splits) {
  if (splits == 1)
    return 0;
  // Fitted to an H100. The sums go to L2 and back, and nothing overlaps that.
  constexpr double costPerByteOfMemory = 2.35;
  double bytes = static_cast<double>(getTypical(fusion.countOutputs())) *
                 splits * fusion.stages.back().countPartialBytes();
  return target.speed.launchNanoseconds + target.speed.splitNanoseconds / 2.0 +
         costPerByteOfMemory * bytes / target.speed.gigabytesPerSecond;
}
