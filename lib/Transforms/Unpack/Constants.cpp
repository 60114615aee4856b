//===- Constants.cpp - One element of a computed constant -----------------===//

#include "Constants.h"

#include "../Rewriting.h"

#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Interfaces/InferIntRangeInterface.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;

namespace tenon::unpack {

using Index = std::optional<int64_t>;

static ArrayRef<int64_t> getShape(Value value) {
  auto type = dyn_cast<RankedTensorType>(value.getType());
  return type ? type.getShape() : ArrayRef<int64_t>();
}

Position anywhere(Value value) { return Position(getShape(value).size()); }

Position along(Value value, int64_t axis, int64_t index) {
  Position at = anywhere(value);
  at[axis] = index;
  return at;
}

static Index flatten(ArrayRef<Index> at, ArrayRef<int64_t> sizes) {
  int64_t flat = 0;
  for (auto [index, size] : llvm::zip_equal(at, sizes)) {
    if (ShapedType::isDynamic(size) || (!index && size != 1))
      return std::nullopt;
    flat = flat * size + index.value_or(0);
  }
  return flat;
}

static Position throughCollapse(tensor::CollapseShapeOp op,
                                const Position &at) {
  Position source = anywhere(op.getSrc());
  for (auto [group, index] : llvm::zip(op.getReassociationIndices(), at)) {
    Index flat = index;
    for (int64_t axis : llvm::reverse(group)) {
      int64_t size = op.getSrcType().getDimSize(axis);
      if (!flat || ShapedType::isDynamic(size) || size == 0)
        break;
      source[axis] = *flat % size;
      *flat /= size;
    }
  }
  return source;
}

static Position throughSlice(tensor::ExtractSliceOp op, ArrayRef<Index> at) {
  llvm::SmallBitVector dropped = op.getDroppedDims();
  Position source;
  for (auto [axis, offset, size, stride] : llvm::enumerate(
           op.getStaticOffsets(), op.getStaticSizes(), op.getStaticStrides())) {
    Index index = dropped[axis] ? 0 : at.consume_front();
    if (size == 1)
      index = 0;
    bool isKnown =
        index && ShapedType::isStatic(offset) && ShapedType::isStatic(stride);
    source.push_back(isKnown ? Index(offset + *index * stride) : std::nullopt);
  }
  return source;
}

static Position throughView(Operation *view, const Position &at) {
  return TypeSwitch<Operation *, Position>(view)
      .Case([&](TransposeOp op) {
        Position source(at.size());
        for (auto [axis, index] : llvm::zip(op.getPermutation(), at))
          source[axis] = index;
        return source;
      })
      .Case([&](BroadcastOp op) {
        return llvm::map_to_vector(op.getAxes(),
                                   [&](int64_t axis) { return at[axis]; });
      })
      .Case([&](tensor::ExpandShapeOp op) {
        Position source;
        for (const ReassociationIndices &group : op.getReassociationIndices())
          source.push_back(
              flatten(ArrayRef(at).slice(group.front(), group.size()),
                      getShape(op).slice(group.front(), group.size())));
        return source;
      })
      .Case([&](tensor::CollapseShapeOp op) { return throughCollapse(op, at); })
      .Case([&](tensor::ExtractSliceOp op) { return throughSlice(op, at); })
      .Default(at);
}

namespace {
class Evaluation {
public:
  std::optional<APInt> run(Value value, const Position &at);

  /// Its element is known, but only at the position that was asked for.
  Value given;
  APInt element;

private:
  std::optional<APInt> runElsewhere(Value value, const Position &at) {
    llvm::SaveAndRestore hide(given, Value());
    return run(value, at);
  }
  std::optional<APInt> gather(GatherOp op, const Position &at);
  std::optional<APInt> compute(InferIntRangeInterface op, const Position &at);

  int steps = 96; ///< Bounds the time and the depth.
};
} // namespace

std::optional<APInt> Evaluation::gather(GatherOp op, const Position &at) {
  if (op.getAxes().size() != 1)
    return std::nullopt;
  int64_t axis = op.getAxes().front();
  Value indices = op.getIndices().front();
  Position which(ArrayRef(at).slice(axis, getShape(indices).size()));
  std::optional<APInt> index = runElsewhere(indices, which);
  if (!index || index->isNegative() ||
      index->sge(op.getInput().getType().getDimSize(axis)))
    return std::nullopt;
  Position source(ArrayRef(at).take_front(axis));
  source.push_back(index->getSExtValue());
  source.append(at.begin() + axis + which.size(), at.end());
  return runElsewhere(op.getInput(), source);
}

/// The range of an op on single values is its value.
std::optional<APInt> Evaluation::compute(InferIntRangeInterface op,
                                         const Position &at) {
  SmallVector<ConstantIntRanges> operands;
  for (Value operand : op->getOperands()) {
    std::optional<APInt> value =
        run(operand, isa<TensorType>(operand.getType()) ? at : Position());
    if (!value)
      return std::nullopt;
    operands.push_back(ConstantIntRanges::constant(*value));
  }
  // Kernels take a distance modulo the width, and upstream does not.
  const APInt &last = operands.back().umin();
  if (isa<arith::ShLIOp, arith::ShRSIOp, arith::ShRUIOp>(op) &&
      last.uge(last.getBitWidth()))
    return std::nullopt;
  // Upstream gives up on a bound that wraps.
  if (isa<arith::ShLIOp>(op))
    return operands.front().umin().shl(last);
  std::optional<APInt> result;
  op.inferResultRanges(operands, [&](Value, const ConstantIntRanges &range) {
    result = range.getConstantValue();
  });
  return result;
}

std::optional<APInt> Evaluation::run(Value value, const Position &at) {
  if (value == given)
    return element;
  Operation *op = value.getDefiningOp();
  auto type = dyn_cast<IntegerType>(getElementTypeOrSelf(value));
  if (!op || !type || --steps < 0)
    return std::nullopt;

  if (APInt constant; matchPattern(value, m_ConstantInt(&constant)))
    return constant;
  if (DenseIntElementsAttr table; matchPattern(value, m_Constant(&table))) {
    Index flat = flatten(at, getShape(value));
    if (!flat || *flat >= table.size())
      return std::nullopt;
    return table.getValues<APInt>()[*flat];
  }
  if (auto iota = dyn_cast<IotaOp>(op)) {
    int64_t axis = iota.getAxis();
    Index index = getShape(value)[axis] == 1 ? 0 : at[axis];
    if (!index)
      return std::nullopt;
    return APInt(64, *index).trunc(type.getWidth());
  }
  if (isa<arith::BitcastOp>(op))
    return run(op->getOperand(0), at);
  if (isa<tensor::SplatOp>(op))
    return runElsewhere(op->getOperand(0), {});
  if (isView(op))
    return runElsewhere(op->getOperand(0), throughView(op, at));
  if (auto lookUp = dyn_cast<GatherOp>(op))
    return gather(lookUp, at);
  auto arithmetic = dyn_cast<InferIntRangeInterface>(op);
  if (arithmetic && isa<arith::ArithDialect>(op->getDialect()) &&
      op->getNumOperands() != 0)
    return compute(arithmetic, at);
  return std::nullopt;
}

std::optional<APInt> evaluate(Value value, const Position &at) {
  return Evaluation().run(value, at);
}

SmallVector<int64_t> evaluateAlong(Value value, int64_t axis) {
  constexpr int64_t longest = 1 << 18;
  SmallVector<int64_t> elements;
  if (int64_t size = getShape(value)[axis]; size > 0 && size <= longest)
    for (int64_t index : llvm::seq(size)) {
      std::optional<APInt> element = evaluate(value, along(value, axis, index));
      if (!element)
        return {};
      elements.push_back(element->getSExtValue());
    }
  return elements;
}

std::optional<APInt> evaluateGiven(Value value, Value given,
                                   const APInt &element) {
  Evaluation evaluation;
  evaluation.given = given;
  evaluation.element = element;
  return evaluation.run(value, anywhere(value));
}

} // namespace tenon::unpack
