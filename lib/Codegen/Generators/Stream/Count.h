//===- Count.h - What a Map, Row or Column kernel uses ----------*- C++ -*-===//
//
// From the threads' shares follow the instructions of each access, and the
// cache lines that they touch. The kernel is as slow as the worst of its
// limits: memory; the busiest unit's issue slots, L1 and path to L2; the rounds
// of loads that wait for each other; and the rate at which blocks start.
//
//===----------------------------------------------------------------------===//

#ifndef TENON_CODEGEN_GENERATORS_STREAM_COUNT_H
#define TENON_CODEGEN_GENERATORS_STREAM_COUNT_H

#include "Cost/Resources.h"
#include "Generators/Stream/Shares.h"

namespace tenon {

/// Counts the schedules of one kernel.
class StreamCounter {
public:
  StreamCounter(const Fusion &fusion, const Target &target);

  /// Whether the kernel is empty, or too vast for the counts' integers. Then
  /// only its bytes count, and `deal` is not asked.
  bool defiesCounting() const { return !isCountable; }
  Resources count(const Stream &stream, Pick pick,
                  llvm::function_ref<Shares()> deal) const;
  /// What no schedule avoids: the launch and the bytes.
  Resources countLeast(Pick pick) const;

private:
  /// At the rated bandwidth.
  double timeBytes(Pick pick) const;

  const Fusion &fusion;
  const Target &target;
  llvm::SmallVector<Size> traffic;
  bool isCountable;
};

} // namespace tenon

#endif // TENON_CODEGEN_GENERATORS_STREAM_COUNT_H
