//===- Partition.h - Which values go through memory -------------*- C++ -*-===//

#ifndef TENON_CODEGEN_FUSION_PARTITION_H
#define TENON_CODEGEN_FUSION_PARTITION_H

#include "Fusion/Shapes.h"

namespace tenon {

/// About how many tensors a kernel reads, and how many it writes. A GPU takes
/// 4 KB of parameters, and LLVM's time grows faster than the loads in a block.
constexpr size_t maxKernelTensors = 64;

/// A kernel with more elementwise ops than this is cut. Several of LLVM's
/// passes are quadratic in its length, and a trip through memory is little
/// beside it.
constexpr size_t maxKernelOps = 1280;

/// Decides what each reduction's kernel stores, in launch order. A kernel
/// takes as much of what follows its reduction as it can; every op that feeds
/// it is computed again from the arguments and from what earlier kernels
/// stored. A put has a kernel to itself, unless it `fills`. `block` has no dead ops, and
/// some may be hoisted.
llvm::SmallVector<llvm::SmallVector<mlir::Value>>
partitionIntoKernels(mlir::Block &block, const Shapes &shapes);

/// Moves all that `value` needs to the start of its block. A kernel merges only
/// into its last producer, which should not be the one for this value.
void hoist(mlir::Value value);

/// Whether computing a reduction of `length` elements for each of `outputs`
/// that it is broadcast to beats a second launch.
bool isCheapToRepeat(const Size &outputs, const Size &length);

} // namespace tenon

#endif // TENON_CODEGEN_FUSION_PARTITION_H
