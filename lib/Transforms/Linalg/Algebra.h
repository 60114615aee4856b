//===- Algebra.h - Integers as polynomials ----------------------*- C++ -*-===//
//
// A front end computes one size many times over, and in roundabout ways:
//
//   select(b < 0, 1, b) * t * 64 / (t * 64)    is    b
//
// Kernels fuse only where sizes are known to be equal, so each is brought to a
// normal form: a polynomial in "atoms", which are variables and the results of
// ops such as `min`. Nothing is taken to overflow.
//
//===----------------------------------------------------------------------===//

#ifndef TENON_LIB_TRANSFORMS_LINALG_ALGEBRA_H
#define TENON_LIB_TRANSFORMS_LINALG_ALGEBRA_H

#include "mlir/IR/Builders.h"
#include "llvm/IR/ConstantRange.h"

#include <map>

namespace tenon {

/// Equal polynomials are one formula. A truth is 0 or 1.
enum class Formula : unsigned {};

class Algebra {
public:
  explicit Algebra(mlir::MLIRContext *context)
      : builder(mlir::UnknownLoc::get(context), context) {}

  Formula constant(int64_t value);
  /// It is known at launch if there is an `index` that holds it.
  Formula addVariable(int64_t least, int64_t most, mlir::Value index = {});
  /// A tensor's element, or another value of which only the type is known.
  Formula addData(int64_t least, int64_t most);

  Formula add(Formula lhs, Formula rhs);
  Formula subtract(Formula lhs, Formula rhs);
  Formula multiply(Formula lhs, Formula rhs);
  Formula min(Formula lhs, Formula rhs);
  Formula max(Formula lhs, Formula rhs);
  /// `name` is that of one of arith's divisions or remainders.
  Formula divide(llvm::StringRef name, Formula lhs, Formula rhs);
  /// The arith op `name`, of whose result nothing is known.
  Formula apply(llvm::StringRef name, Formula lhs, Formula rhs);

  Formula less(Formula lhs, Formula rhs);
  Formula differs(Formula lhs, Formula rhs);
  Formula negate(Formula truth) { return subtract(constant(1), truth); }
  Formula select(Formula truth, Formula ifTrue, Formula ifFalse);

  std::optional<int64_t> getConstant(Formula formula) const;
  const llvm::ConstantRange &getRange(Formula formula) const {
    return get(formula).range;
  }
  bool isKnownAtLaunch(Formula formula) const {
    return get(formula).isKnownAtLaunch;
  }
  bool hasData(Formula formula) const { return get(formula).hasData; }
  /// The two formulas of `offset + stride * variable`, if that is `formula` and
  /// both are known at launch.
  std::optional<std::pair<Formula, Formula>> findLine(Formula formula,
                                                      Formula variable);

  /// The one index that holds `formula`, which must be known at launch.
  mlir::Value materialize(Formula formula);

  /// Indices are shared, so its insertion point may only move forwards.
  mlir::ImplicitLocOpBuilder builder;

private:
  using Monomial = std::vector<unsigned>; ///< Atoms, in order.
  using Polynomial = std::map<Monomial, int64_t>;

  struct Atom {
    llvm::ConstantRange range;
    mlir::Value index;
    bool hasData = false;
  };
  struct Entry {
    const Polynomial *terms;
    llvm::ConstantRange range;
    bool isKnownAtLaunch, hasData;
    mlir::Value index;
  };

  const Entry &get(Formula formula) const {
    return entries[static_cast<unsigned>(formula)];
  }
  Entry &get(Formula formula) {
    return entries[static_cast<unsigned>(formula)];
  }
  const Polynomial &getTerms(Formula formula) const {
    return *get(formula).terms;
  }

  Formula intern(Polynomial terms);
  Formula addAtom(Atom atom);
  Formula apply(llvm::StringRef name, Formula lhs, Formula rhs,
                const llvm::ConstantRange &range);
  std::optional<Formula> addScaled(Formula lhs, int64_t scale, Formula rhs);
  std::optional<Formula> divideExactly(Formula lhs, Formula rhs);
  bool isAtMost(Formula lhs, Formula rhs);

  std::vector<Atom> atoms;
  std::vector<Entry> entries;
  std::map<Polynomial, Formula> formulas;
  std::map<std::tuple<llvm::StringRef, Formula, Formula>, Formula> applied;
};

} // namespace tenon

#endif // TENON_LIB_TRANSFORMS_LINALG_ALGEBRA_H
