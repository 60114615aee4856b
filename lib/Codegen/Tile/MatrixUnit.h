//===- MatrixUnit.h - Feeds and drives a matrix instruction -----*- C++ -*-===//
//
// A lane's part of a factor is a list of words, each of neighbours along k,
// so that what is loaded as words is never unpacked. Its part of a sum is one
// vector, which a loop can carry.
//
//===----------------------------------------------------------------------===//

#ifndef TENON_CODEGEN_TILE_MATRIXUNIT_H
#define TENON_CODEGEN_TILE_MATRIXUNIT_H

#include "Tile/Layouts.h"

namespace tenon {

class Multiplier {
public:
  Multiplier(KernelBuilder &k, const MatrixInstruction &instruction);

  /// Converts `elements` to the operand type, and packs them into words. 8-bit
  /// floats must have that of their side already.
  Values pack(mlir::ValueRange elements) const;

  mlir::Value getZero() const;
  /// `sum + lhs * rhs`, which keeps all the bits of `sum`. The whole subgroup
  /// must reach it.
  mlir::Value multiply(mlir::ValueRange lhs, mlir::ValueRange rhs,
                       mlir::Value sum) const;
  /// This lane's elements of `sum`.
  Values unpack(mlir::Value sum) const;

private:
  KernelBuilder &k;
  const MatrixInstruction &instruction;
  mlir::Type operandType;
};

/// These need Target::hasMatrixLoads or Target::hasAsyncCopy. MatrixOps.td says
/// what they do. `loadMatrices` returns a word for each matrix.
Values loadMatrices(KernelBuilder &k, mlir::Value row, int count,
                    bool isTransposed = false);
void copyAsync(KernelBuilder &k, mlir::Value source, mlir::Value destination,
               int bytes, std::optional<Int> validBytes = std::nullopt,
               bool isReused = false);
void commitCopies(KernelBuilder &k);
void awaitCopies(KernelBuilder &k, int pendingGroups);

} // namespace tenon

#endif // TENON_CODEGEN_TILE_MATRIXUNIT_H
