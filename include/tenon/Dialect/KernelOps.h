//===- KernelOps.h - Ops and attributes between stages ----------*- C++ -*-===//

#ifndef TENON_DIALECT_KERNELOPS_H
#define TENON_DIALECT_KERNELOPS_H

#include "tenon/Dialect/Dialect.h"
#include "tenon/Plan/Size.h"

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/Dialect/LLVMIR/LLVMTypes.h"
#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

#include "tenon/Dialect/KernelEnums.h.inc"

#define GET_ATTRDEF_CLASSES
#include "tenon/Dialect/KernelAttrs.h.inc"

#define GET_OP_CLASSES
#include "tenon/Dialect/KernelOps.h.inc"

namespace tenon {
/// On an emitted function: the blocks that should fit on a compute unit.
constexpr llvm::StringLiteral occupancyAttrName = "tenon.occupancy";
/// See tenon.launch.
constexpr llvm::StringLiteral overwritesAttrName = "overwrites";

} // namespace tenon

#endif // TENON_DIALECT_KERNELOPS_H
