//===- Kernels.h - The passes that make kernels, for trials -----*- C++ -*-===//

#ifndef TENON_CODEGEN_FUSION_KERNELS_H
#define TENON_CODEGEN_FUSION_KERNELS_H

#include "tenon/Plan/Target.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace tenon {

/// --tenon-form-kernels.
mlir::LogicalResult formKernels(mlir::func::FuncOp func);

/// --tenon-merge-kernels without its remarks. Returns the nanoseconds that the
/// kernels should then take.
double mergeAndPredict(mlir::func::FuncOp function, const Target &target);

} // namespace tenon

#endif // TENON_CODEGEN_FUSION_KERNELS_H
