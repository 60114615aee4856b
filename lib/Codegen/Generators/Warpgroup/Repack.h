//===- Repack.h - Operands that bulk copies cannot address ------*- C++ -*-===//

#ifndef TENON_CODEGEN_GENERATORS_WARPGROUP_REPACK_H
#define TENON_CODEGEN_GENERATORS_WARPGROUP_REPACK_H

#include "Emit/Launches.h"
#include "Generators/Warpgroup/Instructions.h"

namespace tenon::hopper {

/// An operand in the workspace: a dense batch of matrices, with padded rows.
struct Repacked {
  BulkTensor view(KernelBuilder &k, mlir::Type type,
                  mlir::AffineExpr boxLines) const;

  mlir::Value buffer;
  /// In elements.
  mlir::AffineExpr offset, length, pitch, rows, batches;
};

/// Copies `operands` there in one launch, with their prologues applied.
llvm::SmallVector<Repacked, 2>
repack(Launches &launches, const BulkProduct &product,
       llvm::ArrayRef<const BulkOperand *> operands);

} // namespace tenon::hopper

#endif // TENON_CODEGEN_GENERATORS_WARPGROUP_REPACK_H
