//===- Mixture.h - Attention over some of the keys --------------*- C++ -*-===//
//
// The weights are exp(score - largest), for the largest score so far. So when
// that grows, or two mixtures meet, what has been summed is scaled down.
//
//===----------------------------------------------------------------------===//

#ifndef TENON_CODEGEN_GENERATORS_ATTENTION_MIXTURE_H
#define TENON_CODEGEN_GENERATORS_ATTENTION_MIXTURE_H

#include "Emit/KernelBuilder.h"

namespace tenon::attention {

/// exp(`score` - `largest`), for a `largest` that is not -inf.
mlir::Value getWeight(KernelBuilder &k, mlir::Value score, mlir::Value largest);

/// Of one row, in f32.
struct Mixture {
  /// Over no keys.
  static Mixture getEmpty(KernelBuilder &k, int columns);
  /// Adds `parts` up in their order, each scaled once.
  static Mixture merge(KernelBuilder &k, llvm::ArrayRef<Mixture> parts);
  /// Merges them two at a time, from the left. So the result has the same bits
  /// if its first parts were folded before, or if empty ones are left out.
  static Mixture fold(KernelBuilder &k, llvm::ArrayRef<Mixture> parts);

  /// For a loop to carry.
  static Values flatten(llvm::ArrayRef<Mixture> rows);
  /// Takes as many of such `values` as it has, and returns the rest.
  mlir::ValueRange assign(mlir::ValueRange values);

  void scale(KernelBuilder &k, mlir::Value factor);
  void add(KernelBuilder &k, const Mixture &part, mlir::Value factor);

  mlir::Value largest; ///< Or the least finite number.
  mlir::Value total;   ///< Of the weights.
  Values sums;         ///< Of the weighted values, for some columns.
};

using Mixtures = llvm::SmallVector<Mixture, 2>;

mlir::Value getReal(KernelBuilder &k, float number);

} // namespace tenon::attention

#endif // TENON_CODEGEN_GENERATORS_ATTENTION_MIXTURE_H
