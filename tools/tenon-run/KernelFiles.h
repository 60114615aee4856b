//===- KernelFiles.h - What --emit writes -----------------------*- C++ -*-===//

#ifndef TENON_TOOLS_TENON_RUN_KERNELFILES_H
#define TENON_TOOLS_TENON_RUN_KERNELFILES_H

#include "tenon/tenon.h"

#include "llvm/Support/Error.h"

namespace tenon::run {

/// Each kernel is a module of its own: k.ptx, then k.1.ptx and so on. Removes
/// those that an earlier run left beyond the last.
llvm::Error emitKernels(const tenon_plan *plan, llvm::StringRef firstPath);

} // namespace tenon::run

#endif // TENON_TOOLS_TENON_RUN_KERNELFILES_H
