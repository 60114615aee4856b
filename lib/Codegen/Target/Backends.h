//===- Backends.h - From an emitted kernel to its binary --------*- C++ -*-===//

#ifndef TENON_CODEGEN_TARGET_BACKENDS_H
#define TENON_CODEGEN_TARGET_BACKENDS_H

#include "tenon/Plan/Target.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"

namespace tenon {

/// With the compiler of the target's vendor.
llvm::Error compileDeviceFunctions(mlir::gpu::GPUModuleOp module,
                                   const Target &target);

/// What the driver of `target` loads, for a module after --tenon-lower.
llvm::Expected<std::string> serializeKernel(mlir::gpu::GPUModuleOp module,
                                            const Target &target);

} // namespace tenon

#endif // TENON_CODEGEN_TARGET_BACKENDS_H
