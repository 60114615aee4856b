//===- Errors.cpp - How errors pass through an op -------------------------===//

#include "Errors.h"

#include "llvm/ADT/STLExtras.h"

#include <bit>

namespace tenon::reference {

uint32_t hashMagnitude(double value) {
  auto bits = std::bit_cast<uint64_t>(std::abs(value));
  return (bits ^ (bits >> 32)) * 0x9E3779B97F4A7C15 >> 32;
}

void Errors::count(double bound) {
  total += bound;
  largest = std::max(largest, bound);
}

void Errors::inherit(const Element &operand, double below, double above) {
  if (operand.error == 0)
    return;
  count(std::max(std::abs(below), std::abs(above)));
  for (size_t i = 0; i < trials.size(); ++i) {
    double share = operand.trials[i] / operand.error;
    trials[i] += std::abs(share) * (share < 0 ? below : above);
  }
}

void Errors::inheritProduct(const Element &a, const Element &b) {
  if (a.error + b.error == 0)
    return;
  count((std::abs(a.real) * b.error) + (std::abs(b.real) * a.error) +
        (a.error * b.error));
  if (b.error == 0)
    return a.trials.addTo(trials, b.real);
  b.trials.addTo(trials, a.real);
  if (a.error > 0)
    for (size_t i = 0; i < trials.size(); ++i)
      trials[i] += a.trials[i] * (b.real + b.trials[i]);
}

/// Real errors line up in three ways, and each has its trials: all go up, all
/// go toward zero, or equal values err alike. In the rest they are independent.
void Errors::scatter(double value, double bound, Bound kind) {
  // One trial must lift the root mean square of all to the bound.
  double alone = std::sqrt(trials.size()) * bound;
  trials[0] += alone;
  trials[1] -= std::copysign(alone, value);

  double step = std::copysign(static_cast<int>(kind) * bound, value);
  uint32_t signs = (hashMagnitude(value) & 0xFFFF0000) | (dice() & 0xFFFF);
  for (size_t i = 2; i < trials.size(); ++i)
    trials[i] += step * (static_cast<int>(signs >> i & 1) * 2 - 1);
}

void Errors::admit(double value, double bound, Bound kind) {
  if (bound == 0)
    return;
  count(bound);
  scatter(value, bound, kind);
}

Element Errors::attachTo(double value, double error) const {
  if (error == 0)
    return {.real = value};
  auto isFinite = [](double number) { return std::isfinite(number); };
  if (!isFinite(error) || !llvm::all_of(trials, isFinite))
    return {.real = value, .error = unbounded};
  return {.real = value, .error = error, .trials = PackedTrials(trials)};
}

Element Errors::attachTo(double value) const {
  Element result = attachTo(value, total);
  // Trials may cancel by luck, or because two errors are wrongly taken for one.
  if (result.error != unbounded)
    result.error =
        std::clamp(result.trials.getRootMeanSquare(), largest, total);
  return result;
}

Element Errors::roundTo(ElementType type, double value) {
  Element result = reference::roundTo(type, value, attachTo(value).error);
  if (result.error == 0 || result.error == unbounded)
    return result;
  Limits limits(type);
  double binade = std::max(std::abs(value), limits.smallestNormal);
  scatter(value, std::ldexp(limits.roundoff, std::ilogb(binade)), Bound::Tight);
  return attachTo(result.real, result.error);
}

} // namespace tenon::reference
