//===- Chunks.h - The one order of a batch-invariant product ----*- C++ -*-===//
//
// The steps are cut into a few *chunks*, whose length follows from that of the
// sum alone. Each is a chain of instructions that starts from zero and takes
// its steps in turn, and the chunks' sums are added from the left:
//
//   ((chunk 0 + chunk 1) + chunk 2) + ...
//
// With few rows, each chunk has a subgroup or a block of its own. With many, a
// thread takes one after another, and keeps their total in a second set of
// registers.
//
// Padding may turn a sum of -0 into +0, so Reducer::finish does that to all.
//
//===----------------------------------------------------------------------===//

#ifndef TENON_CODEGEN_TILE_CHUNKS_H
#define TENON_CODEGEN_TILE_CHUNKS_H

#include "Fusion/Fusion.h"

#include "mlir/IR/AffineExpr.h"

namespace tenon {

class KernelBuilder;

/// Whether the last stage has a contraction that must keep its order.
bool hasOrderedProduct(const Fusion &fusion);

class Chunks {
public:
  /// It divides the length of every chunk but the last.
  static constexpr int granule = 256;
  /// The steps that a scale multiplies at once, if that many share it.
  static constexpr int scaledSteps = 64;

  /// Whether the kernel has an ordered product that is too long for the other
  /// order: one thread's chain of FMAs.
  static bool apply(const Fusion &fusion);

  /// A sum that `isScaled` is one chunk, since its runs have partial sums.
  explicit Chunks(const Size &steps, bool isScaled = false)
      : steps(steps), isScaled(isScaled) {}

  /// A bound for every launch, which widening the class does not change.
  int countMost() const;
  /// That of a whole chunk, in a sum of `length` steps.
  static int64_t getLength(int64_t length);
  mlir::AffineExpr getLength(KernelBuilder &k) const;

private:
  Size steps;
  bool isScaled;
};

} // namespace tenon

#endif // TENON_CODEGEN_TILE_CHUNKS_H
