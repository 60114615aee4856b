//===- Ops.h - The ops that programs are written with -----------*- C++ -*-===//

#ifndef TENON_DIALECT_OPS_H
#define TENON_DIALECT_OPS_H

#include "tenon/Dialect/Dialect.h"
#include "tenon/Dialect/ElementTypes.h"

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

#include "tenon/Dialect/Enums.h.inc"

namespace tenon {

/// A contraction in einsum letters, as in "bmk", "bkn", "bmn". The reduced
/// axis is always 'k'.
struct ContractionAxes {
  llvm::StringRef lhs, rhs, result;
};

/// Whether a tensor in memory can have elements of `type`.
bool isSupportedElementType(mlir::Type type);

/// Whether `type` is a ranked tensor of such elements, without an encoding.
bool isSupportedTensorType(mlir::Type type);

/// The same, but the elements may also be the sub-byte ones of `unpack`.
bool isViewableTensorType(mlir::Type type);

/// Whether `kind` is `add` or `mul`, which accumulate in a wide type and choose
/// their result's.
bool isArithmetic(ReductionKind kind);

/// Whether `kind` is a maximum or minimum, which an empty axis does not have.
bool isExtremum(ReductionKind kind);

/// The element type in which a contraction or `reduce` holds partial results.
/// Sums and products use f32, or f64 if an operand or the result is f64, or the
/// wider of i32 and the result's type. Other kinds use the input's type.
mlir::Type getAccumulatorType(mlir::Operation *op);

/// Whether `op` is `device_call`, or an elementwise `arith` or `math` op on
/// tensors. Its operands are tensors too, except that `arith.select` may have a
/// scalar condition.
bool isElementwise(mlir::Operation *op);

/// Whether `op` only rearranges the elements of its operand 0.
bool isView(mlir::Operation *op);

/// Whether `op` is `gather`, `scatter`, `iota` or `tensor.insert_slice`.
bool isIndexing(mlir::Operation *op);

/// Whether `op` is a contraction, `reduce`, `arg_reduce`, `any`, `all` or
/// `softmax_matmul`.
bool isReduction(mlir::Operation *op);

/// The entries of `shape` at the positions that are not in `axes`.
llvm::SmallVector<int64_t> dropAxes(llvm::ArrayRef<int64_t> shape,
                                    llvm::ArrayRef<int64_t> axes);

/// The shape of the slices at `indices` along `axes` of `whole`, or whatever
/// else there is one of for each axis.
template <typename T>
llvm::SmallVector<T> getSlicesShape(llvm::ArrayRef<T> whole,
                                    llvm::ArrayRef<int64_t> axes,
                                    llvm::ArrayRef<T> indices) {
  llvm::SmallVector<T> shape(whole);
  for (int64_t axis : llvm::reverse(axes))
    shape.erase(shape.begin() + axis);
  shape.insert(shape.begin() + axes.front(), indices.begin(), indices.end());
  return shape;
}

} // namespace tenon

#include "tenon/Dialect/Interfaces.h.inc"

#define GET_OP_CLASSES
#include "tenon/Dialect/Ops.h.inc"

#endif // TENON_DIALECT_OPS_H
