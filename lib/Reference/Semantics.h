//===- Semantics.h - What each op computes ----------------------*- C++ -*-===//

#ifndef TENON_LIB_REFERENCE_SEMANTICS_H
#define TENON_LIB_REFERENCE_SEMANTICS_H

#include "Errors.h"
#include "Tensor.h"

#include "mlir/IR/Operation.h"

namespace tenon::reference {

/// An op with the values of its operands.
struct Call {
  mlir::Operation *op;
  llvm::SmallVector<Tensor, 3> operands;
  ElementType resultType;
  Freedom freedom;
  Dice &dice;

  /// Reports that the op has no meaning for these operands.
  mlir::InFlightDiagnostic refuse() const { return op->emitOpError(); }
};

/// Hands out the index operands that follow an op's first `skipped` operands.
class Indices {
public:
  explicit Indices(const Call &call, size_t skipped = 1)
      : rest(llvm::ArrayRef(call.operands).drop_front(skipped)) {}

  int64_t next() { return Reader(rest.consume_front()).next().integer; }

  /// `declared`, with the next operand in the place of each `?`.
  Shape fill(llvm::ArrayRef<int64_t> declared);

private:
  llvm::ArrayRef<Tensor> rest;
};

llvm::LogicalResult checkSizes(const Call &call, llvm::ArrayRef<int64_t> sizes);

/// The part of `whole` that an op with offsets, sizes and strides refers to.
/// They follow its first `skipped` operands.
llvm::FailureOr<Tensor> getWindow(const Call &call, Tensor whole,
                                  size_t skipped);

/// An `arith` or `math` op other than a constant, on scalars or tensors.
llvm::FailureOr<Tensor> evaluateElementwise(const Call &call);

/// A contraction, `reduce`, `arg_reduce`, `any`, `all`, `grouped_matmul`,
/// `top_k` or `arg_top_k`.
llvm::FailureOr<Tensor> evaluateReduction(const Call &call);

/// `softmax_matmul`, which must have an `else`.
llvm::FailureOr<Tensor> evaluateSoftmaxMatmul(const Call &call);

/// A view, `unpack`, `tensor.splat` or `tensor.dim`.
llvm::FailureOr<Tensor> evaluateShaping(const Call &call);

/// `gather`, `scatter`, `iota` or `tensor.insert_slice`.
llvm::FailureOr<Tensor> evaluateIndexing(const Call &call);

/// The larger and the smaller float; NaN if either is, and -0 is below +0.
double maximum(double a, double b);
double minimum(double a, double b);

} // namespace tenon::reference

#endif // TENON_LIB_REFERENCE_SEMANTICS_H
