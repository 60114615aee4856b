//===- Hiprtc.h - Device functions through hipRTC ---------------*- C++ -*-===//

#ifndef TENON_CODEGEN_TARGET_ROCDL_HIPRTC_H
#define TENON_CODEGEN_TARGET_ROCDL_HIPRTC_H

#include "llvm/IR/Function.h"
#include "llvm/Support/Error.h"

namespace tenon {

/// The bitcode that hipRTC makes of `symbol`, which `source` defines.
llvm::Expected<std::string> compileHipFunction(llvm::StringRef source,
                                               llvm::StringRef symbol,
                                               llvm::StringRef chip);

/// Defines `declaration` by that.
llvm::Error linkHipFunction(llvm::Function &declaration,
                            llvm::StringRef bitcode);

/// Tells that hipRTC, with its compiler, from others. Empty if there is none.
std::string identifyHiprtc();

} // namespace tenon

#endif // TENON_CODEGEN_TARGET_ROCDL_HIPRTC_H
