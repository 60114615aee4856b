//===- Estimate.h - What the time model says of a launch --------*- C++ -*-===//

#ifndef TENON_CODEGEN_GENERATORS_ESTIMATE_H
#define TENON_CODEGEN_GENERATORS_ESTIMATE_H

#include "Fusion/Fusion.h"

#include "tenon/Codegen/Compiler.h"

namespace tenon {

/// Adds to `total` the launches of a kernel, given the values of its symbols.
void addKernelCost(Estimate &total, const Fusion &fusion,
                   mlir::Attribute schedule, const Target &target,
                   llvm::ArrayRef<int64_t> symbols);

/// The JSON that `survey` returns.
std::string surveyKernel(const Fusion &fusion, mlir::Attribute chosen,
                         llvm::StringRef schedules, const Target &target,
                         llvm::ArrayRef<int64_t> symbols);

} // namespace tenon

#endif // TENON_CODEGEN_GENERATORS_ESTIMATE_H
