//===- MaskedProduct.h - A product that leaves terms out --------*- C++ -*-===//

#ifndef TENON_LIB_TRANSFORMS_MASKEDPRODUCT_H
#define TENON_LIB_TRANSFORMS_MASKEDPRODUCT_H

#include "mlir/IR/Operation.h"

namespace tenon {

/// `product` is of weights and values, and the weights are 0 where `mask` is
/// false. This keeps those terms out even if the value is NaN or infinite.
/// Returns what has taken the result's place.
mlir::Value maskProduct(mlir::Operation *product, mlir::Value mask);

} // namespace tenon

#endif // TENON_LIB_TRANSFORMS_MASKEDPRODUCT_H
