//===- Excerpt.h - One attention apart from its program ---------*- C++ -*-===//

#ifndef TENON_CODEGEN_GENERATORS_ATTENTION_EXCERPT_H
#define TENON_CODEGEN_GENERATORS_ATTENTION_EXCERPT_H

#include "tenon/Dialect/Ops.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace tenon::attention {

/// A specialised function that returns the result of a copy of `op`. It starts
/// from the program's inputs, and from the reductions before `first`.
struct Excerpt {
  Excerpt(SoftmaxMatmulOp op, mlir::Operation *first);

  mlir::OwningOpRef<mlir::func::FuncOp> function;
  SoftmaxMatmulOp copy;
};

} // namespace tenon::attention

#endif // TENON_CODEGEN_GENERATORS_ATTENTION_EXCERPT_H
