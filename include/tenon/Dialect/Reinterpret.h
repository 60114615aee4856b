//===- Reinterpret.h - A kernel's value as another type ---------*- C++ -*-===//

#ifndef TENON_DIALECT_REINTERPRET_H
#define TENON_DIALECT_REINTERPRET_H

#include "mlir/IR/Builders.h"

namespace tenon {

/// The scalar or vector `type` with other elements.
mlir::Type withElements(mlir::Type type, mlir::Type element);

/// The bits of a scalar or vector as another of the same size, minifloats too.
mlir::Value reinterpret(mlir::ImplicitLocOpBuilder &b, mlir::Value value,
                        mlir::Type type);

} // namespace tenon

#endif // TENON_DIALECT_REINTERPRET_H
