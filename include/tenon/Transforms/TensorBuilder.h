//===- TensorBuilder.h - Writes tensor ops in few words ---------*- C++ -*-===//
//
// For a specialised function, in which every axis has a Size. A number beside a
// tensor stands for a tensor like it.
//
//===----------------------------------------------------------------------===//

#ifndef TENON_TRANSFORMS_TENSORBUILDER_H
#define TENON_TRANSFORMS_TENSORBUILDER_H

#include "tenon/Transforms/Extents.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

namespace tenon {

/// The sizes of `tensor`. The function must be specialised.
Shape getShape(mlir::Value tensor);

/// Whether `getShape` can answer for each tensor that `op` takes or gives.
bool hasShapes(mlir::Operation *op);

class TensorBuilder : public mlir::ImplicitLocOpBuilder {
public:
  using Predicate = mlir::arith::CmpIPredicate;

  explicit TensorBuilder(mlir::Operation *before)
      : ImplicitLocOpBuilder(before->getLoc(), before) {}

  /// The narrower of i32 and i64 that holds `largest`.
  mlir::Type getCountType(int64_t largest) {
    return getIntegerType(llvm::isInt<32>(largest) ? 32 : 64);
  }
  mlir::RankedTensorType getTypeFor(const Shape &shape, mlir::Type element);
  /// The values of that type's `?`s.
  llvm::SmallVector<mlir::Value> getDynamicSizes(const Shape &shape);

  mlir::Value iota(const Shape &shape, int64_t axis, mlir::Type element);
  mlir::Value splat(mlir::Value scalar, const Shape &shape);
  /// A tensor of integers like `tensor`, full of `number`.
  mlir::Value like(mlir::Value tensor, const Size &number);
  mlir::Value like(mlir::Value, std::same_as<mlir::Value> auto other) {
    return other;
  }

  mlir::Value broadcast(mlir::Value tensor, llvm::ArrayRef<int64_t> axes,
                        const Shape &shape);
  /// `count` positions of `axis`, from `first`.
  mlir::Value slice(mlir::Value tensor, int64_t axis, int64_t first,
                    const Size &count);
  /// Along axis 0.
  mlir::Value gather(mlir::Value tensor, mlir::Value indices);
  mlir::Value reduce(ReductionKind kind, mlir::Value tensor, int64_t axis);
  /// The sums along axis 1 of the `terms` where `mask` is true.
  mlir::Value sumWhere(mlir::Value mask, mlir::Value terms);

  mlir::Value convert(mlir::Value tensor, mlir::Type element);
  template <typename Op>
  mlir::Value apply(mlir::Value lhs, const auto &rhs) {
    return Op::create(*this, lhs, like(lhs, rhs));
  }
  mlir::Value compare(Predicate predicate, mlir::Value lhs, const auto &rhs) {
    return mlir::arith::CmpIOp::create(*this, predicate, lhs, like(lhs, rhs));
  }
  mlir::Value select(mlir::Value mask, mlir::Value ifTrue,
                     const auto &ifFalse) {
    return mlir::arith::SelectOp::create(*this, mask, ifTrue,
                                         like(ifTrue, ifFalse));
  }
};

} // namespace tenon

#endif // TENON_TRANSFORMS_TENSORBUILDER_H
