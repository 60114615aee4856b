//===- Hiprtc.h - Device functions through hipRTC ---------------*- C++ -*-===//

#ifndef TENON_CODEGEN_TARGET_ROCDL_HIPRTC_H
#define TENON_CODEGEN_TARGET_ROCDL_HIPRTC_H

#include "llvm/IR/Function.h"
#include "llvm/Support/Error.h"

namespace tenon {

/// Defines `declaration` by the bitcode that hipRTC makes of `source`.
llvm::Error linkHipFunction(llvm::Function &declaration, llvm::StringRef source,
                            llvm::StringRef chip);

/// Tells that hipRTC, with its compiler, from others. Empty if there is none.
std::string identifyHiprtc();

} // namespace tenon

#endif // TENON_CODEGEN_TARGET_ROCDL_HIPRTC_H
