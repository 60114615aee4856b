//===- KernelOps.cpp - Ops between the compiler's stages ------------------===//

#include "tenon/Dialect/KernelOps.h"

#include "tenon/Dialect/PipelineOps.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/IR/Builders.h"

using namespace mlir;
using namespace tenon;

/// The type that an op's syntax leaves out. Its dialect is loaded here, not as
/// a dependency of ours, since users' programs have no need of it.
static Type getPointerType(MLIRContext *context, unsigned space) {
  context->loadDialect<LLVM::LLVMDialect>();
  return LLVM::LLVMPointerType::get(context, space);
}

#define GET_OP_CLASSES
#include "tenon/Dialect/KernelOps.cpp.inc"
#define GET_OP_CLASSES
#include "tenon/Dialect/PipelineOps.cpp.inc"

void TenonDialect::registerKernelOps() {
  addOperations<
#define GET_OP_LIST
#include "tenon/Dialect/KernelOps.cpp.inc"
      >();
  addOperations<
#define GET_OP_LIST
#include "tenon/Dialect/PipelineOps.cpp.inc"
      >();
}

LayoutAttr KernelOp::getInputLayout(unsigned index) {
  return cast<LayoutAttr>(getLayouts()[index]);
}

LayoutAttr KernelOp::getResultLayout(unsigned index) {
  return cast<LayoutAttr>(getLayouts()[getInputs().size() + index]);
}

OpOperand *KernelOp::getOverwritten(unsigned result) {
  auto put = getBody().front().back().getOperand(result).getDefiningOp<PutOp>();
  auto dest = put ? dyn_cast<BlockArgument>(put.getDest()) : BlockArgument();
  return dest ? &getInputsMutable()[dest.getArgNumber()] : nullptr;
}

LogicalResult KernelOp::verifyRegions() {
  Block &body = getBody().front();
  if (body.getArgumentTypes() != getInputs().getTypes())
    return emitOpError("body arguments must have the types of the operands");
  auto yield = dyn_cast<YieldOp>(body.back());
  if (!yield || yield.getValues().empty() ||
      yield.getValues().getTypes() != getResultTypes())
    return emitOpError(
        "body must yield one or more values, of the result types");

  SmallVector<Type> types(getInputs().getTypes());
  llvm::append_range(types, getResultTypes());
  if (getLayouts().size() != types.size())
    return emitOpError("needs a layout for each operand and result: ")
           << types.size() << ", not " << getLayouts().size();
  for (auto [type, layout] :
       llvm::zip(types, getLayouts().getAsRange<LayoutAttr>())) {
    auto tensor = dyn_cast<RankedTensorType>(type);
    if (layout.getSizes().size() != (tensor ? tensor.getShape().size() : 0))
      return emitOpError() << layout << " does not have the rank of " << type;
  }
  return success();
}
