//===- Divisor.h - Many f32 divisions at once -------------------*- C++ -*-===//

#ifndef TENON_CODEGEN_EMIT_DIVISOR_H
#define TENON_CODEGEN_EMIT_DIVISOR_H

#include "Emit/KernelBuilder.h"

namespace tenon {

/// Given the rounded reciprocal, a product and two fused corrections round a
/// quotient just as a division does (Markstein), at a third of the cost. That
/// holds while nothing overflows or underflows; other operands are divided.
class Divisor {
public:
  Divisor(KernelBuilder &k, mlir::Value divisor);

  mlir::Value divide(KernelBuilder &k, mlir::Value dividend) const;
  /// The last thing that the constructor emitted.
  mlir::Value getReciprocal() const { return reciprocal; }

private:
  mlir::Value divisor;
  mlir::Value leastDividend; ///< Infinite if the divisor is out of range.
  mlir::Value reciprocal;
};

/// Each of `dividends` by its own divisor, rounded as a division is. A GPU's
/// division ends in a branch, so several run one after another; these share one
/// branch. The sequence is NVIDIA's own, and relies on its reciprocal.
Values divideTogether(KernelBuilder &k, mlir::ValueRange dividends,
                      mlir::ValueRange divisors);

} // namespace tenon

#endif // TENON_CODEGEN_EMIT_DIVISOR_H
