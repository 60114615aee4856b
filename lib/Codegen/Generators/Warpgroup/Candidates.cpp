//===- Candidates.cpp - Schedules for Hopper's pipeline -------------------===//

#include "Generators/Warpgroup/Warpgroup.h"

#include <cmath>

using namespace mlir;
using namespace tenon;
using namespace tenon::hopper;
using namespace tenon::model;

/// The percentage of L2 that stays while the rest streams through.
constexpr int64_t residentPercent = 24;
constexpr int tallestBand = 16;
/// No consumer has the registers for more.
constexpr int maxSums = 208;

namespace {

/// The fields of a schedule that are searched. The others follow.
struct Shape {
  int m, consumers, teams, n, clusterM, clusterN;
};

class Lister {
public:
  Lister(Search &search, const Fusion &fusion, const Target &target,
         const BulkProduct &product)
      : search(search), target(target), product(product),
        lesser(Sizes::of(fusion, product, getLesser)),
        largest(Sizes::of(fusion, product, getLargest)) {}

  void list();

private:
  bool isUseful(int n, int granule) const;
  bool isHopeless(const Shape &shape, int splits) const;
  int chooseBand(const Shape &shape, int64_t patches, int resident) const;
  void complete(const Shape &shape, bool repacksUnaligned);

  Search &search;
  const Target &target;
  const BulkProduct &product;
  Sizes lesser, largest;
};

} // namespace

/// A tile should be no wider than its number needs, unless that lets its
/// results leave in whole lines.
bool Lister::isUseful(int n, int granule) const {
  bool savesTiles =
      n == granule || ceilDiv(largest.n, n) < ceilDiv(largest.n, n - granule);
  bool fillsLines = n % groupRows == 0 && n - groupRows < largest.n;
  return n % granule == 0 && n >= 16 && (savesTiles || fillsLines || n == 16);
}

/// Whether multiplying alone takes too long.
bool Lister::isHopeless(const Shape &shape, int splits) const {
  double waves =
      std::ceil(static_cast<double>(lesser.countPatches(shape.m, shape.n)) *
                splits / target.computeUnits);
  double bytes = waves * shape.m * shape.n * static_cast<double>(lesser.k) /
                 splits * getByteSize(product.type);
  const Prices &prices = getPrices(target);
  double least = prices.launch + prices.bulkMatrix * bytes *
                                     target.computeUnits /
                                     target.speed.matrixGigaflops;
  return least > search.getBound() * (search.isThorough() ? 1.2 : 1);
}

int Lister::chooseBand(const Shape &shape, int64_t patches,
                       int resident) const {
  // If all tiles run together, those that share the larger operand should be
  // neighbours. Far apart, they are up to half again as slow to get it.
  if (patches / largest.batch <= resident)
    return largest.n > largest.m &&
                   largest.m > int64_t{shape.m} * shape.clusterM
               ? tallestBand
               : 1;
  // Otherwise those that do should form a square. A band can be taller while
  // its rows stay in L2.
  int64_t height = std::max<int64_t>(
      std::llround(std::sqrt(target.computeUnits * shape.m * shape.n)),
      target.cacheBytes * residentPercent / 100 /
          (largest.k * getByteSize(product.type)));
  // Where the columns are few, all of them already run together.
  if (largest.n <= height / 2 && largest.m > largest.n)
    return 1;
  return roundDown(height / shape.m / shape.clusterM, 1, tallestBand);
}

void Lister::complete(const Shape &shape, bool repacksUnaligned) {
  auto repacks = [&](const BulkOperand &operand) {
    return !operand.view || (repacksUnaligned && operand.isUnaligned);
  };
  auto get = [&](int stages, int band, int splits) {
    return WarpgroupScheduleAttr::get(
        product.type.getContext(), shape.m, shape.n, shape.consumers,
        shape.teams, stages, shape.clusterM, shape.clusterN, band, splits,
        repacks(product.lhs), repacks(product.rhs), product.isSwapped);
  };
  int resident = countResidentClusters(target, shape.clusterM * shape.clusterN);
  int64_t patches =
      largest.countPatches(shape.m * shape.clusterM, shape.n * shape.clusterN);
  // Splits fill at most one wave. A second team then has nothing to do.
  int most = atMost(resident / patches, largest.k / product.getDepth() / 2);
  if (shape.teams > 1 && patches <= resident)
    return;

  for (int splits : {1, most}) {
    if (splits < 1 || isHopeless(shape, splits))
      continue;
    WarpgroupScheduleAttr bare = get(0, 1, 1);
    int stages = std::min((target.sharedBytes - getSharedBytes(bare)) /
                              getStageBytes(bare),
                          maxStages);
    search.offer(get(stages, chooseBand(shape, patches, resident), splits));
    if (most == 1)
      return;
  }
}

void Lister::list() {
  // The likeliest come first, and bound the others.
  constexpr std::array<int, 3> rows[] = {{128, 2, 1}, {128, 1, 2}, {64, 1, 1},
                                         {64, 1, 2},  {128, 1, 1}, {192, 3, 1},
                                         {256, 2, 1}};
  constexpr std::pair<int, int> clusters[] = {{1, 1}, {2, 1}, {1, 2},
                                              {2, 2}, {4, 1}, {1, 4}};
  for (auto [m, consumers, teams] : rows)
    for (auto [down, across] : clusters)
      for (int n = maxSide; n > 0; n -= atomLines) {
        int granule = std::max(getGranule(product.rhs, down),
                               product.type.isInteger() ? 16 : 1);
        // A cluster's last block needs work, and a thread room for its sums.
        bool isIdle = largest.m <= int64_t{m} * (down - 1) ||
                      largest.n <= int64_t{n} * (across - 1);
        if (isIdle || m * n / consumers / groupThreads > maxSums ||
            !isUseful(n, granule))
          continue;
        Shape shape = {m, consumers, teams, n, down, across};
        complete(shape, /*repacksUnaligned=*/false);
        if (product.lhs.isUnaligned || product.rhs.isUnaligned)
          complete(shape, /*repacksUnaligned=*/true);
      }
}

void WarpgroupGenerator::listCandidates(Search &search) const {
  if (!upright || !swapped)
    return;
  // Other generators stream such a product, whatever its layout.
  Sizes largest = Sizes::of(fusion, *upright, getLargest);
  if (std::min(largest.m, largest.n) <= maxColumns || largest.k == 0)
    return;

  // Repacked, rows that are shorter than a line would be mostly padding.
  for (const BulkOperand *operand : {&upright->lhs, &upright->rhs})
    if (int64_t row = operand->isAlongSteps
                          ? largest.k
                          : fusion.space.getSize(operand->side).max();
        !operand->view && row < upright->getDepth())
      return;

  Lister(search, fusion, target, *upright).list();
  Lister(search, fusion, target, *swapped).list();
}
