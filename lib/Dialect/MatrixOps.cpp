//===- MatrixOps.cpp - What feeds and drives matrix units -----------------===//

#include "tenon/Dialect/ElementTypes.h"
#include "tenon/Dialect/KernelOps.h"
#include "tenon/Plan/MatrixInstruction.h"

using namespace mlir;
using namespace tenon;

LogicalResult MmaOp::verify() {
  const MatrixInstruction *found = findMatrixInstruction(getInstruction());
  if (!found)
    return emitOpError("names no known instruction: ") << getInstructionAttr();

  auto getWords = [&](const Fragment &factor) {
    return VectorType::get(
        factor.countWords(),
        IntegerType::get(getContext(), factor.getWordBits()));
  };
  Type expected[] = {getWords(found->lhs), getWords(found->rhs),
                     VectorType::get(found->sum.size(),
                                     toType(found->sum.type, getContext()))};
  if (!llvm::equal(getOperandTypes(), expected))
    return emitOpError() << getInstructionAttr() << " takes "
                         << ArrayRef(expected);
  return success();
}
