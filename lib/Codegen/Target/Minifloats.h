//===- Minifloats.h - Conversions of 8- and 4-bit floats --------*- C++ -*-===//
//
// LLVM has no such types. A kernel only moves them, and converts them with
// `arith.extf` and `arith.truncf`, which every backend expands before it lowers
// the rest. All give the same numbers, with or without a chip's instructions.
//
//===----------------------------------------------------------------------===//

#ifndef TENON_CODEGEN_TARGET_MINIFLOATS_H
#define TENON_CODEGEN_TARGET_MINIFLOATS_H

#include "tenon/Plan/Target.h"

#include "mlir/IR/Builders.h"

namespace tenon {

/// A chip's conversions of the two 8-bit floats of `types`.
struct Float8Instructions {
  using Builder = mlir::ImplicitLocOpBuilder;

  Float8 types = Float8::None;
  /// Two codes, in an i16, as a vector of f16 or f32.
  mlir::Value (*widen)(Builder &, mlir::Value codes, bool isE5M2) = nullptr;
  /// An integer whose low byte is the code nearest to an f32, or NaN's.
  mlir::Value (*narrow)(Builder &, mlir::Value real, bool isE5M2) = nullptr;
  /// Whether `narrow` turns what is out of range into the largest number. If
  /// not, it gets no such value.
  bool saturates = false;
};

void expandMinifloatConversions(mlir::Operation *root,
                                const Float8Instructions &instructions = {});

} // namespace tenon

#endif // TENON_CODEGEN_TARGET_MINIFLOATS_H
