//===- SkinnyProduct.cpp - What a skinny schedule refers to ---------------===//

#include "Generators/Skinny/SkinnyProduct.h"

#include "Cost/Model.h"
#include "Fusion/Decoding.h"
#include "Generators/Skinny/Staging.h"

#include <numeric>

using namespace mlir;
using namespace tenon;

Deal SkinnySide::deal(const Fusion &fusion, const Target &target,
                      int tiles) const {
  Deal single(layout, &Cell::row);
  if (!lead)
    return single;
  int limit = tiles * single.countEach();
  // A word that holds several rows belongs to one lane.
  if (isDecoded && !isAlongSteps && !isContiguous(fusion, *lead, axis))
    return {layout, &Cell::row, getPackedWidth(fusion, *lead, axis, limit)};
  limit = std::gcd(limit, target.vectorBytes / lead->getElementBytes());
  return {layout, &Cell::row, getAlignedWidth(fusion, *lead, axis, limit)};
}

/// Each `fold` neighbouring rows of an instruction are one longer row. With
/// `half`, its lower rows repeat the upper ones.
SkinnySide SkinnyProduct::getRows(SkinnyScheduleAttr schedule) const {
  int fold = schedule.getFold();
  int height = instruction.m / (schedule.getHalf() ? 2 : 1);
  SkinnySide side = rows;
  side.layout = transform(rows.layout, [&](Cell step) {
    return Cell{step.row % height / fold,
                step.column + step.row % fold * instruction.k};
  });
  return side;
}

std::optional<SkinnyProduct> SkinnyProduct::match(const Fusion &fusion,
                                                  const Fusion &piece,
                                                  const Target &target) {
  if (!hasMatrixProducts(fusion) && !hasDecodedProducts(fusion) &&
      !Chunks::apply(fusion))
    return std::nullopt;
  const Reduction &first = *fusion.getReductions().front();
  if (!first.isContraction())
    return std::nullopt;
  ProductAxes axes(fusion, first);
  Axes parallel = Stream::ofStores(fusion).parallel;
  if (axes.m.empty() && axes.n.empty())
    return std::nullopt;
  for (Axes *side : {&axes.m, &axes.n})
    if (side->empty()) {
      side->push_back(fusion.space.getUnitAxis());
      parallel.insert(parallel.begin(), side->front());
    }
  auto getSize = [&](AxisId axis) { return fusion.space.getSize(axis).max(); };
  for (Axes *side : {&axes.m, &axes.n}) {
    AxisId longest = std::ranges::max(*side, {}, getSize);
    llvm::erase(*side, longest);
    axes.batch.append(std::exchange(*side, {longest}));
  }
  if (getSize(axes.m.front()) <= getSize(axes.n.front()))
    std::swap(axes.m, axes.n);

  std::optional<Product> product = Product::match(piece, target, axes);
  if (!product || product->isScaled())
    return std::nullopt;
  return SkinnyProduct{
      *product,
      {product->factors[0], axes.m.front(), product->getLayout(0),
       product->factors[0].isDecoded || product->chunks.has_value()},
      {product->factors[1], axes.n.front(), product->getLayout(1)},
      parallel};
}

SkinnyBlock::SkinnyBlock(const Fusion &fusion, const SkinnyProduct &product,
                         SkinnyScheduleAttr schedule)
    : copies(schedule.getSlices() * schedule.getFold()) {
  const MatrixInstruction &instruction = product.instruction;
  int slices = schedule.getSlices();
  int groups = schedule.getThreads() / instruction.countLanes() / slices;
  rows = groups * schedule.getRows() * instruction.m / schedule.getFold() /
         (schedule.getHalf() ? 2 : 1);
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
  sharedBytes = sumBytes =
      countSharedSums() * product.fusion.stages.back().countPartialBytes();
  if (schedule.getStage())
    sharedBytes += Staging::countBytes(product);
}
