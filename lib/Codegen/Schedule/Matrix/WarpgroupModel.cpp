//===- WarpgroupModel.cpp - Schedules for Hopper's pipeline ---------------===//

#include "Schedule/Cost.h"
#include "Schedule/Matrix/BulkProduct.h"
#include "Schedule/Matrix/SplitCost.h"
#include "Schedule/Matrix/WarpgroupVerify.h"
#include "Schedule/Model.h"

#include <cmath>

using namespace mlir;
using namespace tenon;
using namespace tenon::hopper;
using namespace tenon::model;

// Fitted to 140 timings of forced schedules on an H100, with a median error of
// 4%. Times are in nanoseconds.
constexpr double cycleTime = 0.57;
/// The bytes that L2 gives so many units in a nanosecond.
constexpr double cacheRate = 14000, cacheUnits = 132;
/// The bytes that one unit stores in a nanosecond.
constexpr double storeRate = 25;
/// What a unit takes to receive a line, to fetch one that does not start on a
/// sector, and to fill one that is outside its tensor.
constexpr double lineTime = 0.9, unalignedLineTime = 3.1, outsideLineTime = 7;
constexpr double copyLatency = 850;
constexpr double startLatency = 1800, consumerLatency = 160;
constexpr double clusterLatency = 500;
/// How much slower results leave if no bulk copy can address them.
constexpr double scatteredStores = 1.7;
/// The percentage of L2 that stays while the rest streams through.
constexpr int64_t residentPercent = 24;
constexpr int tallestBand = 16;

namespace {

struct Sizes {
  int64_t batch, m, n, k;
};

/// The fields of a schedule that are searched. The others follow.
struct Shape {
  int m, consumers, teams, n, clusterM, clusterN;
  bool repacksUnaligned;
};

class PipelineModel {
public:
  PipelineModel(const Fusion &fusion, const Target &target,
                const BulkProduct &product)
      : fusion(fusion), target(target), product(product),
        largest(measure(std::mem_fn(&Size::max))),
        epilogueWeight(weighEpilogue(fusion)),
        isLhsUnaligned(isUnaligned(product.lhs)),
        isRhsUnaligned(isUnaligned(product.rhs)) {}

  std::optional<Proposal> propose() const;
  double time(WarpgroupScheduleAttr s, Pick pick) const {
    return time(s, measure(pick));
  }

private:
  Sizes measure(Pick pick) const;
  bool isUnaligned(const BulkOperand &operand) const;
  SmallVector<Shape, 0> listShapes() const;
  /// The schedules of `shape`: whole, and split to fill one wave.
  SmallVector<WarpgroupScheduleAttr, 2> complete(const Shape &shape) const;

  Size countLhsLines(WarpgroupScheduleAttr s) const {
    return countLoadedLines(fusion, product.lhs, s.getM(), s.getClusterN());
  }
  Size countRhsLines(WarpgroupScheduleAttr s) const {
    return countLoadedLines(fusion, product.rhs, s.getN(), s.getClusterM());
  }
  double timeSlab(WarpgroupScheduleAttr s, int64_t blocks) const;
  double timeEdge(WarpgroupScheduleAttr s) const;
  double timeEpilogue(WarpgroupScheduleAttr s) const;
  double timeRepacking(WarpgroupScheduleAttr s, const Sizes &sizes) const;
  double timeMemory(const Sizes &sizes) const;
  double time(WarpgroupScheduleAttr s, const Sizes &sizes) const;

  const Fusion &fusion;
  const Target &target;
  const BulkProduct &product;
  Sizes largest;
  int epilogueWeight;
  bool isLhsUnaligned, isRhsUnaligned;
};

} // namespace

Sizes PipelineModel::measure(Pick pick) const {
  auto of = [&](ArrayRef<AxisId> group) {
    return pick(fusion.space.getSize(group));
  };
  const ProductAxes &axes = product.axes;
  return {of(axes.batch), of(axes.m), of(axes.n), of(axes.k)};
}

bool PipelineModel::isUnaligned(const BulkOperand &operand) const {
  if (!operand.view)
    return false;
  // Of a `?`, no divisor above 16 is known.
  int elements = std::min(sectorBytes / getByteSize(product.type), 16);
  return !fusion.space
              .getStride(operand.view->access->offset,
                         operand.view->down.back())
              .value_or(0)
              .isMultipleOf(elements);
}

static int64_t countPatches(const Sizes &sizes, WarpgroupScheduleAttr s) {
  int64_t down = ceilDiv(sizes.m, int64_t{s.getM()} * s.getClusterM());
  int64_t across = ceilDiv(sizes.n, int64_t{s.getN()} * s.getClusterN());
  return llvm::SaturatingMultiply<uint32_t>(
      sizes.batch, llvm::SaturatingMultiply<uint32_t>(down, across));
}

SmallVector<Shape, 0> PipelineModel::listShapes() const {
  constexpr std::array<int, 3> rows[] = {{64, 1, 1},  {64, 1, 2},  {128, 1, 1},
                                         {128, 2, 1}, {128, 1, 2}, {192, 3, 1},
                                         {256, 2, 1}};
  constexpr std::pair<int, int> clusters[] = {{1, 1}, {2, 1}, {1, 2}};
  SmallVector<Shape, 0> shapes;
  for (auto [m, consumers, teams] : rows)
    for (int n : {16, 32, 64, 96, 128, 160, 192, 256})
      for (auto [down, across] : clusters) {
        shapes.push_back({m, consumers, teams, n, down, across, false});
        if (isLhsUnaligned || isRhsUnaligned)
          shapes.push_back({m, consumers, teams, n, down, across, true});
      }
  return shapes;
}

SmallVector<WarpgroupScheduleAttr, 2>
PipelineModel::complete(const Shape &shape) const {
  auto get = [&](int stages, int band, int splits) {
    return WarpgroupScheduleAttr::get(
        product.type.getContext(), shape.m, shape.n, shape.consumers,
        shape.teams, stages, shape.clusterM, shape.clusterN, band, splits,
        !product.lhs.view || (shape.repacksUnaligned && isLhsUnaligned),
        !product.rhs.view || (shape.repacksUnaligned && isRhsUnaligned));
  };
  WarpgroupScheduleAttr bare = get(0, 1, 1);
  int stages = std::min((target.sharedBytes - getSharedBytes(bare)) /
                            getStageBytes(bare),
                        maxStages);
  int cluster = shape.clusterM * shape.clusterN;
  int resident = countResidentClusters(target, cluster);
  int64_t patches = countPatches(largest, bare);

  // The tiles that run together should form a square. A band can be taller
  // while its rows stay in L2.
  int64_t height = std::max<int64_t>(
      std::llround(std::sqrt(target.computeUnits * shape.m * shape.n)),
      target.cacheBytes * residentPercent / 100 /
          (largest.k * getByteSize(product.type)));
  int band = roundDown(height / shape.m / shape.clusterM, 1, tallestBand);
  // If they are all, those that share the larger operand should be neighbours.
  // Far apart, they are up to half again as slow to get it from memory.
  if (patches / largest.batch <= resident)
    band =
        largest.n > largest.m && largest.m > int64_t{shape.m} * shape.clusterM
            ? tallestBand
            : 1;

  // Splits stream from memory, where waiting for a neighbour is all loss.
  int splits = atMost(resident / patches, largest.k / product.getDepth() / 2);
  if (splits <= 1 || cluster > 1)
    return {get(stages, band, 1)};
  return {get(stages, band, 1), get(stages, band, splits)};
}

double PipelineModel::timeSlab(WarpgroupScheduleAttr s, int64_t blocks) const {
  double m = s.getM(), n = s.getN();
  double multiplying = m * n / 32 * cycleTime;
  // Each instruction reads both its operands, at a line in a cycle.
  double reading = m / groupRows * (groupRows + n) * cycleTime;

  auto lhs = static_cast<double>(countLhsLines(s).max());
  auto rhs = static_cast<double>(countRhsLines(s).max());
  double ownLhs = lhs / s.getClusterN(), ownRhs = rhs / s.getClusterM();
  double fetching = (ownLhs + ownRhs) * lineBytes *
                    static_cast<double>(blocks) /
                    (cacheRate * target.computeUnits / cacheUnits);
  auto timeLine = [](bool isUnaligned, bool isRepacked) {
    return isUnaligned && !isRepacked ? unalignedLineTime : 0;
  };
  double receiving =
      std::max((lhs + rhs) * lineTime,
               ownLhs * timeLine(isLhsUnaligned, s.getRepackM()) +
                   ownRhs * timeLine(isRhsUnaligned, s.getRepackN()));

  // Consumers that share a slab drift apart, and hold on to a second stage.
  double loading = s.getStages() - (s.getConsumers() > 1 ? 1.3 : 1);
  // The chip runs at its power limit, so each line that it moves costs clock.
  constexpr double linePenalty = 0.24;
  return overlap(10, {multiplying, reading, fetching, receiving,
                      copyLatency / loading}) +
         (m + n) * linePenalty;
}

/// What a slab of the last tile takes to fill its lines past the edges.
double PipelineModel::timeEdge(WarpgroupScheduleAttr s) const {
  auto countOutside = [](const Size &lines, int64_t size, int extent) {
    return lines.isConstant()
               ? std::max<int64_t>(lines.max() - 1 - (size - 1) % extent, 0)
               : 0;
  };
  // The last tile down is loaded from higher up, if there are rows above it.
  // Of a range of rows, the fewest count if some tile would then fit them.
  int64_t rows = largest.m <= groupRows
                     ? largest.m
                     : fusion.space.getSize(product.axes.m).min();
  int64_t below = rows < s.getM()
                      ? countOutside(countLhsLines(s), rows, s.getM())
                      : (warpRows - rows % warpRows) % warpRows;
  return outsideLineTime *
         static_cast<double>(
             below + countOutside(countRhsLines(s), largest.n, s.getN()));
}

double PipelineModel::timeEpilogue(WarpgroupScheduleAttr s) const {
  // A warp alone on its scheduler issues an instruction every other cycle, and
  // results that cannot be stored in vectors take several each.
  constexpr double latency = 220;
  const Access &store = fusion.stores.front().access;
  int width = getAlignedWidth(fusion, store, product.axes.n.back(), 4);
  int storing = product.storesInBulk(s) ? 3 : 4 + 16 / width;
  int sums = s.getM() * s.getN() / s.getConsumers() / groupThreads;
  // With no register to spare, long chains of arithmetic run one at a time.
  bool isCramped = sums + 2 * otherRegisters > getConsumerRegisters(s);
  double computing = epilogueWeight * (isCramped ? 1.6 : 1);
  return latency + (computing + storing) * sums *
                       std::max(s.getConsumers(), 2) * cycleTime;
}

double PipelineModel::timeRepacking(WarpgroupScheduleAttr s,
                                    const Sizes &sizes) const {
  int64_t sides =
      (s.getRepackM() ? sizes.m : 0) + (s.getRepackN() ? sizes.n : 0);
  if (sides == 0)
    return 0;
  double bytes = static_cast<double>(sides * sizes.k) *
                 static_cast<double>(sizes.batch) * getByteSize(product.type);
  return target.speed.launchNanoseconds +
         2 * bytes / (target.speed.gigabytesPerSecond * memoryEfficiency);
}

double PipelineModel::timeMemory(const Sizes &sizes) const {
  double operands = static_cast<double>((sizes.m + sizes.n) * sizes.k) *
                    getByteSize(product.type);
  double results = static_cast<double>(sizes.m * sizes.n) *
                   fusion.stores.front().access.getElementBytes();
  if (!product.result)
    results *= scatteredStores;
  return static_cast<double>(sizes.batch) * (operands + results) /
         (target.speed.gigabytesPerSecond * memoryEfficiency);
}

double PipelineModel::time(WarpgroupScheduleAttr s, const Sizes &sizes) const {
  int cluster = s.getClusterM() * s.getClusterN();
  int64_t patches = s.getSplits() * countPatches(sizes, s);
  int64_t waves = ceilDiv(patches, countResidentClusters(target, cluster));
  int64_t slabs = ceilDiv(sizes.k, int64_t{product.getDepth()} * s.getSplits());

  // Blocks ask for their first slabs in step, and L2 serves them as one.
  int64_t inStep = std::min<int64_t>(s.getStages(), slabs * waves);
  int64_t blocks = ceilDiv(patches, waves) * cluster;
  double slab = timeSlab(s, blocks);
  double headStart = static_cast<double>(inStep) * (slab - timeSlab(s, 0));

  double loop = static_cast<double>(slabs) * slab, epilogue = timeEpilogue(s);
  // An epilogue beside another team's products still slows them.
  double period =
      std::max(loop + epilogue / 4, (loop + epilogue) / s.getTeams());
  double computing =
      loop + epilogue + static_cast<double>(waves - 1) * period - headStart;
  computing =
      std::max(computing, static_cast<double>(slabs) * timeEdge(s) + epilogue);
  // Nothing hides the way out of a unit's last tile.
  int tileBytes =
      s.getM() * s.getN() * fusion.stores.front().access.getElementBytes();
  computing += std::max(tileBytes / storeRate - epilogue, 0.0);
  return startLatency + s.getConsumers() * s.getTeams() * consumerLatency +
         (cluster > 1 ? clusterLatency : 0) +
         overlap(3, {computing, timeMemory(sizes)}) + timeRepacking(s, sizes) +
         estimateSplitNanoseconds(fusion, target, s.getSplits());
}

std::optional<Proposal> PipelineModel::propose() const {
  // Other generators stream such a product, whatever its layout.
  if (std::min(largest.m, largest.n) <= maxColumns)
    return std::nullopt;

  // Repacked, rows that are shorter than a line would be mostly padding.
  for (const BulkOperand *operand : {&product.lhs, &product.rhs})
    if (int64_t row = operand->isAlongSteps
                          ? largest.k
                          : fusion.space.getSize(operand->side).max();
        !operand->view && row < product.getDepth())
      return std::nullopt;

  // The waves must suit a `?` at the top of its range, which is the likeliest,
  // and in the middle.
  Sizes typical = measure(getTypical);
  Verifier check(fusion, target);
  SmallVector<std::pair<double, WarpgroupScheduleAttr>, 0> scored;
  for (const Shape &shape : listShapes())
    for (WarpgroupScheduleAttr schedule : complete(shape))
      if (verifyWarpgroup(check, product, schedule))
        scored.emplace_back(time(schedule, largest) * time(schedule, typical),
                            schedule);
  if (scored.empty())
    return std::nullopt;
  WarpgroupScheduleAttr best =
      llvm::min_element(scored, llvm::less_first())->second;
  return Proposal{best, time(best, typical)};
}

std::optional<Proposal> tenon::proposeWarpgroup(const Fusion &fusion,
                                                const Target &target) {
  if (!target.hasWarpgroups)
    return std::nullopt;
  std::optional<BulkProduct> product = BulkProduct::match(fusion, target);
  if (!product)
    return std::nullopt;
  return PipelineModel(fusion, target, *product).propose();
}

double tenon::timeProduct(const Fusion &fusion, const Target &target,
                          WarpgroupScheduleAttr schedule, Pick pick) {
  BulkProduct product = BulkProduct::match(fusion, target).value();
  return PipelineModel(fusion, target, product).time(schedule, pick);
}
