//===- Candidates.cpp - Schedules for Hopper's pipeline -------------------===//

#include "Generators/Warpgroup/Warpgroup.h"

#include "Fusion/Decoding.h"

#include <cmath>

using namespace mlir;
using namespace tenon;
using namespace tenon::hopper;
using namespace tenon::model;

/// No consumer has the registers for more.
constexpr int maxSums = 208;
/// Beyond this, the last to arrive has too much to add up alone.
constexpr int mostSharers = 4;

namespace {
class Lister {
public:
  Lister(Search &search, const BulkProduct &product)
      : search(search), product(product), target(product.target),
        prices(getPrices(target)), lesser(product.getSizes(getLesser)),
        largest(product.getSizes(getLargest)) {}

  void list();

private:
  bool isUseful(int n, int granule) const;
  bool isHopeless(const BulkTiling &tiling) const;
  void listDecoding(BulkTiling tiling);
  void listFeeds(BulkTiling tiling);
  void listOrders(BulkTiling tiling);

  Search &search;
  const BulkProduct &product;
  const Target &target;
  const Prices &prices;
  ProductSizes lesser, largest;
};
} // namespace

/// A tile should be no wider than its number needs, unless it is whole lines of
/// results.
bool Lister::isUseful(int n, int granule) const {
  int64_t side = largest.sides[1];
  if (n % granule != 0 || n < 16)
    return false;
  bool savesTiles =
      n == granule || ceilDiv(side, n) < ceilDiv(side, n - granule);
  bool fillsLines = n % groupRows == 0 && n - groupRows < side;
  return savesTiles || fillsLines || n == 16;
}

/// Whether multiplying alone takes too long, or receiving the lines.
bool Lister::isHopeless(const BulkTiling &tiling) const {
  double waves = static_cast<double>(tiling.countPatches(lesser)) *
                 tiling.splits / tiling.countResident();
  waves = tiling.sharers > 1 ? waves : std::ceil(waves);
  double slabs = waves * static_cast<double>(lesser.steps) /
                 (getDepth(product) * tiling.splits);
  double multiplying = prices.bulkMatrix * tiling.countLines(0) *
                       tiling.countLines(1) * lineBytes * target.computeUnits /
                       target.speed.matrixGigaflops;
  int lines = 0;
  for (int side : {0, 1})
    lines += atMost(lesser.sides[side], tiling.extent[side]) *
             product.countNodes(side);
  double least = prices.launch + prices.bulkStart +
                 slabs * std::max(multiplying, prices.bulkLine * lines);
  return least > search.getBound() * (search.isThorough() ? 1.2 : 1);
}

void Lister::listOrders(BulkTiling tiling) {
  auto offer = [&](int splits, int sharers) {
    tiling.splits = splits;
    tiling.sharers = sharers;
    if (!isHopeless(tiling))
      search.offer(tiling.getSchedule());
  };
  int resident = tiling.countResident();
  int64_t patches = tiling.countPatches(largest);
  int64_t slabs = largest.steps / getDepth(product);
  // In one wave, a second team has nothing to do.
  if (tiling.teams > 1 && patches <= resident)
    return;
  offer(1, 1);
  if (product.chunks) {
    if (int count = product.chunks->countMost();
        count > 1 && patches * count <= int64_t{2} * resident)
      offer(count, 1);
    return;
  }
  // Splits fill at most one wave.
  if (int most = atMost(resident / patches, slabs / 2); most > 1)
    offer(most, 1);
  // Sharing needs idle workers, and tiles that take longer than to hand over.
  int64_t late = (patches - 1) % resident + 1;
  if (patches < 4 * resident && late * 8 <= resident * 7 &&
      slabs >= int64_t{4} * tiling.getHandover())
    for (int sharers = 2; sharers <= mostSharers; ++sharers)
      if (sharers == 2 || late * (sharers - 1) <= resident)
        offer(1, sharers);
}

void Lister::listDecoding(BulkTiling tiling) {
  int side = product.packed, other = 1 - side;
  tiling.decodes = true;
  tiling.repacks[other] = !product.inPlace[other];
  if (!product.filled || tiling.teams > 1 || tiling.consumers > 2 ||
      tiling.countLoaders(side) > 1 || tiling.extent[side] < groupRows ||
      !llvm::isPowerOf2_32(tiling.extent[side]))
    return;
  if (side == 1 || isUseful(tiling.extent[1], tiling.getFeed(1).getGranule(
                                                  tiling.countLoaders(1))))
    listOrders(tiling);
}

/// A factor is repacked if it must be, or if it may be slow where it lies.
void Lister::listFeeds(BulkTiling tiling) {
  if (int side = product.packed; product.factors[side].isDecoded) {
    listDecoding(tiling);
    if (largest.sides[1 - side] <= maxRowsWithoutCopy &&
        largest.sides[side] > maxRowsWithoutCopy)
      return;
  }
  for (bool isChoosy : {false, true}) {
    PerSide<bool> last = tiling.repacks;
    for (int side : {0, 1}) {
      const std::optional<BulkFeed> &feed = product.inPlace[side];
      tiling.repacks[side] =
          !feed || (isChoosy && (feed->isUnaligned || feed->isHeld));
    }
    int granule = tiling.getFeed(1).getGranule(tiling.countLoaders(1));
    if ((!isChoosy || tiling.repacks != last) &&
        isUseful(tiling.extent[1],
                 std::max(granule, product.operandType.isInteger() ? 16 : 1)))
      listOrders(tiling);
  }
}

void Lister::list() {
  // The likeliest come first, and bound the others.
  constexpr std::array<int, 3> rows[] = {{128, 2, 1}, {128, 1, 2}, {64, 1, 1},
                                         {64, 1, 2},  {128, 1, 1}, {192, 3, 1},
                                         {256, 2, 1}};
  constexpr PerSide<int> clusters[] = {{1, 1}, {2, 1}, {1, 2},
                                       {2, 2}, {4, 1}, {1, 4}};
  for (auto [m, consumers, teams] : rows)
    for (PerSide<int> cluster : clusters)
      for (int n = maxSide / product.countNodes(1); n > 0; n -= atomLines) {
        BulkTiling tiling = {&product, {m, n}, cluster, consumers, teams};
        // A cluster's last block needs work, and a thread room for its sums.
        bool isIdle = largest.sides[0] <= int64_t{m} * (cluster[0] - 1) ||
                      largest.sides[1] <= int64_t{n} * (cluster[1] - 1);
        if (isIdle || tiling.countSums() > maxSums)
          continue;
        tiling.stages =
            std::min((target.sharedBytes - tiling.getSharedBytes()) /
                         tiling.getStageBytes(),
                     maxStages);
        listFeeds(tiling);
      }
}

void WarpgroupGenerator::listCandidates(Search &search) const {
  if (!upright || !swapped)
    return;
  // Other generators stream such a product, whatever its layout.
  auto [sides, steps, batch] = upright->getSizes(getLargest);
  if (std::min(sides[0], sides[1]) <= maxColumns || steps == 0)
    return;

  // Repacked, rows that are shorter than a line would be mostly padding.
  for (int side : {0, 1})
    if (int64_t row =
            upright->repacked[side].isAlongSteps ? steps : sides[side];
        !upright->inPlace[side] && row < getDepth(*upright))
      return;

  Lister(search, *upright).list();
  Lister(search, *swapped).list();
}
