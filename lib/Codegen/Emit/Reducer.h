//===- Reducer.h - The arithmetic of a stage's reductions -------*- C++ -*-===//

#ifndef TENON_CODEGEN_EMIT_REDUCER_H
#define TENON_CODEGEN_EMIT_REDUCER_H

#include "Emit/Evaluator.h"

namespace tenon {

/// Some elements, reduced: a value of each of Stage::getPartialTypes().
using Partial = Values;
using Partials = llvm::SmallVector<Partial>;

class Reducer {
public:
  Reducer(Evaluator &values, const Stage &stage);
  /// For the kernel's last stage.
  explicit Reducer(Evaluator &values)
      : Reducer(values, values.getFusion().stages.back()) {}

  KernelBuilder &getBuilder() const { return k; }
  const Stage &getStage() const { return stage; }
  llvm::ArrayRef<mlir::Type> getTypes() const { return types; }

  Partial getIdentity();
  /// Where a vector starts. Unless `isReal` holds its elements repeat others,
  /// and must not count twice.
  struct Piece {
    Point first;
    mlir::Value isReal;
  };
  /// `partial` and the elements of `pieces`. Floats are first added or
  /// multiplied among themselves, as in SumTree.h; a contraction is a chain.
  Partial add(const Partial &partial, llvm::ArrayRef<Piece> pieces,
              const Vector &vector = {});
  /// Whether the stage has such floats.
  bool addsPairwise() const;
  /// Whether pieces with so many elements in all are best added in one call.
  bool prefersTogether(int64_t elements) const;
  /// Commutative, bit for bit, unless an operand is NaN.
  Partial combine(const Partial &lhs, const Partial &rhs);
  /// Combines them pairwise, in a fixed order.
  Partial combine(Partials partials);
  Partial select(mlir::Value condition, const Partial &ifTrue,
                 const Partial &ifFalse);
  /// For a vote: whether `partial` is not the identity, and so decides the
  /// result; and the partial result that says so.
  mlir::Value isDecisive(const Partial &partial);
  Partial fromDecisive(mlir::Value isDecisive);
  /// Rounds each total, once, and hands it to what follows at `point`.
  void finish(const Partial &totals, const Point &point);

  /// `sum + lhs * rhs`, at accumulator width.
  mlir::Value multiplyAdd(mlir::Value lhs, mlir::Value rhs, mlir::Value sum);

  /// To and from the form in which loops carry them.
  static Values flatten(llvm::ArrayRef<Partial> partials);
  Partials unflatten(mlir::ValueRange flat) const;

private:
  /// Joins what `compute` gives for each reduction. It also gets a function
  /// that cuts that reduction's values out of a Partial.
  template <typename Compute>
  Partial forEachReduction(Compute compute);

  Partial addOne(const Reduction &reduction, Partial partial,
                 const Point &point);
  Partial addPairwise(const Reduction &reduction, llvm::ArrayRef<Piece> pieces,
                      const Vector &vector);
  mlir::Value getCandidate(const Reduction &reduction, const Point &point);
  Partial pickBest(const Reduction &reduction, const Point &first,
                   const Vector &vector);
  Partial searchBest(const Reduction &reduction, llvm::ArrayRef<Piece> pieces,
                     const Vector &vector);
  mlir::Value findFirst(const Reduction &reduction,
                        llvm::ArrayRef<Piece> pieces, const Vector &vector,
                        llvm::function_ref<mlir::Value(mlir::Value)> matches);
  Partial combineOne(const Reduction &reduction, const Partial &lhs,
                     const Partial &rhs);

  KernelBuilder &k;
  Evaluator &values;
  const Stage &stage;
  llvm::SmallVector<mlir::Type> types;
};

} // namespace tenon

#endif // TENON_CODEGEN_EMIT_REDUCER_H
