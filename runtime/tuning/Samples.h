//===- Samples.h - The data that schedules are tried on ---------*- C++ -*-===//
//
// Inputs are small integers, so their sums and products are exact in any order,
// and two schedules usually give the same bits. Each magnitude is half as
// common as the one before, so a maximum is one element among many.
//
//===----------------------------------------------------------------------===//

#ifndef TENON_RUNTIME_TUNING_SAMPLES_H
#define TENON_RUNTIME_TUNING_SAMPLES_H

#include "tenon/Plan/Signature.h"

#include <random>

namespace tenon::tuning {

using Bytes = std::vector<std::byte>;

/// `value` as an element of `type`, in the low bytes.
uint64_t encodeElement(ElementType type, int value);

enum class Signs : uint8_t { Mixed, Positive };

void fillRandomly(llvm::MutableArrayRef<std::byte> elements, ElementType type,
                  Signs signs, std::mt19937_64 &random);

/// A result that other schedules must reproduce.
class ExpectedResult {
public:
  ExpectedResult(ElementType type, Bytes elements);

  /// Whether its floats are all zero, infinite or NaN, and so prove little.
  bool isDegenerate() const;

  /// Integers must be equal. Floats may differ by a rounding of their own
  /// size and, for sums that cancel, of the typical element's.
  bool matches(const Bytes &actual) const;

private:
  ElementType type;
  Bytes elements;
  double typical = 0; ///< The median of the finite magnitudes other than zero.
};

} // namespace tenon::tuning

#endif // TENON_RUNTIME_TUNING_SAMPLES_H
