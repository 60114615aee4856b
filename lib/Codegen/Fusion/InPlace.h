//===- InPlace.h - Results that a kernel can store over inputs --*- C++ -*-===//
//
// Every generator stores each element of a result once, from the thread that
// computed it, and only after that thread has loaded what it needs at that
// point. A thread past an edge may load another's element, but discards it. So
// the same kernel works in place, provided that no other point needs the
// element: `c` in `c + a * b` and `x` in `softmax(x)`, but not `a` in `a * b`.
//
//===----------------------------------------------------------------------===//

#ifndef TENON_CODEGEN_FUSION_INPLACE_H
#define TENON_CODEGEN_FUSION_INPLACE_H

#include "tenon/Plan/Recipe.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace tenon {

/// The results of `function`, which consists of kernels, whose kernel reads an
/// input only at the index that it stores.
std::vector<InPlace> findInPlacePairs(mlir::func::FuncOp function);

/// Whether that is so of one result of a kernel, and an argument.
bool canStoreOver(mlir::OpResult result, mlir::Value argument);

} // namespace tenon

#endif // TENON_CODEGEN_FUSION_INPLACE_H
