//===- Staging.h - The narrow factor in shared memory -----------*- C++ -*-===//
//
// With fewer columns than an instruction has, several lanes hold the same
// elements, and each would run their prologue. Beside weights of 4 bits, a norm
// would then cost more than their decoding. So a block can compute the whole
// narrow factor once, before it multiplies.
//
//===----------------------------------------------------------------------===//

#ifndef TENON_CODEGEN_GENERATORS_SKINNY_STAGING_H
#define TENON_CODEGEN_GENERATORS_SKINNY_STAGING_H

#include "Emit/Accumulate.h"
#include "Emit/BlockReduce.h"
#include "Generators/Skinny/Exchange.h"
#include "Generators/Skinny/SkinnyProduct.h"

namespace tenon {

class Staging {
public:
  /// The steps that a thread stores at once.
  static constexpr int width = 8;

  static bool suits(const SkinnyProduct &product);
  static int countBytes(const SkinnyProduct &product);

  /// For the batch of `origin`.
  Staging(Evaluator &values, const SkinnyProduct &product, const Point &origin,
          int threads, mlir::Value memory, const Exchange &exchange);

  /// Whether what `read` gives has been traded and sorted already.
  bool isExchanged() const {
    return !exchange.isIdle() && exchange.hasWholeSpans();
  }

  /// Issues the loads of `fill`, if they are few.
  void prefetch();
  /// The whole block must get here.
  void fill();
  /// The `count` elements from `position` of the sum on, in the column of
  /// `point`.
  Values read(const Point &point, Int position, int count);

private:
  Point locate(const Step &step) const;
  mlir::Value getAddress(const Point &point, Int position) const;
  void store(mlir::ValueRange lanes, Int position);

  KernelBuilder &k;
  Evaluator &values;
  const SkinnyProduct &product;
  const Exchange &exchange;
  mlir::Value memory;
  Teams teams; ///< One for each column.
  Sweep sweep;
  Point column;
};

} // namespace tenon

#endif // TENON_CODEGEN_GENERATORS_SKINNY_STAGING_H
