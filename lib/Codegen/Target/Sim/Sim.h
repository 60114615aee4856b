//===- Sim.h - The simulator's backend --------------------------*- C++ -*-===//

#ifndef TENON_CODEGEN_TARGET_SIM_SIM_H
#define TENON_CODEGEN_TARGET_SIM_SIM_H

#include "tenon/Plan/Target.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"

namespace tenon {

/// Converts a module with one kernel to the LLVM dialect, in place. What only a
/// device can do becomes calls of functions named `sim.*`.
mlir::LogicalResult lowerToSim(mlir::gpu::GPUModuleOp module,
                               const Target &target);

/// Compiles a lowered module to a host object file that follows SimABI.h. Its
/// entry has the kernel's name.
llvm::Expected<std::string> serializeSim(mlir::gpu::GPUModuleOp module,
                                         const Target &target);

/// The features of this host's processor that kernels use.
std::string identifySimHost();

} // namespace tenon

#endif // TENON_CODEGEN_TARGET_SIM_SIM_H
