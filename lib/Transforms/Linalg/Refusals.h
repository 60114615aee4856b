//===- Refusals.h - What front ends emit and Tenon cannot run ---*- C++ -*-===//

#ifndef TENON_LIB_TRANSFORMS_LINALG_REFUSALS_H
#define TENON_LIB_TRANSFORMS_LINALG_REFUSALS_H

#include "mlir/IR/Operation.h"

namespace tenon {

/// Starts the error for an op that cannot be imported.
mlir::InFlightDiagnostic refuse(mlir::Operation *op);

mlir::LogicalResult refuseWindows(mlir::Operation *op);
/// `what` is a size, or the like.
mlir::LogicalResult refuseData(mlir::Operation *op, llvm::StringRef what);

/// Refuses complex numbers, control flow and unknown ops, in `body` itself.
mlir::LogicalResult checkFeatures(mlir::Block &body);

} // namespace tenon

#endif // TENON_LIB_TRANSFORMS_LINALG_REFUSALS_H
