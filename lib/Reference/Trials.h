//===- Trials.h - An element's errors in imagined runs ----------*- C++ -*-===//

#ifndef TENON_LIB_REFERENCE_TRIALS_H
#define TENON_LIB_REFERENCE_TRIALS_H

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>

namespace tenon::reference {

/// Signed errors of one element, each in a run of its own. See Errors.h.
using Trials = std::array<double, 32>;

/// Two digits of each are plenty, and a tensor has millions.
class PackedTrials {
public:
  PackedTrials() = default;

  explicit PackedTrials(const Trials &trials) {
    for (double trial : trials)
      largest = std::max(largest, std::abs(trial));
    if (largest > 0 && std::isfinite(largest))
      std::ranges::transform(trials, steps.begin(), [&](double trial) {
        double step = trial / largest * INT8_MAX;
        return static_cast<int8_t>(step + std::copysign(0.5, step));
      });
  }

  double operator[](size_t trial) const {
    return steps[trial] * (largest * (1.0 / INT8_MAX));
  }

  void addTo(Trials &sums, double factor) const {
    double unit = factor * largest / INT8_MAX;
    for (size_t i = 0; i < sums.size(); ++i)
      sums[i] += steps[i] * unit;
  }

  double getRootMeanSquare() const {
    int squares = 0;
    for (int8_t step : steps)
      squares += step * step;
    return largest * std::sqrt(1.0 * squares / steps.size()) / INT8_MAX;
  }

private:
  double largest = 0;
  std::array<int8_t, Trials().size()> steps = {};
};

} // namespace tenon::reference

#endif // TENON_LIB_REFERENCE_TRIALS_H
