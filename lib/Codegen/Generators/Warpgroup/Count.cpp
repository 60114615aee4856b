//===- Count.cpp - What Hopper's pipeline uses ----------------------------===//

#include "Generators/Warpgroup/Warpgroup.h"
#include "Tile/SplitCost.h"

#include <cmath>

using namespace mlir;
using namespace tenon;
using namespace tenon::hopper;
using namespace tenon::model;

constexpr int sharpness = 8;

namespace {
class Counter {
public:
  Counter(const Fusion &fusion, const Target &target,
          const BulkProduct &product, WarpgroupScheduleAttr s, Pick pick);

  /// Of all but the launch that combines splits.
  Resources count() &&;

private:
  void countMemory();
  void countRepacking();
  /// These are the busiest unit's.
  void countSlabs();
  void countEdge();
  void countEpilogues();

  const Fusion &fusion;
  const Target &target;
  const BulkProduct &product;
  WarpgroupScheduleAttr s;
  Sizes sizes;
  Resources r{sharpness};
  int cluster, resultBytes;
  double lhsLines, rhsLines; ///< That arrive in a stage.
  double waves, blocks;
  double slabs; ///< Of a tile.
};
} // namespace

Counter::Counter(const Fusion &fusion, const Target &target,
                 const BulkProduct &product, WarpgroupScheduleAttr s, Pick pick)
    : fusion(fusion), target(target), product(product), s(s),
      sizes(Sizes::of(fusion, product, pick)),
      cluster(s.getClusterM() * s.getClusterN()),
      resultBytes(fusion.stores.front().access.getElementBytes()),
      lhsLines(static_cast<double>(pick(
          countLoadedLines(fusion, product.lhs, s.getM(), s.getClusterN())))),
      rhsLines(static_cast<double>(pick(
          countLoadedLines(fusion, product.rhs, s.getN(), s.getClusterM())))),
      slabs(static_cast<double>(
          ceilDiv(sizes.k, int64_t{product.getDepth()} * s.getSplits()))) {
  auto patches = static_cast<double>(
      s.getSplits() * sizes.countPatches(s.getM() * s.getClusterM(),
                                         s.getN() * s.getClusterN()));
  waves = std::ceil(patches / countResidentClusters(target, cluster));
  blocks = std::ceil(patches / waves) * cluster;
}

void Counter::countMemory() {
  double rated =
      static_cast<double>(sizes.batch) / target.speed.gigabytesPerSecond;
  r.add(Limit::Memory, &Prices::bulkMemory,
        rated * static_cast<double>((sizes.m + sizes.n) * sizes.k) *
            getByteSize(product.type));
  const Access &store = fusion.stores.front().access;
  AxisId along = (product.isSwapped ? product.axes.m : product.axes.n).back();
  int whole = pieceBytes / resultBytes;
  bool isScattered = getAlignedWidth(fusion, store, along, whole) < whole;
  r.add(Limit::Memory,
        isScattered ? &Prices::bulkScattered : &Prices::bulkMemory,
        rated * static_cast<double>(sizes.m * sizes.n) * resultBytes);
}

void Counter::countRepacking() {
  int64_t sides =
      (s.getRepackM() ? sizes.m : 0) + (s.getRepackN() ? sizes.n : 0);
  if (sides == 0)
    return;
  double bytes = static_cast<double>(sides * sizes.k) *
                 static_cast<double>(sizes.batch) * getByteSize(product.type);
  r.addLaunch(&Prices::bulkRepackStart);
  r.add(Limit::Serial, &Prices::bulkRepack,
        2 * bytes / target.speed.gigabytesPerSecond);
}

void Counter::countSlabs() {
  double m = s.getM(), n = s.getN(), all = waves * slabs;
  double multiplying =
      all * countUsedSteps(fusion, product) / product.getDepth();
  r.add(Limit::Multiply, &Prices::bulkMatrix,
        multiplying * m * n * lineBytes * target.computeUnits /
            target.speed.matrixGigaflops);
  // Each instruction reads both its operands.
  r.add(Limit::Local, &Prices::bulkRead,
        multiplying * m / groupRows * (groupRows + n));

  // Blocks ask for their first slabs in step, and L2 serves them as one.
  double ownLhs = lhsLines / s.getClusterN(),
         ownRhs = rhsLines / s.getClusterM();
  double fetches =
      std::max(all - s.getStages(), 0.0) * blocks / target.computeUnits;
  // It does so best for neighbours, and less well as they drift apart.
  double distant = s.getBand() > 1 ? ownLhs : ownRhs;
  r.add(Limit::Cache, &Prices::bulkFetch, fetches * (ownLhs + ownRhs));
  r.add(Limit::Cache, &Prices::bulkDistantFetch, fetches * distant);
  r.add(Limit::Cache, &Prices::bulkDrift,
        fetches * (ownLhs + ownRhs) * std::log2(1 + all / 64));
  r.add(Limit::Path, &Prices::bulkLine, all * (lhsLines + rhsLines));
  r.add(Limit::Path, &Prices::bulkUnalignedLine,
        all * (ownLhs * (product.lhs.isUnaligned && !s.getRepackM()) +
               ownRhs * (product.rhs.isUnaligned && !s.getRepackN())));

  // Consumers that share a slab drift apart, and hold on to a second stage.
  double loading = s.getStages() - (s.getConsumers() > 1 ? 1.3 : 1);
  r.add(Limit::Trips, &Prices::bulkTrip, all / loading);
  r.add(Limit::Serial, &Prices::bulkPower,
        all * (lhsLines + rhsLines) * blocks / target.computeUnits);
  r.add(Limit::Serial, &Prices::bulkClusterSlab, cluster > 1 ? all : 0);
}

/// The last tile must fill its lines past the edges.
void Counter::countEdge() {
  auto countOutside = [](double lines, int64_t size, int extent) {
    return std::max(lines - 1 - static_cast<double>((size - 1) % extent), 0.0);
  };
  // The last tile down is loaded from higher up, if there are rows above it.
  double below = sizes.m < s.getM()
                     ? countOutside(lhsLines, sizes.m, s.getM())
                     : static_cast<double>(-sizes.m & (warpRows - 1));
  double beside = countOutside(rhsLines, sizes.n, s.getN());
  // A cluster may have a block that is wholly outside, and waits for it.
  if (ceilDiv(sizes.n, s.getN()) % s.getClusterN() != 0)
    beside = rhsLines / s.getClusterM();
  if (below + beside == 0)
    return;
  r.add(Limit::Edge, &Prices::bulkOutsideLine, slabs * (below + beside));
  // Where many tiles are last, the whole chip waits.
  auto down = static_cast<double>(ceilDiv(sizes.m, s.getM())),
       across = static_cast<double>(ceilDiv(sizes.n, s.getN()));
  r.add(Limit::Serial, &Prices::bulkOutsideShare,
        waves * slabs * (below / down + beside / across));
  r.add(Limit::Edge, &Prices::bulkInsideLine, slabs * (lhsLines + rhsLines));
}

void Counter::countEpilogues() {
  // A warp alone on its scheduler issues an instruction every other cycle.
  int sums = s.getM() * s.getN() / s.getConsumers() / groupThreads;
  double turns = sums * std::max(s.getConsumers(), 2);
  // With no register to spare, long chains of arithmetic run one at a time.
  bool isCramped = sums + 2 * otherRegisters > getConsumerRegisters(s);
  Tally epilogue;
  epilogue.add(&Prices::bulkEpilogue);
  if (s.getSplits() == 1)
    epilogue.add(&Prices::bulkCompute,
                 turns * weighEpilogue(fusion) * (isCramped ? 1.6 : 1));
  if (product.storesInBulk(s)) {
    epilogue.add(&Prices::bulkStore, turns);
  } else {
    AxisId along = (product.isSwapped ? product.axes.m : product.axes.n).back();
    int width = getAlignedWidth(fusion, fusion.stores.front().access, along, 4);
    epilogue.add(product.isSwapped ? &Prices::bulkColumnStore
                                   : &Prices::bulkRowStore,
                 turns);
    epilogue.add(&Prices::bulkVector, turns / width);
  }

  // The ring loads on during an epilogue, but only a second team multiplies.
  Price hidden = s.getTeams() > 1 ? &Prices::bulkHidden : nullptr;
  for (Limit limit : {Limit::Multiply, Limit::Local, Limit::Path})
    r.add(limit, epilogue, waves - 1, hidden);
  r.add(Limit::Thread, epilogue, (waves - 1) / s.getTeams());
  r.add(Limit::Serial, epilogue);
  r.add(Limit::Serial, &Prices::bulkLastByte,
        lhsLines * rhsLines * resultBytes * blocks / target.computeUnits);
}

Resources Counter::count() && {
  r.addLaunch(&Prices::bulkStart);
  r.add(Limit::Serial, &Prices::bulkConsumer, s.getConsumers() * s.getTeams());
  r.add(Limit::Serial, &Prices::bulkCluster, cluster > 1);
  countMemory();
  countRepacking();
  countSlabs();
  countEdge();
  countEpilogues();
  return std::move(r);
}

Resources WarpgroupGenerator::count(Schedule s, Pick pick) const {
  Resources resources = Counter(fusion, target, getProduct(s), s, pick).count();
  countSplits(resources, fusion, target, s.getSplits(), pick);
  return resources;
}
