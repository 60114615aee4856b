//===- Handles.h - The C API's handles and errors in Python -----*- C++ -*-===//

#ifndef TENON_PYTHON_NATIVE_HANDLES_H
#define TENON_PYTHON_NATIVE_HANDLES_H

#include "Gil.h"

#include "tenon/tenon.h"

#include <memory>
#include <span>

namespace tenon::python {

template <auto release>
struct Releaser {
  void operator()(auto *handle) const { release(handle); }
};

template <typename Handle, auto release>
using Owned = std::unique_ptr<Handle, Releaser<release>>;

using Error = Owned<tenon_error, tenon_error_release>;

/// The Python object for a handle. It converts to what the C API takes.
template <typename Handle, auto release>
class Wrapper {
public:
  explicit Wrapper(Handle *handle) : handle(handle) {}
  operator Handle *() const { return handle.get(); }

private:
  Owned<Handle, release> handle;
};

using Device = Wrapper<tenon_device, tenon_device_release>;
using Program = Wrapper<tenon_program, tenon_program_release>;
using Plan = Wrapper<tenon_plan, tenon_plan_release>;

using Views = std::span<const tenon_tensor>;

/// tenon_plan_create, where an output that starts at an input's address is
/// declared to replace that input. With `tune`, a signal whose handler raises
/// ends the tuning, and leaves that exception set.
tenon_error *createPlan(tenon_device *device, const tenon_program *program,
                        Views inputs, Views outputs, bool tune,
                        tenon_plan **plan);

/// Raises the Python exception that stands for `error`, or that interrupted the
/// call.
[[noreturn]] void raiseError(const Error &error);

/// Calls a function of the C API without the GIL.
template <typename... Parameters>
Error tryCall(tenon_error *(*function)(Parameters...),
              std::type_identity_t<Parameters>... arguments) {
  Unlocked unlocked;
  return Error(function(arguments...));
}

/// The same, and raises its error.
template <typename... Parameters>
void call(tenon_error *(*function)(Parameters...),
          std::type_identity_t<Parameters>... arguments) {
  if (Error error = tryCall(function, arguments...))
    raiseError(error);
}

} // namespace tenon::python

#endif // TENON_PYTHON_NATIVE_HANDLES_H
