//===- Nvrtc.h - Device functions through NVRTC -----------------*- C++ -*-===//

#ifndef TENON_CODEGEN_TARGET_NVVM_NVRTC_H
#define TENON_CODEGEN_TARGET_NVVM_NVRTC_H

#include "llvm/IR/Function.h"
#include "llvm/Support/Error.h"

namespace tenon {

/// Replaces each call of `declaration` by the PTX that NVRTC makes of `source`,
/// and erases the declaration.
llvm::Error inlineCudaFunction(llvm::Function &declaration,
                               llvm::StringRef source, llvm::StringRef arch);

/// Tells that NVRTC from others. Empty if there is none.
std::string identifyNvrtc();

} // namespace tenon

#endif // TENON_CODEGEN_TARGET_NVVM_NVRTC_H
