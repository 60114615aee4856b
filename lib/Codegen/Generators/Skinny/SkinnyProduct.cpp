//===- SkinnyProduct.cpp - What a skinny schedule refers to ---------------===//

#include "Generators/Skinny/SkinnyProduct.h"

#include "Cost/Model.h"
#include "Tile/MatrixProduct.h"

#include <numeric>

using namespace mlir;
using namespace tenon;

/// The bits of `value` that `mask` has, side by side.
static int gatherBits(int value, unsigned mask) {
  int gathered = 0;
  for (int weight = 1; mask != 0; mask &= mask - 1, weight *= 2)
    if ((value & mask & -mask) != 0)
      gathered += weight;
  return gathered;
}

Deal::Deal(const FragmentLayout &layout, int Cell::*side, int run) : run(run) {
  for (Cell step : layout.laneBits)
    laneMask |= step.*side;
  for (Cell step : layout.elementBits)
    elementMask |= step.*side;
}

int Deal::getLane(int coordinate) const {
  return gatherBits(coordinate, laneMask);
}

int Deal::getElement(int nth, int coordinate) const {
  return nth * countEach() + gatherBits(coordinate, elementMask);
}

int Deal::getPosition(int nth, int coordinate) const {
  int element = getElement(nth, coordinate);
  return (element / run * countLanes() + getLane(coordinate)) * run +
         element % run;
}

Deal SkinnySide::deal(const Fusion &fusion, const Target &target,
                      int tiles) const {
  Deal single(layout, &Cell::row, /*run=*/1);
  if (!lead)
    return single;
  int limit = std::gcd(tiles * single.countEach(),
                       target.vectorBytes / lead->getElementBytes());
  return {layout, &Cell::row, getAlignedWidth(fusion, *lead, axis, limit)};
}

SkinnySide SkinnySide::folded(int fold, int depth) const {
  SkinnySide side = *this;
  for (Cell &step :
       llvm::concat<Cell>(side.layout.laneBits, side.layout.elementBits))
    step = {step.row / fold, step.column + step.row % fold * depth};
  return side;
}

std::optional<SkinnyProduct> SkinnyProduct::match(const Fusion &fusion,
                                                  const Target &target) {
  SmallVector<const Reduction *> reductions = fusion.getReductions();
  if (reductions.empty() || fusion.isChained())
    return std::nullopt;
  const MatrixInstruction *instruction =
      findMatrixInstruction(fusion, *reductions.front(), target);
  if (!instruction)
    return std::nullopt;
  ProductAxes axes(fusion, *reductions.front());
  if (axes.m.empty() || axes.n.empty())
    return std::nullopt;

  auto getSize = [&](AxisId axis) { return fusion.space.getSize(axis).max(); };
  AxisId m = std::ranges::max(axes.m, {}, getSize);
  AxisId n = std::ranges::max(axes.n, {}, getSize);
  if (getSize(m) <= getSize(n))
    std::swap(m, n);
  SkinnySide rows{m, instruction->lhs}, columns{n, instruction->rhs};

  for (const Reduction *reduction : reductions) {
    if (findMatrixInstruction(fusion, *reduction, target) != instruction)
      return std::nullopt;
    NodeId large = reduction->inputs[0], small = reduction->inputs[1];
    if (fusion.nodes[large].axes[n] || fusion.nodes[small].axes[m])
      std::swap(large, small);
    if (fusion.nodes[large].axes[n] || fusion.nodes[small].axes[m])
      return std::nullopt;
    rows.factors.push_back(skipExtensions(fusion, large));
    columns.factors.push_back(skipExtensions(fusion, small));
  }
  for (SkinnySide *side : {&rows, &columns})
    side->lead = findLargestLoad(fusion, side->factors);
  return SkinnyProduct{instruction, rows, columns,
                       Stream::ofStores(fusion).parallel, axes.k};
}

SkinnyBlock::SkinnyBlock(const Fusion &fusion, const SkinnyProduct &product,
                         SkinnyScheduleAttr schedule)
    : copies(schedule.getSlices() * schedule.getFold()) {
  const MatrixInstruction &instruction = *product.instruction;
  int slices = schedule.getSlices();
  int groups = schedule.getThreads() / instruction.countLanes() / slices;
  rows = groups * schedule.getRows() * instruction.m / schedule.getFold();
  columns = schedule.getColumns() * instruction.n;
  realRows = model::atMost(fusion.space.getSize(product.rows.axis).max(), rows);
  realColumns =
      model::atMost(fusion.space.getSize(product.columns.axis).max(), columns);

  sharesColumns = fusion.space.getSize(product.rows.axis).max() > rows / groups;
  if (const Access *lead = product.rows.lead; schedule.getPeel())
    spacing =
        getAlignmentPeriod(fusion, *lead, product.rows.axis,
                           schedule.getVector() * lead->getElementBytes());

  Deal depth(instruction.lhs, &Cell::column, schedule.getVector());
  steps = slices * depth.countLanes() * depth.getRun() * schedule.getUnroll();

  storesAlongRows = llvm::find(product.parallel, product.rows.axis) >
                    llvm::find(product.parallel, product.columns.axis);
  outer = storesAlongRows ? columns : rows;
  // One vector of padding spreads the lines over the banks.
  pitch = (storesAlongRows ? rows : columns) + 4;
  sharedBytes = countSharedSums() * fusion.stages.back().countPartialBytes();
}
