//===- Restate.h - Upstream's ops in terms of fewer -------------*- C++ -*-===//

#ifndef TENON_LIB_TRANSFORMS_RESTATE_H
#define TENON_LIB_TRANSFORMS_RESTATE_H

#include "mlir/IR/Block.h"

namespace tenon {

/// Replaces the ops of `body` that later stages do not know by ones that they
/// do, or reports one that cannot be. Ops on unsupported types stay.
mlir::LogicalResult restateOps(mlir::Block &body);

} // namespace tenon

#endif // TENON_LIB_TRANSFORMS_RESTATE_H
