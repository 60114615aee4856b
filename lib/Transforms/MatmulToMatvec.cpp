//===- MatmulToMatvec.cpp - Products with a size of 1 ---------------------===//

#include "Rewriting.h"
#include "tenon/Transforms/Passes.h"
#include "tenon/Transforms/Remarks.h"

namespace tenon {
#define GEN_PASS_DEF_MATMULTOMATVECPASS
#include "tenon/Transforms/Passes.h.inc"
} // namespace tenon

using namespace mlir;
using namespace tenon;

static void noteUnitAxis(Operation *op, char letter, StringRef replacement) {
  noteRewrite(op, "matmul-to-matvec",
              op->getName().stripDialect() + " with " +
                  Twine(llvm::toUpper(letter)) + " = 1 -> " + replacement);
}

/// matmul(MxK, Kx1)  ->  expand(matvec(MxK, K)), and its like.
template <typename From, char Letter, typename To>
static LogicalResult dropOuterAxis(From op, PatternRewriter &rewriter) {
  if (!isUnit(op, Letter))
    return rewriter.notifyMatchFailure(op, Twine(llvm::toUpper(Letter)) +
                                               " is not known to be 1");
  StringRef name = To::getOperationName();
  noteUnitAxis(op, Letter, name.split('.').second);
  replaceWithoutAxis(rewriter, op, Letter, name);
  return success();
}

/// An operand of a contraction with K = 1, whose axes are `letters`, in the
/// shape of the result and at accumulator width.
static Value spreadOverResult(OpBuilder &builder, ContractionOpInterface op,
                              Value operand, StringRef letters) {
  Location loc = op.getLoc();
  Value factor = dropUnitAxis(builder, loc, operand, letters, 'k');
  factor = convertElements(builder, loc, factor, getAccumulatorType(op));

  SmallVector<Axis> resultAxes = findResultAxes(op);
  SmallVector<int64_t> kept;
  SmallVector<Value> sizes;
  for (auto [index, letter, axis] :
       llvm::enumerate(op.getAxes().result, resultAxes)) {
    if (letters.contains(letter))
      kept.push_back(static_cast<int64_t>(index));
    else if (ShapedType::isDynamic(axis.getDeclaredSize()))
      sizes.push_back(createSize(builder, loc, axis));
  }
  Type type = getTensorType(factor).clone(getDeclaredShape(resultAxes));
  return BroadcastOp::create(builder, loc, type, factor, kept, sizes);
}

/// The sum of the one product `lhs * rhs`.
static Value createSingleTerm(OpBuilder &builder, Location loc, Value lhs,
                              Value rhs) {
  if (getTensorType(lhs).getElementType().isInteger())
    return arith::MulIOp::create(builder, loc, lhs, rhs);
  // A sum starts at +0, so a product of -0 gives +0.
  Value product = arith::MulFOp::create(builder, loc, lhs, rhs);
  Value zeros = createZerosLike(builder, loc, product);
  return arith::AddFOp::create(builder, loc, product, zeros);
}

/// matmul(Mx1, 1xN)  ->  broadcast(M) * broadcast(N) + 0, and its like.
template <typename From>
static LogicalResult dropReducedAxis(From op, PatternRewriter &rewriter) {
  if (!isUnit(op, 'k'))
    return rewriter.notifyMatchFailure(op, "K is not known to be 1");
  noteUnitAxis(op, 'k', "broadcast multiply");

  Location loc = op.getLoc();
  Value lhs = spreadOverResult(rewriter, op, op.getLhs(), op.getAxes().lhs);
  Value rhs = spreadOverResult(rewriter, op, op.getRhs(), op.getAxes().rhs);
  Value sum = createSingleTerm(rewriter, loc, lhs, rhs);
  sum = convertElements(rewriter, loc, sum, op.getType().getElementType());
  rewriter.replaceOp(op, castTo(rewriter, loc, sum, op.getType()));
  return success();
}

void tenon::populateMatmulToMatvec(RewritePatternSet &patterns) {
  patterns.add(dropOuterAxis<MatmulOp, 'n', MatvecOp>, UnitOuterAxis);
  patterns.add(dropOuterAxis<MatmulOp, 'm', VecmatOp>, UnitOuterAxis);
  patterns.add(dropOuterAxis<MatvecOp, 'm', DotOp>, UnitOuterAxis);
  patterns.add(dropOuterAxis<VecmatOp, 'n', DotOp>, UnitOuterAxis);

  patterns.add(dropReducedAxis<BatchMatmulOp>, UnitReducedAxis);
  patterns.add(dropReducedAxis<MatmulOp>, UnitReducedAxis);
  patterns.add(dropReducedAxis<MatvecOp>, UnitReducedAxis);
  patterns.add(dropReducedAxis<VecmatOp>, UnitReducedAxis);
  patterns.add(dropReducedAxis<DotOp>, UnitReducedAxis);
}

namespace {
struct MatmulToMatvecPass
    : tenon::impl::MatmulToMatvecPassBase<MatmulToMatvecPass> {
  void runOnOperation() override {
    if (failed(applyRewrites(getOperation(), populateMatmulToMatvec)))
      signalPassFailure();
  }
};
} // namespace
