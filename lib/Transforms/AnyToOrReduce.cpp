//===- AnyToOrReduce.cpp - Quantifiers as bitwise reductions --------------===//

#include "Rewriting.h"
#include "tenon/Transforms/Passes.h"
#include "tenon/Transforms/Remarks.h"

#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"

namespace tenon {
#define GEN_PASS_DEF_ANYTOORREDUCEPASS
#include "tenon/Transforms/Passes.h.inc"
} // namespace tenon

using namespace mlir;
using namespace tenon;

static constexpr StringLiteral rewriteName = "any-to-or-reduce";

static bool holdsBooleans(Value value) {
  return getElementTypeOrSelf(value).isInteger(1);
}

static Value createIsNonZero(OpBuilder &builder, Location loc, Value tensor) {
  if (holdsBooleans(tensor))
    return tensor;
  // f8E8M0FNU has no zero.
  if (isMinifloat(getElementTypeOrSelf(tensor)))
    tensor = convertElements(builder, loc, tensor, builder.getF32Type());
  Value zeros = createZerosLike(builder, loc, tensor);
  if (getElementTypeOrSelf(tensor).isInteger())
    return arith::CmpIOp::create(builder, loc, arith::CmpIPredicate::ne, tensor,
                                 zeros);
  return arith::CmpFOp::create(builder, loc, arith::CmpFPredicate::UNE, tensor,
                               zeros);
}

/// any(x)  ->  reduce or (x != 0), and all(x)  ->  reduce and (x != 0)
template <typename Quantifier, ReductionKind Kind>
static LogicalResult reduceBits(Quantifier op, PatternRewriter &rewriter) {
  noteRewrite(op, rewriteName,
              op->getName().stripDialect() + " -> reduce " +
                  stringifyEnum(Kind));
  Value bits = createIsNonZero(rewriter, op.getLoc(), op.getInput());
  rewriter.replaceOpWithNewOp<ReduceOp>(op, op.getType(), Kind, bits,
                                        op.getAxes());
  return success();
}

namespace {

/// A tensor as views and extensions of `source`. No extension changes whether
/// an element is zero, or turns a 1 into anything else.
struct Chain {
  explicit Chain(Value tensor) : source(tensor) {
    while (Operation *op = source.getDefiningOp()) {
      bool extends =
          isa<arith::ExtUIOp>(op) ||
          (isa<arith::ExtSIOp>(op) && !holdsBooleans(op->getOperand(0)));
      if (holdsBooleans(source) || !(extends || isView(op)))
        break;
      steps.push_back(op);
      source = op->getOperand(0);
    }
  }

  Value source;
  SmallVector<Operation *> steps; ///< The last comes first.
};

} // namespace

static bool isZero(Value tensor) {
  Value source = Chain(tensor).source;
  if (auto splat = source.getDefiningOp<tensor::SplatOp>())
    source = splat.getInput();
  return matchPattern(source, m_Zero());
}

/// The operand that `op` tests for being non-zero or positive, if any.
static Value findTestedCount(arith::CmpIOp op) {
  using enum arith::CmpIPredicate;
  if (llvm::is_contained({ne, ugt, sgt}, op.getPredicate()) &&
      isZero(op.getRhs()))
    return op.getLhs();
  if (llvm::is_contained({ne, ult, slt}, op.getPredicate()) &&
      isZero(op.getLhs()))
    return op.getRhs();
  return {};
}

/// Whether a sum of ones may be too large for its type.
static bool mayWrap(ReduceOp sum, bool isSigned) {
  unsigned width = sum.getType().getElementTypeBitWidth();
  if (width == 64)
    return false; // No tensor has that many elements.
  Size terms = 1;
  for (int64_t axis : sum.getAxes()) {
    std::optional<Size> size = findSize({sum.getInput(), axis});
    if (!size)
      return true;
    terms = terms * *size;
  }
  return !llvm::isUIntN(isSigned ? width - 1 : width, terms.max());
}

/// reduce add (extui(mask)) > 0  ->  reduce or (mask)
static LogicalResult recognizeAny(arith::CmpIOp op, PatternRewriter &rewriter) {
  Value count = findTestedCount(op);
  if (!count)
    return rewriter.notifyMatchFailure(op, "not a test for being above zero");
  Chain after(count);
  auto sum = after.source.getDefiningOp<ReduceOp>();
  if (!sum || sum.getKind() != ReductionKind::Add)
    return rewriter.notifyMatchFailure(op, "does not test a sum");
  Chain before(sum.getInput());
  if (!holdsBooleans(before.source))
    return rewriter.notifyMatchFailure(op, "the terms may not be 0 or 1");
  if (!sum->hasOneUse() ||
      !llvm::all_of(after.steps, std::mem_fn(&Operation::hasOneUse)))
    return rewriter.notifyMatchFailure(op, "the sum is needed anyway");
  bool isSigned = op.getPredicate() == arith::CmpIPredicate::sgt ||
                  op.getPredicate() == arith::CmpIPredicate::slt;
  if (mayWrap(sum, isSigned))
    return rewriter.notifyMatchFailure(op, "the sum may wrap");
  noteRewrite(sum, rewriteName, "sum of booleans compared with 0 -> reduce or");

  Value mask = repeatViews(rewriter, before.steps, before.source);
  Value any = ReduceOp::create(rewriter, sum.getLoc(),
                               sum.getType().clone(rewriter.getI1Type()),
                               ReductionKind::Or, mask, sum.getAxes());
  any = repeatViews(rewriter, after.steps, any);
  rewriter.replaceOp(op, castTo(rewriter, op.getLoc(), any, op.getType()));
  return success();
}

void tenon::populateAnyToOrReduce(RewritePatternSet &patterns) {
  patterns.add(reduceBits<AnyOp, ReductionKind::Or>);
  patterns.add(reduceBits<AllOp, ReductionKind::And>);
  patterns.add(recognizeAny);
}

namespace {
struct AnyToOrReducePass
    : tenon::impl::AnyToOrReducePassBase<AnyToOrReducePass> {
  void runOnOperation() override {
    if (failed(applyRewrites(getOperation(), populateAnyToOrReduce)))
      signalPassFailure();
  }
};
} // namespace
