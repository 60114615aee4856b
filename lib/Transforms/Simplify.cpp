//===- Simplify.cpp - The rewrites together, and the folds between them ---===//
//
// Upstream's folds are left out on purpose: they merge roundings, and turn
// tensors of dynamic size into constants that have none. The folds here touch
// no element.
//
//===----------------------------------------------------------------------===//

#include "Rewriting.h"
#include "tenon/Transforms/ApplyPatterns.h"
#include "tenon/Transforms/Passes.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"

namespace tenon {
#define GEN_PASS_DEF_SIMPLIFYPASS
#include "tenon/Transforms/Passes.h.inc"
} // namespace tenon

using namespace mlir;
using namespace tenon;

/// Whether two values have the same type, and the same sizes behind its `?`s.
static bool haveSameShape(Value lhs, Value rhs) {
  auto type = dyn_cast<RankedTensorType>(lhs.getType());
  return type && type == rhs.getType() &&
         llvm::all_of(llvm::seq(type.getRank()), [&](int64_t axis) {
           return haveSameSize({lhs, axis}, {rhs, axis});
         });
}

/// collapse(expand(x))  ->  x, for any run of reshapes that ends as it began.
template <typename Reshape>
static LogicalResult foldRoundTrip(Reshape op, PatternRewriter &rewriter) {
  Operation *step = op;
  while (isa_and_present<tensor::CollapseShapeOp, tensor::ExpandShapeOp,
                         tensor::CastOp>(step)) {
    Value source = step->getOperand(0);
    if (haveSameShape(source, op)) {
      rewriter.replaceOp(op, source);
      return success();
    }
    step = source.getDefiningOp();
  }
  return rewriter.notifyMatchFailure(op, "the shape is new");
}

static bool isIdentity(TransposeOp op) {
  return isIdentityPermutation(op.getPermutation());
}

static bool isIdentity(BroadcastOp op) {
  return op.getInput().getType().getRank() == op.getType().getRank();
}

static bool isIdentity(tensor::ExtractSliceOp op) {
  return llvm::all_of(op.getMixedOffsets(), isZeroInteger) &&
         llvm::all_of(op.getMixedStrides(), isOneInteger) &&
         haveSameShape(op.getSource(), op);
}

/// transpose(x, [0, 1])  ->  x, and its like.
template <typename View>
static LogicalResult foldIdentity(View op, PatternRewriter &rewriter) {
  if (!isIdentity(op))
    return rewriter.notifyMatchFailure(op, "the view moves elements");
  rewriter.replaceOp(
      op, castTo(rewriter, op.getLoc(), op->getOperand(0), op.getType()));
  return success();
}

/// dim(matmul(a, b), 0)  ->  dim(a, 0), so that no op lives on for its size.
static LogicalResult foldDim(tensor::DimOp op, PatternRewriter &rewriter) {
  std::optional<Axis> axis = findAxis(op);
  if (!axis || !isDerived(*axis))
    return rewriter.notifyMatchFailure(op, "only the tensor has this size");
  rewriter.replaceOp(op, createSize(rewriter, op.getLoc(), *axis));
  return success();
}

LogicalResult tenon::applyRewrites(Operation *root,
                                   ArrayRef<PopulatePatterns> rewrites) {
  RewritePatternSet patterns(root->getContext());
  for (PopulatePatterns populate : rewrites)
    populate(patterns);
  patterns.add(foldRoundTrip<tensor::CollapseShapeOp>)
      .add(foldRoundTrip<tensor::ExpandShapeOp>)
      .add(foldRoundTrip<tensor::CastOp>)
      .add(foldIdentity<TransposeOp>)
      .add(foldIdentity<BroadcastOp>)
      .add(foldIdentity<tensor::ExtractSliceOp>)
      .add(foldDim);
  return applyPatterns(root, std::move(patterns));
}

namespace {
struct SimplifyPass : tenon::impl::SimplifyPassBase<SimplifyPass> {
  void runOnOperation() override {
    if (failed(applyRewrites(getOperation(),
                             {populateDropUnitBatch, populateMatmulToMatvec,
                              populateAnyToOrReduce})))
      signalPassFailure();
  }
};
} // namespace
