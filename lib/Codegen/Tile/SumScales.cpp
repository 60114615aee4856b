//===- SumScales.cpp - From partial sums to totals ------------------------===//

#include "Tile/SumScales.h"

#include <set>

using namespace mlir;
using namespace tenon;

SumScales::SumScales(Evaluator &values, const Product &product, Point batch,
                     PerSide<int> extent, Place first, ArrayRef<Sum> sums)
    : values(values), product(product), batch(std::move(batch)), first(first) {
  PerSide<int> runs = {product.getScaleRun(0, extent[0]),
                       product.getScaleRun(1, extent[1])};
  for (auto [cell, contraction] : sums) {
    Indices &own = scalesOfSums.emplace_back();
    for (auto [side, offset] : {std::pair(0, cell.row), {1, cell.column}})
      if (std::optional<NodeId> scale =
              product.factors[side].scales[contraction]) {
        Load load = {*scale, side, offset / runs[side] * runs[side]};
        own.push_back(loads.insert({load, loads.size()}).first->second);
      }
  }
  std::set<Indices> pairs(scalesOfSums.begin(), scalesOfSums.end());
  multipliesPairs = product.chunks || pairs.size() <= 2 * loads.size();
}

Values SumScales::load(const Span &steps, Int offset) const {
  Values scales;
  for (auto [scale, side, distance] : llvm::make_first_range(loads)) {
    Point point = steps.locate(values, batch, offset);
    point =
        values.locateClamped(point, product.factors[side].axes,
                             (side == 0 ? first.row : first.column) + distance);
    scales.push_back(values.at(scale, point));
  }
  return scales;
}

Value SumScales::add(size_t nth, ValueRange scales, Value partial,
                     Value total) const {
  KernelBuilder &k = values.getBuilder();
  if (isa<VectorType>(total.getType())) {
    Values totals = k.toElements(total);
    for (auto [sum, part] : llvm::zip_equal(totals, k.toElements(partial)))
      sum = add(nth++, scales, part, sum);
    return k.toVector(totals);
  }
  const Indices &own = scalesOfSums[nth];
  if (own.empty())
    return arith::AddFOp::create(k, total, partial);
  Value scale = scales[own.front()];
  if (own.size() > 1) {
    Value &first = multipliesPairs ? scale : partial;
    first = arith::MulFOp::create(k, first, scales[own.back()]);
  }
  return LLVM::FMAOp::create(k, partial, scale, total);
}
