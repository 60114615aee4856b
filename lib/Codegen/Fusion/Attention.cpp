//===- Attention.cpp - One view of attention ------------------------------===//

#include "Fusion/Attention.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/SetVector.h"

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

int Problem::countRowsAlike(int limit) const {
  Axes alike = llvm::filter_to_vector(rows.axes, [&](AxisId axis) {
    return !mask || !fusion.nodes[*mask].axes[axis];
  });
  return alike.size() == rows.axes.size()
             ? limit
             : static_cast<int>(
                   std::gcd(limit, fusion.space.getSize(alike).getFactor()));
}

int64_t Problem::countKeyBytes() const {
  return (depth.size.max() + columns.size.max()) * getByteSize(type);
}

static bool isZero(const Node &node) {
  return node.kind == Node::Kind::Uniform && matchPattern(node.value, m_Zero());
}

/// Whether `id` is an index that takes the same step from each key to the next,
/// and does not wrap.
static bool countsKeys(const Problem &problem, NodeId id) {
  const Fusion &fusion = problem.fusion;
  // Front ends write out an offset even where it is 0.
  if (const Node &sum = fusion.nodes[id];
      sum.kind == Node::Kind::Compute &&
      sum.value.getDefiningOp<arith::AddIOp>() &&
      isZero(fusion.nodes[sum.operands[1]]))
    id = sum.operands[0];
  const Node &node = fusion.nodes[id];
  if (node.kind != Node::Kind::Index)
    return false;
  const LinearIndex &index = node.access.offset;
  Type type = getElementTypeOrSelf(node.value);
  if (!type.isInteger() || !llvm::isUIntN(type.getIntOrFloatBitWidth() - 1,
                                          fusion.space.getBound(index)))
    return false;
  ArrayRef<AxisId> axes = problem.length.axes;
  std::optional<Size> step = fusion.space.getStride(index, axes.back());
  return step && llvm::all_of(llvm::seq(axes.size()), [&](size_t nth) {
           return fusion.space.getStride(index, axes[nth]) ==
                  *step * fusion.space.getSize(axes.drop_front(nth + 1));
         });
}

/// Whether `node` compares such an index with what all keys have alike.
static bool isThreshold(const Problem &problem, const Node &node) {
  using enum arith::CmpIPredicate;
  auto test = node.value.getDefiningOp<arith::CmpIOp>();
  if (!test || !llvm::is_contained({slt, sle, sgt, sge}, test.getPredicate()))
    return false;
  NodeId index = node.operands[0], bound = node.operands[1];
  if (problem.varies(bound, problem.length))
    std::swap(index, bound);
  return countsKeys(problem, index) && !problem.varies(bound, problem.length);
}

bool Problem::hasEdge() const {
  if (!mask)
    return false;
  llvm::SmallSetVector<NodeId, 8> reached;
  reached.insert(*mask);
  int thresholds = 0;
  for (size_t next = 0; next < reached.size(); ++next) {
    const Node &node = fusion.nodes[reached[next]];
    if (!varies(reached[next], length))
      continue;
    if (node.kind != Node::Kind::Compute)
      return false;
    if (isThreshold(*this, node))
      ++thresholds;
    else
      reached.insert_range(node.operands);
  }
  return thresholds <= 1;
}

/// Ordered as `lead` lies in memory, but with the `outer` axes first. Without a
/// `lead`, ordered as the space is.
static Group makeGroup(const Fusion &fusion, const AxisSet &set,
                       const Access *lead, const AxisSet &outer = {}) {
  Group group;
  for (AxisId axis : llvm::concat<const AxisId>(fusion.space.getParallelAxes(),
                                                fusion.space.getReducedAxes()))
    if (set[axis])
      group.axes.push_back(axis);
  if (lead)
    std::ranges::sort(group.axes, {}, [&](AxisId axis) {
      return std::tuple(!outer[axis], -getDistance(fusion, *lead, axis), axis);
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
  const Access *ofSums = product.isOrdered ? nullptr : ofKeys;
  // Rows that are masked alike should skip their tiles together.
  AxisSet masking = mask ? axesOf(*mask) : AxisSet();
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
      .rows = makeGroup(fusion, rows, &fusion.stores.front().access, masking),
      .columns = makeGroup(fusion, columns, findLargestLoad(fusion, values)),
      .length = makeGroup(fusion, length, ofSums),
      .depth = makeGroup(fusion, depth, ofSums)};
}
