//===- Attention.cpp - One view of attention ------------------------------===//

#include "Fusion/Attention.h"

#include "mlir/IR/TypeUtilities.h"

#include <numeric>

using namespace mlir;
using namespace tenon;
using namespace tenon::attention;

bool attention::isAttention(const Fusion &fusion) {
  return !fusion.stages.empty() &&
         isa<SoftmaxMatmulOp>(fusion.stages.back().reductions.front().op);
}

static const Reduction &getProduct(const Fusion &fusion) {
  return fusion.stages.front().reductions.front();
}

static AxisSet getDepth(const Fusion &fusion) {
  return fusion.space.getAxes(getProduct(fusion).position.value());
}

AxisSet attention::getAxesOfScores(const Fusion &fusion) {
  ArrayRef<NodeId> factors = getProduct(fusion).inputs;
  return (fusion.nodes[factors[0]].axes | fusion.nodes[factors[1]].axes) &
         ~getDepth(fusion);
}

int Group::getVector(int limit) const {
  return static_cast<int>(std::gcd(limit, innermost.getFactor()));
}

bool Problem::varies(NodeId node, const Group &group) const {
  return llvm::any_of(
      group.axes, [&](AxisId axis) { return fusion.nodes[node].axes[axis]; });
}

/// Ordered as `lead` lies in memory.
static Group makeGroup(const Fusion &fusion, const AxisSet &set,
                       const Access *lead) {
  Group group;
  for (AxisId axis : llvm::concat<const AxisId>(fusion.space.getParallelAxes(),
                                                fusion.space.getReducedAxes()))
    if (set[axis])
      group.axes.push_back(axis);
  if (lead)
    std::ranges::sort(group.axes, {}, [&](AxisId axis) {
      return std::pair(-getDistance(fusion, *lead, axis), axis);
    });
  group.size = fusion.space.getSize(group.axes);
  group.innermost = fusion.space.getSize(ArrayRef(group.axes).take_back());
  return group;
}

std::optional<Problem> Problem::match(const Fusion &fusion) {
  if (!isAttention(fusion))
    return std::nullopt;
  const Reduction &product = getProduct(fusion);
  const Reduction &mixture = fusion.stages.back().reductions.front();
  auto axesOf = [&](NodeId node) { return fusion.nodes[node].axes; };

  AxisSet reduced, depth = getDepth(fusion);
  for (AxisId axis : fusion.space.getReducedAxes())
    reduced.set(axis);
  AxisSet length = reduced & ~depth;
  NodeId queries = product.inputs[0], keys = product.inputs[1];
  if ((axesOf(queries) & length).any())
    std::swap(queries, keys);
  if ((axesOf(queries) & length).any())
    return std::nullopt;

  NodeId scores = mixture.inputs[0], values = mixture.inputs[1];
  std::optional<NodeId> mask;
  if (mixture.inputs.size() > 2)
    mask = mixture.inputs[2];
  AxisSet weighing = axesOf(scores) | axesOf(mask.value_or(scores));
  AxisSet rows = weighing & ~axesOf(keys) & ~axesOf(values) & ~reduced;
  AxisSet columns = axesOf(values) & ~weighing & ~reduced;

  const Access *ofKeys = findLargestLoad(fusion, keys);
  return Problem{
      .fusion = fusion,
      .product = product,
      .mixture = mixture,
      .queries = queries,
      .keys = keys,
      .scores = scores,
      .values = values,
      .mask = mask,
      .type = getElementTypeOrSelf(mixture.op->getOperand(1)),
      .batch = makeGroup(fusion, ~(rows | columns | reduced), ofKeys),
      .rows = makeGroup(fusion, rows, &fusion.stores.front().access),
      .columns = makeGroup(fusion, columns, findLargestLoad(fusion, values)),
      .length = makeGroup(fusion, length, ofKeys),
      .depth = makeGroup(fusion, depth, ofKeys)};
}
