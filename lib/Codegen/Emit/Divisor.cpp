//===- Divisor.cpp - Many f32 divisions at once ---------------------------===//

#include "Emit/Divisor.h"

#include <limits>

using namespace mlir;
using namespace tenon;

/// Between these, quotients and remainders are all normal numbers.
constexpr float least = 0x1p-60F, greatest = 0x1p60F;

static Value getConstant(KernelBuilder &k, float value) {
  return arith::ConstantOp::create(k, k.getF32FloatAttr(value));
}

/// True of NaN too.
static Value isOutOfRange(KernelBuilder &k, Value value, Value low) {
  Value size = LLVM::FAbsOp::create(k, value);
  Value isLow = arith::CmpFOp::create(k, arith::CmpFPredicate::ULT, size, low);
  Value isHigh = arith::CmpFOp::create(k, arith::CmpFPredicate::UGT, size,
                                       getConstant(k, greatest));
  return arith::OrIOp::create(k, isLow, isHigh);
}

static Value divideBy(KernelBuilder &k, Value dividend, Value divisor,
                      Value reciprocal) {
  Value guess = arith::MulFOp::create(k, dividend, reciprocal);
  Value remainder = LLVM::FMAOp::create(k, arith::NegFOp::create(k, guess),
                                        divisor, dividend);
  return LLVM::FMAOp::create(k, remainder, reciprocal, guess);
}

/// The `quotients`, or if an operand `isExtreme` those of full divisions.
static Values correct(KernelBuilder &k, Value isExtreme, ValueRange quotients,
                      ValueRange dividends, ValueRange divisors) {
  // Without the hint, LLVM would always divide, and then select.
  isExtreme = LLVM::ExpectOp::create(k, isExtreme, k.zero(k.getI1Type()));
  return k.when(isExtreme, quotients, [&] {
    Values exact;
    for (auto [dividend, divisor] : llvm::zip_equal(dividends, divisors))
      exact.push_back(arith::DivFOp::create(k, dividend, divisor));
    return exact;
  });
}

Divisor::Divisor(KernelBuilder &k, Value divisor) : divisor(divisor) {
  Value low = getConstant(k, least);
  Value never = getConstant(k, std::numeric_limits<float>::infinity());
  leastDividend = k.select(isOutOfRange(k, divisor, low), never, low);
  reciprocal = arith::DivFOp::create(k, getConstant(k, 1), divisor);
}

Value Divisor::divide(KernelBuilder &k, Value dividend) const {
  Value quotient = divideBy(k, dividend, divisor, reciprocal);
  Value isExtreme = isOutOfRange(k, dividend, leastDividend);
  return correct(k, isExtreme, quotient, dividend, divisor).front();
}

Values tenon::divideTogether(KernelBuilder &k, ValueRange dividends,
                             ValueRange divisors) {
  Value one = getConstant(k, 1), low = getConstant(k, least);
  Value isExtreme = k.zero(k.getI1Type());
  Values quotients;
  for (auto [dividend, divisor] : llvm::zip_equal(dividends, divisors)) {
    Value rough =
        arith::DivFOp::create(k, one, divisor, arith::FastMathFlags::afn);
    Value error =
        LLVM::FMAOp::create(k, arith::NegFOp::create(k, divisor), rough, one);
    Value reciprocal = LLVM::FMAOp::create(k, rough, error, rough);
    quotients.push_back(divideBy(k, dividend, divisor, reciprocal));
    for (Value operand : {dividend, divisor})
      isExtreme =
          arith::OrIOp::create(k, isExtreme, isOutOfRange(k, operand, low));
  }
  return correct(k, isExtreme, quotients, dividends, divisors);
}
