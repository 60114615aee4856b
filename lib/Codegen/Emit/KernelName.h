//===- KernelName.h - What a profile calls a kernel -------------*- C++ -*-===//
//
//   tenon_row_max_sum_exp_bf16         a softmax
//   tenon_row_matvec_matvec_exp_bf16   a SwiGLU
//   tenon_map_addf_mulf_f32            a * x + y
//
// The words come from Tenon and MLIR, never from a program's text. They say
// nothing that the code does not, so that equal code still has equal IR.
//
//===----------------------------------------------------------------------===//

#ifndef TENON_CODEGEN_EMIT_KERNELNAME_H
#define TENON_CODEGEN_EMIT_KERNELNAME_H

#include "Fusion/Fusion.h"

namespace tenon {

/// The name of the main launch under `schedule`. One that only leaves partial
/// sums is named for its reductions alone.
std::string getKernelName(const Fusion &fusion, mlir::Attribute schedule,
                          bool storesResults);

} // namespace tenon

#endif // TENON_CODEGEN_EMIT_KERNELNAME_H
