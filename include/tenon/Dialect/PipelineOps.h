//===- PipelineOps.h - Engines that run beside threads ----------*- C++ -*-===//

#ifndef TENON_DIALECT_PIPELINEOPS_H
#define TENON_DIALECT_PIPELINEOPS_H

#include "tenon/Dialect/KernelOps.h"

namespace tenon {
/// Marks the ops that only a target with warpgroups has.
template <typename Op>
// NOLINTNEXTLINE(bugprone-crtp-constructor-accessibility): as any MLIR trait.
struct NeedsWarpgroups : mlir::OpTrait::TraitBase<Op, NeedsWarpgroups> {};
} // namespace tenon

#define GET_OP_CLASSES
#include "tenon/Dialect/PipelineOps.h.inc"

#endif // TENON_DIALECT_PIPELINEOPS_H
