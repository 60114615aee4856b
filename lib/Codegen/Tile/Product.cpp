//===- Product.cpp - One view of a product --------------------------------===//

#include "Tile/Product.h"

#include "tenon/Dialect/ElementTypes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace tenon;

static Operation *getComputation(const Node &node) {
  return node.kind == Node::Kind::Compute ? node.value.getDefiningOp()
                                          : nullptr;
}

/// Whether `op` does what a contraction does to a factor anyway.
static bool isExtension(Operation *op) {
  if (!isa_and_present<arith::ExtFOp, arith::ExtSIOp, arith::ExtUIOp>(op))
    return false;
  bool isBool = getElementTypeOrSelf(op->getOperand(0)).isInteger(1);
  return isa<arith::ExtUIOp>(op) == isBool;
}

static NodeId skipExtensions(const Fusion &fusion, NodeId factor) {
  while (isExtension(getComputation(fusion.nodes[factor])))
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
  Operation *op = getComputation(node);
  if (isa_and_present<arith::SIToFPOp>(op))
    return isByte(getNarrowType(fusion, node.operands.front()));
  return isa_and_present<arith::UIToFPOp>(op) &&
         isByte(getElementTypeOrSelf(op->getOperand(0)));
}

const MatrixInstruction *
tenon::findMatrixInstruction(const Fusion &fusion, const Reduction &reduction,
                             const Target &target) {
  if (!reduction.isContraction())
    return nullptr;
  Type accumulator = reduction.types.front();
  auto find = [&](ElementType type) {
    const MatrixInstruction *found = findMatrixInstruction(
        target, type, type, getElementType(accumulator).value());
    return found && (found->isExact() || reduction.allowsTF32) ? found
                                                               : nullptr;
  };
  auto bothAre = [&](auto isNarrow) {
    return llvm::all_of(reduction.inputs, [&](NodeId factor) {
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
  if (bothAre(llvm::IsaPred<BFloat16Type>))
    return find(ElementType::BF16);
  if (bothAre(llvm::IsaPred<Float16Type>))
    return find(ElementType::F16);
  return find(ElementType::F32);
}

const Access *tenon::findPlainLoad(const Fusion &fusion, NodeId id, Type type) {
  const Node &node = fusion.nodes[id];
  bool isPlain = node.kind == Node::Kind::Load && node.operands.empty() &&
                 node.access.getElementType() == type;
  return isPlain ? &node.access : nullptr;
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

std::optional<Product> Product::match(const Fusion &fusion,
                                      const Target &target,
                                      const ProductAxes &axes, bool byFma) {
  static const MatrixInstruction fma = {.name = "fma", .m = 1, .n = 1, .k = 1};
  SmallVector<const Reduction *> reductions = fusion.getReductions();
  auto findInstruction = [&](const Reduction *reduction) {
    return byFma && reduction->isContraction()
               ? &fma
               : findMatrixInstruction(fusion, *reduction, target);
  };
  const MatrixInstruction *instruction = findInstruction(reductions.front());
  if (!instruction || fusion.isChained())
    return std::nullopt;

  PerSide<Factor> factors = {Factor{.axes = axes.m}, Factor{.axes = axes.n}};
  for (const Reduction *reduction : reductions) {
    if (findInstruction(reduction) != instruction)
      return std::nullopt;
    std::optional<PerSide<NodeId>> sides = findSides(fusion, *reduction, axes);
    if (!sides)
      return std::nullopt;
    for (auto [factor, node] : llvm::zip_equal(factors, *sides))
      factor.nodes.push_back(skipExtensions(fusion, node));
  }
  for (Factor &factor : factors) {
    factor.size = fusion.space.getSize(factor.axes);
    factor.lead = findLargestLoad(fusion, factor.nodes);
    factor.isAlongSteps =
        !factor.lead || factor.axes.empty() ||
        getDistance(fusion, *factor.lead, axes.k.back()) <=
            getDistance(fusion, *factor.lead, factor.axes.back());
  }

  Type sum = reductions.front()->types.front();
  Type operand = byFma ? sum : toType(instruction->lhs.type, sum.getContext());
  return Product{.fusion = fusion,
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
}

std::optional<Product> Product::matchLone(const Fusion &fusion,
                                          const Target &target, bool byFma) {
  if (!isLoneProduct(fusion))
    return std::nullopt;
  return match(fusion, target, {fusion, *fusion.getReductions().front()},
               byFma);
}

Product Product::swap() const {
  Product other = *this;
  std::swap(other.factors[0], other.factors[1]);
  return other;
}
