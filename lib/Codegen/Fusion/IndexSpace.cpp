//===- IndexSpace.cpp - A kernel's axes, and indices over them ------------===//

#include "Fusion/IndexSpace.h"

#include "llvm/ADT/DenseMap.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/SmallBitVector.h"
#include "llvm/Support/MathExtras.h"

using namespace llvm;
using namespace tenon;
using Kind = Term::Kind;

static bool isNumber(const Term &term) {
  return term.kind == Kind::Constant && term.scale.isConstant();
}

static bool isNegative(const Term &term) { return term.scale.getFactor() < 0; }

int64_t LinearIndex::takeNumber() {
  Term *term = find_if(terms, isNumber);
  if (term == terms.end())
    return 0;
  int64_t number = term->scale.getFactor();
  terms.erase(term);
  return number;
}

void LinearIndex::add(Term term) {
  // One term holds all numbers, so that x[1:][2:] and x[3:] are the same load.
  if (isNumber(term))
    term.scale = term.scale.getFactor() + takeNumber();
  if (term.scale == 0)
    return;
  auto *position = upper_bound(terms, term, [](const Term &a, const Term &b) {
    return std::tie(a.kind, a.id) < std::tie(b.kind, b.id);
  });
  terms.insert(position, term);
}

void LinearIndex::add(const LinearIndex &other, const Size &scale) {
  for (const Term &term : other.terms)
    add(Term{term.kind, term.id, term.scale * scale});
}

//===----------------------------------------------------------------------===//
// Building
//===----------------------------------------------------------------------===//

AxisId IndexSpace::addAxis(const Size &size, bool reduced) {
  axes.push_back({size, reduced});
  return axes.size() - 1;
}

LinearIndex IndexSpace::getCoordinate(AxisId axis) const {
  LinearIndex index;
  if (const auto &halves = axes[axis].halves) {
    index = getCoordinate(halves->second);
    index.add(getCoordinate(halves->first), getSize(halves->second));
  } else if (getSize(axis) != 1) {
    index.add(Term{Kind::Axis, axis, 1});
  }
  return index;
}

/// Whether 0 <= index < limit, by the bounds or because the terms are the
/// digits of a number in a mixed radix.
bool IndexSpace::isBelow(const LinearIndex &index, const Size &limit) const {
  if (getBound(index) < static_cast<uint64_t>(limit.min()))
    return true;

  auto terms = index.terms;
  llvm::sort(terms, [](const Term &a, const Term &b) {
    return a.scale.max() < b.scale.max();
  });
  Size covered = 1;
  for (const Term &term : terms) {
    if (term.kind != Kind::Axis || !term.scale.divide(covered))
      return false;
    covered = term.scale * getSize(term.id);
  }
  return limit.divide(covered).has_value();
}

/// Splits an axis of `index` whose steps add up to a multiple of `divisor`.
bool IndexSpace::splitAxisAt(const LinearIndex &index, const Size &divisor) {
  if (hasSplit || !maySplit || axes.size() + 5 > AxisSet().size())
    return false;
  for (const Term &term : index.terms) {
    if (term.kind != Kind::Axis)
      continue;
    std::optional<Size> inner = divisor.divide(term.scale);
    std::optional<Size> outer =
        inner ? getSize(term.id).divide(*inner) : std::nullopt;
    if (!outer || outer->max() <= 1)
      continue;
    AxisId outerId = addAxis(*outer, isReduced(term.id));
    AxisId innerId = addAxis(*inner, isReduced(term.id));
    axes[term.id].halves = {outerId, innerId};
    hasSplit = true;
    return true;
  }
  return false;
}

Term IndexSpace::getDigitTerm(Digit::Kind kind, const LinearIndex &dividend,
                              const Size &divisor) {
  uint64_t largest = kind == Digit::Kind::Quotient
                         ? getBound(dividend) / divisor.min()
                         : divisor.max() - 1;
  Digit digit{kind, dividend, divisor, getAxes(dividend), largest};
  unsigned id = find(digits, digit) - digits.begin();
  if (id == digits.size())
    digits.push_back(digit);
  return {Kind::Digit, id, 1};
}

std::pair<LinearIndex, LinearIndex> IndexSpace::divide(const LinearIndex &index,
                                                       const Size &divisor) {
  // Nothing is ever read from an empty tensor.
  if (divisor == 0)
    return {};

  LinearIndex quotient, rest;
  for (const Term &term : index.terms) {
    if (std::optional<Size> scale = term.scale.divide(divisor))
      quotient.add(Term{term.kind, term.id, *scale});
    else
      rest.add(term);
  }

  // With a negative term, only the whole index is known not to be negative.
  if (any_of(rest.terms, isNegative))
    std::tie(quotient, rest) = std::pair(LinearIndex(), index);
  else if (isBelow(rest, divisor) || splitAxisAt(rest, divisor))
    return {quotient, rest};

  LinearIndex remainder;
  quotient.add(getDigitTerm(Digit::Kind::Quotient, rest, divisor));
  remainder.add(getDigitTerm(Digit::Kind::Remainder, rest, divisor));
  return {quotient, remainder};
}

std::optional<bool> IndexSpace::isWithin(const LinearIndex &index,
                                         const Size &limit) const {
  LinearIndex rest = index;
  int64_t least = rest.takeNumber();
  if (any_of(rest.terms, isNegative))
    return std::nullopt;
  if (least >= 0 && isBelow(index, limit))
    return true;
  if (least < 0 ? getBound(rest) < AbsoluteValue(least) : least >= limit.max())
    return false;
  return std::nullopt;
}

LinearIndex IndexSpace::clamp(const LinearIndex &index, const Size &limit) {
  if (limit == 1)
    return {};
  return {{getDigitTerm(Digit::Kind::Clamped, index, limit)}};
}

unsigned IndexSpace::addLoadedDigit(const Size &limit, const AxisSet &axes) {
  uint64_t largest = limit.max() - 1;
  digits.push_back({Digit::Kind::Loaded, {}, limit, axes, largest});
  return digits.size() - 1;
}

void IndexSpace::bind(unsigned digit, unsigned node, const AxisSet &axes) {
  digits[digit].node = node;
  digits[digit].axes = axes;
  for (Digit &later : drop_begin(digits, digit))
    later.axes |= getAxes(later.dividend);
}

/// s * d * (x / d) + s * (x % d)  ->  s * x
bool IndexSpace::rejoinDigits(LinearIndex &index) const {
  for (const Term &low : index.terms) {
    if (low.kind != Kind::Digit ||
        digits[low.id].kind != Digit::Kind::Remainder)
      continue;
    // `divide` makes each quotient just before its remainder.
    const Digit &digit = digits[low.id];
    Term high{Kind::Digit, low.id - 1, low.scale * digit.divisor};
    if (!is_contained(index.terms, high))
      continue;
    Size scale = low.scale;
    index.terms.erase(&low);
    index.terms.erase(find(index.terms, high));
    index.add(digit.dividend, scale);
    return true;
  }
  return false;
}

LinearIndex IndexSpace::linearize(ArrayRef<LinearIndex> coordinates,
                                  ArrayRef<Size> strides) const {
  LinearIndex index;
  for (auto [coordinate, stride] : zip_equal(coordinates, strides))
    index.add(coordinate, stride);
  while (rejoinDigits(index))
    ;
  return index;
}

/// The scale of `axis` among the terms themselves, not within their digits.
static std::optional<Size> getScale(const LinearIndex &index, AxisId axis) {
  auto isAxis = [&](const Term &term) { return term.is(Kind::Axis, axis); };
  switch (count_if(index.terms, isAxis)) {
  case 0:
    return 0;
  case 1:
    return find_if(index.terms, isAxis)->scale;
  default:
    return std::nullopt;
  }
}

bool IndexSpace::tryMerge(AxisId outer, AxisId inner,
                          ArrayRef<LinearIndex *> indices) {
  auto walksAsOne = [&](const LinearIndex *index) {
    std::optional<Size> scale = getScale(*index, inner);
    return scale && getScale(*index, outer) == *scale * getSize(inner);
  };
  if (outer == inner || getSize(outer) == 1 || getSize(inner) == 1 ||
      isReduced(outer) != isReduced(inner) || !all_of(indices, walksAsOne))
    return false;

  for (LinearIndex *index : indices)
    erase_if(index->terms,
             [&](const Term &term) { return term.is(Kind::Axis, outer); });
  axes[inner].size = getSize(outer) * getSize(inner);
  axes[outer].size = 1;
  return true;
}

Axes IndexSpace::listAxes(bool wantReduced) {
  Axes list;
  for (auto [id, axis] : enumerate(axes))
    if (axis.size != 1 && axis.reduced == wantReduced)
      list.push_back(id);
  if (list.empty())
    list.push_back(addAxis(1, wantReduced));
  return list;
}

Axes IndexSpace::listSteps() const {
  // Halves are newer than their axis.
  Axes steps;
  for (AxisId id : seq<AxisId>(axes.size()))
    if (isReduced(id)) {
      AxisId *place = find(steps, id);
      if (place == steps.end())
        place = &steps.emplace_back(id);
      if (const auto &halves = axes[id].halves)
        steps.insert(steps.erase(place), {halves->first, halves->second});
    }
  erase_if(steps, [&](AxisId id) { return getSize(id) == 1; });
  return steps;
}

void IndexSpace::simplify(SmallVector<LinearIndex *> indices, bool keepsOrder) {
  SetVector<LinearIndex *> live(indices.begin(), indices.end());
  for (size_t next = 0; next < live.size(); ++next)
    for (const Term &term : live[next]->terms)
      if (term.kind == Kind::Digit)
        live.insert(&digits[term.id].dividend);

  Axes steps = listSteps();
  for (Axis &axis : axes)
    if (std::exchange(axis.halves, std::nullopt))
      axis.size = 1;

  auto mayMerge = [&](AxisId outer, AxisId inner) {
    return !keepsOrder || !isReduced(inner) ||
           find(steps, inner) - find(steps, outer) == 1;
  };
  for (bool merged = true; std::exchange(merged, false);)
    for (AxisId inner : seq<AxisId>(axes.size()))
      for (AxisId outer : seq<AxisId>(axes.size()))
        if (mayMerge(outer, inner) &&
            tryMerge(outer, inner, live.getArrayRef())) {
          erase(steps, outer);
          merged = true;
        }

  for (Digit &digit : digits)
    digit.axes = getAxes(digit.dividend);
  parallel = listAxes(/*wantReduced=*/false);
  reduced =
      keepsOrder && !steps.empty() ? steps : listAxes(/*wantReduced=*/true);
  unit = addAxis(1, /*reduced=*/false);
}

//===----------------------------------------------------------------------===//
// Queries
//===----------------------------------------------------------------------===//

Size IndexSpace::getSize(ArrayRef<AxisId> group) const {
  Size size = 1;
  for (AxisId axis : group)
    size = size * getSize(axis);
  return size;
}

SmallVector<unsigned> IndexSpace::listDigits(const LinearIndex &index) const {
  SmallBitVector needed(digits.size());
  auto mark = [&](const LinearIndex &sum) {
    for (const Term &term : sum.terms)
      if (term.kind == Kind::Digit)
        needed.set(term.id);
  };
  mark(index);
  for (int id = needed.find_last(); id >= 0; id = needed.find_prev(id))
    mark(digits[id].dividend);
  return to_vector(needed.set_bits());
}

AxisSet IndexSpace::getAxes(const LinearIndex &index) const {
  AxisSet set;
  for (const Term &term : index.terms) {
    if (term.kind == Kind::Axis)
      set.set(term.id);
    else if (term.kind == Kind::Digit)
      set |= digits[term.id].axes;
  }
  return set;
}

std::optional<Size> IndexSpace::getStride(const LinearIndex &index,
                                          AxisId axis) const {
  for (const Term &term : index.terms)
    if (term.kind == Kind::Digit && digits[term.id].axes[axis])
      return std::nullopt;
  return getScale(index, axis);
}

Size IndexSpace::countValues(const LinearIndex &index) const {
  // No more than its axes have points, nor than its terms have combinations.
  DenseMap<unsigned, Size> counts;
  auto count = [&](const LinearIndex &sum) {
    Size points = 1, combinations = 1;
    AxisSet used = getAxes(sum);
    for (AxisId axis : seq(getNumAxisIds()))
      if (used[axis])
        points = points * getSize(axis);
    for (const Term &term : sum.terms)
      if (term.kind != Kind::Constant)
        combinations =
            combinations * (term.kind == Kind::Axis ? getSize(term.id)
                                                    : counts.lookup(term.id));
    return combinations.max() < points.max() ? combinations : points;
  };
  for (unsigned id : listDigits(index)) {
    const Digit &digit = digits[id];
    Size own = count(digit.dividend);
    if (digit.kind == Digit::Kind::Quotient)
      own = own.divide(digit.divisor).value_or(digit.largest + 1);
    else if (digit.kind != Digit::Kind::Clamped)
      own = digit.divisor;
    counts[id] = own;
    // A gather picks no more slices than it has indices.
    if (digit.kind == Digit::Kind::Loaded)
      counts[id] = count({{Term{Kind::Digit, id, 1}}});
  }
  return count(index);
}

uint64_t IndexSpace::getBound(const LinearIndex &index) const {
  auto getLargest = [&](const Term &term) -> uint64_t {
    switch (term.kind) {
    case Kind::Constant:
      return 1;
    case Kind::Axis:
      return std::max<int64_t>(getSize(term.id).max() - 1, 0);
    case Kind::Digit:
      return digits[term.id].largest;
    }
    llvm_unreachable("unknown kind of term");
  };
  uint64_t bound = 0;
  for (const Term &term : index.terms)
    bound = SaturatingMultiplyAdd<uint64_t>(term.scale.max(), getLargest(term),
                                            bound);
  return bound;
}
