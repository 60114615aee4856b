//===- Overlap.h - Work before the previous kernel has ended ----*- C++ -*-===//
//
// A generator writes a kernel that waits for its predecessor, and then releases
// its successor. Memory would idle between the two, so the code is rearranged:
//
//   wait                       w = load weights
//   release                    wait
//   x = load input       ->    prefetch the weights of the next wave
//   w = load weights           release
//                              x = load input
//
// --tenon-overlap-kernels proves for which operands that is safe.
//
//===----------------------------------------------------------------------===//

#ifndef TENON_CODEGEN_OVERLAP_OVERLAP_H
#define TENON_CODEGEN_OVERLAP_OVERLAP_H

#include "Fusion/Fusion.h"

#include "tenon/Plan/Target.h"

#include "mlir/IR/SymbolTable.h"

namespace tenon {

/// On a kernel: the operands that nothing in flight can write.
constexpr llvm::StringLiteral settledOperandsAttrName = "settled";

/// Rearranges the code of one of the launches of `kernel`, as that is marked.
void startEarly(KernelOp kernel, const Fusion &fusion, LaunchOp launch,
                mlir::SymbolTable &symbols, const Target &target);

/// For the operands of which a block loads its whole share before `wait`.
void prefetchNextWave(KernelOp kernel, const Fusion &fusion,
                      llvm::ArrayRef<int32_t> operands, LaunchOp launch,
                      WaitPreviousOp wait, const Target &target);

} // namespace tenon

#endif // TENON_CODEGEN_OVERLAP_OVERLAP_H
