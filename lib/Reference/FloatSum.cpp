//===- FloatSum.cpp - A sum, and what its order can change ----------------===//
//
// Each addition errs in proportion to its partial sum. The worst case, count *
// roundoff * magnitude, needs all partial sums to be as large as they can be
// and all errors to go one way. For 2^24 normal values that is 3000 times their
// sum. But kernels choose their order without seeing the data, so the data
// tells whether either can happen.
//
//===----------------------------------------------------------------------===//

#include "FloatSum.h"

#include "tenon/Plan/MatrixInstruction.h"

#include <bit>
#include <numeric>
#include <utility>

namespace tenon::reference {

void FloatSum::add(const Element &a, const Element &b) {
  double term = a.real * b.real;
  double before = std::exchange(sum, sum + term);
  if (!std::isfinite(term)) {
    bool isNaN = std::isnan(a.real) || std::isnan(b.real);
    wasGivenNaN = wasGivenNaN || isNaN;
    Element zero = {.real = 0};
    if (a.error + b.error == unbounded ||
        (!isNaN && (mayTie(a, zero) || mayTie(b, zero))))
      errors.admit(term, unbounded);
    return;
  }
  // Knuth's two-sum. In f64, one long run would err more than kernels do.
  double added = sum - before;
  lost += (before - (sum - added)) + (term - added);

  errors.inheritProduct(a, b);
  magnitude += std::abs(term);
  squares += term * term;
  largest = std::max(largest, std::abs(term));
  signs += static_cast<int>(term > 0) - static_cast<int>(term < 0);
  isIntegral = isIntegral && term == std::floor(term);

  runs[position >> std::bit_width((count - 1) / runs.size())] += term;
  lanes[position++ % lanes.size()] += term;
  equals[hashMagnitude(term) >> (32 - std::countr_zero(equals.size()))] += term;
}

/// How much of `magnitude` a thread may meet as terms of one sign or value:
/// because they are neighbours, are a power of two apart, or repeat.
double FloatSum::getCoherentPart() const {
  // If signs are random, the groups have the same norm as the terms.
  auto getExcess = [&](const Groups &sums) {
    return std::sqrt(std::inner_product(sums.begin(), sums.end(), sums.begin(),
                                        0.0)) -
           (2 * std::sqrt(squares));
  };
  double byPlace =
      std::sqrt(runs.size()) * std::max(getExcess(runs), getExcess(lanes));
  return std::max({std::abs(sum), byPlace, getExcess(equals)});
}

/// In roundoffs.
double FloatSum::boundRounding() const {
  constexpr int64_t longestRun = 1 << 15; // That a kernel gives one thread.
  auto run = static_cast<double>(std::min(count, longestRun));
  if (!std::isnormal(squares))
    return run * magnitude;

  // Terms of random sign take a partial sum about this far from zero.
  double walk = std::sqrt(squares);
  // Independent errors grow with the square root of their number.
  double scatter = 2 * std::sqrt(run) * std::min(magnitude, 6 * walk);
  // Errors line up where like terms are added, where a large term swallows
  // small ones, and always under truncation.
  double drift =
      getCoherentPart() + (2 * largest) + (adder.mayTruncate ? walk : 0);
  return std::min(scatter + (run / 2 * drift),
                  static_cast<double>(count) * magnitude);
}

/// Each term is cut toward zero, at a bit that the largest term or partial sum
/// of its run decides. So the losses line up as far as the signs do.
double FloatSum::boundNarrowing() const {
  if (magnitude == 0)
    return 0;
  auto terms = static_cast<double>(count);
  double share = std::min(maxNarrowSteps / terms, 1.0);
  double coherent = getCoherentPart();
  // A subnormal factor is aligned as the smallest normal is.
  double peak = 2 * largest + share * coherent + 2 * std::sqrt(share * squares);
  double lined = std::max(std::abs(static_cast<double>(signs)),
                          terms * coherent / magnitude);
  return std::ldexp(peak, 1 - narrowSumBits) * (lined + 2 * std::sqrt(terms));
}

/// Whether the terms are integers so small that no order changes their sum.
bool FloatSum::isExact() const {
  return isIntegral && errors.getWorstCase() == 0 && !adder.mayScale &&
         magnitude * adder.accumulator.roundoff < 1 &&
         (!adder.mayBeNarrow ||
          std::min(magnitude, maxNarrowSteps * largest) < 1 << narrowSumBits);
}

Element FloatSum::finish(ElementType type) {
  const Limits &accumulator = adder.accumulator;
  if (std::isnan(sum) && !wasGivenNaN && adder.mayFactorize)
    return roundTo(type, sum, unbounded);
  // No order changes a sum with an infinite term.
  if (!std::isfinite(sum) || isExact())
    return errors.roundTo(type, sum);
  if (magnitude > accumulator.largest)
    return roundTo(type, sum, unbounded);

  sum += lost;
  double underflow =
      static_cast<double>(count) *
      (adder.mayFlush ? accumulator.smallestNormal : accumulator.smallest);
  errors.admit(sum,
               (accumulator.getJointRoundoff() * boundRounding()) + underflow);
  if (adder.mayBeNarrow)
    errors.admit(sum, boundNarrowing());
  return errors.roundTo(type, sum);
}

} // namespace tenon::reference
