//===- Bench.h - Runs and times plans on tensors of its own -----*- C++ -*-===//

#ifndef TENON_RUNTIME_TUNING_BENCH_H
#define TENON_RUNTIME_TUNING_BENCH_H

#include "Plan.h"
#include "tuning/Samples.h"

namespace tenon::tuning {

/// Has sets of tensors with the strides and alignments of one call. Timed
/// launches take the sets in turn, so that no cache serves them.
class Bench {
public:
  Bench(Driver &driver, const CheckedCall &call);

  /// Makes up the inputs. What `plan` computes from them is taken as right.
  llvm::Error setUp(const Plan &plan);

  llvm::Expected<bool> isRight(const Plan &plan);
  /// The seconds of one launch.
  llvm::Expected<double> time(const Plan &plan);

private:
  /// Where an operand is in a set, in bytes.
  struct Place {
    const PlannedOperand *operand;
    size_t begin, origin, end; ///< The origin is the element at index 0.
    uint64_t scalar;
  };

  struct Memory {
    std::shared_ptr<std::byte> data;
    size_t bytes = 0;
  };

  Place addPlace(const PlannedOperand &operand);
  llvm::Error reserve(Memory &memory, size_t bytes);
  llvm::Error fillInputs(Signs signs);
  llvm::Error launch(const Plan &plan, size_t set, void *stream);
  llvm::Expected<std::vector<Bytes>> run(const Plan &plan);

  Driver &driver;
  std::vector<Place> inputs, outputs;
  size_t setBytes = 0, setCount = 0;
  Memory sets, workspace;
  std::vector<ExpectedResult> expected;
};

} // namespace tenon::tuning

#endif // TENON_RUNTIME_TUNING_BENCH_H
