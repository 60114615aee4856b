//===- SizeArithmetic.cpp - The formulas of a function's sizes ------------===//

#include "SizeArithmetic.h"

#include "../Rewriting.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/APSInt.h"
#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::arith;
using namespace tenon;
using Elements = SizeArithmetic::Elements;

constexpr int64_t maxElements = 32;

static unsigned getWidth(Type type) {
  return type.isSignlessInteger()
             ? std::clamp(type.getIntOrFloatBitWidth(), 1U, 64U)
             : 64;
}

/// The number of elements of a value that may hold sizes; otherwise 0.
static int64_t countElements(Value value) {
  Type element = getElementTypeOrSelf(value);
  if (!element.isIndex() && !element.isF32() && !element.isF64() &&
      !(element.isSignlessInteger() && element.getIntOrFloatBitWidth() <= 64))
    return 0;
  if (!isa<ShapedType>(value.getType()))
    return 1;
  auto type = dyn_cast<RankedTensorType>(value.getType());
  auto isSmall = [](int64_t size) { return size > 0 && size <= maxElements; };
  if (!type || type.getRank() > 8 || !llvm::all_of(type.getShape(), isSmall))
    return 0;
  return isSmall(type.getNumElements()) ? type.getNumElements() : 0;
}

static std::optional<int64_t> asInteger(Attribute constant) {
  if (auto integer = dyn_cast<IntegerAttr>(constant))
    return integer.getType().isInteger(1) ? integer.getValue().isOne()
                                          : integer.getValue().getSExtValue();
  llvm::APSInt integer(64, /*isUnsigned=*/false);
  bool isExact = false;
  if (auto real = dyn_cast<FloatAttr>(constant))
    real.getValue().convertToInteger(integer, APFloat::rmTowardZero, &isExact);
  return isExact ? std::optional(integer.getExtValue()) : std::nullopt;
}

//===----------------------------------------------------------------------===//
// Scalars
//===----------------------------------------------------------------------===//

static bool isUnsigned(CmpIPredicate predicate) {
  using enum CmpIPredicate;
  return llvm::is_contained({ult, ule, ugt, uge}, predicate);
}

/// The same test on integers, which are never NaN: "oge" and "uge" are "sge".
static std::optional<CmpIPredicate> onIntegers(CmpFPredicate predicate) {
  StringRef relation = stringifyCmpFPredicate(predicate).drop_front();
  if (std::optional<CmpIPredicate> equality = symbolizeCmpIPredicate(relation))
    return equality;
  return symbolizeCmpIPredicate("s" + relation.str());
}

std::optional<Formula> SizeArithmetic::compare(CmpIPredicate predicate,
                                               Formula lhs, Formula rhs) {
  using enum CmpIPredicate;
  if (predicate == eq || predicate == ne)
    return predicate == ne ? differs(lhs, rhs) : negate(differs(lhs, rhs));
  if (isUnsigned(predicate) &&
      !(getRange(lhs).isAllNonNegative() && getRange(rhs).isAllNonNegative()))
    return std::nullopt;
  if (llvm::is_contained({sgt, ugt, sle, ule}, predicate))
    std::swap(lhs, rhs);
  bool isStrict = llvm::is_contained({slt, ult, sgt, ugt}, predicate);
  return isStrict ? less(lhs, rhs) : negate(less(lhs, rhs));
}

std::optional<Formula> SizeArithmetic::shift(Operation *op, Formula value,
                                             int64_t bits) {
  int64_t top = getWidth(getElementTypeOrSelf(op->getResult(0))) - 1;
  if (isa<ShRSIOp>(op) && bits == top)
    return multiply(less(value, constant(0)), constant(-1));
  if (bits < 0 || bits >= top ||
      (isa<ShRUIOp>(op) && !getRange(value).isAllNonNegative()))
    return std::nullopt;
  Formula scale = constant(int64_t{1} << bits);
  return isa<ShLIOp>(op)
             ? multiply(value, scale)
             : divide(FloorDivSIOp::getOperationName(), value, scale);
}

/// A float has a formula while it holds an integer that is known at launch.
std::optional<Formula>
SizeArithmetic::computeWithFloats(Operation *op, const Elements &operands) {
  // A quotient has no formula until it is rounded.
  if (isa<math::CeilOp, math::FloorOp, FPToSIOp, FPToUIOp>(op))
    if (auto quotient = op->getOperand(0).getDefiningOp<DivFOp>()) {
      Elements lhs = known.lookup(quotient.getLhs()),
               rhs = known.lookup(quotient.getRhs());
      if (lhs.size() != 1 || rhs.size() != 1 || !isKnownAtLaunch(lhs[0]) ||
          !isKnownAtLaunch(rhs[0]))
        return std::nullopt;
      return divide(isa<math::CeilOp>(op)    ? CeilDivSIOp::getOperationName()
                    : isa<math::FloorOp>(op) ? FloorDivSIOp::getOperationName()
                                             : DivSIOp::getOperationName(),
                    lhs[0], rhs[0]);
    }
  if (!llvm::all_of(operands, [&](Formula x) { return isKnownAtLaunch(x); }) ||
      getElementTypeOrSelf(op->getOperand(0)).isInteger(1))
    return std::nullopt;
  return TypeSwitch<Operation *, std::optional<Formula>>(op)
      .Case<SIToFPOp, FPToSIOp, FPToUIOp, ExtFOp, TruncFOp, math::CeilOp,
            math::FloorOp>([&](auto) { return operands[0]; })
      .Case([&](CmpFOp test) {
        std::optional<CmpIPredicate> predicate =
            onIntegers(test.getPredicate());
        return predicate ? compare(*predicate, operands[0], operands[1])
                         : std::nullopt;
      })
      .Case([&](AddFOp) { return add(operands[0], operands[1]); })
      .Case([&](SubFOp) { return subtract(operands[0], operands[1]); })
      .Case([&](MulFOp) { return multiply(operands[0], operands[1]); })
      .Default(std::nullopt);
}

std::optional<Formula> SizeArithmetic::compute(Operation *op,
                                               const Elements &operands) {
  using Result = std::optional<Formula>;
  Formula lhs = operands.front(), rhs = operands.back();
  if (isa<SelectOp>(op))
    return select(lhs, operands[1], rhs);
  if (getElementTypeOrSelf(op->getOperand(0)).isInteger(1))
    return TypeSwitch<Operation *, Result>(op)
        .Case<ExtUIOp, IndexCastUIOp>([&](auto) { return lhs; })
        .Case([&](AndIOp) { return min(lhs, rhs); })
        .Case([&](OrIOp) { return max(lhs, rhs); })
        .Case([&](XOrIOp) { return differs(lhs, rhs); })
        .Case([&](CmpIOp test) { // Signed, true is -1.
          Formula sign = constant(isUnsigned(test.getPredicate()) ? 1 : -1);
          Formula first = multiply(lhs, sign);
          return compare(test.getPredicate(), first, multiply(rhs, sign));
        })
        .Default(std::nullopt);

  StringRef name = op->getName().getStringRef();
  bool areNatural =
      getRange(lhs).isAllNonNegative() && getRange(rhs).isAllNonNegative();
  return TypeSwitch<Operation *, Result>(op)
      .Case<IndexCastOp, ExtSIOp, TruncIOp>([&](auto) { return lhs; })
      .Case<IndexCastUIOp, ExtUIOp>([&](auto) -> Result {
        bool isWord = getWidth(getElementTypeOrSelf(op->getOperand(0))) == 64;
        return areNatural || isWord ? Result(lhs) : std::nullopt;
      })
      .Case([&](AddIOp) { return add(lhs, rhs); })
      .Case([&](SubIOp) { return subtract(lhs, rhs); })
      .Case([&](MulIOp) { return multiply(lhs, rhs); })
      .Case<DivSIOp, DivUIOp, FloorDivSIOp, CeilDivSIOp, CeilDivUIOp, RemSIOp,
            RemUIOp>([&](auto) { return divide(name, lhs, rhs); })
      .Case([&](MinSIOp) { return min(lhs, rhs); })
      .Case([&](MaxSIOp) { return max(lhs, rhs); })
      .Case([&](MinUIOp) {
        return areNatural ? min(lhs, rhs) : apply(name, lhs, rhs);
      })
      .Case([&](MaxUIOp) {
        return areNatural ? max(lhs, rhs) : apply(name, lhs, rhs);
      })
      .Case<ShLIOp, ShRSIOp, ShRUIOp>(
          [&](auto) { return shift(op, lhs, getConstant(rhs).value_or(-1)); })
      .Case([&](OrIOp) -> Result { // StableHLO's sign sets the lowest bit.
        if (getConstant(rhs) != 1)
          return std::nullopt;
        Formula rest = divide(RemSIOp::getOperationName(), lhs, constant(2));
        return add(lhs, negate(differs(rest, constant(0))));
      })
      .Case([&](math::AbsIOp) { return max(lhs, subtract(constant(0), lhs)); })
      .Case([&](CmpIOp test) { return compare(test.getPredicate(), lhs, rhs); })
      .Default([&](Operation *) { return computeWithFloats(op, operands); });
}

Elements SizeArithmetic::addUnknowns(Value value) {
  Type type = getElementTypeOrSelf(value);
  unsigned width = getWidth(type);
  bool isIndexInput = value.getType().isIndex() && isa<BlockArgument>(value) &&
                      isa<func::FuncOp>(value.getParentBlock()->getParentOp());
  Elements unknowns(isa<ShapedType>(value.getType()) ? countElements(value)
                                                     : 1);
  int64_t least = width == 1 ? 0 : llvm::minIntN(width),
          most = width == 1 ? 1 : llvm::maxIntN(width);
  for (Formula &unknown : unknowns)
    unknown =
        isIndexInput ? addVariable(least, most, value) : addData(least, most);
  return unknowns;
}

//===----------------------------------------------------------------------===//
// Small tensors
//===----------------------------------------------------------------------===//

Elements SizeArithmetic::evaluateElementwise(Operation *op) {
  // An i32 is trusted to hold any size, but narrower integers wrap. So do
  // products of data, as in a hash. Its sums may be the ends of a slice.
  unsigned width = getWidth(getElementTypeOrSelf(op->getResult(0)));
  auto fits = [&](Formula x) {
    const llvm::ConstantRange &range = getRange(x);
    // A range stops at the ends of an i64, so those may hide an overflow.
    if (isa<MulIOp, ShLIOp>(op) && hasData(x))
      return range.getMinSignedBits() <= std::min(width, 63U);
    if (width >= 32 && !getConstant(x))
      return true;
    return width == 1 ? range.getActiveBits() <= 1
                      : range.getMinSignedBits() <= width;
  };

  Elements results;
  for (int64_t position : llvm::seq(countElements(op->getResult(0)))) {
    Elements operands;
    for (Value operand : op->getOperands()) {
      Elements elements = known.lookup(operand);
      if (position >= std::ssize(elements))
        return {};
      operands.push_back(elements[position]);
    }
    std::optional<Formula> result = compute(op, operands);
    if (!result || !fits(*result))
      return {};
    results.push_back(*result);
  }
  return results;
}

/// The elements of an op that only moves them.
Elements SizeArithmetic::evaluateMove(Operation *op) {
  int64_t count = countElements(op->getResult(0));
  Elements source = known.lookup(op->getOperand(0));
  auto pick = [&](const Elements &positions) -> Elements {
    Elements picked;
    for (Formula position : positions) {
      int64_t index = getConstant(position).value_or(-1);
      if (index < 0 || index >= std::ssize(source))
        return {};
      picked.push_back(source[index]);
    }
    return picked;
  };
  auto isVector = [](Value x) { return getTensorType(x).getRank() == 1; };
  auto join = [&] {
    Elements all;
    for (Value operand : op->getOperands()) {
      if (known.at(operand).empty() || all.size() > maxElements)
        return Elements();
      all.append(known.at(operand));
    }
    return all;
  };

  return TypeSwitch<Operation *, Elements>(op)
      .Case<tensor::CastOp, tensor::CollapseShapeOp, tensor::ExpandShapeOp,
            tensor::ReshapeOp>([&](auto) { return source; })
      .Case<tensor::SplatOp, BroadcastOp>([&](auto) {
        return source.size() == 1 ? Elements(count, source[0]) : Elements();
      })
      .Case([&](tensor::FromElementsOp) { return join(); })
      .Case([&](tensor::ConcatOp concat) {
        return concat.getDim() == 0 ? join() : Elements();
      })
      .Case([&](tensor::ExtractOp extract) {
        if (extract.getIndices().size() != 1)
          return extract.getIndices().empty() ? source : Elements();
        return pick({of(extract.getIndices().front())});
      })
      .Case([&](GatherOp) {
        return isVector(op->getOperand(0))
                   ? pick(known.lookup(op->getOperand(1)))
                   : Elements();
      })
      .Case([&](tensor::ExtractSliceOp slice) -> Elements {
        if (!isVector(slice.getSource()))
          return {};
        Elements positions = {of(slice.getMixedOffsets()[0])};
        while (std::ssize(positions) < count)
          positions.push_back(
              add(positions.back(), of(slice.getMixedStrides()[0])));
        return pick(positions);
      })
      .Default(Elements());
}

/// The operands of its op are known.
Elements SizeArithmetic::evaluate(Value value) {
  Operation *op = value.getDefiningOp();
  if (!op || op->getNumResults() != 1)
    return {};
  Elements elements;
  auto append = [&](Attribute element) {
    if (std::optional<int64_t> integer = asInteger(element))
      elements.push_back(constant(*integer));
  };
  if (auto literal = dyn_cast<ConstantOp>(op)) {
    if (auto dense = dyn_cast<DenseElementsAttr>(literal.getValue()))
      llvm::for_each(dense.getValues<Attribute>(), append);
    else
      append(literal.getValue());
  } else if (auto dim = dyn_cast<tensor::DimOp>(op)) {
    auto type = dyn_cast<RankedTensorType>(dim.getSource().getType());
    int64_t axis = getConstant(of(dim.getIndex())).value_or(-1);
    if (type && axis >= 0 && axis < type.getRank())
      elements = {of(Axis{dim.getSource(), axis})};
  } else if (isa<IotaOp>(op) && getTensorType(value).getRank() == 1) {
    for (int64_t index : llvm::seq(countElements(value)))
      elements.push_back(constant(index));
  } else if (op->getNumOperands() != 0) {
    elements = isElementwise(op) ||
                       isa<ArithDialect, math::MathDialect>(op->getDialect())
                   ? evaluateElementwise(op)
                   : evaluateMove(op);
  }
  return elements;
}

Elements SizeArithmetic::findElements(Value tensor) {
  SmallVector<Value> pending = {tensor};
  while (!pending.empty()) {
    Value value = pending.back();
    Operation *op = value.getDefiningOp();
    int64_t count = countElements(value);
    // These need no static type to know their count.
    bool countsItself = isa_and_present<tensor::CastOp, tensor::ConcatOp>(op);
    bool isFollowed = !known.contains(value) && (count != 0 || countsItself);
    if (isFollowed && op)
      for (Value operand : op->getOperands())
        if (!known.contains(operand))
          pending.push_back(operand);
    if (pending.back() != value)
      continue;

    pending.pop_back();
    if (known.contains(value))
      continue;
    Elements elements = isFollowed ? evaluate(value) : Elements();
    bool isWhole = countsItself ? !elements.empty()
                                : count != 0 && std::ssize(elements) == count;
    known[value] = isWhole ? elements : addUnknowns(value);
  }
  return known.at(tensor);
}

Formula SizeArithmetic::of(OpFoldResult scalar) {
  if (auto value = dyn_cast<Value>(scalar))
    return findElements(value).front();
  return constant(cast<IntegerAttr>(cast<Attribute>(scalar)).getInt());
}

//===----------------------------------------------------------------------===//
// Axes and guards
//===----------------------------------------------------------------------===//

std::optional<Formula> SizeArithmetic::measure(Axis axis) {
  auto [tensor, index] = axis;
  if (isDerived(axis))
    return of(createSize(builder, builder.getLoc(), axis));
  if (auto concat = tensor.getDefiningOp<tensor::ConcatOp>()) {
    if (std::cmp_not_equal(index, concat.getDim()))
      return of(Axis{concat.getInputs().front(), index});
    Formula total = constant(0);
    for (Value part : concat.getInputs())
      total = add(total, of(Axis{part, index}));
    return total;
  }
  if (auto pad = tensor.getDefiningOp<tensor::PadOp>()) {
    Formula total = of(Axis{pad.getSource(), index});
    total = add(total, of(pad.getMixedLowPad()[index]));
    return add(total, of(pad.getMixedHighPad()[index]));
  }
  if (auto generate = tensor.getDefiningOp<tensor::GenerateOp>())
    return of(
        generate.getOperand(generate.getType().getDynamicDimIndex(index)));
  if (auto reshape = tensor.getDefiningOp<tensor::ReshapeOp>())
    if (Elements shape = findElements(reshape.getShape());
        index < std::ssize(shape))
      return shape[index];
  return std::nullopt;
}

Formula SizeArithmetic::of(Axis axis) {
  if (ShapedType::isStatic(axis.getDeclaredSize()))
    return constant(axis.getDeclaredSize());
  std::pair key(axis.tensor, axis.index);
  if (sizes.contains(key))
    return sizes.at(key);
  std::optional<Formula> size = measure(axis);
  if (!size || !isKnownAtLaunch(*size))
    size = addVariable(0, std::numeric_limits<int64_t>::max(),
                       tensor::DimOp::create(builder, axis.tensor, axis.index));
  return sizes[key] = *size;
}

void SizeArithmetic::requireEqual(Formula lhs, Formula rhs, StringRef message) {
  if (lhs == rhs)
    return;
  Value expected = materialize(lhs), actual = materialize(rhs);
  cf::AssertOp::create(
      builder, CmpIOp::create(builder, CmpIPredicate::eq, expected, actual),
      message);
}

/// An equality stays one, because it lets two sizes share a class.
LogicalResult SizeArithmetic::require(Value condition, StringRef message) {
  Formula holds = of(condition);
  if (!isKnownAtLaunch(holds))
    return failure();
  if (getConstant(holds) == 1)
    return success();
  if (auto test = condition.getDefiningOp<CmpIOp>();
      test && test.getPredicate() == CmpIPredicate::eq && !getConstant(holds)) {
    requireEqual(of(test.getLhs()), of(test.getRhs()), message);
    return success();
  }
  Value one = materialize(constant(1)), truth = materialize(holds);
  cf::AssertOp::create(builder,
                       CmpIOp::create(builder, CmpIPredicate::sle, one, truth),
                       message);
  return success();
}
