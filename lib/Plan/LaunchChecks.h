//===- LaunchChecks.h - Whether a launch fits its program -------*- C++ -*-===//

#ifndef TENON_LIB_PLAN_LAUNCHCHECKS_H
#define TENON_LIB_PLAN_LAUNCHCHECKS_H

#include "tenon/Plan/Specialization.h"

#include "llvm/ADT/STLExtras.h"

namespace tenon {

inline bool isEmpty(const Operand &tensor) {
  return llvm::is_contained(tensor.sizes, 0);
}

/// Checks their number, and the type, rank and memory of each.
llvm::Error checkInputs(const Signature &signature,
                        llvm::ArrayRef<Operand> inputs);

/// The value of each size class, if the launch passes the program's checks.
/// `inputs` must have passed checkInputs.
llvm::Expected<llvm::SmallVector<int64_t>>
evaluateSizes(const Signature &signature, llvm::ArrayRef<Operand> inputs);

/// Like checkInputs, and that each has its result's shape. There may be none.
llvm::Error checkOutputs(const Signature &signature,
                         llvm::ArrayRef<Operand> outputs,
                         llvm::ArrayRef<llvm::SmallVector<int64_t>> shapes);

} // namespace tenon

#endif // TENON_LIB_PLAN_LAUNCHCHECKS_H
