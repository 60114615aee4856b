//===- Prepare.cpp - Admits a program to the pipeline ---------------------===//
//
// Later stages trust what is checked here, and have no diagnostics for it.
//
//===----------------------------------------------------------------------===//

#include "Restate.h"
#include "Supported.h"
#include "tenon/Transforms/Passes.h"
#include "tenon/Transforms/SizeAnalysis.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/MLProgram/IR/MLProgram.h"
#include "mlir/Dialect/Math/IR/Math.h"

namespace tenon {
#define GEN_PASS_DEF_PREPAREPASS
#include "tenon/Transforms/Passes.h.inc"
} // namespace tenon

using namespace mlir;
using namespace tenon;

static LogicalResult checkModule(ModuleOp module) {
  if (module.getBody()->empty())
    return module.emitError("a program is one func.func, but this has none");
  for (Operation &op : module.getOps()) {
    if (!isa<func::FuncOp>(op))
      return op.emitError() << "a program is one func.func, but this has a '"
                            << op.getName() << "' outside it";
    if (op.getPrevNode())
      return op.emitError("a program is one func.func, but this has a second");
  }
  return success();
}

/// Later stages take every op to have one result.
static void splitSincos(math::SincosOp op) {
  ImplicitLocOpBuilder builder(op.getLoc(), op);
  op.getSin().replaceAllUsesWith(math::SinOp::create(builder, op.getOperand()));
  op.getCos().replaceAllUsesWith(math::CosOp::create(builder, op.getOperand()));
  op.erase();
}

/// Flags let a compiler change results, or make some of them poison.
static void dropFlags(Operation *op) {
  MLIRContext *context = op->getContext();
  if (isa<arith::ExtFOp, arith::TruncFOp>(op)) {
    op->removeAttr("fastmath");
    op->removeAttr("roundingmode");
  } else if (auto fast = dyn_cast<arith::ArithFastMathInterface>(op)) {
    op->setAttr(fast.getFastMathAttrName(),
                arith::FastMathFlagsAttr::get(context, {}));
  } else if (auto wraps =
                 dyn_cast<arith::ArithIntegerOverflowFlagsInterface>(op)) {
    op->setAttr(wraps.getIntegerOverflowAttrName(),
                arith::IntegerOverflowFlagsAttr::get(context, {}));
  } else {
    op->removeAttr("isExact");
  }
}

/// Later stages believe attributes such as `tenon.layout` or
/// `llvm.data_layout`, and copy an op's into its kernel, so the user's do not
/// go with it.
static void clean(ModuleOp module, func::FuncOp function) {
  module.walk([](Operation *op) {
    dropFlags(op);
    op->setDiscardableAttrs(DictionaryAttr::get(op->getContext()));
  });
  for (unsigned argument : llvm::seq(function.getNumArguments())) {
    Attribute settled = function.getArgAttr(argument, settledAttrName);
    function.setArgAttrs(argument, ArrayRef<NamedAttribute>());
    if (settled)
      function.setArgAttr(argument, settledAttrName, settled);
  }
  for (unsigned result : llvm::seq(function.getNumResults())) {
    Attribute input = function.getResultAttr(result, inPlaceAttrName);
    function.setResultAttrs(result, ArrayRef<NamedAttribute>());
    if (input)
      function.setResultAttr(result, inPlaceAttrName, input);
  }
}

/// torch-mlir declares a seed for random numbers whether or not it draws any.
static void eraseUnusedGlobals(ModuleOp module) {
  for (auto global :
       llvm::make_early_inc_range(module.getOps<ml_program::GlobalOp>()))
    if (SymbolTable::symbolKnownUseEmpty(global, module))
      global.erase();
}

namespace {
struct PreparePass : tenon::impl::PreparePassBase<PreparePass> {
  void runOnOperation() override {
    eraseUnusedGlobals(getOperation());
    if (failed(checkModule(getOperation())))
      return signalPassFailure();
    auto function = cast<func::FuncOp>(getOperation().getBody()->front());
    function.walk(splitSincos);
    if (function.getBody().hasOneBlock() &&
        failed(restateOps(function.front())))
      return signalPassFailure();
    if (failed(checkSupported(function)) || failed(analyzeSizes(function)))
      return signalPassFailure();
    clean(getOperation(), function);
  }
};
} // namespace
