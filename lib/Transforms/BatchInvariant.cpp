//===- BatchInvariant.cpp - Ask for the same bits at any batch size -------===//

#include "tenon/Transforms/Passes.h"

namespace tenon {
#define GEN_PASS_DEF_BATCHINVARIANTPASS
#include "tenon/Transforms/Passes.h.inc"
} // namespace tenon

using namespace mlir;
using namespace tenon;

constexpr StringLiteral attributeName = "tenon.batch_invariant";

bool tenon::isBatchInvariant(Operation *op) {
  auto function = op->getParentOfType<func::FuncOp>();
  return function && function->hasAttr(attributeName);
}

namespace {
struct BatchInvariantPass
    : tenon::impl::BatchInvariantPassBase<BatchInvariantPass> {
  void runOnOperation() override {
    getOperation()->setAttr(attributeName, UnitAttr::get(&getContext()));
  }
};
} // namespace
