//===- Bits.cpp - Where each bit of an integer comes from -----------------===//

#include "Bits.h"

#include "../Rewriting.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace tenon::unpack {

static unsigned getWidth(Value value) {
  return getElementTypeOrSelf(value).getIntOrFloatBitWidth();
}

static bool isExtension(Operation *op) {
  return isa<arith::ExtSIOp, arith::ExtUIOp>(op);
}

static bool isConstant(Value value) {
  return evaluate(value, Position(anywhere(value).size(), 0)).has_value();
}

/// `i`, if `op` is `select(i < 0, ..., i)`, which is how indices are wrapped.
static Value findWrapped(Operation *op) {
  auto select = dyn_cast<arith::SelectOp>(op);
  auto test =
      select ? select.getCondition().getDefiningOp<arith::CmpIOp>() : nullptr;
  if (!test || test.getPredicate() != arith::CmpIPredicate::slt ||
      test.getLhs() != select.getFalseValue())
    return {};
  std::optional<APInt> bound = evaluate(test.getRhs(), anywhere(test));
  return bound && bound->isZero() ? test.getLhs() : Value();
}

/// The one operand of a step that is not constant. Null if `op` is no step.
static Value findData(Operation *op) {
  using namespace arith;
  if (isView(op) || isExtension(op) || isa<BitcastOp, TruncIOp>(op))
    return op->getOperand(0);
  if (Value index = findWrapped(op))
    return index;
  // A `select` is also how front ends define a shift by the width or more.
  if (!isa<AndIOp, MulIOp, SelectOp, ShLIOp, ShRSIOp, ShRUIOp, DivUIOp,
           FloorDivSIOp, RemUIOp>(op))
    return {};
  auto data =
      llvm::filter_to_vector(op->getOperands(), std::not_fn(isConstant));
  bool isInPlace = data.size() == 1 &&
                   (isa<SelectOp>(op) ? data[0] != op->getOperand(0)
                                      : isa<AndIOp, MulIOp>(op) ||
                                            data[0] == op->getOperand(0));
  return isInPlace ? data[0] : Value();
}

/// Whether `value` is a tensor of words.
static bool hasWords(Value value) {
  return isa<TensorType>(value.getType()) &&
         getElementTypeOrSelf(value).isInteger() && getWidth(value) >= 8;
}

bool movesBits(Operation *op) {
  return op->getNumResults() == 1 && hasWords(op->getResult(0)) &&
         !isView(op) && findData(op);
}

bool isUniform(Operation *step) {
  Value data = findData(step);
  return isView(step) || findWrapped(step) ||
         llvm::all_of(step->getOperands(), [&](Value operand) {
           return operand == data || evaluate(operand, anywhere(operand));
         });
}

Chain::Chain(Value tensor) : result(tensor), source(tensor) {
  constexpr size_t maxSteps = 24;
  while (steps.size() < maxSteps) {
    Operation *op = source.getDefiningOp();
    Value data = op ? findData(op) : Value();
    if (!data || !hasWords(data))
      break;
    steps.push_back(op);
    source = data;
  }
}

void Chain::keep(size_t count) {
  if (count < steps.size())
    source = steps[count]->getResult(0);
  steps.truncate(count);
}

void Chain::keepWithExtensions(size_t count) {
  for (size_t next = count; next < steps.size(); ++next)
    if (isExtension(steps[next]))
      count = next + 1;
    else if (!isView(steps[next]))
      break;
  keep(count);
}

Bits::Bits(Value word)
    : sources(llvm::to_vector<64>(llvm::seq<int>(getWidth(word)))) {}

void Bits::shiftRight(unsigned distance, bool isSigned) {
  int fill = isSigned ? sources.back() : zero;
  sources.append(distance, fill);
  sources.erase(sources.begin(), sources.begin() + distance);
}

void Bits::mask(const APInt &kept) {
  for (auto [bit, source] : llvm::enumerate(sources))
    if (!kept[bit])
      source = zero;
}

bool Bits::apply(Operation *step, const Position &at) {
  using namespace arith;
  unsigned width = getWidth(step->getResult(0));
  if (isView(step) || isa<CastOpInterface>(step)) {
    int fill = isa<ExtSIOp>(step) ? sources.back() : zero;
    sources.resize(width, fill);
    return true;
  }
  if (findWrapped(step))
    return sources.back() == zero;

  Value data = findData(step);
  Value other = step->getOperand(step->getOperand(0) == data ? 1 : 0);
  std::optional<APInt> constant = evaluate(other, anywhere(other));
  if (!constant && at.size() == anywhere(other).size())
    constant = evaluate(other, at);
  if (!constant)
    return false;
  if (isa<SelectOp>(step))
    return step->getOperand(constant->isOne() ? 1 : 2) == data;
  if (isa<AndIOp>(step)) {
    mask(*constant);
    return true;
  }

  // The others shift, by a distance or by a power of two.
  uint64_t distance = constant->getLimitedValue();
  if (!isa<ShLIOp, ShRSIOp, ShRUIOp>(step))
    distance = constant->isPowerOf2() && constant->isNonNegative()
                   ? constant->logBase2()
                   : width;
  if (distance >= width)
    return false;
  if (isa<RemUIOp>(step)) {
    mask(*constant - 1);
  } else if (isa<ShLIOp, MulIOp>(step)) {
    sources.insert(sources.begin(), distance, zero);
    sources.truncate(width);
  } else {
    shiftRight(distance, isa<ShRSIOp, FloorDivSIOp>(step));
  }
  return true;
}

bool Bits::apply(ArrayRef<Operation *> steps, const Position &at) {
  return llvm::all_of(llvm::reverse(steps),
                      [&](Operation *step) { return apply(step, at); });
}

std::optional<Field> Bits::getField() const {
  int first = sources.front(), width = 1;
  while (width < std::ssize(sources) && sources[width] == first + width)
    ++width;
  if (first == zero || !llvm::is_contained({2, 4, 8}, width) ||
      first % width != 0)
    return std::nullopt;
  ArrayRef<int> rest = ArrayRef(sources).drop_front(width);
  int fill = rest.empty() ? zero : rest.front();
  if (!llvm::all_equal(rest) || (fill != zero && fill != first + width - 1))
    return std::nullopt;
  return Field{first / width, static_cast<unsigned>(width), fill != zero};
}

} // namespace tenon::unpack
