//===- Overlap.h - Work before the previous kernel has ended ----*- C++ -*-===//
//
// A generator writes a kernel that waits for its predecessor, and then releases
// its successor. Memory would idle between the two, so the code is rearranged:
//
//   wait                       release
//   release                    w = load weights
//   x = load input       ->    prefetch what later loops and copies read
//   w = load weights           wait
//                              x = load input
//
// --tenon-overlap-kernels proves how much of that is safe.
//
//===----------------------------------------------------------------------===//

#ifndef TENON_CODEGEN_OVERLAP_OVERLAP_H
#define TENON_CODEGEN_OVERLAP_OVERLAP_H

#include "tenon/Dialect/KernelOps.h"
#include "tenon/Plan/Target.h"

#include "mlir/IR/SymbolTable.h"

namespace tenon {

/// On a kernel: the operands that nothing in flight can write, those that
/// nothing is likely to have left in the cache, and whether it releases first.
constexpr llvm::StringLiteral settledOperandsAttrName = "settled";
constexpr llvm::StringLiteral coldOperandsAttrName = "cold";
constexpr llvm::StringLiteral releasesAttrName = "releases";

/// Rearranges the code of one of the launches of `kernel`, as that is marked.
void startEarly(KernelOp kernel, LaunchOp launch, mlir::SymbolTable &symbols,
                const Target &target);

/// Some parameters of an emitted function: pointers and tensor maps.
struct Parameters : llvm::SmallDenseSet<mlir::Value> {
  /// Whether `address` is one of them, or an offset from one.
  bool reach(mlir::Value address) const;
};

/// Whether `op` may be repeated, moved, or run by only some threads.
bool isArithmetic(mlir::Operation *op);

/// Before `wait`, has the first `blocks` prefetch what they first read of
/// `cold`.
void prefetchFirstReads(WaitPreviousOp wait, const Parameters &cold, int blocks,
                        int budget);

} // namespace tenon

#endif // TENON_CODEGEN_OVERLAP_OVERLAP_H
