//===- FloatSum.h - A sum, and what its order can change --------*- C++ -*-===//

#ifndef TENON_LIB_REFERENCE_FLOATSUM_H
#define TENON_LIB_REFERENCE_FLOATSUM_H

#include "Errors.h"

namespace tenon::reference {

/// How a kernel adds.
struct Adder {
  Limits accumulator;
  /// Matrix instructions round toward zero instead of to nearest.
  bool mayTruncate = false;
  /// Some also take a subnormal sum for zero.
  bool mayFlush = false;
  /// Those for 8-bit floats may have a narrow sum; see MatrixInstruction.h.
  bool mayBeNarrow = false;
  /// Whether a kernel may scale partial sums instead of rounded factors.
  bool mayScale = false;
  /// Whether a factor may be moved out of the sum. `inf * 2 + inf * -1` is NaN,
  /// but `inf * (2 - 1)` is not.
  bool mayFactorize = false;
};

/// One element of a contraction or of `reduce add`.
class FloatSum {
public:
  FloatSum(const Adder &adder, int64_t count, Dice &dice)
      : adder(adder), count(count), errors(dice) {}

  /// Adds the next of the `count` terms, which is the exact product `a * b`.
  void add(const Element &a, const Element &b);

  Element finish(ElementType type);

private:
  /// The sums of the terms that fall into each of several groups.
  using Groups = std::array<double, 64>;

  double getCoherentPart() const;
  double boundRounding() const;
  double boundNarrowing() const;
  bool isExact() const;

  const Adder &adder;
  int64_t count, position = 0;
  Errors errors;
  double sum = 0, lost = 0, magnitude = 0, squares = 0, largest = 0;
  int64_t signs = 0; ///< The positive terms less the negative ones.
  Groups runs = {}, lanes = {}, equals = {};
  bool isIntegral = true, wasGivenNaN = false;
};

} // namespace tenon::reference

#endif // TENON_LIB_REFERENCE_FLOATSUM_H
