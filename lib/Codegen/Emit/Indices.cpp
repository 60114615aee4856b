//===- Indices.cpp - A KernelBuilder's arithmetic on Ints -----------------===//

#include "Emit/KernelBuilder.h"

#include "mlir/IR/Matchers.h"

#include <numeric>

using namespace mlir;
using namespace tenon;
using Predicate = arith::CmpIPredicate;

std::optional<int64_t> Int::getConstant() const {
  if (auto constant = dyn_cast<AffineConstantExpr>(expr))
    return constant.getValue();
  return std::nullopt;
}

std::pair<Int, int64_t> Int::splitConstant() const {
  // Affine sums keep their constant last.
  auto sum = dyn_cast<AffineBinaryOpExpr>(expr);
  bool isSum = sum && sum.getKind() == AffineExprKind::Add;
  int64_t constant = Int(isSum ? sum.getRHS() : expr).getConstant().value_or(0);
  return {*this - constant, constant};
}

/// Calls `visit` with each term of `scale * sum`, as an expression and a
/// factor.
static void forEachTerm(AffineExpr sum, int64_t scale,
                        function_ref<void(AffineExpr, int64_t)> visit) {
  auto binary = dyn_cast<AffineBinaryOpExpr>(sum);
  if (binary && sum.getKind() == AffineExprKind::Add) {
    forEachTerm(binary.getLHS(), scale, visit);
    return forEachTerm(binary.getRHS(), scale, visit);
  }
  if (binary && sum.getKind() == AffineExprKind::Mul)
    if (std::optional<int64_t> factor = Int(binary.getRHS()).getConstant())
      return forEachTerm(binary.getLHS(), scale * *factor, visit);
  visit(sum, scale);
}

std::pair<Int, Int> Int::divide(int64_t divisor) const {
  Int zero(getAffineConstantExpr(0, expr.getContext()));
  Int quotient = zero, rest = zero;
  int64_t constant = 0, bound = 0; ///< Of `rest`, up to `divisor`.
  bool hasNegative = false;
  forEachTerm(expr, 1, [&](AffineExpr term, int64_t scale) {
    std::optional<int64_t> number = Int(term).getConstant();
    hasNegative |= scale * number.value_or(1) < 0;
    if (number) {
      constant += *number * scale;
    } else if (scale % divisor == 0) {
      quotient = quotient + Int(term) * (scale / divisor);
    } else {
      rest = rest + Int(term) * scale;
      std::optional<int64_t> modulus;
      if (term.getKind() == AffineExprKind::Mod)
        modulus = Int(cast<AffineBinaryOpExpr>(term).getRHS()).getConstant();
      bound += modulus ? (*modulus - 1) * scale : divisor;
    }
  });
  if (hasNegative)
    return {*this / divisor, *this % divisor};

  quotient = quotient + constant / divisor;
  constant %= divisor;
  if (bound + constant < divisor)
    return {quotient, rest + constant};
  // What is below the common divisor of the terms never carries.
  int64_t below = constant % std::gcd(rest.getDivisor(), divisor);
  rest = rest + (constant - below);
  return {rest / divisor + quotient, rest % divisor + below};
}

Int KernelBuilder::addLeaf(Leaf leaf) {
  leaves.push_back(leaf);
  return Int(getAffineSymbolExpr(leaves.size() - 1));
}

/// The whole of `value` is one parameter, so that its factors do not show in
/// the IR and more classes of launches share a binary.
Int KernelBuilder::param(AffineExpr value) {
  return isa<AffineConstantExpr>(value) ? Int(value) : argument(value);
}

Int KernelBuilder::argument(AffineExpr value) {
  auto [entry, isNew] = params.try_emplace(value);
  if (isNew) {
    launch.sizes.push_back(value);
    Block &body = func.front();
    unsigned position = body.getNumArguments() - launch.tensorMaps.size();
    entry->second = addLeaf(body.insertArgument(position, indexType, getLoc()));
  }
  return entry->second;
}

Int KernelBuilder::toInt(Value value) {
  if (value.getType().isIndex())
    value = arith::IndexCastOp::create(*this, indexType, value);
  else if (isa<LLVM::LLVMPointerType>(value.getType()))
    value = LLVM::PtrToIntOp::create(*this, indexType, value);
  return addLeaf(convert(value, indexType));
}

Int KernelBuilder::min(Int lhs, Int rhs) {
  if (std::optional<int64_t> excess = (lhs - rhs).getConstant())
    return *excess < 0 ? lhs : rhs;
  auto [entry, isNew] = minima.try_emplace({lhs.getExpr(), rhs.getExpr()});
  if (isNew)
    entry->second = addLeaf(std::pair(lhs, rhs));
  return entry->second;
}

Int KernelBuilder::select(Value condition, Int ifTrue, Int ifFalse) {
  Value first = emit(ifTrue);
  return addLeaf(select(condition, first, emit(ifFalse)));
}

AffineExpr KernelBuilder::findArgument(AffineExpr leaf) const {
  for (auto [value, passed] : params)
    if (passed.getExpr() == leaf)
      return value;
  return {};
}

/// A GPU divides in some 20 instructions. With r = (2^62 - 1) / d from the
/// host, n / d is (n + 1) r / 2^62 for all n and d below 2^31, which takes 4.
Value KernelBuilder::divideByArgument(Value dividend, AffineExpr divisor) {
  constexpr int halfBits = 31;
  constexpr int64_t half = int64_t{1} << halfBits;
  // The host must also survive a 0, by which no thread divides.
  AffineExpr positive = divisor + 1 - divisor.ceilDiv(half);
  AffineExpr reciprocal = host(half * half - 1).floorDiv(positive);

  Type wide = getI64Type();
  auto widen = [&](Value word) -> Value {
    return arith::ExtUIOp::create(*this, wide, word);
  };
  Value next =
      widen(arith::AddIOp::create(*this, dividend, integer(indexType, 1)));
  Value sum = zero(wide), shift = integer(wide, halfBits);
  for (AffineExpr part : {reciprocal % half, reciprocal.floorDiv(half)}) {
    Value term =
        arith::MulIOp::create(*this, next, widen(emit(argument(part))));
    sum = arith::ShRUIOp::create(*this, arith::AddIOp::create(*this, sum, term),
                                 shift);
  }
  return convert(sum, indexType);
}

Value KernelBuilder::emitUncached(AffineExpr expr) {
  if (auto constant = dyn_cast<AffineConstantExpr>(expr))
    return integer(indexType, constant.getValue());
  if (auto symbol = dyn_cast<AffineSymbolExpr>(expr)) {
    Leaf leaf = leaves[symbol.getPosition()];
    if (auto *value = std::get_if<Value>(&leaf))
      return *value;
    auto [lhs, rhs] = std::get<std::pair<Int, Int>>(leaf);
    Value first = emit(lhs);
    return arith::MinSIOp::create(*this, first, emit(rhs));
  }

  auto binary = cast<AffineBinaryOpExpr>(expr);
  Value lhs = emit(Int(binary.getLHS()));
  Value rhs = emit(Int(binary.getRHS()));
  auto findDivisor = [&] {
    return indexType.isInteger(32) ? findArgument(binary.getRHS())
                                   : AffineExpr();
  };
  switch (binary.getKind()) {
  case AffineExprKind::Add:
    return arith::AddIOp::create(*this, lhs, rhs,
                                 arith::IntegerOverflowFlags::nsw);
  case AffineExprKind::Mul:
    return arith::MulIOp::create(*this, lhs, rhs,
                                 arith::IntegerOverflowFlags::nsw);
  case AffineExprKind::FloorDiv:
    // (36 - x) / 4 has been simplified to 9 + (-x) / 4, which must round down.
    if (APInt divisor;
        matchPattern(rhs, m_ConstantInt(&divisor)) && divisor.isPowerOf2())
      return arith::ShRSIOp::create(*this, lhs,
                                    integer(indexType, divisor.logBase2()));
    if (AffineExpr divisor = findDivisor())
      return divideByArgument(lhs, divisor);
    return arith::DivUIOp::create(*this, lhs, rhs);
  case AffineExprKind::Mod:
    if (findDivisor()) {
      Value quotient = emit(Int(binary.getLHS()) / Int(binary.getRHS()));
      return arith::SubIOp::create(*this, lhs,
                                   arith::MulIOp::create(*this, quotient, rhs));
    }
    return arith::RemUIOp::create(*this, lhs, rhs);
  default:
    llvm_unreachable("Int has no such operator");
  }
}

Value KernelBuilder::emit(Int index) {
  Value value = emitted.lookup(index.getExpr());
  if (!canUse(value)) {
    value = emitUncached(index.getExpr());
    emitted[index.getExpr()] = value;
  }
  return value;
}

Value KernelBuilder::less(Int lhs, Int rhs) {
  if (auto excess = (lhs - rhs).getConstant(); excess && *excess < 0)
    return {};
  Value first = emit(lhs);
  return arith::CmpIOp::create(*this, Predicate::slt, first, emit(rhs));
}

Value KernelBuilder::equal(Int lhs, int64_t rhs) {
  if (lhs.getConstant() == rhs)
    return {};
  Value first = emit(lhs);
  return arith::CmpIOp::create(*this, Predicate::eq, first,
                               emit(constant(rhs)));
}

Value KernelBuilder::both(Value lhs, Value rhs) {
  if (!lhs || !rhs)
    return lhs ? lhs : rhs;
  return arith::AndIOp::create(*this, lhs, rhs);
}
