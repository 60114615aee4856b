//===- Stored.cpp - Values that a rewrite wants in memory -----------------===//

#include "tenon/Transforms/Stored.h"

#include "tenon/Dialect/Ops.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;

constexpr llvm::StringLiteral attributeName = "tenon.stored";

void tenon::store(Value tensor) {
  Operation *op = tensor.getDefiningOp();
  while (op && isView(op))
    op = op->getOperand(0).getDefiningOp();
  if (op && (isElementwise(op) || isa<GatherOp, tensor::InsertSliceOp>(op)))
    op->setAttr(attributeName, UnitAttr::get(op->getContext()));
}

bool tenon::isStored(Operation *op) { return op->hasAttr(attributeName); }
