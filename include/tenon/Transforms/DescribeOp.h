//===- DescribeOp.h - What a message calls an op ----------------*- C++ -*-===//

#ifndef TENON_TRANSFORMS_DESCRIBEOP_H
#define TENON_TRANSFORMS_DESCRIBEOP_H

#include "mlir/IR/BuiltinAttributes.h"
#include "mlir/IR/Operation.h"
#include "llvm/Support/FormatVariadic.h"

namespace tenon {

/// The location for ops that stand for `op`, and that messages name after it.
inline mlir::Location locateAs(mlir::Operation *op) {
  return mlir::FusedLoc::get(
      op->getContext(), op->getLoc(),
      mlir::FlatSymbolRefAttr::get(op->getName().getIdentifier()));
}

/// The name of `op`, or of the one that it stands for.
inline llvm::StringRef getWrittenName(mlir::Operation *op) {
  auto original =
      llvm::dyn_cast<mlir::FusedLocWith<mlir::FlatSymbolRefAttr>>(op->getLoc());
  return original ? original.getMetadata().getValue()
                  : op->getName().getStringRef();
}

/// "tenon.matmul at decode.mlir:3:8".
inline std::string describeOp(mlir::Operation *op) {
  std::string name = getWrittenName(op).str();
  auto place = op->getLoc()->findInstanceOf<mlir::FileLineColLoc>();
  if (!place)
    return name;
  return llvm::formatv("{0} at {1}:{2}:{3}", name, place.getFilename().strref(),
                       place.getLine(), place.getColumn());
}

} // namespace tenon

#endif // TENON_TRANSFORMS_DESCRIBEOP_H
