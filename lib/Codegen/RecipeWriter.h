//===- RecipeWriter.h - From launch ops to plain data -----------*- C++ -*-===//

#ifndef TENON_CODEGEN_RECIPEWRITER_H
#define TENON_CODEGEN_RECIPEWRITER_H

#include "tenon/Dialect/KernelOps.h"
#include "tenon/Plan/Recipe.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace tenon {

class RecipeWriter {
public:
  /// `function` has been through --tenon-emit.
  explicit RecipeWriter(mlir::func::FuncOp function);

  /// Its launches must come in order.
  void append(LaunchOp op, std::shared_ptr<const Binary> binary);
  Recipe take() { return std::move(recipe); }

private:
  Expr translate(mlir::AffineExpr expr);
  Expr translateAnew(mlir::AffineExpr expr);
  TensorMap translate(TensorMapAttr map);
  KernelArgument addBuffer(mlir::AffineExpr bytes);

  Recipe recipe;
  llvm::DenseMap<mlir::Value, KernelArgument> places;
  llvm::DenseMap<mlir::AffineExpr, Expr> translated;
};

} // namespace tenon

#endif // TENON_CODEGEN_RECIPEWRITER_H
