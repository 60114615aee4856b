//===- Normalize.h - Fewer forms for the import to know ---------*- C++ -*-===//
//
// These run in this order, on a function of one block, and need no sizes.
// Upstream's canonicaliser would do some of it, but also merges roundings.
//
//===----------------------------------------------------------------------===//

#ifndef TENON_LIB_TRANSFORMS_LINALG_NORMALIZE_H
#define TENON_LIB_TRANSFORMS_LINALG_NORMALIZE_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

namespace tenon {

/// Makes `ui8`, `si8` and their like signless, and drops the casts between.
void dropSigns(mlir::func::FuncOp function);

/// Restates in upstream's ops what --stablehlo-legalize-to-linalg has left.
mlir::LogicalResult finishStableHLO(mlir::func::FuncOp function);

/// Leaves structured ops whose bodies have only arithmetic, `linalg.index`,
/// `tensor.extract` and `cf.assert`, if they can be written so. An input whose
/// elements are used is then indexed by distinct loops and constants.
mlir::LogicalResult normalizeBodies(mlir::func::FuncOp function);

/// Whether some of the padding is negative, as PyTorch's may be.
bool crops(mlir::tensor::PadOp op);

void eraseDeadOps(mlir::Block &block);

} // namespace tenon

#endif // TENON_LIB_TRANSFORMS_LINALG_NORMALIZE_H
