//===- Map.cpp - Checking and counting #tenon.map -------------------------===//

#include "Generators/Map/Map.h"

#include "Generators/Neighbours.h"

#include <cmath>

using namespace mlir;
using namespace tenon;
using namespace tenon::model;

bool MapGenerator::verify(Verifier &check, Schedule s) const {
  Size steps = fusion.getReducedSize();
  return check.require(steps.isConstant() &&
                           steps.max() <= maxUnrolledReduction,
                       "map needs a reduced size that is fixed and at most " +
                           Twine(maxUnrolledReduction)) &&
         check.isBlockSize(s.getThreads()) &&
         check.isInRange("rows", s.getRows(), 64) &&
         check.isInRange("unroll", s.getUnroll(), 16) &&
         check.require(s.getRows() % s.getUnroll() == 0 ||
                           (s.getRows() == 1 && s.getPeel() == 0),
                       "unroll must divide rows") &&
         (s.getPeel() == 0 ||
          check.isPowerOfTwo("peel", s.getPeel(), target.cacheLineBytes,
                             s.getVector() * stream.lead->getElementBytes())) &&
         check.isVector(s.getVector(), stream, stream.parallel.back(),
                        s.getPeel());
}

Resources MapGenerator::count(Schedule s, Pick pick) const {
  return counter.count(stream, pick, [&] { return deal(s, pick); });
}

Shares MapGenerator::deal(Schedule s, Pick pick) const {
  Dealer shares(fusion, target, stream, pick, s.getThreads());
  AxisId inner = stream.parallel.back();
  ArrayRef<AxisId> outer = ArrayRef(stream.parallel).drop_back();
  shares.own = {{inner, s.getVector()}};
  for (AxisId axis : stream.reduced)
    shares.own.push_back({axis, shares.measure(axis)});
  int idle = shares.spread(target.subgroupSize, inner, s.getVector());

  int64_t width = ceilDiv(shares.measure(inner), s.getVector());
  shares.boundary = s.getPeel();
  if (shares.boundary) {
    int group = std::max(
        shares.boundary / s.getVector() / stream.lead->getElementBytes(), 1);
    width = ceilDiv(width + group - 1, group) * group;
    shares.ends =
        2.0 * s.getRows() * s.getVector() / static_cast<double>(width);
  }

  int64_t tiles = shares.measure(outer);
  if (s.getRows() > 1 && !outer.empty()) {
    tiles = shares.dealRows(outer, s.getRows(), s.getUnroll(), idle);
    shares.loop = outer.back();
    shares.rounds = 1.0 * s.getRows() / s.getUnroll();
  } else {
    shares.spread(idle, outer);
    shares.repeats = s.getUnroll();
    shares.divisions = shares.repeats * static_cast<int>(outer.size());
  }
  shares.blocks =
      std::ceil(static_cast<double>(tiles) * static_cast<double>(width) /
                shares.threads / shares.repeats);
  return std::move(shares);
}

uint64_t MapGenerator::getLargestIndex(Schedule s) const {
  uint64_t all = fusion.countOutputs().max();
  if (!s.getPeel() || s.getRows() == 1)
    return all;
  // Widely spaced rows round their axis up by far more than a tile.
  ArrayRef<AxisId> axes = stream.parallel;
  uint64_t rows = axes.size() > 1 ? space.getSize(axes.end()[-2]).max() : 1;
  return llvm::SaturatingMultiply(
      all / rows, llvm::alignTo(rows, uint64_t{1} * s.getRows() * s.getPeel()));
}

Neighbours MapGenerator::listNeighbours(Schedule s) const {
  return varyEach(s, s.getThreads(), s.getVector(), s.getRows(), s.getUnroll(),
                  s.getPeel());
}
