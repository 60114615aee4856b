//===- AllowTF32.cpp - Let f32 products run on matrix units ---------------===//

#include "tenon/Dialect/Ops.h"
#include "tenon/Transforms/Passes.h"

namespace tenon {
#define GEN_PASS_DEF_ALLOWTF32PASS
#include "tenon/Transforms/Passes.h.inc"
} // namespace tenon

using namespace mlir;
using namespace tenon;

/// On the function, since rewrites replace the contractions.
constexpr StringLiteral attributeName = "tenon.allow_tf32";

bool tenon::allowsTF32(Operation *op) {
  auto function = op->getParentOfType<func::FuncOp>();
  return function && function->hasAttr(attributeName) &&
         isa<ContractionOpInterface, GroupedMatmulOp>(op) &&
         getAccumulatorType(op).isF32();
}

namespace {
struct AllowTF32Pass : tenon::impl::AllowTF32PassBase<AllowTF32Pass> {
  void runOnOperation() override {
    getOperation()->setAttr(attributeName, UnitAttr::get(&getContext()));
  }
};
} // namespace
