//===- Selection.h - Constant indices as views ------------------*- C++ -*-===//
//
// The indices 0, 4, 1, 5, 2, 6, 3, 7 count in two digits: one of size 4 and
// stride 1, and within it one of size 2 and stride 4. So they are a reshape to
// 2x4, a transposition and a reshape back. A negative stride adds a reversal.
//
//===----------------------------------------------------------------------===//

#ifndef TENON_LIB_TRANSFORMS_UNPACK_SELECTION_H
#define TENON_LIB_TRANSFORMS_UNPACK_SELECTION_H

#include "mlir/IR/Builders.h"

namespace tenon::unpack {

class Selection {
public:
  /// None unless `indices` are evenly spaced, in an order that views can give.
  static std::optional<Selection> find(llvm::ArrayRef<int64_t> indices);

  /// The slices of `tensor` at those indices along `axis`.
  mlir::Value apply(mlir::ImplicitLocOpBuilder &b, mlir::Value tensor,
                    int64_t axis) const;

private:
  struct Digit {
    int64_t size, stride;
  };

  int64_t least = 0, count = 0;
  llvm::SmallVector<Digit> digits; ///< The outermost comes first.
  /// Their numbers, from the longest stride to the shortest.
  llvm::SmallVector<int64_t> bySource;
};

/// Merges `count` axes of `tensor`, from `axis` on.
mlir::Value mergeAxes(mlir::ImplicitLocOpBuilder &b, mlir::Value tensor,
                      int64_t axis, int64_t count);

mlir::Value broadcast(mlir::ImplicitLocOpBuilder &b, mlir::Value tensor,
                      llvm::ArrayRef<int64_t> axes,
                      llvm::ArrayRef<int64_t> shape,
                      mlir::ValueRange sizes = {});

/// Makes the last axis of `tensor` its axis `axis`.
mlir::Value moveLastAxis(mlir::ImplicitLocOpBuilder &b, mlir::Value tensor,
                         int64_t axis);

} // namespace tenon::unpack

#endif // TENON_LIB_TRANSFORMS_UNPACK_SELECTION_H
