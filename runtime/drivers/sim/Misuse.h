//===- Misuse.h - What a kernel must not do ---------------------*- C++ -*-===//

#ifndef TENON_RUNTIME_DRIVERS_SIM_MISUSE_H
#define TENON_RUNTIME_DRIVERS_SIM_MISUSE_H

#include "tenon/Plan/Error.h"

namespace tenon::sim {

/// What a thread does wrong, in the syntax of llvm::formatv: "loads 4 bytes
/// outside every buffer". Whoever knows the thread puts its name in front.
template <typename... Values>
llvm::Error misuse(const char *format, Values &&...values) {
  return makeError(ErrorKind::Internal,
                   llvm::formatv(format, std::forward<Values>(values)...));
}

} // namespace tenon::sim

#endif // TENON_RUNTIME_DRIVERS_SIM_MISUSE_H
