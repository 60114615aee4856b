//===- Constants.h - One element of a computed constant ---------*- C++ -*-===//
//
// Shifts and orders are written as `arange(8) * 4`, as tables, or as any view
// of those, and are then broadcast to sizes that may be unknown. So they are
// not folded, but evaluated for one index of one axis at a time.
//
//===----------------------------------------------------------------------===//

#ifndef TENON_LIB_TRANSFORMS_UNPACK_CONSTANTS_H
#define TENON_LIB_TRANSFORMS_UNPACK_CONSTANTS_H

#include "mlir/IR/Value.h"
#include "llvm/ADT/APInt.h"

namespace tenon::unpack {

/// An index for each axis of a tensor. None stands for all of that axis.
using Position = llvm::SmallVector<std::optional<int64_t>>;

/// All of `value`.
Position anywhere(mlir::Value value);
/// All that has `index` along `axis`.
Position along(mlir::Value value, int64_t axis, int64_t index);

/// The integer that `value` has throughout `at`, if a few ops on constants and
/// iotas show that there is one.
std::optional<llvm::APInt> evaluate(mlir::Value value, const Position &at);

/// That integer for each index along `axis`, whose size must be in the type.
/// Empty if one is unknown.
llvm::SmallVector<int64_t> evaluateAlong(mlir::Value value, int64_t axis);

/// The element of `value` where that of `given`, of its shape, is `element`.
std::optional<llvm::APInt> evaluateGiven(mlir::Value value, mlir::Value given,
                                         const llvm::APInt &element);

} // namespace tenon::unpack

#endif // TENON_LIB_TRANSFORMS_UNPACK_CONSTANTS_H
