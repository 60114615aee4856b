//===- Interruption.h - Lets the caller end a simulation --------*- C++ -*-===//

#ifndef TENON_RUNTIME_DRIVERS_SIM_INTERRUPTION_H
#define TENON_RUNTIME_DRIVERS_SIM_INTERRUPTION_H

#include "Driver.h"
#include "tenon/Plan/Error.h"

#include <ctime>

namespace tenon::sim {

/// Asks `call.isInterrupted`, which may wait for a lock, once in each twentieth
/// of a second. It is cheap enough to try between any two steps.
inline llvm::Error checkInterruption(const Call &call) {
  if (!call.isInterrupted)
    return llvm::Error::success();
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  int64_t tick = now.tv_sec * 20 + now.tv_nsec / 50'000'000;
  thread_local int64_t lastTick = 0;
  if (std::exchange(lastTick, tick) == tick || !call.isInterrupted())
    return llvm::Error::success();
  return makeError(ErrorKind::Device, "the call was interrupted");
}

} // namespace tenon::sim

#endif // TENON_RUNTIME_DRIVERS_SIM_INTERRUPTION_H
