//===- ExpandOps.cpp - Ops that no generator knows ------------------------===//

#include "Expand.h"

#include "../Rewriting.h"
#include "tenon/Transforms/Passes.h"

#include "mlir/IR/Dominance.h"
#include "mlir/Transforms/CSE.h"

namespace tenon {
#define GEN_PASS_DEF_EXPANDOPSPASS
#include "tenon/Transforms/Passes.h.inc"
} // namespace tenon

using namespace mlir;
using namespace tenon;

static void replaceIfEmpty(Operation *op) {
  Value result = op->getResult(0);
  if (Shape shape = getShape(result); product(shape) == 0) {
    TensorBuilder b(op);
    result.replaceAllUsesWith(
        tensor::EmptyOp::create(b, result.getType(), b.getDynamicSizes(shape)));
  }
}

static LogicalResult expandOps(func::FuncOp function) {
  auto all = llvm::make_pointer_range(function.getOps());
  auto ops = llvm::filter_to_vector(
      all, llvm::IsaPred<TopKOp, ArgTopKOp, GroupedMatmulOp>);
  if (ops.empty())
    return success();
  {
    ExtentMemo memo;
    if (!function.getBody().hasOneBlock() || !llvm::all_of(all, hasShapes))
      return ops.front()->emitOpError(
          "has unknown sizes; run --tenon-specialize first");
    llvm::for_each(ops, replaceIfEmpty);
    expandTopK(function.front());
    expandGroups(function.front());
  }
  // Values and indices share their rounds, and products their tables.
  IRRewriter rewriter(function);
  DominanceInfo dominance;
  eliminateCommonSubExpressions(rewriter, dominance, function);
  return applyRewrites(function, {});
}

namespace {
struct ExpandOpsPass : tenon::impl::ExpandOpsPassBase<ExpandOpsPass> {
  void runOnOperation() override {
    if (failed(expandOps(getOperation())))
      signalPassFailure();
  }
};
} // namespace
