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

/// Of one row, in f32.
struct Mixture {
  /// Over no keys.
  static Mixture getEmpty(KernelBuilder &k, int columns);
  /// Adds `parts` up in their order.
  static Mixture merge(KernelBuilder &k, llvm::ArrayRef<Mixture> parts);

  /// For a loop to carry.
  static Values flatten(llvm::ArrayRef<Mixture> rows);
  static llvm::SmallVector<Mixture, 2> unflatten(mlir::ValueRange values,
                                                 int columns);

  mlir::Value largest;
  mlir::Value total; ///< Of the weights.
  Values sums;       ///< Of the weighted values, for some columns.
};

using Mixtures = llvm::SmallVector<Mixture, 2>;

/// Turns scores into weights, given the largest. If that is -inf, all are 0.
class Scales {
public:
  Scales(KernelBuilder &k, mlir::Value largest);

  mlir::Value weigh(mlir::Value score) const;

private:
  KernelBuilder &k;
  mlir::Value shift;
};

mlir::Value getReal(KernelBuilder &k, float number);

} // namespace tenon::attention

#endif // TENON_CODEGEN_GENERATORS_ATTENTION_MIXTURE_H
