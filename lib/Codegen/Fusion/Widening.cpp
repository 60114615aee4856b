//===- Widening.cpp - Factors that are made of narrower values ------------===//

#include "Fusion/Widening.h"

#include "tenon/Dialect/Ops.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace tenon;

static bool moves(Operation *op) { return isView(op) || isa<GatherOp>(op); }

static Widening skipConversions(Value factor) {
  using namespace arith;
  Widening found = {factor};
  SmallVector<Operation *> passed;
  for (Operation *op; (op = factor.getDefiningOp());) {
    bool converts = isa<ExtFOp, ExtSIOp, ExtUIOp, SIToFPOp, UIToFPOp>(op);
    if (!converts && !moves(op))
      break;
    factor = passed.emplace_back(op)->getOperand(0);
    if (converts && getElementTypeOrSelf(factor).getIntOrFloatBitWidth() <= 16)
      found = {factor, passed};
  }
  return found;
}

Widening tenon::findWidening(Value factor) {
  SmallVector<Operation *> moved;
  Operation *op = factor.getDefiningOp();
  for (; op && moves(op); op = op->getOperand(0).getDefiningOp())
    moved.push_back(op);
  if (isa_and_present<arith::MulFOp>(op) &&
      getElementTypeOrSelf(factor).isF32())
    for (Value operand : op->getOperands())
      if (Widening bare = skipConversions(operand);
          isMinifloat(getElementTypeOrSelf(bare.narrow))) {
        moved.push_back(op);
        bare.ops.insert(bare.ops.begin(), moved.begin(), moved.end());
        return bare;
      }
  return skipConversions(factor);
}
