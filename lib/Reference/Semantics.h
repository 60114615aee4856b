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

/// An `arith` or `math` op other than a constant, on scalars or tensors.
llvm::FailureOr<Tensor> evaluateElementwise(const Call &call);

/// A contraction, `reduce`, `arg_reduce`, `any` or `all`.
llvm::FailureOr<Tensor> evaluateReduction(const Call &call);

/// A view, `tensor.splat` or `tensor.dim`.
llvm::FailureOr<Tensor> evaluateShaping(const Call &call);

/// The larger and the smaller float; NaN if either is, and -0 is below +0.
double maximum(double a, double b);
double minimum(double a, double b);

} // namespace tenon::reference

#endif // TENON_LIB_REFERENCE_SEMANTICS_H
