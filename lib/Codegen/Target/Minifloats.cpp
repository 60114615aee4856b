//===- Minifloats.cpp - Conversions of 8- and 4-bit floats ----------------===//

#include "Target/Minifloats.h"

#include "tenon/Dialect/ElementTypes.h"
#include "tenon/Dialect/Reinterpret.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/TypeUtilities.h"

#include <bit>
#include <cmath>

using namespace mlir;
using namespace tenon;
using Predicate = arith::CmpIPredicate;

namespace {

/// The layout of a float with a sign.
struct Format {
  explicit Format(Type type)
      : semantics(cast<FloatType>(type).getFloatSemantics()),
        width(static_cast<int>(type.getIntOrFloatBitWidth())),
        mantissa(static_cast<int>(APFloat::semanticsPrecision(semantics)) - 1),
        exponent(width - 1 - mantissa),
        bias(1 - APFloat::semanticsMinExponent(semantics)) {}

  const llvm::fltSemantics &semantics;
  int width, mantissa, exponent, bias;
};

/// Writes the ops of one conversion. A *code* is a minifloat's bits.
class Converter : public ImplicitLocOpBuilder {
public:
  Converter(Operation *op, Type narrow, const Float8Instructions &instructions)
      : ImplicitLocOpBuilder(op->getLoc(), op), narrow(narrow),
        instructions(instructions) {}

  Value widen(Value value, Type type);
  Value round(Value value);

private:
  /// These have no negative zero, whose code is their only NaN.
  bool isFNUZ() const {
    return isa<Float8E4M3FNUZType, Float8E5M2FNUZType>(narrow);
  }
  bool isE5M2() const {
    return isa<Float8E5M2Type, Float8E5M2FNUZType>(narrow);
  }
  bool isNative() const {
    return isFNUZ() ? instructions.types == Float8::FNUZ
                    : instructions.types == Float8::OCP &&
                          isa<Float8E4M3FNType, Float8E5M2Type>(narrow);
  }

  Value word(uint32_t bits) {
    return arith::ConstantIntOp::create(*this, std::bit_cast<int32_t>(bits),
                                        32);
  }
  Value real(float number) {
    return arith::ConstantOp::create(*this, getF32FloatAttr(number));
  }
  template <typename Op>
  Value apply(Value lhs, uint32_t rhs) {
    return Op::create(*this, lhs, word(rhs));
  }
  /// `ifTrue` where `lhs` compares so with `rhs`.
  Value choose(Value lhs, Predicate predicate, uint32_t rhs, uint32_t ifTrue,
               Value ifFalse) {
    Value holds = arith::CmpIOp::create(*this, predicate, lhs, word(rhs));
    return arith::SelectOp::create(*this, holds, word(ifTrue), ifFalse);
  }
  Value as(Type type, Value value) { return reinterpret(*this, value, type); }
  Value resize(Value bits, unsigned width);
  Value convertReal(Value value, Type element);

  Value rebias(Value codes, Type type);
  Value widenOne(Value code);
  Value widenPair(Value codes, int first, int second, Type element);
  SmallVector<Value> widenWord(Value codes, int count, Type element);

  Value roundToPowerOfTwo(Value magnitude);
  Value roundInRange(Value value);

  Type narrow;
  const Float8Instructions &instructions;
};

} // namespace

Value Converter::resize(Value bits, unsigned width) {
  unsigned from = bits.getType().getIntOrFloatBitWidth();
  if (from == width)
    return bits;
  if (from < width)
    return arith::ExtUIOp::create(*this, getIntegerType(width), bits);
  return arith::TruncIOp::create(*this, getIntegerType(width), bits);
}

Value Converter::convertReal(Value value, Type element) {
  Type type = withElements(value.getType(), element);
  unsigned from = getElementTypeOrSelf(value).getIntOrFloatBitWidth();
  if (value.getType() == type)
    return value;
  if (from == element.getIntOrFloatBitWidth())
    return convertReal(convertReal(value, getF32Type()), element);
  if (from < element.getIntOrFloatBitWidth())
    return arith::ExtFOp::create(*this, type, value);
  return arith::TruncFOp::create(*this, type, value);
}

//===----------------------------------------------------------------------===//
// Widening
//===----------------------------------------------------------------------===//

/// `type` is f32 or two 16-bit floats, and `codes` has a code at the top of
/// each. Moved down to where the mantissas meet, a code is a float that is too
/// small by a power of two, subnormal or not.
Value Converter::rebias(Value codes, Type type) {
  Format from(narrow), to(getElementTypeOrSelf(type));
  uint32_t lanes = to.width == 16 ? 0x10001 : 1;
  uint32_t sign = lanes << (to.width - 1);
  uint32_t last = lanes << (to.width - from.width);
  int gap = to.exponent - from.exponent;

  Value bits = apply<arith::AndIOp>(codes, sign - last);
  bits = apply<arith::ShRUIOp>(bits, gap);
  if (isa<Float8E4M3FNType>(narrow)) {
    // Only NaN, all ones, carries into the gap, which is then filled.
    Value carry = apply<arith::AddIOp>(bits, last >> gap);
    carry = apply<arith::AndIOp>(carry, sign >> gap);
    bits = arith::OrIOp::create(*this, bits,
                                apply<arith::MulIOp>(carry, (1U << gap) - 1));
  }
  bits = arith::OrIOp::create(*this, bits, apply<arith::AndIOp>(codes, sign));
  uint32_t scale = lanes * ((2 * to.bias - from.bias) << to.mantissa);
  return arith::MulFOp::create(*this, as(type, bits), as(type, word(scale)));
}

/// As an f32, for the types that f16 cannot hold, or whose NaN is odd.
Value Converter::widenOne(Value code) {
  constexpr uint32_t nan = 0x7fc00000, leastPower = 0x00400000;
  if (isFNUZ()) {
    Value number = rebias(apply<arith::ShLIOp>(code, 24), getF32Type());
    return as(getF32Type(),
              choose(code, Predicate::eq, 0x80, nan, as(getI32Type(), number)));
  }
  Value bits =
      apply<arith::MaxUIOp>(apply<arith::ShLIOp>(code, 23), leastPower);
  return as(getF32Type(), choose(code, Predicate::eq, 0xff, nan, bits));
}

/// Two of the word's codes: neighbouring bytes, or nibbles 16 bits apart.
Value Converter::widenPair(Value codes, int first, int second, Type element) {
  auto pairOf = [&](Type type) { return VectorType::get(2, type); };
  // f8E5M2 is the top of an f16, so it needs no instruction.
  if (isNative() && !isa<Float8E5M2Type>(narrow)) {
    Value both = resize(apply<arith::ShRUIOp>(codes, 8 * first), 16);
    return instructions.widen(*this, both, isE5M2());
  }
  if (isFNUZ() || isa<Float8E8M0FNUType>(narrow)) {
    auto reals = llvm::map_to_vector(std::array{first, second}, [&](int byte) {
      return widenOne(
          apply<arith::AndIOp>(apply<arith::ShRUIOp>(codes, 8 * byte), 0xff));
    });
    return vector::FromElementsOp::create(*this, pairOf(getF32Type()), reals);
  }

  Type half = element.isBF16() ? element : getF16Type();
  if (isSubByte(narrow))
    return rebias(apply<arith::ShLIOp>(codes, 12 - 4 * first), pairOf(half));
  Type bytes = VectorType::get(4, getI8Type());
  Value high = as(bytes, codes), low = as(bytes, word(0));
  Value spread = LLVM::ShuffleVectorOp::create(*this, high, low,
                                               ArrayRef{4, first, 4, second});
  if (isE5M2())
    return as(pairOf(getF16Type()), spread);
  return rebias(as(getI32Type(), spread), pairOf(half));
}

/// The word's first `count` codes.
SmallVector<Value> Converter::widenWord(Value codes, int count, Type element) {
  SmallVector<Value> reals(count);
  int distance = isSubByte(narrow) ? 4 : 1;
  for (int first = 0; first < count; ++first) {
    if (reals[first])
      continue;
    int second = first + distance;
    Value pair = widenPair(codes, first, second, element);
    if (second >= count) {
      reals[first] =
          convertReal(vector::ExtractOp::create(*this, pair, 0), element);
      continue;
    }
    pair = convertReal(pair, element);
    reals[first] = vector::ExtractOp::create(*this, pair, 0);
    reals[second] = vector::ExtractOp::create(*this, pair, 1);
  }
  return reals;
}

Value Converter::widen(Value value, Type type) {
  auto vector = dyn_cast<VectorType>(type);
  int count = vector ? static_cast<int>(vector.getNumElements()) : 1;
  int width = static_cast<int>(narrow.getIntOrFloatBitWidth());
  int perWord = 32 / width, words = llvm::divideCeilSigned(count, perWord);
  Value all = resize(as(getIntegerType(count * width), value), 32 * words);
  if (words > 1)
    all = as(VectorType::get(words, getI32Type()), all);

  SmallVector<Value> reals;
  for (int nth : llvm::seq(words))
    reals.append(widenWord(
        words > 1 ? vector::ExtractOp::create(*this, all, nth) : all,
        std::min(perWord, count - nth * perWord), getElementTypeOrSelf(type)));
  return vector ? vector::FromElementsOp::create(*this, vector, reals)
                : reals.front();
}

//===----------------------------------------------------------------------===//
// Narrowing
//===----------------------------------------------------------------------===//

/// The least power is a subnormal f32, whose midpoint with the next is 0.75 of
/// that one.
Value Converter::roundToPowerOfTwo(Value magnitude) {
  Value code = apply<arith::AddIOp>(magnitude, 1U << 22);
  code = apply<arith::MinUIOp>(apply<arith::ShRUIOp>(code, 23), 0xff);
  return choose(magnitude, Predicate::ult, 3U << 21, 0, code);
}

/// Adding a power of two whose last place is the result's does the rounding,
/// and leaves the significand in the low bits of the sum.
Value Converter::roundInRange(Value value) {
  constexpr uint32_t infinity = 0x7f800000;
  Format format(narrow);
  uint32_t leastNormal = (128 - format.bias) << 23;
  int dropped = 23 - format.mantissa;

  Value bits = as(getI32Type(), value);
  Value magnitude = apply<arith::AndIOp>(bits, 0x7fffffff);
  Value binade =
      apply<arith::MaxUIOp>(apply<arith::AndIOp>(bits, infinity), leastNormal);
  Value power = apply<arith::AddIOp>(binade, dropped << 23);
  Value size = as(getF32Type(), magnitude);
  Value sum = arith::AddFOp::create(*this, size, as(getF32Type(), power));
  Value significand =
      arith::SubIOp::create(*this, as(getI32Type(), sum), power);
  Value exponent =
      apply<arith::ShRUIOp>(apply<arith::SubIOp>(binade, leastNormal), dropped);
  Value code = arith::AddIOp::create(*this, exponent, significand);

  Value sign = apply<arith::AndIOp>(apply<arith::ShRUIOp>(bits, 24), 0x80);
  if (isFNUZ())
    sign = choose(code, Predicate::eq, 0, 0, sign);
  return choose(magnitude, Predicate::ugt, infinity, isFNUZ() ? 0x80 : 0x7f,
                arith::OrIOp::create(*this, code, sign));
}

/// An f64 is rounded to f32 first, as PyTorch does.
Value Converter::round(Value value) {
  value = convertReal(value, getF32Type());
  Value size = LLVM::FAbsOp::create(*this, value);
  if (isa<Float8E8M0FNUType>(narrow))
    return as(narrow, resize(roundToPowerOfTwo(as(getI32Type(), size)), 8));

  Format format(narrow);
  APFloat largest = APFloat::getLargest(format.semantics);
  float top = largest.convertToFloat();
  if (!isNative() || !instructions.saturates) {
    value = arith::MinimumFOp::create(*this, value, real(top));
    value = arith::MaximumFOp::create(*this, value, real(-top));
  }
  Value code = isNative() ? instructions.narrow(*this, value, isE5M2())
                          : roundInRange(value);
  code = resize(code, 32);

  // Past the largest code comes infinity or NaN. A tie goes to the even one.
  float tie = top + std::ldexp(1.0F, std::ilogb(top) - format.mantissa - 1);
  Value overflows = arith::CmpFOp::create(*this,
                                          largest.bitcastToAPInt()[0]
                                              ? arith::CmpFPredicate::OGE
                                              : arith::CmpFPredicate::OGT,
                                          size, real(tie));
  Value beyond = isFNUZ() ? word(0x80) : apply<arith::AddIOp>(code, 1);
  code = arith::SelectOp::create(*this, overflows, beyond, code);
  return as(narrow, resize(code, 8));
}

void tenon::expandMinifloatConversions(Operation *root,
                                       const Float8Instructions &instructions) {
  root->walk([&](Operation *op) {
    if (!isa<arith::ExtFOp, arith::TruncFOp>(op))
      return;
    Value from = op->getOperand(0), to = op->getResult(0);
    bool widens = isa<arith::ExtFOp>(op);
    Type narrow = getElementTypeOrSelf(widens ? from : to);
    if (!isMinifloat(narrow))
      return;
    Converter converter(op, narrow, instructions);
    to.replaceAllUsesWith(widens ? converter.widen(from, to.getType())
                                 : converter.round(from));
    op->erase();
  });
}
