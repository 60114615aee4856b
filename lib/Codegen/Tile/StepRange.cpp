//===- StepRange.cpp - Steps that a matrix's sums leave out ---------------===//

#include "Tile/StepRange.h"

#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace tenon;
using enum arith::CmpIPredicate;

static AxisSet toSet(ArrayRef<AxisId> axes) {
  AxisSet set;
  for (AxisId axis : axes)
    set.set(axis);
  return set;
}

/// The condition of `factor`, if that selects between a value and zero.
static std::optional<NodeId> findMask(const Fusion &fusion, NodeId factor) {
  const Node &node = fusion.nodes[factor];
  if (!getComputation<arith::SelectOp>(node))
    return std::nullopt;
  Value other = fusion.nodes[node.operands[2]].value;
  if (!matchPattern(other, m_Zero()) && !matchPattern(other, m_AnyZeroFloat()))
    return std::nullopt;
  return node.operands[0];
}

/// What `test` compares the step with, if that is the same in a whole matrix.
static std::optional<NodeId> findBound(const Product &product, NodeId test,
                                       arith::CmpIPredicate predicate) {
  const Fusion &fusion = product.fusion;
  const Node &node = fusion.nodes[test];
  auto comparison = getComputation<arith::CmpIOp>(node);
  if (!comparison || comparison.getPredicate() != predicate ||
      !isPosition(fusion, node.operands[0], product.steps) ||
      (fusion.nodes[node.operands[1]].axes & ~toSet(product.batch)).any())
    return std::nullopt;
  return node.operands[1];
}

std::optional<StepRange> tenon::findRange(const Product &product) {
  const Fusion &fusion = product.fusion;
  if (product.countContractions() > 1 || product.isScaled() || fusion.prelude)
    return std::nullopt;
  std::optional<NodeId> mask = findMask(fusion, product.factors[0].getNode());
  if (!mask || mask != findMask(fusion, product.factors[1].getNode()) ||
      !getComputation<arith::AndIOp>(fusion.nodes[*mask]))
    return std::nullopt;
  ArrayRef<NodeId> tests = fusion.nodes[*mask].operands;
  std::optional<NodeId> first = findBound(product, tests[0], sge);
  std::optional<NodeId> end = findBound(product, tests[1], slt);
  return first && end ? std::optional(StepRange{*first, *end}) : std::nullopt;
}

std::optional<Product> tenon::unmask(Product product, StepRange range) {
  const Fusion &fusion = product.fusion;
  product.range = range;
  for (Factor &factor : product.factors) {
    NodeId bare = fusion.nodes[factor.getNode()].operands[1];
    if ((fusion.nodes[bare].axes & toSet(product.batch)).any())
      return std::nullopt;
    factor.nodes = {bare};
    factor.lead = findLargestLoad(fusion, bare);
  }
  return product;
}

std::pair<Int, Int> tenon::evaluateRange(Evaluator &values,
                                         const Product &product,
                                         const Point &batch) {
  KernelBuilder &k = values.getBuilder();
  Type wide = k.getI64Type();
  Value length = k.convert(k.emit(k.param(product.length)), wide);
  auto clamp = [&](NodeId bound, Value least) -> Value {
    Value step = k.convert(values.at(bound, batch), wide);
    step = arith::MaxSIOp::create(k, step, least);
    return arith::MinSIOp::create(k, step, length);
  };
  StepRange range = product.range.value();
  Value first = clamp(range.first, k.zero(wide));
  return {k.toInt(first), k.toInt(clamp(range.end, first))};
}
