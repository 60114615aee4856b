//===- KernelCopy.h - A kernel apart from its program -----------*- C++ -*-===//

#ifndef TENON_CODEGEN_GENERATORS_KERNELCOPY_H
#define TENON_CODEGEN_GENERATORS_KERNELCOPY_H

#include "tenon/Dialect/KernelOps.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace tenon {

/// A kernel alone in a function, which grants what the original's did, such as
/// the use of TF32.
struct KernelCopy {
  explicit KernelCopy(KernelOp original);
  /// For other launches: symbols have the ranges that `change` gives them.
  KernelCopy(KernelOp original, llvm::function_ref<Symbol(Symbol)> change);

  mlir::OwningOpRef<mlir::func::FuncOp> function;
  KernelOp kernel;
};

} // namespace tenon

#endif // TENON_CODEGEN_GENERATORS_KERNELCOPY_H
