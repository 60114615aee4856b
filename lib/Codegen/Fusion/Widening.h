//===- Widening.h - Factors that are made of narrower values ----*- C++ -*-===//

#ifndef TENON_CODEGEN_FUSION_WIDENING_H
#define TENON_CODEGEN_FUSION_WIDENING_H

#include "mlir/IR/Value.h"

namespace tenon {

struct Widening {
  mlir::Value narrow;
  /// From the last to the one on `narrow`.
  llvm::SmallVector<mlir::Operation *> ops;
};

/// Looks through what Product::match does: moves, conversions from up to 16
/// bits, and the scale of a minifloat. Without those, `narrow` is the `factor`.
Widening findWidening(mlir::Value factor);

} // namespace tenon

#endif // TENON_CODEGEN_FUSION_WIDENING_H
