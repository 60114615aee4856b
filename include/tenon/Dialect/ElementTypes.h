//===- ElementTypes.h - Element types as MLIR's types -----------*- C++ -*-===//

#ifndef TENON_DIALECT_ELEMENTTYPES_H
#define TENON_DIALECT_ELEMENTTYPES_H

#include "tenon/Plan/ElementType.h"

#include "mlir/IR/Types.h"

namespace tenon {

/// None if programs may not use `type`.
std::optional<ElementType> getElementType(mlir::Type type);

mlir::Type toType(ElementType type, mlir::MLIRContext *context);

/// Whether `type` is i2, i4 or f4E2M1FN, which exist only between a
/// `tenon.unpack` and the op that widens them.
bool isSubByte(mlir::Type type);

/// Whether `type` is a float of at most 8 bits. No chip computes with those.
bool isMinifloat(mlir::Type type);

/// Whether `type` is a float of fewer than 32 bits.
bool isNarrowFloat(mlir::Type type);

} // namespace tenon

#endif // TENON_DIALECT_ELEMENTTYPES_H
