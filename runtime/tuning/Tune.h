//===- Tune.h - Finds faster schedules by timing them -----------*- C++ -*-===//

#ifndef TENON_RUNTIME_TUNING_TUNE_H
#define TENON_RUNTIME_TUNING_TUNE_H

#include "Plan.h"

namespace tenon::tuning {

/// Returns whether to go on.
using Observer = llvm::function_ref<bool(const tenon_tuning_progress &)>;

/// Tunes those kernels of a call that the device has no tuning for. Returns
/// whether earlier plans of its class are out of date.
llvm::Expected<bool> tune(const std::shared_ptr<Device> &device,
                          const Source &source, Tensors tensors,
                          Observer observer);

} // namespace tenon::tuning

#endif // TENON_RUNTIME_TUNING_TUNE_H
