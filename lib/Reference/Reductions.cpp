//===- Reductions.cpp - Contractions and reductions -----------------------===//
//
// Each op views its operands with the reduced axes last, and then folds as many
// consecutive elements into each element of the result.
//
//===----------------------------------------------------------------------===//

#include "FloatSum.h"
#include "Semantics.h"
#include "tenon/Dialect/ElementTypes.h"
#include "tenon/Dialect/Ops.h"
#include "tenon/Transforms/Passes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/SetVector.h"

#include <cmath>

using namespace mlir;

namespace tenon::reference {

namespace {

/// The terms of one element of the result.
struct Terms {
  int64_t count;
  llvm::function_ref<Element()> next;
};

} // namespace

//===----------------------------------------------------------------------===//
// Sums and products
//===----------------------------------------------------------------------===//

/// Whether a kernel's `factor` may be a subnormal of f16 or bf16.
static bool mayBeSubnormal(const Element &factor) {
  return llvm::any_of(std::array{ElementType::F16, ElementType::BF16},
                      [&](ElementType type) {
                        return std::abs(factor.real) - factor.error <
                                   Limits(type).smallestNormal &&
                               roundTo(type, factor.real).real == factor.real;
                      });
}

/// A kernel may use `factor` as it is, or rounded to TF32, which has the range
/// of f32 and 13 bits fewer. It may also take a 16-bit subnormal for zero.
static Element allowForTF32(const Element &factor, Dice &dice) {
  if (!std::isfinite(factor.real))
    return factor;
  using F32 = std::numeric_limits<float>;
  double size = std::abs(factor.real) + factor.error;
  double step = std::exp2(std::logb(std::max<double>(size, F32::min())) - 10);
  if (size + step / 2 > F32::max())
    return {.real = factor.real, .error = unbounded};
  Errors errors(dice);
  errors.inherit(factor, -factor.error, factor.error);
  errors.admit(factor.real,
               factor.error > 0 ? step / 2
                                : std::abs(std::remainder(size, step)),
               Errors::Bound::Tight);
  if (mayBeSubnormal(factor))
    errors.admit(factor.real, size);
  return errors.attachTo(factor.real);
}

static Tensor allowForTF32(const Tensor &factors, Dice &dice) {
  Reader reader(factors);
  return {factors.getType(), factors.getSizes(),
          [&] { return allowForTF32(reader.next(), dice); }};
}

static Element addFloats(Terms terms, const Adder &adder, const Call &call) {
  FloatSum sum(adder, terms.count, call.dice);
  for (int64_t i = 0; i < terms.count; ++i)
    sum.add(terms.next(), {.real = 1});
  return sum.finish(call.resultType);
}

static Element multiplyFloats(Terms terms, const Limits &accumulator,
                              const Call &call) {
  double product = 1, error = 0;
  // The largest and the smallest partial product that any order can reach.
  double largest = 1, smallest = 1;
  for (int64_t i = 0; i < terms.count; ++i) {
    Element term = terms.next();
    double size = std::abs(term.real);
    if (error + term.error > 0)
      error = (std::abs(product) * term.error) + (error * (size + term.error));
    product *= term.real;
    if (std::isnormal(size))
      (size > 1 ? largest : smallest) *= size;
  }

  // A partial product that underflows to 0 makes a NaN of an infinity.
  bool mayUnderflow = smallest < accumulator.smallestNormal;
  if (largest > accumulator.largest || (mayUnderflow && std::isinf(product)))
    error = unbounded;
  if (std::isfinite(product))
    error += static_cast<double>(terms.count) * accumulator.getJointRoundoff() *
             std::abs(product);
  if (mayUnderflow)
    error += largest * accumulator.smallestNormal;
  Errors errors(call.dice);
  errors.admit(product, error);
  return errors.roundTo(call.resultType, product);
}

//===----------------------------------------------------------------------===//
// The other folds
//===----------------------------------------------------------------------===//

/// Sign extension keeps both orders, and wrapping commutes with every kind, so
/// 64 bits serve all widths.
static int64_t combine(ReductionKind kind, int64_t a, int64_t b) {
  auto x = static_cast<uint64_t>(a), y = static_cast<uint64_t>(b);
  switch (kind) {
  case ReductionKind::Add:
    return static_cast<int64_t>(x + y);
  case ReductionKind::Mul:
    return static_cast<int64_t>(x * y);
  case ReductionKind::Max:
    return std::max(a, b);
  case ReductionKind::Min:
    return std::min(a, b);
  case ReductionKind::UMax:
    return x > y ? a : b;
  case ReductionKind::UMin:
    return x < y ? a : b;
  case ReductionKind::And:
    return a & b;
  case ReductionKind::Or:
    return a | b;
  case ReductionKind::Xor:
    return a ^ b;
  }
  llvm_unreachable("every kind is handled");
}

static Element combineIntegers(ReductionKind kind, Element a, Element b) {
  return {.integer = combine(kind, a.integer, b.integer),
          .error = std::max(a.error, b.error)};
}

static Element foldIntegers(Terms terms, ReductionKind kind, ElementType type) {
  if (terms.count == 0 && kind == ReductionKind::And)
    return wrapTo(type, ~uint64_t{0});
  if (terms.count == 0)
    return wrapTo(type, kind == ReductionKind::Mul ? 1 : 0);
  Element total = terms.next();
  for (int64_t i = 1; i < terms.count; ++i)
    total = combineIntegers(kind, total, terms.next());
  total.integer = wrapTo(type, total.integer).integer;
  return total;
}

static Element findExtremeFloat(Terms terms, ReductionKind kind, Dice &dice) {
  double sign = kind == ReductionKind::Max ? 1 : -1;
  Element best = terms.next();
  // How far the other terms may get, in the direction of `sign`.
  double reach = -unbounded;
  bool isOpen = best.error == unbounded;
  for (int64_t i = 1; i < terms.count; ++i) {
    Element term = terms.next();
    isOpen = isOpen || term.error == unbounded;
    double winner = sign * maximum(sign * best.real, sign * term.real);
    if (!isIdentical(winner, best.real))
      std::swap(best, term);
    reach = std::max(reach, (sign * term.real) + term.error);
  }
  if (isOpen)
    return {.real = best.real, .error = unbounded};

  double lead = (sign * best.real) - reach;
  if (!(lead < best.error))
    return best;
  Errors errors(dice);
  errors.inherit(best, -best.error, best.error);
  errors.admit(best.real, (best.error - lead) / 4);
  return errors.attachTo(best.real, std::max(best.error, -lead));
}

namespace {
struct Ranked {
  Element value, position;
};
} // namespace

/// The first `count` terms, in the order of `top_k`.
static std::vector<Ranked> rank(Terms terms, int64_t count, ReductionKind kind,
                                ElementType type) {
  auto beats = [&](Element a, Element b) {
    if (!isFloat(type))
      return combine(kind, a.integer, b.integer) != b.integer;
    if (std::isnan(a.real) || std::isnan(b.real))
      return !std::isnan(b.real);
    return kind == ReductionKind::Max ? a.real > b.real : a.real < b.real;
  };
  std::vector<Element> row(terms.count);
  std::ranges::generate(row, terms.next);
  auto left = llvm::to_vector<0>(llvm::make_pointer_range(row));
  std::vector<Ranked> first;
  while (std::ssize(first) < count) {
    auto *next = std::ranges::min_element(
        left, beats, [](const Element *term) { return *term; });
    const Element &best = **next;
    left.erase(next);
    auto &[value, position] =
        first.emplace_back(best, Element{.integer = &best - row.data()});
    for (const Element &rival : row)
      if (&rival != &best && (isFloat(type) ? mayTie(rival, best)
                                            : rival.error + best.error > 0)) {
        position.error = unbounded;
        value.error = std::max(value.error, rival.error);
      }
  }
  return first;
}

/// `any` looks for a term that is true, and `all` for one that is false.
static Element search(Terms terms, bool wanted, ElementType type) {
  bool found = false, certain = false, doubtful = false;
  for (int64_t i = 0; i < terms.count; ++i) {
    Element term = terms.next();
    bool truth = isFloat(type) ? term.real != 0 : term.integer != 0;
    bool unsure =
        isFloat(type) ? mayTie(term, Element{.real = 0}) : term.error > 0;
    found = found || truth == wanted;
    certain = certain || (truth == wanted && !unsure);
    doubtful = doubtful || unsure;
  }
  return {.integer = found == wanted,
          .error = doubtful && !certain ? unbounded : 0};
}

//===----------------------------------------------------------------------===//
// Whole tensors
//===----------------------------------------------------------------------===//

static Adder getAdder(const Call &call) {
  ElementType type = getWorkingType(call.resultType);
  for (const Tensor &operand : call.operands)
    if (operand.getType() == ElementType::F64)
      type = ElementType::F64;
  return {.accumulator = Limits(type),
          .mayFactorize = call.freedom == Freedom::Rewrite};
}

/// Whether `factor` may be a float of up to 8 bits that was only moved and
/// widened, or with `orScaled` also multiplied.
static bool mayBeMinifloat(Value factor, bool orScaled) {
  llvm::SetVector<Value> sources(&factor, &factor + 1);
  for (size_t next = 0; next < sources.size(); ++next) {
    if (isMinifloat(getElementTypeOrSelf(sources[next])))
      return true;
    Operation *op = sources[next].getDefiningOp();
    if (op && (isView(op) || isIndexing(op) || isa<arith::ExtFOp>(op) ||
               (orScaled && isa<arith::MulFOp>(op))))
      sources.insert_range(op->getOperands());
  }
  return false;
}

static FailureOr<Tensor> contract(const Call &call, ContractionAxes axes) {
  // Both operands are spread over these axes; a size is -1 until one gives it.
  std::string letters = (axes.result + "k").str();
  Shape sizes(letters.size(), -1);
  const StringRef operandLetters[] = {axes.lhs, axes.rhs};
  Shape places[2];
  for (auto [operand, own, place] :
       llvm::zip_equal(call.operands, operandLetters, places))
    for (auto [letter, size] : llvm::zip_equal(own, operand.getSizes())) {
      place.push_back(static_cast<int64_t>(letters.find(letter)));
      int64_t other = std::exchange(sizes[place.back()], size);
      if (other >= 0 && other != size)
        return call.refuse() << "has both " << other << " and " << size
                             << " for " << llvm::toUpper(letter);
    }

  ElementType type = call.resultType;
  bool mayRound = isFloat(type) && allowsTF32(call.op);
  auto read = [&](size_t side) {
    const Tensor &factors = call.operands[side];
    return Reader((mayRound ? allowForTF32(factors, call.dice) : factors)
                      .place(places[side], sizes));
  };
  Reader lhs = read(0), rhs = read(1);
  int64_t count = sizes.pop_back_val();
  if (!isFloat(type)) {
    auto term = [&] {
      return combineIntegers(ReductionKind::Mul, lhs.next(), rhs.next());
    };
    return Tensor(type, sizes, [&] {
      return foldIntegers({count, term}, ReductionKind::Add, type);
    });
  }
  Adder adder = getAdder(call);
  adder.mayTruncate = countElements(sizes) > 1;
  adder.mayFlush = mayRound;
  adder.mayBeNarrow = adder.mayTruncate;
  for (Value factor : call.op->getOperands().take_front(2)) {
    bool mayBeBare = mayBeMinifloat(factor, /*orScaled=*/true);
    adder.mayBeNarrow &= mayBeBare;
    adder.mayScale |= mayBeBare && !mayBeMinifloat(factor, /*orScaled=*/false);
  }
  adder.mayFactorize |= adder.mayScale;
  return Tensor(type, sizes, [&] {
    FloatSum sum(adder, count, call.dice);
    for (int64_t i = 0; i < count; ++i)
      sum.add(lhs.next(), rhs.next());
    return sum.finish(type);
  });
}

static FailureOr<Tensor> multiplyGroups(const Call &call, bool sumsEach) {
  const Tensor &lhs = call.operands[0], &rhs = call.operands[1];
  int64_t groups = call.operands[2].getSizes()[0];
  int64_t rows = (sumsEach ? rhs : lhs).getSizes()[0];
  Shape sizes = {lhs.getSizes()[0], rhs.getSizes().back()};
  if (sumsEach)
    sizes.insert(sizes.begin(), groups);
  if (sumsEach && lhs.getSizes()[1] != rows)
    return call.refuse() << "has both " << lhs.getSizes()[1] << " and " << rows
                         << " for K";
  if (!sumsEach && groups != rhs.getSizes()[0])
    return call.refuse() << "needs an end for each matrix";
  std::vector<Element> elements;
  Reader ends(call.operands[2]);
  int64_t start = 0;
  for (int64_t group : llvm::seq(groups)) {
    Element end = ends.next();
    if (end.error != 0)
      return Tensor(call.resultType, sizes, [] { return undetermined; });
    if (end.integer < start || end.integer > rows)
      return call.refuse() << "has the end " << end.integer << " after "
                           << start << ", for " << rows << " rows";
    int64_t count = end.integer - start;
    Call own = call;
    if (sumsEach)
      own.operands = {lhs.slice(1, start, count, 1),
                      rhs.slice(0, start, count, 1)};
    else
      own.operands = {
          lhs.slice(0, start, count, 1),
          rhs.slice(0, group, 1, 1).reshape(rhs.getSizes().drop_front())};
    start = end.integer;
    FailureOr<Tensor> product = contract(own, MatmulOp::getAxes());
    if (failed(product))
      return failure();
    Reader reader(*product);
    std::generate_n(std::back_inserter(elements),
                    countElements(product->getSizes()),
                    [&] { return reader.next(); });
  }
  elements.resize(countElements(sizes));
  size_t next = 0;
  return Tensor(call.resultType, sizes, [&] { return elements[next++]; });
}

template <typename Op>
static FailureOr<Tensor> choose(const Call &call, Op op,
                                Element Ranked::*part) {
  const Tensor &input = call.operands.front();
  int64_t axis = op.getAxis(), count = op.getType().getDimSize(axis);
  Shape order = llvm::to_vector(llvm::seq(op.getType().getRank()));
  std::swap(order[axis], order.back());
  Tensor rows = input.transpose(order);
  Shape sizes(rows.getSizes());
  int64_t length = std::exchange(sizes.back(), count), next = 0;
  if (length < count)
    return call.refuse() << "chooses " << count << " of " << length;
  Reader reader(rows);
  auto term = [&] { return reader.next(); };
  std::vector<Ranked> row;
  auto element = [&] {
    if (next % count == 0)
      row = rank({length, term}, count, op.getKind(), input.getType());
    return row[next++ % count].*part;
  };
  return Tensor(call.resultType, sizes, element).transpose(order);
}

static FailureOr<Tensor> reduce(const Call &call, ArrayRef<int64_t> axes,
                                bool needsTerm,
                                llvm::function_ref<Element(Terms)> fold) {
  const Tensor &input = call.operands.front();
  auto rank = static_cast<int64_t>(input.getSizes().size());
  Shape order = dropAxes(llvm::to_vector(llvm::seq(rank)), axes);
  llvm::append_range(order, axes);
  Tensor rows = input.transpose(order);

  int64_t count = countElements(rows.getSizes().take_back(axes.size()));
  if (count == 0 && needsTerm)
    return call.refuse() << "has an empty axis";
  Reader reader(rows);
  auto term = [&] { return reader.next(); };
  return Tensor(call.resultType, rows.getSizes().drop_back(axes.size()),
                [&] { return fold({count, term}); });
}

static FailureOr<Tensor> evaluateReduce(const Call &call, ReduceOp op) {
  ReductionKind kind = op.getKind();
  ElementType type = call.resultType;
  Adder adder = getAdder(call);
  return reduce(call, op.getAxes(), isExtremum(kind), [&](Terms terms) {
    if (!isFloat(type))
      return foldIntegers(terms, kind, type);
    if (kind == ReductionKind::Add)
      return addFloats(terms, adder, call);
    if (kind == ReductionKind::Mul)
      return multiplyFloats(terms, adder.accumulator, call);
    return findExtremeFloat(terms, kind, call.dice);
  });
}

FailureOr<Tensor> evaluateReduction(const Call &call) {
  if (auto op = dyn_cast<ContractionOpInterface>(call.op))
    return contract(call, op.getAxes());
  if (auto op = dyn_cast<ReduceOp>(call.op))
    return evaluateReduce(call, op);
  if (auto op = dyn_cast<GroupedMatmulOp>(call.op))
    return multiplyGroups(call, op.sumsEachGroup());
  if (auto op = dyn_cast<TopKOp>(call.op))
    return choose(call, op, &Ranked::value);
  if (auto op = dyn_cast<ArgTopKOp>(call.op))
    return choose(call, op, &Ranked::position);

  ElementType type = call.operands.front().getType();
  if (auto op = dyn_cast<ArgReduceOp>(call.op))
    return reduce(call, op.getAxis(), /*needsTerm=*/true, [&](Terms terms) {
      return rank(terms, 1, op.getKind(), type).front().position;
    });
  auto any = dyn_cast<AnyOp>(call.op);
  return reduce(call, any ? any.getAxes() : cast<AllOp>(call.op).getAxes(),
                /*needsTerm=*/false, [&](Terms terms) {
                  return search(terms, /*wanted=*/any != nullptr, type);
                });
}

} // namespace tenon::reference
