//===- Element.h - A value and how far a kernel may be from it --*- C++ -*-===//

#ifndef TENON_LIB_REFERENCE_ELEMENT_H
#define TENON_LIB_REFERENCE_ELEMENT_H

#include "Trials.h"
#include "tenon/Plan/Signature.h"

#include "llvm/ADT/APInt.h"

#include <cstddef>
#include <limits>

namespace tenon::reference {

/// The error of an element that may have any value.
constexpr double unbounded = std::numeric_limits<double>::infinity();

struct Element {
  union {
    int64_t integer = 0; ///< Sign-extended, except that true is 1.
    double real;         ///< A value of the element's type.
  };
  /// Bounds the distance to what a correct kernel computes. That of an integer
  /// is 0 or `unbounded`.
  double error = 0;
  PackedTrials trials;
};

constexpr Element undetermined = {.error = unbounded};

/// The constants of a float type that error bounds are made of.
struct Limits {
  explicit Limits(ElementType type);

  /// A kernel rounds to this type, and the evaluator to f64.
  double getJointRoundoff() const {
    return roundoff + (std::numeric_limits<double>::epsilon() / 2);
  }

  double roundoff; ///< The largest relative error of one rounding.
  double smallest, smallestNormal, largest;
};

/// The type in which kernels do arithmetic on floats of `type`.
inline ElementType getWorkingType(ElementType type) {
  return type == ElementType::F64 ? type : ElementType::F32;
}

/// `|a - b|`, where NaN is equal to NaN and infinitely far from all else.
double distance(double a, double b);

/// Like `==`, but NaN equals NaN and the two zeros differ.
bool isIdentical(double a, double b);

/// Whether a kernel may order `a` and `b` differently than their values do.
bool mayTie(const Element &a, const Element &b);

/// Rounds a number that a kernel knows only to within `error`. The result is
/// exact if both ends of that range round alike. It has no trials.
Element roundTo(ElementType type, double value, double error = 0);

/// The float nearest to an integer.
Element roundTo(ElementType type, const llvm::APInt &value, bool isSigned);

/// Keeps as many low bits of `value` as `type` has.
Element wrapTo(ElementType type, uint64_t value);

llvm::APInt toBits(ElementType type, const Element &element);
Element fromBits(ElementType type, uint64_t bits);

Element load(ElementType type, const std::byte *address);
void store(ElementType type, const Element &element, std::byte *address);

} // namespace tenon::reference

#endif // TENON_LIB_REFERENCE_ELEMENT_H
