//===- Nvrtc.h - Device functions through NVRTC -----------------*- C++ -*-===//

#ifndef TENON_CODEGEN_TARGET_NVVM_NVRTC_H
#define TENON_CODEGEN_TARGET_NVVM_NVRTC_H

#include "llvm/IR/Function.h"
#include "llvm/Support/Error.h"

namespace tenon {

/// The PTX that NVRTC makes of a call of `symbol`, which `source` defines.
llvm::Expected<std::string> compileCudaFunction(llvm::StringRef source,
                                                llvm::StringRef symbol,
                                                const llvm::FunctionType &type,
                                                llvm::StringRef arch);

/// Replaces each call of `declaration` by that, and erases the declaration.
llvm::Error inlineCudaFunction(llvm::Function &declaration,
                               llvm::StringRef ptx);

/// Tells that NVRTC from others. Empty if there is none.
std::string identifyNvrtc();

} // namespace tenon

#endif // TENON_CODEGEN_TARGET_NVVM_NVRTC_H
