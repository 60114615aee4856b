//===- Cuts.h - Ops whose results are stored --------------------*- C++ -*-===//
//
// A kernel computes the ops that feed its reduction again, from arguments and
// stored values. These are the exceptions, where that would cost too much.
//
//===----------------------------------------------------------------------===//

#ifndef TENON_CODEGEN_FUSION_CUTS_H
#define TENON_CODEGEN_FUSION_CUTS_H

#include "Fusion/Shapes.h"

namespace tenon {

/// About how many tensors a kernel reads, and how many it writes. A GPU takes
/// 4 KB of parameters, and LLVM's time grows faster than the loads in a block.
constexpr size_t maxKernelTensors = 64;

/// A kernel with more elementwise ops than this is cut. Several of LLVM's
/// passes are quadratic in its length, and a trip through memory is little
/// beside it.
constexpr size_t maxKernelOps = 1280;

struct Cuts {
  /// Each starts a kernel, unless it can join that of an operand.
  llvm::DenseSet<mlir::Operation *> stored;
  /// Those of them after which that kernel takes no more.
  llvm::DenseSet<mlir::Operation *> closing;
  /// These are never stored, and so join no kernel as its epilogue.
  llvm::DenseSet<mlir::Operation *> unstored;
};

/// This may hoist some ops.
Cuts findCuts(mlir::Block &block, const Shapes &shapes);

/// Whether `op` always starts a kernel.
bool isAnchor(mlir::Operation *op);

/// For one element, roughly.
int64_t estimateInstructions(mlir::Operation *op);

llvm::DenseSet<mlir::Value> findValuesThatFeedReductions(mlir::Block &block);

/// Moves all that `value` needs to the start of its block. A kernel merges only
/// into its last producer, which should not be the one for this value.
void hoist(mlir::Value value);

} // namespace tenon

#endif // TENON_CODEGEN_FUSION_CUTS_H
