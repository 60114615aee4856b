//===- PipelineOps.cpp - Engines that run beside threads ------------------===//

#include "tenon/Dialect/PipelineOps.h"

using namespace mlir;
using namespace tenon;

static LogicalResult verifyCorner(Operation *op, ValueRange corner) {
  if (corner.empty() || corner.size() > 5)
    return op->emitOpError("takes 1 to 5 coordinates");
  return success();
}

LogicalResult BulkLoadOp::verify() { return verifyCorner(*this, getCorner()); }

LogicalResult BulkStoreOp::verify() { return verifyCorner(*this, getCorner()); }

int WarpgroupMmaOp::getN() {
  return 2 * static_cast<int>(
                 cast<LLVM::LLVMStructType>(getType()).getBody().size());
}

LogicalResult WarpgroupMmaOp::verify() {
  Type element = getElement();
  bool isInteger = element.isInteger(8);
  bool isHalf = element.isF16() || element.isBF16();
  auto isFloat8 = llvm::IsaPred<Float8E4M3FNType, Float8E5M2Type>;
  if (!isInteger && !isHalf && !element.isF32() && !isFloat8(element))
    return emitOpError("cannot multiply ") << element;
  if (Type rhs = getRhsElement();
      isFloat8(element) ? !isFloat8(rhs) : rhs != element)
    return emitOpError("cannot multiply ") << element << " by " << rhs;
  if (!isHalf && (getLhsTransposed() || getRhsTransposed()))
    return emitOpError("cannot transpose ") << element;
  if (getHeld().size() != (getLhs() ? 0 : 4) ||
      (!getLhs() && getLhsTransposed()))
    return emitOpError("needs a descriptor or four words as its left factor");
  if (!getLhs() && !element.isF32())
    return emitOpError("cannot hold ") << element;
  int n = getN();
  if (n == 0 || n > 256 || n % (isInteger && n > 32 ? 16 : 8) != 0)
    return emitOpError() << "cannot have " << n << " columns of " << element;
  if (!llvm::all_of(cast<LLVM::LLVMStructType>(getType()).getBody(),
                    [&](Type sum) {
                      return isInteger ? sum.isInteger(32) : sum.isF32();
                    }))
    return emitOpError("needs sums of ") << (isInteger ? "i32" : "f32");
  return success();
}
