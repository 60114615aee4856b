//===- RiggedDriver.h - A simulator with a test's clock ---------*- C++ -*-===//

#ifndef TENON_RUNTIME_TUNING_RIGGEDDRIVER_H
#define TENON_RUNTIME_TUNING_RIGGEDDRIVER_H

#include "Driver.h"
#include "tenon_internal.h"

namespace tenon::tuning {

/// See tenon_internal_open_rigged.
class RiggedDriver final : public Driver {
public:
  RiggedDriver(std::unique_ptr<Driver> simulator, tenon_internal_rig rig)
      : Driver(simulator->getName(), simulator->getTarget()),
        simulator(std::move(simulator)), rig(rig) {}

  llvm::Expected<std::shared_ptr<const LoadedKernel>>
  load(const Binary &binary) override {
    return simulator->load(binary);
  }

  /// While it is timing, the stream is the clock.
  llvm::Error launch(const Call &call) override {
    auto *clock = static_cast<double *>(call.stream);
    if (!clock)
      if (llvm::Error error = simulator->launch(call))
        return error;
    for (const Dispatch &dispatch : call.dispatches) {
      double seconds =
          rig(dispatch.threads, clock ? nullptr : call.outputs.front().data);
      if (clock)
        *clock += seconds;
    }
    return llvm::Error::success();
  }

  llvm::Expected<double>
  time(llvm::function_ref<llvm::Error(void *)> enqueue) override {
    double clock = 0;
    if (llvm::Error error = enqueue(&clock))
      return error;
    return clock;
  }

private:
  std::unique_ptr<Driver> simulator;
  tenon_internal_rig rig;
};

} // namespace tenon::tuning

#endif // TENON_RUNTIME_TUNING_RIGGEDDRIVER_H
