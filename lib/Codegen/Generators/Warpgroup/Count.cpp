//===- Count.cpp - What Hopper's pipeline uses ----------------------------===//

#include "Generators/Warpgroup/Warpgroup.h"
#include "Tile/SplitCost.h"
#include "Tile/WorkOrder.h"

#include <cmath>

using namespace mlir;
using namespace tenon;
using namespace tenon::hopper;
using namespace tenon::model;

constexpr int sharpness = 8;

namespace {
class Counter {
public:
  Counter(const BulkTiling &tiling, Pick pick);

  /// Of all but the launch that combines splits.
  Resources count() &&;

private:
  void shareLastWave(int64_t patches);
  void countMemory();
  double countRereadBytes() const;
  void countRepacking();
  /// These are the busiest unit's.
  void countSlabs();
  void countDecoding();
  void countPromotions();
  void countEdge();
  void countEpilogues();
  /// The bytes of a side's factors.
  double countBytes(int side) const;

  const BulkTiling &t;
  const BulkProduct &product;
  const Target &target;
  ProductSizes sizes;
  Resources r{sharpness};
  PerSide<double> lines; ///< That arrive in a stage.
  double waves;
  double slabs, all; ///< Of a tile, and of the busiest unit.
  /// The share of the units that multiply, and that have a last tile to store.
  double busy, ending;
};
} // namespace

Counter::Counter(const BulkTiling &tiling, Pick pick)
    : t(tiling), product(*t.product), target(product.target),
      sizes(product.getSizes(pick)),
      slabs(static_cast<double>(
          ceilDiv(sizes.steps, int64_t{getDepth(product)} * t.splits))) {
  for (int side : {0, 1})
    lines[side] = product.countNodes(side) *
                  static_cast<double>(pick(t.getFeed(side).countLoadedLines(
                      t.extent[side], t.countLoaders(side))));
  int64_t patches = t.splits * t.countPatches(sizes);
  waves = static_cast<double>(ceilDiv(patches, t.countResident()));
  all = waves * slabs;
  double share = 1.0 * t.getClusterSize() / target.computeUnits;
  busy = ending = std::ceil(static_cast<double>(patches) / waves) * share;
  if (t.sharers > 1 && patches > 0 && slabs > 0) {
    shareLastWave(patches);
    busy = static_cast<double>(patches) * slabs / all * share;
  }
}

void Counter::shareLastWave(int64_t patches) {
  int64_t resident = t.countResident(), late = (patches - 1) % resident + 1;
  auto length = static_cast<int64_t>(slabs);
  auto [heads, helpers, tail] =
      LastWave(late, length, resident, t.sharers, t.getHandover(),
               [](int64_t a, int64_t b) { return std::min(a, b); });
  all -= static_cast<double>(length - ceilDiv(length - tail, heads));
  r.add(Limit::Serial, &Prices::bulkSharing);
  int64_t pieces = heads + (tail > 0 ? 1 : 0);
  if (pieces == 1)
    return;
  // Several heads end together, so each stores its sums for the last.
  double bytes = 1.0 * t.countLines(0) * t.countLines(1) * product.sumBytes;
  auto loaded = static_cast<double>(heads > 1 ? pieces : 1);
  r.add(Limit::Serial, &Prices::bulkMeeting, heads > 1 ? 2 : 1);
  r.add(Limit::Serial, &Prices::bulkPieceStore, heads > 1 ? bytes : 0);
  r.add(Limit::Serial, &Prices::bulkPieceLoad, loaded * bytes);
  r.add(Limit::Serial, &Prices::bulkPieceMemory,
        static_cast<double>(late * t.getClusterSize()) * loaded * bytes /
            target.speed.gigabytesPerSecond);
}

double Counter::countBytes(int side) const {
  return static_cast<double>(sizes.sides[side] * sizes.steps) *
         static_cast<double>(sizes.batch) * product.countNodes(side) *
         (t.fills(side) ? product.packedBytes : product.operandBytes);
}

/// Blocks with ranges of different lengths drift apart. Where routing is
/// uneven, the longest has an eighth of all steps, and if L2 cannot hold those,
/// half of what the clusters fetch comes from memory.
double Counter::countRereadBytes() const {
  if (!product.range)
    return 0;
  double longest = (countBytes(0) + countBytes(1)) / 8;
  double missed =
      std::min(longest / static_cast<double>(target.cacheBytes), 1.0) / 2;
  return missed * static_cast<double>(t.countPatches(sizes)) * t.splits *
         slabs * (lines[0] * t.cluster[0] + lines[1] * t.cluster[1]) *
         lineBytes;
}

void Counter::countMemory() {
  double rate = target.speed.gigabytesPerSecond;
  double loaded = (countBytes(0) + countBytes(1) + countRereadBytes()) / rate;
  double stored = static_cast<double>(sizes.sides[0] * sizes.sides[1]) *
                  static_cast<double>(sizes.batch) * product.resultBytes / rate;
  Price price = &Prices::bulkMemory;
  if (t.getExit() == Exit::InBulk) {
    if (t.extent[1] * product.resultBytes % lineBytes != 0)
      price = &Prices::bulkStraddled;
  } else if (t.getExit() != Exit::Shifted &&
             product.storedWidth * product.resultBytes < pieceBytes) {
    price = &Prices::bulkScattered;
  }
  r.addFirstTrip(loaded + stored);
  r.add(Limit::Memory, &Prices::bulkMemory, loaded);
  r.add(Limit::Memory, price, stored);
}

void Counter::countRepacking() {
  if (!t.repacks[0] && !t.repacks[1])
    return;
  r.addLaunch(&Prices::bulkRepackStart);
  for (int side : {0, 1})
    if (t.repacks[side])
      r.add(Limit::Serial, &Prices::bulkRepack,
            2 * countBytes(side) / target.speed.gigabytesPerSecond);
}

void Counter::countSlabs() {
  double m = t.countLines(0), n = t.countLines(1);
  double multiplying = all * countUsedSteps(product) / getDepth(product);
  r.add(Limit::Multiply, &Prices::bulkMatrix,
        multiplying * m * n * lineBytes * target.computeUnits /
            target.speed.matrixGigaflops);
  // Each instruction reads both its operands.
  r.add(Limit::Local, &Prices::bulkRead,
        multiplying * m / groupRows * (groupRows + n));
  // A warpgroup that holds a factor pauses after each slab, and only another
  // that shares its tile multiplies meanwhile.
  if (t.getFeed(0).isHeld)
    r.add(Limit::Multiply,
          t.consumers > 1 ? &Prices::bulkHeld : &Prices::bulkHeldAlone,
          all * m / groupRows);

  // Blocks ask for their first slabs in step, and L2 serves them as one.
  PerSide<double> own;
  for (int side : {0, 1}) {
    own[side] = lines[side] / t.countLoaders(side);
    if (t.fills(side))
      own[side] *= product.packedBytes / product.operandBytes;
    if (t.getFeed(side).isUnaligned)
      r.add(Limit::Path, &Prices::bulkUnalignedLine, all * own[side]);
  }
  double fetches = std::max(all - t.stages, 0.0) * busy;
  // It does so best for neighbours, and less well as they drift apart.
  r.add(Limit::Cache, &Prices::bulkFetch, fetches * (own[0] + own[1]));
  r.add(Limit::Cache, &Prices::bulkDistantFetch,
        fetches * own[t.getBand() > 1 ? 0 : 1]);
  r.add(Limit::Cache, &Prices::bulkDrift,
        fetches * (own[0] + own[1]) * std::log2(1 + all / 64));
  double excess = (countBytes(0) + countBytes(1)) /
                  static_cast<double>(target.cacheBytes * sizes.batch);
  r.add(Limit::Cache, &Prices::bulkMissedFetch,
        fetches * (own[0] + own[1]) * std::min(excess, 1.0) * (1 - 1 / waves));
  double arriving = own[0] * t.countLoaders(0) + own[1] * t.countLoaders(1);
  r.add(Limit::Path, &Prices::bulkLine, all * arriving);

  // Consumers that share a slab drift apart, and hold on to a second stage.
  double loading = t.stages - (t.consumers > 1 ? 1.3 : 1);
  r.add(Limit::Trips, &Prices::bulkTrip, all / loading);
  r.add(Limit::Serial, &Prices::bulkPower, all * (lines[0] + lines[1]) * busy);
  r.add(Limit::Serial, &Prices::bulkClusterSlab,
        t.getClusterSize() > 1 ? all : 0);
}

void Counter::countDecoding() {
  if (!t.decodes)
    return;
  double filled = lines[product.packed];
  double each = product.decodingWeight * filled * getDepth(product) /
                (warpSize * t.countFillers());
  double turns = all / t.countCrews();
  r.add(Limit::Issue, &Prices::bulkDecoding, turns * each);
  r.add(Limit::Trips, &Prices::bulkDecodingTrip, turns);
  // The multipliers wait for shared memory meanwhile.
  for (Limit limit : {Limit::Local, Limit::Multiply})
    r.add(limit, &Prices::bulkDecodedLine, all * filled);
  r.add(Limit::Local, &Prices::bulkDecodedLookups,
        all * filled * product.lookups);
  r.add(Limit::Serial, &Prices::bulkFirstDecoding, waves * each);
}

/// A warpgroup's multipliers pause while it promotes, unless another that
/// shares its tile has products to start.
void Counter::countPromotions() {
  if (product.foldsChunks(t.splits)) {
    double chunks = all * getDepth(product) /
                    static_cast<double>(Chunks::getLength(sizes.steps));
    r.add(Limit::Serial, &Prices::orderedFold, chunks);
    r.add(Limit::Multiply, &Prices::orderedFoldedSum,
          chunks * t.countSums() * t.consumers);
  }
  if (!product.promotes())
    return;
  double parts = all * countUsedSteps(product) / product.partialSteps;
  int sums = t.countSums();
  Tally part;
  part.add(&Prices::bulkPromotion, 2.0 * sums / t.countLines(1));
  part.add(&Prices::bulkPromotedSum, sums);
  r.add(Limit::Multiply, part, parts,
        t.consumers > 1 ? &Prices::bulkHiddenPromotion : nullptr);
  r.add(Limit::Serial, &Prices::bulkScale, parts * t.countScales());
}

/// The last tile must fill its lines past the edges.
void Counter::countEdge() {
  PerSide<double> outside, tiles;
  for (int side : {0, 1}) {
    int64_t size = sizes.sides[side], extent = t.extent[side];
    auto inside = static_cast<double>((size - 1) % extent + 1);
    outside[side] =
        std::max(lines[side] - inside * product.countNodes(side), 0.0);
    tiles[side] = static_cast<double>(ceilDiv(size, extent));
  }
  // A cluster may have a block that is wholly outside, and waits for it.
  if (!t.overlaps() && std::fmod(tiles[1], t.cluster[1]) != 0)
    outside[1] = lines[1] / t.countLoaders(1);
  // A last tile that starts earlier has few.
  for (int side : {0, 1})
    if (int64_t size = sizes.sides[side];
        size >= t.extent[side] && (side == 0 || t.overlaps()))
      outside[side] = static_cast<double>(-size & (t.getAlignment(side) - 1));
  if (outside[0] + outside[1] == 0)
    return;
  double last = std::min(slabs, all);
  r.add(Limit::Edge, &Prices::bulkOutsideLine,
        last * (outside[0] + outside[1]));
  // Where many tiles are last, the whole chip waits.
  r.add(Limit::Serial, &Prices::bulkOutsideShare,
        all * (outside[0] / tiles[0] + outside[1] / tiles[1]));
  r.add(Limit::Edge, &Prices::bulkInsideLine, last * (lines[0] + lines[1]));
}

void Counter::countEpilogues() {
  // A warp alone on its scheduler issues an instruction every other cycle.
  double sums = t.countSums() * std::max(t.consumers, 2);
  double turns = sums / product.countContractions();
  // With no register to spare, long chains of arithmetic run one at a time.
  bool isCramped =
      t.countSums() + 2 * otherRegisters > t.getConsumerRegisters();
  Tally epilogue;
  epilogue.add(&Prices::bulkEpilogue);
  if (t.splits == 1) {
    epilogue.add(&Prices::bulkEpilogueLoad, product.readsMatrix ? turns : 0);
    epilogue.add(&Prices::bulkPick, product.hasLightEpilogue() ? 0 : sums);
    epilogue.add(&Prices::bulkCompute,
                 turns * product.epilogueWeight * (isCramped ? 1.6 : 1));
  }
  switch (t.getExit()) {
  case Exit::InBulk:
  case Exit::Scattered:
    epilogue.add(&Prices::bulkStore, turns);
    break;
  case Exit::Transposed:
    epilogue.add(&Prices::bulkTransposedStore, turns);
    break;
  case Exit::Shifted:
    epilogue.add(&Prices::bulkShiftedStore, turns);
    break;
  case Exit::ByRows:
    epilogue.add(product.isSwapped ? &Prices::bulkColumnStore
                                   : &Prices::bulkRowStore,
                 sums);
    epilogue.add(&Prices::bulkVector,
                 turns / (t.splits > 1 ? std::min(product.storedWidth, 4)
                                       : product.storedWidth));
  }

  // The ring loads on during an epilogue, but only a second team multiplies.
  Price hidden = t.teams > 1 ? &Prices::bulkHidden : nullptr;
  for (Limit limit : {Limit::Multiply, Limit::Local, Limit::Path})
    r.add(limit, epilogue, waves - 1, hidden);
  r.add(Limit::Thread, epilogue, (waves - 1) / t.teams);
  r.add(Limit::Serial, epilogue);
  r.add(Limit::Serial, &Prices::bulkLastByte,
        lines[0] * lines[1] / product.countContractions() *
            product.resultBytes * ending);
}

Resources Counter::count() && {
  r.addLaunch(&Prices::bulkStart);
  r.add(Limit::Serial, &Prices::bulkConsumer, t.consumers * t.teams);
  r.add(Limit::Serial, &Prices::bulkCluster, t.getClusterSize() > 1);
  countMemory();
  countRepacking();
  countSlabs();
  countDecoding();
  countPromotions();
  countEdge();
  countEpilogues();
  return std::move(r);
}

Resources WarpgroupGenerator::count(Schedule s, Pick pick) const {
  BulkTiling tiling = getTiling(s);
  Resources resources = Counter(tiling, pick).count();
  countSplits(resources, fusion, target, s.getSplits(), pick);
  return resources;
}
