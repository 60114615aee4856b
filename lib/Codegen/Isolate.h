//===- Isolate.h - Keeps the compiler from ending its host ------*- C++ -*-===//

#ifndef TENON_CODEGEN_ISOLATE_H
#define TENON_CODEGEN_ISOLATE_H

#include "llvm/ADT/STLFunctionalExtras.h"
#include "llvm/Support/Error.h"

#include <optional>

namespace tenon {

/// Runs `work` on a stack that is large enough for MLIR and LLVM, whatever the
/// caller's is, and waits for it. So does a fork. Exceptions reach the caller.
///
/// Where LLVM would abort with a fatal error, that is the result instead. The
/// innermost `work` then ends without running its destructors, so it must hold
/// no lock and owe nothing to other threads.
llvm::Error isolate(llvm::function_ref<llvm::Error()> work);

template <typename T>
llvm::Expected<T> isolate(llvm::function_ref<llvm::Expected<T>()> work) {
  std::optional<T> result;
  if (llvm::Error error = isolate([&] { return work().moveInto(result); }))
    return error;
  return std::move(*result);
}

} // namespace tenon

#endif // TENON_CODEGEN_ISOLATE_H
