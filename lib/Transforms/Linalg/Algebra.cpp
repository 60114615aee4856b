//===- Algebra.cpp - Integers as polynomials ------------------------------===//

#include "Algebra.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"

using namespace mlir;
using namespace mlir::arith;
using namespace tenon;
using llvm::ConstantRange;

/// A result that would be larger is an atom.
constexpr size_t maxTerms = 16, maxDegree = 16;

static APInt toWord(int64_t value) {
  return {64, static_cast<uint64_t>(value)};
}

static ConstantRange between(int64_t least, int64_t most) {
  return ConstantRange::getNonEmpty(toWord(least), toWord(most) + 1);
}

/// Adds `scale * factor` to `sum`, unless that overflows.
static bool accumulate(int64_t &sum, int64_t scale, int64_t factor) {
  int64_t product = 0;
  return !llvm::MulOverflow(scale, factor, product) &&
         !llvm::AddOverflow(sum, product, sum);
}

//===----------------------------------------------------------------------===//
// Formulas and atoms
//===----------------------------------------------------------------------===//

Formula Algebra::intern(Polynomial terms) {
  std::erase_if(terms, [](const auto &term) { return term.second == 0; });
  auto [entry, isNew] = formulas.try_emplace(
      std::move(terms), static_cast<Formula>(entries.size()));
  if (!isNew)
    return entry->second;

  ConstantRange range(toWord(0));
  bool isKnown = true, anyData = false;
  for (const auto &[monomial, coefficient] : entry->first) {
    ConstantRange term(toWord(coefficient));
    for (unsigned atom : monomial) {
      term = term.smul_sat(atoms[atom].range);
      isKnown &= atoms[atom].index != nullptr;
      anyData |= atoms[atom].hasData;
    }
    range = range.sadd_sat(term);
  }
  entries.push_back({&entry->first, range, isKnown, anyData});
  return entry->second;
}

Formula Algebra::constant(int64_t value) {
  return intern({{Monomial(), value}});
}

Formula Algebra::addAtom(Atom atom) {
  if (const APInt *only = atom.range.getSingleElement())
    return constant(only->getSExtValue());
  auto number = static_cast<unsigned>(atoms.size());
  atoms.push_back(std::move(atom));
  return intern({{Monomial{number}, 1}});
}

Formula Algebra::addVariable(int64_t least, int64_t most, Value index) {
  return addAtom({between(least, most), index});
}

Formula Algebra::addData(int64_t least, int64_t most) {
  return addAtom({between(least, most), nullptr, /*hasData=*/true});
}

std::optional<int64_t> Algebra::getConstant(Formula formula) const {
  const Polynomial &terms = getTerms(formula);
  if (terms.empty())
    return 0;
  if (terms.size() == 1 && terms.begin()->first.empty())
    return terms.begin()->second;
  return std::nullopt;
}

Formula Algebra::apply(StringRef name, Formula lhs, Formula rhs,
                       const ConstantRange &range) {
  if (auto known = applied.find({name, lhs, rhs}); known != applied.end())
    return known->second;
  Value index;
  if (isKnownAtLaunch(lhs) && isKnownAtLaunch(rhs)) {
    OperationState state(builder.getLoc(), name,
                         {materialize(lhs), materialize(rhs)},
                         builder.getIndexType());
    index = builder.OpBuilder::create(state)->getResult(0);
  }
  return applied[{name, lhs, rhs}] =
             addAtom({range, index, hasData(lhs) || hasData(rhs)});
}

Formula Algebra::apply(StringRef name, Formula lhs, Formula rhs) {
  return apply(name, lhs, rhs, ConstantRange::getFull(64));
}

Value Algebra::materialize(Formula formula) {
  if (Value index = get(formula).index)
    return index;
  Value sum;
  for (const auto &[monomial, coefficient] : getTerms(formula)) {
    Value term;
    if (coefficient != 1 || monomial.empty())
      term = ConstantIndexOp::create(builder, coefficient);
    for (unsigned atom : monomial)
      term = term ? MulIOp::create(builder, term, atoms[atom].index)
                  : atoms[atom].index;
    sum = sum ? AddIOp::create(builder, sum, term) : term;
  }
  return get(formula).index = sum ? sum : ConstantIndexOp::create(builder, 0);
}

std::optional<std::pair<Formula, Formula>> Algebra::findLine(Formula formula,
                                                             Formula variable) {
  if (getConstant(variable))
    return std::nullopt;
  unsigned atom = getTerms(variable).begin()->first.front();
  Polynomial without, with;
  for (const auto &[monomial, coefficient] : getTerms(formula)) {
    Monomial rest = monomial;
    auto position = llvm::find(rest, atom);
    if (position == rest.end()) {
      without[rest] = coefficient;
    } else {
      rest.erase(position);
      with[rest] = coefficient;
    }
  }
  Formula offset = intern(without), stride = intern(with);
  if (!isKnownAtLaunch(offset) || !isKnownAtLaunch(stride))
    return std::nullopt;
  return std::pair(offset, stride);
}

//===----------------------------------------------------------------------===//
// Arithmetic
//===----------------------------------------------------------------------===//

std::optional<Formula> Algebra::addScaled(Formula lhs, int64_t scale,
                                          Formula rhs) {
  Polynomial sum = getTerms(lhs);
  for (const auto &[monomial, coefficient] : getTerms(rhs))
    if (!accumulate(sum[monomial], scale, coefficient))
      return std::nullopt;
  return sum.size() > maxTerms ? std::nullopt : std::optional(intern(sum));
}

Formula Algebra::add(Formula lhs, Formula rhs) {
  std::optional<Formula> sum = addScaled(lhs, 1, rhs);
  return sum ? *sum : apply(AddIOp::getOperationName(), lhs, rhs);
}

Formula Algebra::subtract(Formula lhs, Formula rhs) {
  std::optional<Formula> difference = addScaled(lhs, -1, rhs);
  return difference ? *difference : apply(SubIOp::getOperationName(), lhs, rhs);
}

Formula Algebra::multiply(Formula lhs, Formula rhs) {
  Polynomial product;
  for (const auto &[left, scale] : getTerms(lhs))
    for (const auto &[right, coefficient] : getTerms(rhs)) {
      Monomial both;
      std::ranges::merge(left, right, std::back_inserter(both));
      if (!accumulate(product[both], scale, coefficient) ||
          product.size() > maxTerms || both.size() > maxDegree)
        return apply(MulIOp::getOperationName(), lhs, rhs);
    }
  return intern(product);
}

/// Only a divisor of one term is tried.
std::optional<Formula> Algebra::divideExactly(Formula lhs, Formula rhs) {
  if (getTerms(rhs).size() != 1)
    return std::nullopt;
  const auto &[factors, scale] = *getTerms(rhs).begin();
  Polynomial quotient;
  for (const auto &[monomial, coefficient] : getTerms(lhs)) {
    if (scale < 0 || coefficient % scale != 0 ||
        !std::ranges::includes(monomial, factors))
      return std::nullopt;
    Monomial rest;
    std::ranges::set_difference(monomial, factors, std::back_inserter(rest));
    quotient[rest] = coefficient / scale;
  }
  return intern(quotient);
}

Formula Algebra::divide(StringRef name, Formula lhs, Formula rhs) {
  bool areNatural =
      getRange(lhs).isAllNonNegative() && getRange(rhs).isAllNonNegative();
  if (!areNatural && name.ends_with("ui") && getConstant(rhs) != 1)
    return apply(name, lhs, rhs);
  if (std::optional<Formula> quotient = divideExactly(lhs, rhs))
    return name.contains("rem") ? constant(0) : *quotient;

  int64_t most = getRange(lhs).getSignedMax().getSExtValue();
  Formula result = areNatural ? apply(name, lhs, rhs, between(0, most))
                              : apply(name, lhs, rhs);
  if (!getConstant(lhs) || !getConstant(rhs) || getConstant(result))
    return result;
  SmallVector<OpFoldResult> folded;
  if (failed(materialize(result).getDefiningOp()->fold(folded)) ||
      folded.empty())
    return result;
  std::optional<int64_t> value = getConstantIntValue(folded.front());
  return value ? constant(*value) : result;
}

//===----------------------------------------------------------------------===//
// Order
//===----------------------------------------------------------------------===//

/// Whether that is so for certain.
bool Algebra::isAtMost(Formula lhs, Formula rhs) {
  if (getRange(lhs).getSignedMax().sle(getRange(rhs).getSignedMin()))
    return true;
  std::optional<Formula> excess = addScaled(rhs, -1, lhs);
  return excess && getRange(*excess).isAllNonNegative();
}

Formula Algebra::min(Formula lhs, Formula rhs) {
  if (isAtMost(lhs, rhs))
    return lhs;
  if (isAtMost(rhs, lhs))
    return rhs;
  return apply(MinSIOp::getOperationName(), std::min(lhs, rhs),
               std::max(lhs, rhs), getRange(lhs).smin(getRange(rhs)));
}

Formula Algebra::max(Formula lhs, Formula rhs) {
  if (isAtMost(lhs, rhs))
    return rhs;
  if (isAtMost(rhs, lhs))
    return lhs;
  return apply(MaxSIOp::getOperationName(), std::min(lhs, rhs),
               std::max(lhs, rhs), getRange(lhs).smax(getRange(rhs)));
}

Formula Algebra::less(Formula lhs, Formula rhs) {
  if (isAtMost(rhs, lhs))
    return constant(0);
  if (getRange(lhs).getSignedMax().slt(getRange(rhs).getSignedMin()))
    return constant(1);
  Formula excess = subtract(rhs, lhs);
  Formula positive = max(excess, constant(0));
  return min(positive, constant(1));
}

Formula Algebra::differs(Formula lhs, Formula rhs) {
  Formula isLess = less(lhs, rhs);
  return max(isLess, less(rhs, lhs));
}

Formula Algebra::select(Formula truth, Formula ifTrue, Formula ifFalse) {
  if (std::optional<int64_t> holds = getConstant(truth))
    return *holds ? ifTrue : ifFalse;
  Formula first = multiply(truth, ifTrue);
  Formula result = add(first, multiply(negate(truth), ifFalse));
  // The terms alone do not show that it is one or the other.
  get(result).range = getRange(result).intersectWith(
      getRange(ifTrue).unionWith(getRange(ifFalse), ConstantRange::Signed),
      ConstantRange::Signed);
  return result;
}
