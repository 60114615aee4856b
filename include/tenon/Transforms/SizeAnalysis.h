//===- SizeAnalysis.h - How sizes follow from a launch ----------*- C++ -*-===//

#ifndef TENON_TRANSFORMS_SIZEANALYSIS_H
#define TENON_TRANSFORMS_SIZEANALYSIS_H

#include "tenon/Dialect/ElementTypes.h"
#include "tenon/Plan/Signature.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace llvm {
class SourceMgr;
} // namespace llvm

namespace tenon {

/// The class of each axis of each tensor. An index value that follows from the
/// launch has one class too, unless it only serves to compute others.
using SizeIds = llvm::DenseMap<mlir::Value, llvm::SmallVector<SizeId>>;

/// Finds the signature of a function that --tenon-prepare accepts, or reports
/// a size that is wrong in every launch or that does not follow from one. The
/// same function always gets the same ids. An input is named after its
/// argument's NameLoc.
mlir::FailureOr<Signature> analyzeSizes(mlir::func::FuncOp function,
                                        SizeIds *ids = nullptr);

/// On a result of a function: the number of the argument that it replaces.
constexpr llvm::StringLiteral inPlaceAttrName = "tenon.in_place";

/// On an argument: nothing that may still be running at a launch writes it.
constexpr llvm::StringLiteral settledAttrName = "tenon.settled";

/// The argument that `result` is declared to replace, or null.
mlir::BlockArgument getReplacedArgument(mlir::func::FuncOp function,
                                        unsigned result);

/// Gives each argument that was parsed from the text in `source` a NameLoc
/// with its spelling there.
void nameArguments(mlir::func::FuncOp function, llvm::SourceMgr &source);

} // namespace tenon

#endif // TENON_TRANSFORMS_SIZEANALYSIS_H
