//===- simplify.cpp - Builds a program, and runs Tenon's rewrites on it ---===//

#include "tenon/Dialect/Ops.h"
#include "tenon/Transforms/Passes.h"

#include "mlir/Pass/PassManager.h"

using namespace mlir;

int main() {
  DialectRegistry registry;
  tenon::registerProgramDialects(registry);
  MLIRContext context(registry);
  context.loadAllAvailableDialects();

  ImplicitLocOpBuilder builder(UnknownLoc::get(&context), &context);
  Type row = RankedTensorType::get({1, 4}, builder.getF32Type());
  Type matrix = RankedTensorType::get({4, 4}, builder.getF32Type());
  OwningOpRef<func::FuncOp> function = func::FuncOp::create(
      builder, "product", builder.getFunctionType({row, matrix}, row));
  builder.setInsertionPointToStart(function->addEntryBlock());
  Value product = tenon::MatmulOp::create(
      builder, row, function->getArgument(0), function->getArgument(1));
  func::ReturnOp::create(builder, product);

  auto passes = PassManager::on<func::FuncOp>(&context);
  passes.addPass(tenon::createSimplifyPass());
  if (failed(passes.run(*function)))
    return 1;
  function->print(llvm::outs());
}
