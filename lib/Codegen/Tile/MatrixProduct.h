//===- MatrixProduct.h - A contraction for the matrix unit ------*- C++ -*-===//
//
// A matrix instruction multiplies and sums as FMAs at accumulator width do. So
// it can run a contraction if its operand type holds every value that a factor
// can have, whatever the factor's own type:
//
//   bf16 x bf16          bf16      extsi(i8) x i8 -> i32   i8
//   extf(f16) x f16      f16       f16 x bf16              TF32, if allowed
//   bf16 x sitofp(i8)    bf16      f32 x f32               TF32, if allowed
//   any sum in f64       f64
//
// One that flushes subnormals needs the same permission as TF32.
//
//===----------------------------------------------------------------------===//

#ifndef TENON_CODEGEN_TILE_MATRIXPRODUCT_H
#define TENON_CODEGEN_TILE_MATRIXPRODUCT_H

#include "Fusion/Fusion.h"

#include "tenon/Plan/MatrixInstruction.h"

namespace tenon {

/// The instruction of `target` that can run `reduction`, or null.
const MatrixInstruction *findMatrixInstruction(const Fusion &fusion,
                                               const Reduction &reduction,
                                               const Target &target);

/// The node that `factor` only extends, or else `factor`. If that is a load of
/// the instruction's operand type, its bytes can be used as they are.
NodeId skipExtensions(const Fusion &fusion, NodeId factor);

mlir::Type getOperandType(const MatrixInstruction &instruction,
                          mlir::MLIRContext *context);

} // namespace tenon

#endif // TENON_CODEGEN_TILE_MATRIXPRODUCT_H
