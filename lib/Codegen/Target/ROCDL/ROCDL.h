//===- ROCDL.h - The backend for AMD GPUs -----------------------*- C++ -*-===//

#ifndef TENON_CODEGEN_TARGET_ROCDL_ROCDL_H
#define TENON_CODEGEN_TARGET_ROCDL_ROCDL_H

#include "tenon/Plan/Target.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"

namespace tenon {

/// Lowers tenon.mma.
void populateMatrixToROCDLPatterns(mlir::RewritePatternSet &patterns);

/// Converts `module` to the LLVM and ROCDL dialects, in place.
mlir::LogicalResult lowerToROCDL(mlir::gpu::GPUModuleOp module,
                                 const Target &target);

/// The code object of a lowered `module`, or its assembly if `target` says so.
llvm::Expected<std::string> serializeROCDL(mlir::gpu::GPUModuleOp module,
                                           const Target &target);

/// Tells one ocml from another and, if asked, one hipRTC.
std::string identifyROCDLLibraries(bool withHiprtc);

} // namespace tenon

#endif // TENON_CODEGEN_TARGET_ROCDL_ROCDL_H
