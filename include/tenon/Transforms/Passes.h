//===- Passes.h - Tensor-level passes ---------------------------*- C++ -*-===//

#ifndef TENON_TRANSFORMS_PASSES_H
#define TENON_TRANSFORMS_PASSES_H

#include "tenon/Dialect/Dialect.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Pass/Pass.h"

namespace tenon {

#define GEN_PASS_DECL
#include "tenon/Transforms/Passes.h.inc"

struct Specialization;

/// --tenon-specialize for the class that `classify` gave a launch of the
/// function.
std::unique_ptr<mlir::Pass>
createSpecializePass(const Specialization &specialization);

/// Whether `op` is a contraction that --tenon-allow-tf32 applies to.
bool allowsTF32(mlir::Operation *op);

/// Whether --tenon-batch-invariant has marked the function that holds `op`.
bool isBatchInvariant(mlir::Operation *op);

/// Registers linalg, which a context loads only on meeting one of its ops.
void registerImportedDialects(mlir::DialectRegistry &registry);

/// Makes the passes of Passes.td available to command lines and pipeline text.
void registerTensorPasses();

} // namespace tenon

#endif // TENON_TRANSFORMS_PASSES_H
