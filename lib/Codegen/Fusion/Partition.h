//===- Partition.h - Which values go through memory -------------*- C++ -*-===//

#ifndef TENON_CODEGEN_FUSION_PARTITION_H
#define TENON_CODEGEN_FUSION_PARTITION_H

#include "Fusion/Cuts.h"

namespace tenon {

/// Decides what each reduction's kernel stores, in launch order. A kernel
/// takes as much of what follows its reduction as it can; every op that feeds
/// it is computed again from the arguments and from what earlier kernels
/// stored. A put has a kernel to itself, unless it `fills`. `block` has no dead
/// ops, and some may be hoisted.
llvm::SmallVector<llvm::SmallVector<mlir::Value>>
partitionIntoKernels(mlir::Block &block, const Shapes &shapes);

/// Whether computing a reduction of `length` elements for each of `outputs`
/// that it is broadcast to beats a second launch.
bool isCheapToRepeat(const Size &outputs, const Size &length);

} // namespace tenon

#endif // TENON_CODEGEN_FUSION_PARTITION_H
