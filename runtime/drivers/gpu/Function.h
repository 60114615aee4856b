//===- Function.h - A function of a vendor's library ------------*- C++ -*-===//

#ifndef TENON_RUNTIME_DRIVERS_GPU_FUNCTION_H
#define TENON_RUNTIME_DRIVERS_GPU_FUNCTION_H

#include "tenon/Plan/Error.h"

#include <dlfcn.h>

namespace tenon::gpu {

/// A function that is looked up at run time, and returns a `Result` that is
/// zero on success. Calling it gives an error that names it, from the
/// `makeDriverError` in the namespace of `Result`.
template <typename Result, typename... Parameters>
struct Function {
  const char *name;
  Result (*address)(Parameters...) = nullptr;

  llvm::Error operator()(Parameters... arguments) const {
    if (Result result = address(arguments...))
      return makeDriverError(name, result);
    return llvm::Error::success();
  }
};

inline llvm::Error makeResetError() {
  return makeError(ErrorKind::Device,
                   "the GPU was reset, which destroyed Tenon's kernels and "
                   "memory; open the device again, and make new plans");
}

/// An open library. It is never closed.
struct Library {
  void *handle;
  llvm::StringRef name;          ///< "the NVIDIA driver".
  llvm::StringRef oldestRelease; ///< That has all the functions: "CUDA 12".

  template <typename Result, typename... Parameters>
  llvm::Error resolve(Function<Result, Parameters...> &function) const {
    function.address = reinterpret_cast<decltype(function.address)>(
        dlsym(handle, function.name));
    if (!function.address)
      return makeError(ErrorKind::Device, name + " has no " + function.name +
                                              "; Tenon needs one for " +
                                              oldestRelease + " or later");
    return llvm::Error::success();
  }
};

/// Calls `Load` the first time, and repeats its outcome afterwards.
template <llvm::Error (&Load)()>
llvm::Error loadOnce() {
  static const std::string failure = llvm::toString(Load());
  if (!failure.empty())
    return makeError(ErrorKind::Device, failure);
  return llvm::Error::success();
}

/// A handle that is destroyed at the end of its scope, if it was created.
template <typename Result, typename Handle>
class Owned {
public:
  explicit Owned(Function<Result, Handle> destroy) : destroy(destroy) {}
  Owned(const Owned &) = delete;
  Owned &operator=(const Owned &) = delete;
  ~Owned() {
    if (handle)
      llvm::consumeError(destroy(handle));
  }

  Handle handle = nullptr;

private:
  Function<Result, Handle> destroy;
};

} // namespace tenon::gpu

#endif // TENON_RUNTIME_DRIVERS_GPU_FUNCTION_H
