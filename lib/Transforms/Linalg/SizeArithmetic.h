//===- SizeArithmetic.h - The formulas of a function's sizes ----*- C++ -*-===//
//
// Front ends compute sizes in i32 and i64, with comparisons and `select`, in
// floats (the length of an `arange`), and in small tensors (a shape). A plan
// evaluates only index arithmetic, which is what a formula materialises as.
//
//===----------------------------------------------------------------------===//

#ifndef TENON_LIB_TRANSFORMS_LINALG_SIZEARITHMETIC_H
#define TENON_LIB_TRANSFORMS_LINALG_SIZEARITHMETIC_H

#include "Algebra.h"
#include "tenon/Transforms/Extents.h"

namespace tenon {

/// It remembers the values that it has met, so none may be erased meanwhile.
class SizeArithmetic : public Algebra {
public:
  using Algebra::Algebra;
  using Elements = llvm::SmallVector<Formula, 1>;

  /// The formula of a scalar. What cannot be followed is a variable.
  Formula of(mlir::OpFoldResult scalar);
  /// This one is always known at launch.
  Formula of(Axis axis);
  /// Those of a small tensor, or none.
  Elements findElements(mlir::Value tensor);
  void define(mlir::Value scalar, Formula formula) {
    known[scalar] = {formula};
  }

  /// Asserts `condition` in a form that a plan checks. Fails if it is not known
  /// at launch.
  mlir::LogicalResult require(mlir::Value condition, llvm::StringRef message);
  void requireEqual(Formula lhs, Formula rhs, llvm::StringRef message);

private:
  Elements evaluate(mlir::Value value);
  Elements evaluateMove(mlir::Operation *op);
  Elements evaluateElementwise(mlir::Operation *op);
  std::optional<Formula> compute(mlir::Operation *op, const Elements &operands);
  std::optional<Formula> computeWithFloats(mlir::Operation *op,
                                           const Elements &operands);
  std::optional<Formula> compare(mlir::arith::CmpIPredicate predicate,
                                 Formula lhs, Formula rhs);
  std::optional<Formula> shift(mlir::Operation *op, Formula value,
                               int64_t bits);
  Elements addUnknowns(mlir::Value value);
  std::optional<Formula> measure(Axis axis);

  llvm::DenseMap<mlir::Value, Elements> known;
  llvm::DenseMap<std::pair<mlir::Value, int64_t>, Formula> sizes;
};

} // namespace tenon

#endif // TENON_LIB_TRANSFORMS_LINALG_SIZEARITHMETIC_H
