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

static LogicalResult expandOps(func::FuncOp function) {
  bool hasAny = false;
  for (Operation &op : function.getOps())
    if (isa<TopKOp, ArgTopKOp, GroupedMatmulOp>(op)) {
      if (!function.getBody().hasOneBlock() || !hasShapes(&op))
        return op.emitOpError(
            "has unknown sizes; run --tenon-specialize first");
      hasAny = true;
      Value result = op.getResult(0);
      if (Shape shape = getShape(result); product(shape) == 0) {
        TensorBuilder b(&op);
        result.replaceAllUsesWith(tensor::EmptyOp::create(
            b, result.getType(), b.getDynamicSizes(shape)));
      }
    }
  if (!hasAny)
    return success();
  {
    ExtentMemo memo;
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
