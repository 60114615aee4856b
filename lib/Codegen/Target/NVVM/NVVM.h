//===- NVVM.h - The backend for NVIDIA GPUs ---------------------*- C++ -*-===//

#ifndef TENON_CODEGEN_TARGET_NVVM_NVVM_H
#define TENON_CODEGEN_TARGET_NVVM_NVVM_H

#include "tenon/Plan/Target.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"

namespace tenon {

/// Lowers the ops of MatrixOps.td.
void populateMatrixToNVVMPatterns(mlir::RewritePatternSet &patterns);
/// Lowers those of PipelineOps.td.
void populatePipelineToNVVMPatterns(mlir::RewritePatternSet &patterns);

/// Converts `module` to the LLVM and NVVM dialects, in place.
mlir::LogicalResult lowerToNVVM(mlir::gpu::GPUModuleOp module,
                                const Target &target);

/// The PTX of a lowered `module`.
llvm::Expected<std::string> serializeNVVM(mlir::gpu::GPUModuleOp module,
                                          const Target &target);

/// Tells one libdevice from another and, if asked, one NVRTC.
std::string identifyNVVMLibraries(bool withNvrtc);

} // namespace tenon

#endif // TENON_CODEGEN_TARGET_NVVM_NVVM_H
