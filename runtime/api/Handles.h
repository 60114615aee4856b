//===- Handles.h - The C API's opaque types ---------------------*- C++ -*-===//

#ifndef TENON_RUNTIME_API_HANDLES_H
#define TENON_RUNTIME_API_HANDLES_H

#include "Plan.h"
#include "PlanCache.h"

#include "llvm/ADT/IntrusiveRefCntPtr.h"

#include <atomic>

// NOLINTBEGIN(readability-identifier-naming)
struct tenon_error {
  tenon_error_code code;
  std::string message;
  std::string reproducer; ///< Empty if there is none.
};

/// Shared by the device and by all who asked for it.
struct tenon_plan : llvm::ThreadSafeRefCountedBase<tenon_plan> {
  tenon_plan(tenon::Plan plan, tenon_location location);

  tenon::Plan plan;
  std::vector<tenon_tensor> outputs;
  std::string explanation;
};
using PlanHandle = llvm::IntrusiveRefCntPtr<tenon_plan>;

struct tenon_device {
  std::shared_ptr<tenon::Device> device;
  tenon::PlanCache<PlanHandle> plans; ///< Not in the Device, which they hold.
};

struct tenon_program {
  explicit tenon_program(tenon::Source source);

  /// `source` with the files that it includes, as they were when `target` first
  /// needed them. All of a program's kernels thus agree.
  llvm::Expected<const tenon::Source &>
  getSourceFor(const tenon::Target &target) const;

  tenon::Source source;
  std::vector<std::vector<int64_t>> inputShapes;
  std::vector<tenon_parameter> inputs;

  /// Unlike its address, never that of an earlier program.
  const uint64_t serial = ++lastSerial;
  static inline std::atomic<uint64_t> lastSerial = 0;

private:
  mutable tenon::Mutex mutex;
  mutable llvm::StringMap<tenon::Source> completed; ///< By target.
};
// NOLINTEND(readability-identifier-naming)

namespace tenon {

/// Runs the body of a C function, whose error or exception becomes the result.
tenon_error *guard(llvm::function_ref<llvm::Error()> body) noexcept;

/// Sets `*handle` to a new device, if there is a driver.
llvm::Error wrapDriver(llvm::Expected<std::unique_ptr<Driver>> driver,
                       tenon_device **handle,
                       const tenon_device_options &options = {});

} // namespace tenon

#endif // TENON_RUNTIME_API_HANDLES_H
