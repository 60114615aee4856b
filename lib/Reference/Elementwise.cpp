//===- Elementwise.cpp - The arith and math ops ---------------------------===//

#include "Semantics.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "llvm/ADT/APSInt.h"
#include "llvm/ADT/StringSwitch.h"

#include <cmath>
#include <functional>
#include <numbers>

using namespace mlir;

namespace tenon::reference {

double maximum(double a, double b) {
  return std::isnan(a) || a > b || (a == b && !std::signbit(a)) ? a : b;
}

double minimum(double a, double b) { return -maximum(-a, -b); }

namespace {

/// One element of each operand. Those that an op lacks are exact zeros.
struct Operands {
  Element x, y, z;

  bool areExact() const { return x.error + y.error + z.error == 0; }
};

using Rule = std::function<Element(const Operands &)>;

struct Reals {
  double x, y, z;
};
using RealFunction = double (*)(Reals);

/// None where the dialect leaves the value unspecified.
using MaybeInteger = std::optional<APInt>;
struct Integers {
  APInt x, y;
};
using IntegerFunction = MaybeInteger (*)(const Integers &);

} // namespace

/// `result`, which is undetermined unless all its operands are exact.
static Element inherit(Element result, const Operands &v) {
  result.error = v.areExact() ? 0 : unbounded;
  return result;
}

//===----------------------------------------------------------------------===//
// From floats to floats
//===----------------------------------------------------------------------===//

/// The functions that IEEE 754 requires to be rounded correctly.
static RealFunction findBasicFunction(StringRef name) {
  return llvm::StringSwitch<RealFunction>(name)
      .Case("addf", [](Reals v) { return v.x + v.y; })
      .Case("subf", [](Reals v) { return v.x - v.y; })
      .Case("mulf", [](Reals v) { return v.x * v.y; })
      .Case("divf", [](Reals v) { return v.x / v.y; })
      .Case("remf", [](Reals v) { return std::fmod(v.x, v.y); })
      .Case("negf", [](Reals v) { return -v.x; })
      .Case("absf", [](Reals v) { return std::abs(v.x); })
      .Case("copysign", [](Reals v) { return std::copysign(v.x, v.y); })
      .Case("maximumf", [](Reals v) { return maximum(v.x, v.y); })
      .Case("minimumf", [](Reals v) { return minimum(v.x, v.y); })
      .Case("maxnumf", [](Reals v) { return std::fmax(v.x, v.y); })
      .Case("minnumf", [](Reals v) { return std::fmin(v.x, v.y); })
      .Case("clampf", [](Reals v) { return maximum(minimum(v.x, v.z), v.y); })
      .Case("sqrt", [](Reals v) { return std::sqrt(v.x); })
      .Case("ceil", [](Reals v) { return std::ceil(v.x); })
      .Case("floor", [](Reals v) { return std::floor(v.x); })
      .Case("trunc", [](Reals v) { return std::trunc(v.x); })
      .Case("round", [](Reals v) { return std::round(v.x); })
      .Case("roundeven", [](Reals v) { return std::nearbyint(v.x); })
      .Cases({"extf", "truncf"}, [](Reals v) { return v.x; })
      .Default(nullptr);
}

/// The functions that a kernel gets from a vendor's library, and `fma`, which
/// is rounded twice on its way through a wider type.
static RealFunction findLibraryFunction(StringRef name) {
  return llvm::StringSwitch<RealFunction>(name)
      .Case("fma", [](Reals v) { return std::fma(v.x, v.y, v.z); })
      .Case("rsqrt", [](Reals v) { return 1 / std::sqrt(v.x); })
      .Case("cbrt", [](Reals v) { return std::cbrt(v.x); })
      .Case("powf", [](Reals v) { return std::pow(v.x, v.y); })
      .Case("exp", [](Reals v) { return std::exp(v.x); })
      .Case("exp2", [](Reals v) { return std::exp2(v.x); })
      .Case("expm1", [](Reals v) { return std::expm1(v.x); })
      .Case("log", [](Reals v) { return std::log(v.x); })
      .Case("log2", [](Reals v) { return std::log2(v.x); })
      .Case("log10", [](Reals v) { return std::log10(v.x); })
      .Case("log1p", [](Reals v) { return std::log1p(v.x); })
      .Case("erf", [](Reals v) { return std::erf(v.x); })
      .Case("erfc", [](Reals v) { return std::erfc(v.x); })
      .Case("sin", [](Reals v) { return std::sin(v.x); })
      .Case("cos", [](Reals v) { return std::cos(v.x); })
      .Case("tan", [](Reals v) { return std::tan(v.x); })
      .Case("asin", [](Reals v) { return std::asin(v.x); })
      .Case("acos", [](Reals v) { return std::acos(v.x); })
      .Case("atan", [](Reals v) { return std::atan(v.x); })
      .Case("atan2", [](Reals v) { return std::atan2(v.x, v.y); })
      .Case("sinh", [](Reals v) { return std::sinh(v.x); })
      .Case("cosh", [](Reals v) { return std::cosh(v.x); })
      .Case("tanh", [](Reals v) { return std::tanh(v.x); })
      .Case("asinh", [](Reals v) { return std::asinh(v.x); })
      .Case("acosh", [](Reals v) { return std::acosh(v.x); })
      .Case("atanh", [](Reals v) { return std::atanh(v.x); })
      .Default(nullptr);
}

/// The two ends of the range that a kernel's value lies in, or the exact value.
static SmallVector<double, 2> getEnds(const Element &element) {
  if (element.error == 0)
    return {element.real};
  return {element.real - element.error, element.real + element.error};
}

/// How far the operands' errors can take `function` from `value`. The ranges
/// are short, so it is taken to stray furthest at their ends.
static double findWorstCase(RealFunction function, const Operands &v,
                            double value) {
  double error = 0;
  for (double x : getEnds(v.x))
    for (double y : getEnds(v.y))
      for (double z : getEnds(v.z))
        error = std::max(error, distance(value, function({x, y, z})));
  return error;
}

/// Follows one operand at a time. What they only do together counts as new.
static void propagate(RealFunction function, const Operands &v, double value,
                      Errors &errors) {
  auto follow = [&](const Element &operand, double Reals::*field) {
    auto getShift = [&](double by) {
      Reals moved = {v.x.real, v.y.real, v.z.real};
      moved.*field += by;
      double end = function(moved);
      return std::copysign(distance(end, value), end - value);
    };
    if (operand.error > 0)
      errors.inherit(operand, getShift(-operand.error),
                     getShift(operand.error));
  };
  follow(v.x, &Reals::x);
  follow(v.y, &Reals::y);
  follow(v.z, &Reals::z);
  double rest = findWorstCase(function, v, value) - errors.getWorstCase();
  errors.admit(value, std::max(rest, 0.0));
}

/// `ulps` is the function's own error, in the type that kernels work in.
static Rule makeRealRule(const Call &call, RealFunction function, double ulps) {
  using namespace arith;
  using namespace math;
  ElementType type = call.resultType;
  Limits limits(getWorkingType(type));
  bool divides = isa<DivFOp, RemFOp>(call.op);
  bool jumps = isa<CeilOp, FloorOp, TruncOp, RoundOp, RoundEvenOp, RemFOp,
                   CopySignOp, Atan2Op>(call.op);
  bool neverRounds = isa<NegFOp, AbsFOp, MaximumFOp, MinimumFOp, MaxNumFOp,
                         MinNumFOp, ClampFOp, ExtFOp>(call.op);
  // These have no sign, and more range than f16.
  neverRounds &= call.operands.front().getType() != ElementType::F8E8M0FNU;
  return [=, &dice = call.dice](const Operands &v) {
    double value = function({v.x.real, v.y.real, v.z.real});
    if (v.x.error + v.y.error + v.z.error == unbounded ||
        (divides && mayTie(v.y, Element{.real = 0})))
      return roundTo(type, value, unbounded);
    if (v.areExact() && ulps == 0)
      return roundTo(type, value);

    Errors errors(dice);
    if (jumps)
      errors.admit(value, findWorstCase(function, v, value),
                   Errors::Bound::Tight);
    else
      propagate(function, v, value, errors);
    if (std::isfinite(value))
      errors.admit(value, ulps * ((2 * limits.roundoff * std::abs(value)) +
                                  limits.smallest));
    return neverRounds ? errors.attachTo(value) : errors.roundTo(type, value);
  };
}

//===----------------------------------------------------------------------===//
// From integers to integers
//===----------------------------------------------------------------------===//

static MaybeInteger divideUnsigned(const Integers &v, APInt::Rounding mode) {
  if (v.y.isZero())
    return std::nullopt;
  return llvm::APIntOps::RoundingUDiv(v.x, v.y, mode);
}

static MaybeInteger divideSigned(const Integers &v, APInt::Rounding mode) {
  if (v.y.isZero() || (v.x.isMinSignedValue() && v.y.isAllOnes()))
    return std::nullopt;
  return llvm::APIntOps::RoundingSDiv(v.x, v.y, mode);
}

static MaybeInteger remainder(const Integers &v, const MaybeInteger &quotient) {
  return quotient ? MaybeInteger(v.x - *quotient * v.y) : std::nullopt;
}

static MaybeInteger shifted(const Integers &v, const APInt &result) {
  return v.y.ult(v.y.getBitWidth()) ? MaybeInteger(result) : std::nullopt;
}

/// Only 1 and -1 have whole reciprocals.
static MaybeInteger power(const Integers &v) {
  APInt result(v.x.getBitWidth(), 1);
  if (v.y.isNegative() && v.x.isZero())
    return std::nullopt;
  if (v.y.isNegative() && !v.x.abs().isOne())
    return result - 1;
  for (unsigned bit : llvm::reverse(llvm::seq(v.y.getBitWidth())))
    result *= v.y[bit] ? result * v.x : result;
  return result;
}

/// A result of any width is cut to that of the op's.
static IntegerFunction findIntegerFunction(StringRef name) {
  using enum APInt::Rounding;
  using namespace llvm::APIntOps;
  using V = const Integers &;
  using R = MaybeInteger;
  return llvm::StringSwitch<IntegerFunction>(name)
      .Case("addi", [](V v) -> R { return v.x + v.y; })
      .Case("subi", [](V v) -> R { return v.x - v.y; })
      .Case("muli", [](V v) -> R { return v.x * v.y; })
      .Case("andi", [](V v) -> R { return v.x & v.y; })
      .Case("ori", [](V v) -> R { return v.x | v.y; })
      .Case("xori", [](V v) -> R { return v.x ^ v.y; })
      .Case("maxsi", [](V v) -> R { return smax(v.x, v.y); })
      .Case("minsi", [](V v) -> R { return smin(v.x, v.y); })
      .Case("maxui", [](V v) -> R { return umax(v.x, v.y); })
      .Case("minui", [](V v) -> R { return umin(v.x, v.y); })
      .Case("absi", [](V v) -> R { return v.x.abs(); })
      .Case("ctlz", [](V v) -> R { return APInt(64, v.x.countl_zero()); })
      .Case("cttz", [](V v) -> R { return APInt(64, v.x.countr_zero()); })
      .Case("ctpop", [](V v) -> R { return APInt(64, v.x.popcount()); })
      .Case("ipowi", power)
      .Case("shli", [](V v) { return shifted(v, v.x.shl(v.y)); })
      .Case("shrsi", [](V v) { return shifted(v, v.x.ashr(v.y)); })
      .Case("shrui", [](V v) { return shifted(v, v.x.lshr(v.y)); })
      .Case("divui", [](V v) { return divideUnsigned(v, DOWN); })
      .Case("ceildivui", [](V v) { return divideUnsigned(v, UP); })
      .Case("remui", [](V v) { return remainder(v, divideUnsigned(v, DOWN)); })
      .Case("divsi", [](V v) { return divideSigned(v, TOWARD_ZERO); })
      .Case("ceildivsi", [](V v) { return divideSigned(v, UP); })
      .Case("floordivsi", [](V v) { return divideSigned(v, DOWN); })
      .Case("remsi",
            [](V v) { return remainder(v, divideSigned(v, TOWARD_ZERO)); })
      .Cases({"extsi", "index_cast"}, [](V v) -> R { return v.x.sext(64); })
      .Cases({"extui", "index_castui", "trunci"}, [](V v) -> R { return v.x; })
      .Default(nullptr);
}

static Rule makeIntegerRule(const Call &call, IntegerFunction function) {
  return [function, from = call.operands.front().getType(),
          to = call.resultType](const Operands &v) {
    MaybeInteger result = function({toBits(from, v.x), toBits(from, v.y)});
    if (!result)
      return undetermined;
    return inherit(wrapTo(to, result->getZExtValue()), v);
  };
}

//===----------------------------------------------------------------------===//
// Comparisons, conversions and select
//===----------------------------------------------------------------------===//

static Element compareFloats(arith::CmpFPredicate predicate,
                             const Operands &v) {
  return {.integer = arith::applyCmpPredicate(predicate, APFloat(v.x.real),
                                              APFloat(v.y.real)),
          .error = mayTie(v.x, v.y) ? unbounded : 0};
}

/// A finite error keeps a float finite, and cannot make it NaN.
static Element classify(Element element, bool answer) {
  return {.integer = answer,
          .error = element.error == unbounded ? unbounded : 0};
}

static Element isNormal(Element element, ElementType type) {
  Element least = {.real = Limits(type).smallestNormal};
  element.real = std::abs(element.real);
  return {.integer = std::isfinite(element.real) && element.real >= least.real,
          .error = mayTie(element, least) ? unbounded : 0};
}

static Element truncateToInteger(Element element, ElementType type,
                                 bool isSigned) {
  llvm::APSInt integer(getBits(type), !isSigned);
  bool exact = false;
  if (APFloat(element.real)
          .convertToInteger(integer, APFloat::rmTowardZero, &exact) &
      APFloat::opInvalidOp)
    return undetermined;
  Element result = wrapTo(type, integer.getZExtValue());
  for (double end : getEnds(element))
    if (std::trunc(end) != std::trunc(element.real))
      result.error = unbounded;
  return result;
}

static Element bitcast(const Operands &v, ElementType from, ElementType to) {
  // Nothing says which of the NaNs an op gives.
  if (isFloat(from) && !isFloat(to) && std::isnan(v.x.real))
    return undetermined;
  return inherit(fromBits(to, toBits(from, v.x).getZExtValue()), v);
}

static Element select(const Operands &v, ElementType type, Dice &dice) {
  auto [chosen, other] =
      v.x.integer ? std::pair(v.y, v.z) : std::pair(v.z, v.y);
  if (v.x.error == 0)
    return chosen;
  if (!isFloat(type))
    return inherit(chosen, v);
  // Either may be taken. In a ReLU they are then as close as their errors; any
  // distance beyond that is a jump.
  double gap = distance(chosen.real, other.real);
  double jump = std::max(gap - chosen.error - other.error, 0.0);
  Errors errors(dice);
  for (const Element &either : {chosen, other})
    errors.inherit(either, -either.error / std::numbers::sqrt2,
                   either.error / std::numbers::sqrt2);
  errors.admit(chosen.real, gap / 2);
  errors.admit(chosen.real, jump, Errors::Bound::Tight);
  return errors.attachTo(chosen.real,
                         std::max(chosen.error, gap + other.error));
}

/// Null if the op is none of these.
static Rule makeMixedRule(const Call &call) {
  using V = const Operands &;
  Operation *op = call.op;
  ElementType from = call.operands.front().getType();
  ElementType to = call.resultType;
  bool isSigned = isa<arith::SIToFPOp, arith::FPToSIOp>(op);

  if (auto compare = dyn_cast<arith::CmpFOp>(op))
    return std::bind_front(compareFloats, compare.getPredicate());
  if (auto compare = dyn_cast<arith::CmpIOp>(op))
    return [from, predicate = compare.getPredicate()](V v) {
      bool holds = arith::applyCmpPredicate(predicate, toBits(from, v.x),
                                            toBits(from, v.y));
      return inherit({.integer = holds}, v);
    };
  if (isa<math::IsNaNOp>(op))
    return [](V v) { return classify(v.x, std::isnan(v.x.real)); };
  if (isa<math::IsInfOp>(op))
    return [](V v) { return classify(v.x, std::isinf(v.x.real)); };
  if (isa<math::IsFiniteOp>(op))
    return [](V v) { return classify(v.x, std::isfinite(v.x.real)); };
  if (isa<math::IsNormalOp>(op))
    return [from](V v) { return isNormal(v.x, from); };
  if (isa<arith::SIToFPOp, arith::UIToFPOp>(op))
    return [=](V v) {
      return inherit(roundTo(to, toBits(from, v.x), isSigned), v);
    };
  if (isa<arith::FPToSIOp, arith::FPToUIOp>(op))
    return [=](V v) { return truncateToInteger(v.x, to, isSigned); };
  if (isa<arith::BitcastOp>(op))
    return [=](V v) { return bitcast(v, from, to); };
  if (isa<arith::SelectOp>(op))
    return [to, &dice = call.dice](V v) { return select(v, to, dice); };
  return nullptr;
}

//===----------------------------------------------------------------------===//
// Whole tensors
//===----------------------------------------------------------------------===//

/// Vendors' libraries are off by a few ulps at worst, and the host's by one.
constexpr double libraryUlps = 8;

/// The exponent of `fpowi` becomes a float, but its parity decides the sign.
static Rule makeFloatPowerRule(const Call &call) {
  auto function = [](Reals v) {
    double magnitude = std::pow(std::abs(v.x), v.y);
    return v.z == 0 ? magnitude : std::copysign(magnitude, v.x);
  };
  return [rule = makeRealRule(call, function, libraryUlps),
          from = call.operands.back().getType(),
          to = getWorkingType(call.resultType)](const Operands &v) {
    APInt bits = toBits(from, v.y);
    Element exponent = roundTo(to, bits, /*isSigned=*/true);
    exponent.error = v.y.error;
    return rule({v.x, exponent, {.real = bits[0] ? 1.0 : 0.0}});
  };
}

static Rule makeRule(const Call &call) {
  if (isa<math::FPowIOp>(call.op))
    return makeFloatPowerRule(call);
  StringRef name = call.op->getName().stripDialect();
  if (RealFunction function = findBasicFunction(name))
    return makeRealRule(call, function, /*ulps=*/0);
  if (RealFunction function = findLibraryFunction(name))
    return makeRealRule(call, function, libraryUlps);
  if (IntegerFunction function = findIntegerFunction(name))
    return makeIntegerRule(call, function);
  return makeMixedRule(call);
}

FailureOr<Tensor> evaluateElementwise(const Call &call) {
  Rule rule = makeRule(call);
  if (!rule)
    return call.refuse() << "is not supported";

  ArrayRef<int64_t> sizes = call.operands.back().getSizes();
  SmallVector<Reader, 3> readers;
  for (const Tensor &operand : call.operands) {
    bool isScalar = operand.getSizes().empty();
    if (!isScalar && operand.getSizes() != sizes)
      return call.refuse() << "has operands of sizes [" << operand.getSizes()
                           << "] and [" << sizes << "]";
    readers.emplace_back(isScalar ? operand.place({}, sizes) : operand);
  }
  auto read = [&](size_t index) {
    return index < readers.size() ? readers[index].next() : Element();
  };
  return Tensor(call.resultType, sizes,
                [&] { return rule({read(0), read(1), read(2)}); });
}

} // namespace tenon::reference
