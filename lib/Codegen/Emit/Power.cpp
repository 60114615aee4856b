//===- Power.cpp - Powers with integer exponents --------------------------===//
//
// The vendors' `powi` take 32 bits of an exponent, and lose an ulp with each
// multiplication, so these are built from arithmetic and `powf`.
//
//===----------------------------------------------------------------------===//

#include "Emit/Power.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace tenon;
using Predicate = arith::CmpIPredicate;

/// Up to this exponent, multiplying is as accurate as `powf` need be.
constexpr int maxFactors = 3;

static Value isOdd(KernelBuilder &k, Value value) {
  Value bit = arith::AndIOp::create(k, value, k.integer(value.getType(), 1));
  return k.compare(Predicate::ne, bit, 0);
}

/// Squares and multiplies. A negative exponent truncates the result to 0,
/// unless the base is 1 or -1, for which only its parity matters.
static Value emitIntegerPower(KernelBuilder &k, Value base, Value exponent) {
  Type type = base.getType();
  Value one = k.integer(type, 1);
  if (type.isInteger(1))
    return k.select(exponent, base, one);

  Value isNegative = k.compare(Predicate::slt, exponent, 0);
  Value parity = arith::AndIOp::create(k, exponent, one);
  Values start = {one, base, k.select(isNegative, parity, exponent)};
  auto hasBits = [&](ValueRange state) {
    return k.compare(Predicate::ne, state[2], 0);
  };
  auto takeBit = [&](ValueRange state) -> Values {
    Value power = state[0], square = state[1], bits = state[2];
    Value factor = k.select(k.convert(bits, k.getI1Type()), square, one);
    return {arith::MulIOp::create(k, power, factor),
            arith::MulIOp::create(k, square, square),
            arith::ShRUIOp::create(k, bits, one)};
  };
  Value power = k.loopWhile(start, hasBits, takeBit).front();

  Value isOne = k.compare(Predicate::eq, base, 1);
  Value isUnit =
      arith::OrIOp::create(k, isOne, k.compare(Predicate::eq, base, -1));
  Value reciprocal = k.select(isUnit, power, k.zero(type));
  return k.select(isNegative, reciprocal, power);
}

/// A large exponent loses its parity on becoming a float, so the sign is
/// restored afterwards.
static Value emitFloatPower(KernelBuilder &k, Value base, Value exponent) {
  Value real = arith::SIToFPOp::create(k, base.getType(), exponent);
  Value magnitude =
      math::PowFOp::create(k, LLVM::FAbsOp::create(k, base), real);
  Value withSign = LLVM::CopySignOp::create(k, magnitude, base);
  return k.select(isOdd(k, exponent), withSign, magnitude);
}

static std::optional<int> findSmallExponent(Value exponent) {
  if (auto widened = exponent.getDefiningOp<arith::ExtFOp>())
    exponent = widened.getIn();
  Attribute constant;
  if (!matchPattern(exponent, m_Constant(&constant)))
    return std::nullopt;
  auto real = dyn_cast<FloatAttr>(constant);
  auto integer = dyn_cast<IntegerAttr>(constant);
  for (int count = 0; count <= maxFactors; ++count)
    if ((real && real.getValueAsDouble() == count) ||
        (integer && integer.getValue().getSExtValue() == count))
      return count;
  return std::nullopt;
}

static Value emitProduct(KernelBuilder &k, Value factor, int count) {
  if (count == 0)
    return arith::ConstantOp::create(k, k.getFloatAttr(factor.getType(), 1));
  Value product = factor;
  while (--count > 0)
    product = arith::MulFOp::create(k, product, factor);
  return product;
}

Value tenon::emitPower(KernelBuilder &k, Operation *op, ValueRange operands) {
  if (isa<math::IPowIOp>(op))
    return emitIntegerPower(k, operands[0], operands[1]);
  if (!isa<math::FPowIOp, math::PowFOp>(op))
    return {};
  if (std::optional<int> count = findSmallExponent(operands[1]))
    return emitProduct(k, operands[0], *count);
  return isa<math::FPowIOp>(op) ? emitFloatPower(k, operands[0], operands[1])
                                : Value();
}
