//===- ElementTypes.h - Element types as MLIR's types -----------*- C++ -*-===//

#ifndef TENON_DIALECT_ELEMENTTYPES_H
#define TENON_DIALECT_ELEMENTTYPES_H

#include "tenon/Plan/ElementType.h"

#include "mlir/IR/Types.h"

namespace tenon {

/// None if programs may not use `type`.
std::optional<ElementType> getElementType(mlir::Type type);

mlir::Type toType(ElementType type, mlir::MLIRContext *context);

} // namespace tenon

#endif // TENON_DIALECT_ELEMENTTYPES_H
