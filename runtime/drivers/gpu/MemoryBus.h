//===- MemoryBus.h - What a GPU reports of its memory -----------*- C++ -*-===//

#ifndef TENON_RUNTIME_DRIVERS_GPU_MEMORYBUS_H
#define TENON_RUNTIME_DRIVERS_GPU_MEMORYBUS_H

namespace tenon::gpu {

struct MemoryBus {
  int kilohertz, bits;
  /// Whether it is the host's, whose clock a GPU does not report reliably.
  bool isShared;

  /// In GB/s, or 0 if it is not known.
  double getRate(int transfersPerCycle) const {
    return isShared ? 0 : kilohertz * 1e-6 * transfersPerCycle * bits / 8;
  }
};

} // namespace tenon::gpu

#endif // TENON_RUNTIME_DRIVERS_GPU_MEMORYBUS_H
