//===- SignedReads.h - Which inputs must not be unsigned --------*- C++ -*-===//

#ifndef TENON_TRANSFORMS_SIGNEDREADS_H
#define TENON_TRANSFORMS_SIGNEDREADS_H

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace tenon {

/// For each argument of a function that --tenon-prepare accepts, an op that
/// takes its top bit for a sign, or null.
llvm::SmallVector<mlir::Operation *>
findSignedReads(mlir::func::FuncOp function);

} // namespace tenon

#endif // TENON_TRANSFORMS_SIGNEDREADS_H
