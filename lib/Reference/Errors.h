//===- Errors.h - How errors pass through an op -----------------*- C++ -*-===//
//
// Adding up the worst cases is right for a few ops, and useless for a network:
// a sum of 1024 terms grows 32-fold, but its bound 1024-fold, so after four
// layers any result would pass. Nor can errors be taken to be independent. All
// of a softmax's row shares that of its denominator, and equal values round
// alike.
//
// So each inexact element also has its error in 32 *trials*: imagined runs in
// which every rounding errs by several times what a kernel's does, up or down.
// Ops carry those along with their signs, so they cancel and add up just where
// real errors do. An element's tolerance is their root mean square, or the
// worst case if that is less. For bf16 it comes to about ten standard
// deviations of the real error.
//
//===----------------------------------------------------------------------===//

#ifndef TENON_LIB_REFERENCE_ERRORS_H
#define TENON_LIB_REFERENCE_ERRORS_H

#include "Element.h"

#include <random>

namespace tenon::reference {

using Dice = std::mt19937;

/// Gathers the errors that reach one element of an op's result.
class Errors {
public:
  /// How much of an error's bound a trial takes.
  enum class Bound : uint8_t {
    Loose = 2, ///< Real errors stay far below it, or there are few of them.
    Tight = 8, ///< They are about that large, so many exceed their typical sum.
  };

  explicit Errors(Dice &dice) : dice(dice) {}

  /// The result moves by `below` and `above` at the ends of `operand`'s range.
  void inherit(const Element &operand, double below, double above);

  /// The result has the term `a * b`, which is finite.
  void inheritProduct(const Element &a, const Element &b);

  /// The op itself errs by up to `bound` in computing `value`.
  void admit(double value, double bound, Bound kind = Bound::Loose);

  double getWorstCase() const { return total; }

  /// `value`, with all that was gathered.
  Element attachTo(double value) const;

  /// The same, for a value that is known to be off by up to `error`.
  Element attachTo(double value, double error) const;

  /// `value` after the kernel has rounded it.
  Element roundTo(ElementType type, double value);

private:
  void count(double bound);
  void scatter(double value, double bound, Bound kind);

  Dice &dice;
  Trials trials = {};
  double total = 0, largest = 0;
};

/// The same for values that are equal but for their sign.
uint32_t hashMagnitude(double value);

} // namespace tenon::reference

#endif // TENON_LIB_REFERENCE_ERRORS_H
