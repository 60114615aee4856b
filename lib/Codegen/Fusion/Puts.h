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

} // namespace tenon

#endif // TENON_CODEGEN_FUSION_PUTS_H
