//===- DescribeOp.h - What a message calls an op ----------------*- C++ -*-===//

#ifndef TENON_TRANSFORMS_DESCRIBEOP_H
#define TENON_TRANSFORMS_DESCRIBEOP_H

#include "mlir/IR/Operation.h"
#include "llvm/Support/FormatVariadic.h"

namespace tenon {

/// "tenon.matmul at decode.mlir:3:8".
inline std::string describeOp(mlir::Operation *op) {
  std::string name = op->getName().getStringRef().str();
  auto place = op->getLoc()->findInstanceOf<mlir::FileLineColLoc>();
  if (!place)
    return name;
  return llvm::formatv("{0} at {1}:{2}:{3}", name, place.getFilename().strref(),
                       place.getLine(), place.getColumn());
}

} // namespace tenon

#endif // TENON_TRANSFORMS_DESCRIBEOP_H
