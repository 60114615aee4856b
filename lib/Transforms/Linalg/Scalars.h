//===- Scalars.h - The scalars that a function's own ops take ---*- C++ -*-===//

#ifndef TENON_LIB_TRANSFORMS_LINALG_SCALARS_H
#define TENON_LIB_TRANSFORMS_LINALG_SCALARS_H

#include "LoopNest.h"

namespace tenon {

/// Leaves `op`, which is not of linalg, with no use for a scalar that is read
/// from a tensor, and with sizes that a plan evaluates. It may replace `op`,
/// but does not erase it.
mlir::LogicalResult importScalars(mlir::Operation *op, ImportState &state);

} // namespace tenon

#endif // TENON_LIB_TRANSFORMS_LINALG_SCALARS_H
