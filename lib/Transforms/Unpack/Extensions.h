//===- Extensions.h - One short way from a field to its use -----*- C++ -*-===//

#ifndef TENON_LIB_TRANSFORMS_UNPACK_EXTENSIONS_H
#define TENON_LIB_TRANSFORMS_UNPACK_EXTENSIONS_H

#include "mlir/IR/PatternMatch.h"

namespace tenon::unpack {

/// `fields` with elements of type `element`, which is no narrower.
mlir::Value extend(mlir::ImplicitLocOpBuilder &b, mlir::Value fields,
                   mlir::Type element, bool isSigned);

/// Puts the views of a field before its extension, and makes the integer ops
/// after that one extension and at most one addition.
void populateFoldExtensions(mlir::RewritePatternSet &patterns);

} // namespace tenon::unpack

#endif // TENON_LIB_TRANSFORMS_UNPACK_EXTENSIONS_H
