//===- Supported.h - The ops and types that a program may have --*- C++ -*-===//

#ifndef TENON_TRANSFORMS_SUPPORTED_H
#define TENON_TRANSFORMS_SUPPORTED_H

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace tenon {

/// Reports the first thing in `function` that the pipeline cannot compile.
mlir::LogicalResult checkSupported(mlir::func::FuncOp function);

} // namespace tenon

#endif // TENON_TRANSFORMS_SUPPORTED_H
