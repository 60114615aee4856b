//===- Softmax.cpp - A softmax and the product that it feeds --------------===//
//
// A launch may run the op in one pass, or as its `else`. So an element has the
// value of the latter, and a tolerance that also reaches around the former.
//
//===----------------------------------------------------------------------===//

#include "FloatSum.h"
#include "Semantics.h"
#include "tenon/Dialect/Ops.h"

#include <cmath>

using namespace mlir;

namespace tenon::reference {

using Row = std::vector<Element>;

static Row read(Reader &reader, int64_t count) {
  Row row(count);
  std::ranges::generate(row, [&] { return reader.next(); });
  return row;
}

/// The softmax of `scores`. Each has the error of its own exponential alone, as
/// a kernel divides by the sum of the weights that it has used.
static Row weigh(const Row &scores, const Limits &rounding, Dice &dice) {
  double largest = -unbounded, total = 0;
  for (const Element &score : scores)
    largest = maximum(largest, score.real);
  for (const Element &score : scores)
    total += std::exp(score.real - largest);

  Row weights;
  for (const Element &score : scores) {
    auto at = [&](double shift) {
      return std::exp(score.real + shift - largest) / total;
    };
    double weight = at(0);
    Errors errors(dice);
    errors.inherit(score, at(-score.error) - weight, at(score.error) - weight);
    if (weight > 0) {
      double exponential = Limits(ElementType::F32).roundoff *
                           (32 + (4 * (largest - score.real)));
      errors.admit(weight, weight * exponential);
      errors.admit(weight,
                   std::max(weight * rounding.roundoff, rounding.smallest),
                   Errors::Bound::Tight);
    }
    weights.push_back(errors.attachTo(weight));
  }
  return weights;
}

/// The mean of `values` by `weights`, over the keys whose `scores` count.
static Element mix(const Row &scores, const Row &weights, const Row &values,
                   const Call &call) {
  Adder adder{.accumulator = Limits(ElementType::F32), .mayTruncate = true};
  FloatSum sum(adder, std::ssize(values), call.dice);
  FloatSum total(adder, std::ssize(values), call.dice);
  for (auto [score, weight, value] : llvm::zip_equal(scores, weights, values)) {
    bool isMasked = score.real == -unbounded;
    sum.add({.real = weight.real}, isMasked ? Element{.real = 0} : value);
    total.add({.real = weight.real}, {.real = 1});
  }
  Element mean = sum.finish(ElementType::F32);
  if (!std::isfinite(mean.real))
    return mean;

  Errors errors(call.dice);
  errors.inherit(mean, -mean.error, mean.error);
  errors.admit(mean.real,
               std::abs(mean.real) * (total.finish(ElementType::F32).error +
                                      (16 * adder.accumulator.roundoff)));
  for (auto [weight, value] : llvm::zip_equal(weights, values))
    if (weight.error > 0)
      errors.inheritProduct(weight, {.real = value.real - mean.real});
  return errors.roundTo(call.resultType, mean.real);
}

/// `plain`, with the tolerance for a kernel that aims at `other` instead.
static Element allowFor(const Element &plain, const Element &other,
                        Dice &dice) {
  if (!std::isfinite(plain.real) || !std::isfinite(other.real)) {
    bool isOpen = !isIdentical(plain.real, other.real) ||
                  plain.error + other.error == unbounded;
    return {.real = plain.real, .error = isOpen ? unbounded : 0};
  }
  double apart = std::abs(plain.real - other.real);
  const Element &wider = plain.error > other.error ? plain : other;
  Errors errors(dice);
  errors.inherit(wider, -wider.error, wider.error);
  errors.admit(plain.real, apart);
  return errors.attachTo(plain.real,
                         std::max(plain.error, apart + other.error));
}

FailureOr<Tensor> evaluateSoftmaxMatmul(const Call &call) {
  auto op = cast<SoftmaxMatmulOp>(call.op);
  const Tensor &plain = call.operands.back(), &values = call.operands[1];
  Shape sizes(plain.getSizes());
  auto last = std::ssize(sizes) - 1;
  int64_t keys = values.getSizes()[last - 1], width = sizes.back();
  // A column of the values for each element of the result.
  Shape places = llvm::to_vector(llvm::seq(last + 1)), spread = sizes;
  places[last - 1] = last + 1;
  spread.push_back(keys);

  Reader plains(plain), columns(values.place(places, spread)),
      rows(call.operands[0]), masks(call.operands[2]);
  Row scores, weights;
  int64_t index = 0;
  return Tensor(call.resultType, sizes, [&] {
    if (index++ % width == 0) {
      scores = read(rows, keys);
      if (op.getMask())
        for (Element &score : scores)
          if (Element isLive = masks.next();
              isLive.integer == 0 || isLive.error > 0)
            score = {.real = -unbounded, .error = isLive.error};
      weights = weigh(scores, Limits(values.getType()), call.dice);
    }
    Row column = read(columns, keys);
    bool isEmpty = llvm::all_of(scores, [](const Element &score) {
      return score.real == -unbounded && score.error != unbounded;
    });
    Element own = isEmpty ? Element{.real = op.getZeros() ? 0.0 : NAN}
                          : mix(scores, weights, column, call);
    return allowFor(plains.next(), own, call.dice);
  });
}

} // namespace tenon::reference
