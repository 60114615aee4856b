//===- Puts.h - Updates that write only their slices ------------*- C++ -*-===//

#ifndef TENON_CODEGEN_FUSION_PUTS_H
#define TENON_CODEGEN_FUSION_PUTS_H

#include "Fusion/Shapes.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace tenon {

/// Makes a `tenon.put` of each scatter, and of each insert_slice on the way
/// from an argument to the result that replaces it. Returns whether there was
/// any; `shapes` is then stale.
bool createPuts(mlir::func::FuncOp function, const Shapes &shapes);

/// Whether `op` is a put into an empty tensor. That needs no memory but the
/// result's, so it is like a view, and can end an epilogue.
bool fills(mlir::Operation *op);

} // namespace tenon

#endif // TENON_CODEGEN_FUSION_PUTS_H
