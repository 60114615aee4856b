//===- SkinnyModel.cpp - Schedules for the Skinny generator ---------------===//
//
// The kernel is as slow as the worst of its limits: memory; the busiest unit's
// share of L2; its loads and matrix instructions; the rounds of loads that
// wait for each other; and the rate at which blocks start. Nothing hides the
// time that a subgroup takes to issue its loads, or that a block takes to add
// up its slices.
//
//===----------------------------------------------------------------------===//

#include "Schedule/Cost.h"
#include "Schedule/Matrix/SkinnyProduct.h"
#include "Schedule/Matrix/SplitCost.h"
#include "Schedule/Model.h"

#include <cmath>

using namespace mlir;
using namespace tenon;
using namespace tenon::model;

namespace {

/// Fitted to an H100. Rates are for one unit, and times in nanoseconds.
namespace fitted {
constexpr double launch = 1100, round = 570, l2BytesPerNanosecond = 72;
constexpr double dispatch = 0.76;
/// For each round of a block that runs on after the others have ended.
constexpr double lateRound = 220;
/// The rate at which a wave's last block adds up its slices.
constexpr double sharedBytesPerNanosecond = 48;
/// What a subgroup waits for each line that its loads look up in L1, and what
/// each load takes of its unit.
constexpr double line = 1.3, load = 1.7;
/// The same two for an instruction's worth of scalars at the ends of rows.
constexpr double endDelay = 110, endLoads = 17;
/// What each word of the last round takes to multiply.
constexpr double word = 0.46;
/// What an output takes of its unit, and of the thread that stores it.
constexpr double output = 0.048, outputDelay = 10;
/// Streamed loads beat the usual rate of memory, but lose each time that their
/// pieces of a line halve.
constexpr double streaming = 0.94, halving = 0.071;
/// What a block's piece of a step costs more, if it starts inside a sector.
constexpr double straddledBytes = 20;
/// A split costs less than it does in tiles, whose pipelines it shortens.
constexpr double splitSaving = 360;
/// How much of the small operand L1 keeps, beside a streamed large one.
constexpr double cachedBytes = 160e3;
/// Limits that are close to each other do not quite overlap.
constexpr double norm = 3.3;
} // namespace fitted

constexpr int maxRegisters = 168;

/// The sizes of one launch.
struct Shape {
  double batch, rows, columns, length;
};

/// A subgroup's loads of one side, in one round.
struct Loads {
  int count = 0;
  int lines = 0;      ///< That they look up in L1.
  int registers = 0;  ///< That they fill, in each lane.
  int pieceBytes = 1; ///< That one of them takes from one place.
};

class SkinnyModel {
public:
  SkinnyModel(const Fusion &fusion, const Target &target,
              const SkinnyProduct &product);

  std::optional<Proposal> propose();
  double time(SkinnyScheduleAttr s, Pick pick) const {
    return estimate(s, getShape(pick));
  }

private:
  Shape getShape(Pick pick) const;
  /// The bytes that the factors of `side` load for one row and one step.
  int countBytes(const SkinnySide &side) const;
  bool runsAlongK(const SkinnySide &side) const {
    return side.lead &&
           isContiguous(fusion, *side.lead, product.reduced.back());
  }

  void considerBlocks(int vector, bool peel);
  void considerSplits(function_ref<SkinnyScheduleAttr(int)> withSplits);
  void consider(SkinnyScheduleAttr s);

  Loads getLoads(SkinnyScheduleAttr s, const SkinnySide &side) const;
  int countRegisters(SkinnyScheduleAttr s) const;
  int countResident(SkinnyScheduleAttr s, const SkinnyBlock &block) const;
  double countTiles(const SkinnyBlock &block, const Shape &shape) const;
  double estimateMemory(const Shape &shape) const;
  double getSlowdown(SkinnyScheduleAttr s, const SkinnyBlock &block,
                     const Loads &large, const Shape &shape) const;
  double estimate(SkinnyScheduleAttr s, const Shape &shape) const;

  const Fusion &fusion;
  const Target &target;
  const SkinnyProduct &product;
  const MatrixInstruction &instruction;
  Shape middle, top;
  int contractions, rowBytes, columnBytes;
  SkinnyScheduleAttr best;
  double bestScore = 0;
};

} // namespace

/// A size whose factor is large is likely to be rounder still.
static int64_t getMiddle(const Size &size) {
  int64_t round = size.max() / 4 * 3;
  return size.isMultipleOf(16) && round >= size.min() ? round
                                                      : getTypical(size);
}

SkinnyModel::SkinnyModel(const Fusion &fusion, const Target &target,
                         const SkinnyProduct &product)
    : fusion(fusion), target(target), product(product),
      instruction(*product.instruction), middle(getShape(getMiddle)),
      top(getShape(std::mem_fn(&Size::max))),
      contractions(static_cast<int>(product.rows.factors.size())),
      rowBytes(countBytes(product.rows)),
      columnBytes(countBytes(product.columns)) {}

Shape SkinnyModel::getShape(Pick pick) const {
  auto get = [&](ArrayRef<AxisId> axes) {
    return static_cast<double>(pick(fusion.space.getSize(axes)));
  };
  Axes batch = product.parallel;
  llvm::erase(batch, product.rows.axis);
  llvm::erase(batch, product.columns.axis);
  return {get(batch), get(product.rows.axis), get(product.columns.axis),
          get(product.reduced)};
}

int SkinnyModel::countBytes(const SkinnySide &side) const {
  int bytes = 0;
  for (NodeId id : fusion.getLoads(side.factors))
    if (const Node &load = fusion.nodes[id];
        load.axes[side.axis] && load.axes[product.reduced.back()])
      bytes += load.access.getElementBytes();
  return bytes;
}

//===----------------------------------------------------------------------===//
// The time of a schedule
//===----------------------------------------------------------------------===//

Loads SkinnyModel::getLoads(SkinnyScheduleAttr s,
                            const SkinnySide &side) const {
  if (!side.lead)
    return {};
  bool isLarge = &side == &product.rows;
  int fold = isLarge ? s.getFold() : 1;
  int tiles = isLarge ? s.getRows() : s.getColumns();
  SkinnySide folded = side.folded(fold, instruction.k);
  Deal across = folded.deal(fusion, target, tiles);
  Deal depth(folded.layout, &Cell::column, s.getVector());
  int elementBytes = side.lead->getElementBytes();

  // A load looks up a line for each row or step that its lanes span, and again
  // for each part of the lanes that a wide load is issued in.
  int loadBytes = elementBytes, pieceBytes = elementBytes;
  int lines = target.subgroupSize;
  if (isContiguous(fusion, *side.lead, side.axis)) {
    loadBytes *= across.getRun();
    pieceBytes = loadBytes * across.countLanes();
    lines = depth.countLanes() * std::max(loadBytes / 4, 1);
  } else if (runsAlongK(side)) {
    int widest = std::min(s.getVector(), target.vectorBytes / elementBytes);
    if (!s.getPeel())
      loadBytes *=
          getAlignedWidth(fusion, *side.lead, product.reduced.back(), widest);
    else if (isLarge)
      loadBytes *= widest;
    pieceBytes = loadBytes * depth.countLanes();
    lines = atMost(fusion.space.getSize(side.axis).max(), across.countLanes());
  }
  int bytes = (isLarge ? rowBytes : columnBytes) * tiles * across.countEach() *
              s.getVector() * s.getUnroll() / fold;
  int count = bytes / loadBytes;
  return {count, count * lines, std::max(bytes / 4, count), pieceBytes};
}

int SkinnyModel::countRegisters(SkinnyScheduleAttr s) const {
  // Fitted to what ptxas needs.
  int addresses = 14 * s.getFold() + 4 * s.getRows() + 6 * s.getColumns() - 4;
  int sums = contractions * s.getFold() * s.getRows() * s.getColumns() *
             instruction.sum.size();
  return static_cast<int>(
      llvm::alignTo(addresses + sums + getLoads(s, product.rows).registers +
                        getLoads(s, product.columns).registers,
                    8));
}

int SkinnyModel::countResident(SkinnyScheduleAttr s,
                               const SkinnyBlock &block) const {
  return std::min({target.threadsPerUnit / s.getThreads(),
                   registersPerUnit / (countRegisters(s) * s.getThreads()),
                   target.sharedBytes / block.sharedBytes});
}

double SkinnyModel::countTiles(const SkinnyBlock &block,
                               const Shape &shape) const {
  return shape.batch * block.spacing *
         std::ceil(shape.rows / block.rows / block.spacing) *
         std::ceil(shape.columns / block.columns);
}

double SkinnyModel::estimateMemory(const Shape &shape) const {
  double read =
      shape.length * (shape.rows * rowBytes + shape.columns * columnBytes);
  double written = shape.rows * shape.columns *
                   fusion.stores.front().access.getElementBytes();
  return shape.batch * (read + written) /
         (memoryEfficiency * target.speed.gigabytesPerSecond);
}

/// Of memory, by the pieces in which the large operand is read.
double SkinnyModel::getSlowdown(SkinnyScheduleAttr s, const SkinnyBlock &block,
                                const Loads &large, const Shape &shape) const {
  if (s.getStream())
    return fitted::streaming +
           fitted::halving *
               std::log2(std::max(target.cacheLineBytes / large.pieceBytes, 1));
  const Access *lead = product.rows.lead;
  bool straddles = lead && shape.rows > block.rows &&
                   isContiguous(fusion, *lead, product.rows.axis) &&
                   getAlignedWidth(fusion, *lead, product.rows.axis, 4) < 4;
  return 1 + (straddles ? fitted::straddledBytes / (block.rows * rowBytes) : 0);
}

double SkinnyModel::estimate(SkinnyScheduleAttr s, const Shape &shape) const {
  SkinnyBlock block(fusion, product, s);
  Loads large = getLoads(s, product.rows), small = getLoads(s, product.columns);
  double chunks = std::ceil(shape.length / block.steps);
  double rounds = std::ceil(chunks / s.getSplits());
  double steps = std::min(rounds * block.steps, shape.length);
  // These are the busiest unit's.
  double blocks = std::ceil(countTiles(block, shape) *
                            std::ceil(chunks / rounds) / target.computeUnits);
  double waves = std::ceil(blocks / countResident(s, block));

  double smallBytes = steps * block.realColumns * columnBytes;
  bool isCached = s.getStream() && shape.batch == 1 && s.getSplits() == 1 &&
                  smallBytes <= fitted::cachedBytes;
  double flops = 2 * blocks * rounds * block.steps * block.rows * s.getFold() *
                 block.columns * contractions;
  double subgroups = blocks * s.getThreads() / target.subgroupSize;
  int ends = s.getPeel() ? 2 * s.getRows() + s.getColumns() : 0;
  int outputs = block.rows * block.realColumns;
  double limited = overlap(
      fitted::norm,
      {estimateMemory(shape) * getSlowdown(s, block, large, shape),
       (blocks * steps * block.realRows * rowBytes +
        smallBytes * (isCached ? 1 : blocks)) /
           fitted::l2BytesPerNanosecond,
       subgroups * (rounds * (large.count + small.count) * fitted::load +
                    ends * fitted::endLoads) +
           blocks * outputs * fitted::output,
       // Fed from registers, a matrix unit reaches half of its rate.
       2 * flops * target.computeUnits / target.speed.matrixGigaflops,
       waves * rounds * fitted::round,
       blocks * target.computeUnits * fitted::dispatch});
  return fitted::launch + limited +
         rounds * (large.lines + small.lines) * fitted::line +
         large.registers * fitted::word + ends * fitted::endDelay +
         fitted::outputDelay * outputs / s.getThreads() +
         (waves > 1 ? rounds * fitted::lateRound : 0) +
         waves * block.sharedBytes / fitted::sharedBytesPerNanosecond +
         std::max(estimateSplitNanoseconds(fusion, target, s.getSplits()) -
                      fitted::splitSaving,
                  0.0);
}

//===----------------------------------------------------------------------===//
// The search
//===----------------------------------------------------------------------===//

void SkinnyModel::consider(SkinnyScheduleAttr s) {
  // The commonest sizes are powers of two, at the top of their ranges. The rows
  // also vary in between, which decides how the last wave is filled.
  double score = estimate(s, middle) * estimate(s, top);
  Shape between = top;
  between.rows = (middle.rows + top.rows) / 2;
  score *= estimate(s, between);
  if (!best || score < bestScore)
    std::tie(best, bestScore) = std::pair(s, score);
}

void SkinnyModel::considerSplits(
    function_ref<SkinnyScheduleAttr(int)> withSplits) {
  SkinnyScheduleAttr whole = withSplits(1);
  Verifier check(fusion, target);
  if (!verifySkinny(check, product, whole) ||
      countRegisters(whole) >
          std::min(maxRegisters, registersPerUnit / whole.getThreads()))
    return;
  // Small blocks end together, so subgroups take different rows only where the
  // reduced axes are too short for more slices, or the blocks are many.
  SkinnyBlock block(fusion, product, whole);
  if (whole.getSlices() * target.subgroupSize < whole.getThreads() &&
      2 * block.steps < top.length &&
      (whole.getThreads() > 128 ||
       countTiles(block, top) < 4 * target.computeUnits))
    return;
  consider(whole);

  // Splits fill at most one wave, which bounds their partial sums.
  int perUnit = std::min(countResident(whole, block), 4);
  double most = std::min(perUnit * target.computeUnits / countTiles(block, top),
                         std::ceil(top.length / block.steps));
  for (int splits = 2; splits <= most && whole.getFold() == 1; splits *= 2)
    consider(withSplits(splits));
}

void SkinnyModel::considerBlocks(int vector, bool peel) {
  MLIRContext *context = fusion.stores.front().access.tensor.getContext();
  int columns = static_cast<int>(std::ceil(top.columns / instruction.n));
  Deal depth(instruction.lhs, &Cell::column, vector);
  int least = std::max(depth.countEach() / vector, 1);
  // A streamed load has L2 fetch two lines, which must both be of use.
  bool stream = runsAlongK(product.rows) &&
                fusion.space.getSize(product.reduced.back()).max() *
                        product.rows.lead->getElementBytes() >=
                    int64_t{2} * target.cacheLineBytes;

  // A subgroup then takes whole lines of its rows, if it has the registers.
  SmallVector<int> unrolls = {2 * least, 4 * least};
  if (!stream || peel || columns > 2)
    unrolls.push_back(least);

  // A fold pays by whole lines and smaller blocks, and costs more sums.
  // Converted bytes leave no registers for those.
  bool canFold =
      stream && !peel &&
      product.rows.lead->getElementBytes() == getBytes(instruction.operand);

  for (int threads : {128, 256, 512})
    for (int slices = threads / target.subgroupSize; slices >= 1; slices /= 2)
      for (int rows : {1, 2, 4})
        for (int unroll : unrolls)
          for (int fold = 1; fold <= (canFold && rows == 1 ? 2 : 1); ++fold)
            considerSplits([&](int splits) {
              return SkinnyScheduleAttr::get(context, threads, slices, rows,
                                             columns, vector, unroll * fold,
                                             fold, peel, stream, splits,
                                             /*occupancy=*/1);
            });
}

std::optional<Proposal> SkinnyModel::propose() {
  constexpr int widest = 64;
  if (top.columns > widest || top.batch * top.columns * top.length == 0)
    return std::nullopt;

  // The vectors are those of the larger operand that runs along k.
  const SkinnySide &side =
      runsAlongK(product.rows) ? product.rows : product.columns;
  if (runsAlongK(side)) {
    int full = target.vectorBytes / side.lead->getElementBytes();
    int aligned =
        getAlignedWidth(fusion, *side.lead, product.reduced.back(), full);
    considerBlocks(aligned, /*peel=*/false);
    if (aligned < full)
      considerBlocks(full, /*peel=*/true);
  } else {
    considerBlocks(/*vector=*/1, /*peel=*/false);
  }
  if (!best)
    return std::nullopt;

  // Wide products side by side come close to memory's time in tiles, as
  // separate kernels.
  double nanoseconds = estimate(best, middle), memory = estimateMemory(middle);
  double launch = target.speed.launchNanoseconds;
  if (contractions > 1 && top.columns > 2 * maxColumns &&
      nanoseconds > 1.1 * memory + 3 * contractions * launch)
    return std::nullopt;
  return Proposal{best, time(best, getTypical)};
}

std::optional<Proposal> tenon::proposeSkinny(const Fusion &fusion,
                                             const Target &target) {
  std::optional<SkinnyProduct> product = SkinnyProduct::match(fusion, target);
  if (!product)
    return std::nullopt;
  return SkinnyModel(fusion, target, *product).propose();
}
