//===- Product.cpp - One view of a product --------------------------------===//

#include "Tile/Product.h"

#include "Fusion/Decoding.h"

#include "tenon/Dialect/ElementTypes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace tenon;

/// Whether `node` does what a contraction does to a factor anyway.
static bool isExtension(const Node &node) {
  Operation *op = getComputation<CastOpInterface>(node);
  if (!isa_and_present<arith::ExtFOp, arith::ExtSIOp, arith::ExtUIOp>(op))
    return false;
  bool isBool = getElementTypeOrSelf(op->getOperand(0)).isInteger(1);
  return isa<arith::ExtUIOp>(op) == isBool;
}

static NodeId skipExtensions(const Fusion &fusion, NodeId factor) {
  while (isExtension(fusion.nodes[factor]))
    factor = fusion.nodes[factor].operands.front();
  return factor;
}

static Type getNarrowType(const Fusion &fusion, NodeId id) {
  return getElementTypeOrSelf(fusion.nodes[skipExtensions(fusion, id)].value);
}

static bool isByte(Type type) { return type.isInteger(8) || type.isInteger(1); }

/// Whether `factor` is a byte converted to a float. Even bf16 holds 8 bits.
static bool isConvertedByte(const Fusion &fusion, NodeId factor) {
  const Node &node = fusion.nodes[skipExtensions(fusion, factor)];
  if (getComputation<arith::SIToFPOp>(node))
    return isByte(getNarrowType(fusion, node.operands.front()));
  auto conversion = getComputation<arith::UIToFPOp>(node);
  return conversion && isByte(getElementTypeOrSelf(conversion.getIn()));
}

/// Whether `type` has every value of `narrow`, as far as the instructions care.
static bool holds(Type type, Type narrow) {
  return narrow == type || (isMinifloat(narrow) &&
                            (type.isBF16() || !isa<Float8E8M0FNUType>(narrow)));
}

/// The instruction of `target` that can run `reduction` on `factors`, or null.
static const MatrixInstruction *findInstruction(const Fusion &fusion,
                                                const Reduction &reduction,
                                                PerSide<NodeId> factors,
                                                const Target &target) {
  Type accumulator = reduction.types.front();
  auto find = [&](ElementType type) {
    const MatrixInstruction *found = findMatrixInstruction(
        target, type, type, getElementType(accumulator).value());
    return found && (found->isExact() || reduction.allowsTF32) ? found
                                                               : nullptr;
  };
  auto bothAre = [&](auto isNarrow) {
    return llvm::all_of(factors, [&](NodeId factor) {
      return isNarrow(getNarrowType(fusion, factor)) ||
             isConvertedByte(fusion, factor);
    });
  };

  if (accumulator.isF64())
    return find(ElementType::F64);
  if (accumulator.isInteger(32) && bothAre(isByte))
    return find(ElementType::I8);
  if (!accumulator.isF32())
    return nullptr;
  Type lhs = getNarrowType(fusion, factors[0]);
  Type rhs = getNarrowType(fusion, factors[1]);
  // 8-bit floats widen to f16 in fewer instructions.
  std::array halves = {ElementType::BF16, ElementType::F16};
  if (isMinifloat(lhs) && isMinifloat(rhs)) {
    if (const MatrixInstruction *own = findMatrixInstruction(
            target, getElementType(lhs).value(), getElementType(rhs).value(),
            ElementType::F32);
        own && !reduction.isOrdered)
      return own;
    std::swap(halves[0], halves[1]);
  }
  for (ElementType half : halves)
    if (bothAre(std::bind_front(holds, toType(half, lhs.getContext()))))
      return find(half);
  return find(ElementType::F32);
}

const Access *tenon::findPlainLoad(const Fusion &fusion, NodeId id, Type type) {
  const Node &node = fusion.nodes[id];
  // Generators copy a factor's lead, which could be the indices of a gather.
  bool isPlain = node.kind == Node::Kind::Load && !isLoadedLate(fusion, node) &&
                 node.access.getElementType() == type &&
                 findLargestLoad(fusion, id) == &node.access;
  return isPlain ? &node.access : nullptr;
}

bool tenon::isPosition(const Fusion &fusion, NodeId id,
                       ArrayRef<AxisId> group) {
  const Node &node = fusion.nodes[id];
  LinearIndex position;
  Size count = 1;
  for (AxisId axis : llvm::reverse(group)) {
    position.add({Term::Kind::Axis, axis, count});
    count = count * fusion.space.getSize(axis);
  }
  return node.kind == Node::Kind::Index && node.access.offset == position &&
         llvm::isIntN(getElementTypeOrSelf(node.value).getIntOrFloatBitWidth(),
                      count.max());
}

/// The factors of `contraction` that span the rows and the columns of `axes`.
static std::optional<PerSide<NodeId>> findSides(const Fusion &fusion,
                                                const Reduction &contraction,
                                                const ProductAxes &axes) {
  auto lacks = [&](NodeId node, ArrayRef<AxisId> side) {
    return llvm::none_of(
        side, [&](AxisId axis) { return fusion.nodes[node].axes[axis]; });
  };
  for (int first : {0, 1}) {
    NodeId lhs = contraction.inputs[first], rhs = contraction.inputs[1 - first];
    if (lacks(lhs, axes.n) && lacks(rhs, axes.m))
      return PerSide<NodeId>{lhs, rhs};
  }
  return std::nullopt;
}

/// If `factor` is a minifloat times a scale, leaves the first there and returns
/// the second. No instruction has more steps than the shortest run.
static std::optional<NodeId> takeScale(const Fusion &fusion, NodeId &factor,
                                       ArrayRef<AxisId> steps) {
  constexpr int shortest = 32;
  const Node &node = fusion.nodes[factor];
  if (!getComputation<arith::MulFOp>(node) ||
      !getElementTypeOrSelf(node.value).isF32())
    return std::nullopt;
  for (int first : {0, 1})
    if (NodeId bare = node.operands[first], scale = node.operands[1 - first];
        isMinifloat(getNarrowType(fusion, bare)) &&
        getEqualRun(fusion, scale, steps, shortest) == shortest) {
      factor = skipExtensions(fusion, bare);
      return scale;
    }
  return std::nullopt;
}

/// The steps that the scales of one contraction multiply at once in its ordered
/// sum, or 0 if it has no scale.
static int getOrderedRun(const Product &product, size_t contraction) {
  int run = 0;
  for (const Factor &factor : product.factors)
    if (std::optional<NodeId> scale = factor.scales[contraction])
      run = getEqualRun(product.fusion, *scale, product.steps,
                        run ? run : Chunks::scaledSteps);
  return run;
}

std::optional<Product> Product::match(const Fusion &fusion,
                                      const Target &target,
                                      const ProductAxes &axes, bool byFma) {
  static const MatrixInstruction fma = {.name = "fma", .m = 1, .n = 1, .k = 1};
  SmallVector<const Reduction *> reductions = fusion.getReductions();
  if (fusion.isChained() ||
      !llvm::all_of(reductions, std::mem_fn(&Reduction::isContraction)))
    return std::nullopt;

  Type sum = reductions.front()->types.front();
  bool takesScales = !byFma && sum.isF32() && fusion.getReducedSize() != 0;
  const MatrixInstruction *instruction = nullptr;
  PerSide<Factor> factors = {Factor{.axes = axes.m}, Factor{.axes = axes.n}};
  for (const Reduction *reduction : reductions) {
    std::optional<PerSide<NodeId>> sides = findSides(fusion, *reduction, axes);
    if (!sides)
      return std::nullopt;
    for (auto [factor, node] : llvm::zip_equal(factors, *sides)) {
      node = skipExtensions(fusion, node);
      factor.scales.push_back(takesScales ? takeScale(fusion, node, axes.k)
                                          : std::nullopt);
      factor.nodes.push_back(node);
    }
    const MatrixInstruction *own =
        byFma ? &fma : findInstruction(fusion, *reduction, *sides, target);
    if (!own || (instruction && own != instruction))
      return std::nullopt;
    instruction = own;
  }
  factors[0].type =
      byFma ? sum : toType(instruction->lhs.type, sum.getContext());
  factors[1].type =
      byFma ? sum : toType(instruction->rhs.type, sum.getContext());
  for (Factor &factor : factors) {
    factor.size = fusion.space.getSize(factor.axes);
    factor.lead = findLargestLoad(fusion, factor.nodes);
    factor.isDecoded = (byFma || getBits(instruction->lhs.type) > 8) &&
                       isDecoded(fusion, factor.getNode());
    factor.isAlongSteps =
        !factor.lead || factor.axes.empty() ||
        getDistance(fusion, *factor.lead, axes.k.back()) <=
            getDistance(fusion, *factor.lead, factor.axes.back());
  }

  Type operand = factors[0].type;
  Product product{.fusion = fusion,
                  .target = target,
                  .instruction = *instruction,
                  .operandType = operand,
                  .sumType = sum,
                  .operandBytes = getByteSize(operand),
                  .sumBytes = getByteSize(sum),
                  .batch = axes.batch,
                  .steps = axes.k,
                  .count = fusion.space.getSize(axes.batch),
                  .length = fusion.getReducedSize(),
                  .factors = std::move(factors)};
  if (!reductions.front()->isOrdered)
    return product;
  // The contractions of a kernel share their runs, which are part of the order.
  for (size_t other : llvm::seq<size_t>(1, reductions.size()))
    if (getOrderedRun(product, other) != getOrderedRun(product, 0))
      return std::nullopt;
  product.chunks.emplace(product.length, product.isScaled());
  return product;
}

std::optional<Product> Product::matchLone(const Fusion &fusion,
                                          const Target &target, bool byFma) {
  if (!isLoneProduct(fusion))
    return std::nullopt;
  return match(fusion, target, {fusion, *fusion.getReductions().front()},
               byFma);
}

static auto listScales(const Factor &factor) {
  return llvm::make_pointee_range(llvm::make_filter_range(
      factor.scales, std::mem_fn(&std::optional<NodeId>::has_value)));
}

bool Product::isScaled() const {
  return !listScales(factors[0]).empty() || !listScales(factors[1]).empty();
}

int Product::getScaleRun(int length) const {
  int run = length & -length;
  if (chunks)
    run = std::min(run, Chunks::scaledSteps);
  for (const Factor &factor : factors)
    for (NodeId scale : listScales(factor))
      run = getEqualRun(fusion, scale, steps, run);
  return run;
}

int Product::getScaleRun(int side, int extent) const {
  const Factor &factor = factors[side];
  int run = listScales(factor).empty() ? 1 : extent & -extent;
  for (NodeId scale : listScales(factor))
    run = getEqualRun(fusion, scale, factor.axes, run);
  return run;
}

int Product::countScales(int side, int extent, int lines) const {
  return static_cast<int>(llvm::range_size(listScales(factors[side]))) *
         std::min(lines, extent / getScaleRun(side, extent));
}

ProductSizes Product::getSizes(Pick pick) const {
  // A range starts inside a slab, which costs about half of one.
  constexpr int64_t raggedSteps = 32;
  int64_t matrices = pick(count), all = pick(length);
  return {{pick(factors[0].size), pick(factors[1].size)},
          range && matrices > 1 ? std::min(all / matrices + raggedSteps, all)
                                : all,
          matrices};
}

Product Product::swap() const {
  Product other = *this;
  std::swap(other.factors[0], other.factors[1]);
  return other;
}
