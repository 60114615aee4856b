//===- CaptureMode.h - Calls that a capture forbids -------------*- C++ -*-===//

#ifndef TENON_RUNTIME_DRIVERS_GPU_CAPTUREMODE_H
#define TENON_RUNTIME_DRIVERS_GPU_CAPTUREMODE_H

#include "llvm/ADT/STLFunctionalExtras.h"
#include "llvm/ADT/ScopeExit.h"
#include "llvm/Support/Error.h"

namespace tenon::gpu {

/// Runs `body`, whose loads or allocations would otherwise invalidate a stream
/// capture in progress.
template <typename Vendor>
llvm::Error besideCapture(llvm::function_ref<llvm::Error()> body) {
  auto mode = Vendor::relaxedCapture;
  if (auto error = Vendor::exchangeCaptureMode(&mode))
    return error;
  llvm::scope_exit restore(
      [&] { llvm::consumeError(Vendor::exchangeCaptureMode(&mode)); });
  return body();
}

} // namespace tenon::gpu

#endif // TENON_RUNTIME_DRIVERS_GPU_CAPTUREMODE_H
