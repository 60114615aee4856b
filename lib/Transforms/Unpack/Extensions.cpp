//===- Extensions.cpp - One short way from a field to its use -------------===//

#include "Extensions.h"

#include "../Rewriting.h"
#include "Constants.h"

#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/SetVector.h"

using namespace mlir;

namespace tenon::unpack {

Value extend(ImplicitLocOpBuilder &b, Value fields, Type element,
             bool isSigned) {
  Type type = getTensorType(fields).clone(element);
  if (type == fields.getType())
    return fields;
  if (isSigned)
    return arith::ExtSIOp::create(b, type, fields);
  return arith::ExtUIOp::create(b, type, fields);
}

/// Whether `value` is a view of an `unpack` to integers.
static bool isField(Value value) {
  Operation *op = value.getDefiningOp();
  while (op && isView(op))
    op = op->getOperand(0).getDefiningOp();
  return isa_and_present<UnpackOp>(op) &&
         getElementTypeOrSelf(value).isInteger();
}

/// Null unless `value` is one extension of a field.
static Operation *findExtension(Value value) {
  Operation *op = value.getDefiningOp();
  bool extends = isa_and_present<arith::ExtSIOp, arith::ExtUIOp>(op);
  return extends && isField(op->getOperand(0)) ? op : nullptr;
}

/// The first field among a few elementwise producers of `value`.
static Value findField(Value value) {
  constexpr size_t maxValues = 24;
  llvm::SmallSetVector<Value, 8> reached(&value, &value + 1);
  for (size_t next = 0; next < std::min(reached.size(), maxValues); ++next) {
    Operation *op = reached[next].getDefiningOp();
    if (isField(reached[next]))
      return reached[next];
    if (op && isElementwise(op))
      reached.insert_range(op->getOperands());
  }
  return {};
}

/// The `c` for which `value` is `extend(field) + c`. A field has so few codes
/// that each is tried.
static std::optional<APInt> findAddend(Value value, Value field,
                                       bool isSigned) {
  unsigned width = getTensorType(field).getElementTypeBitWidth();
  std::optional<APInt> addend;
  for (unsigned bits : llvm::seq(1U << width)) {
    APInt code(width, bits);
    std::optional<APInt> result = evaluateGiven(value, field, code);
    if (!result || result->getBitWidth() < width)
      return std::nullopt;
    *result -= isSigned ? code.sext(result->getBitWidth())
                        : code.zext(result->getBitWidth());
    if (addend && *addend != *result)
      return std::nullopt;
    addend = result;
  }
  return addend;
}

/// view(extui(field))  ->  extui(view(field))
static LogicalResult moveViewUp(Operation *view, PatternRewriter &rewriter) {
  Operation *extension = findExtension(view->getOperand(0));
  if (!extension)
    return failure();
  ImplicitLocOpBuilder b(extension->getLoc(), rewriter);
  Value fields = repeatViews(b, view, extension->getOperand(0));
  rewriter.replaceOp(view,
                     extend(b, fields, getElementTypeOrSelf(view->getResult(0)),
                            isa<arith::ExtSIOp>(extension)));
  return success();
}

/// sitofp(extui(field))  ->  uitofp(field)
static LogicalResult convertDirectly(Operation *op, PatternRewriter &rewriter) {
  Operation *extension = findExtension(op->getOperand(0));
  if (!extension)
    return failure();
  Type type = op->getResult(0).getType();
  Value field = extension->getOperand(0);
  if (isa<arith::ExtUIOp>(extension))
    rewriter.replaceOpWithNewOp<arith::UIToFPOp>(op, type, field);
  else if (isa<arith::SIToFPOp>(op))
    rewriter.replaceOpWithNewOp<arith::SIToFPOp>(op, type, field);
  else
    return rewriter.notifyMatchFailure(op, "reads a sign as a high bit");
  return success();
}

/// truncf(uitofp(field))  ->  uitofp(field), whose first result is exact.
static LogicalResult convertOnce(arith::TruncFOp op,
                                 PatternRewriter &rewriter) {
  Operation *first = op.getIn().getDefiningOp();
  if (!isa_and_present<arith::SIToFPOp, arith::UIToFPOp>(first) ||
      !isField(first->getOperand(0)))
    return failure();
  rewriter.replaceOp(op, rewriter.create(op.getLoc(),
                                         first->getName().getIdentifier(),
                                         first->getOperand(0), op.getType()));
  return success();
}

/// (extui(field) ^ 8) - 8  ->  extsi(field)
/// extsi(trunci(extui(field)) - 8)  ->  extui(field) + -8
static LogicalResult shorten(Operation *op, PatternRewriter &rewriter) {
  Value result = op->getResult(0);
  Value last =
      isa<arith::AddIOp, arith::SubIOp>(op) ? op->getOperand(0) : result;
  if (isField(last) || findExtension(last))
    return failure();
  Value field = findField(result);
  if (!field || field.getType() !=
                    getTensorType(result).clone(getElementTypeOrSelf(field)))
    return failure();

  ImplicitLocOpBuilder b(op->getLoc(), rewriter);
  Type element = getElementTypeOrSelf(result);
  for (bool isSigned : {false, true})
    if (std::optional<APInt> addend = findAddend(result, field, isSigned)) {
      Value sum = extend(b, field, element, isSigned);
      if (!addend->isZero())
        sum = arith::AddIOp::create(
            b, sum,
            createFullLike(b, b.getLoc(), sum,
                           b.getIntegerAttr(element, *addend)));
      rewriter.replaceOp(op, sum);
      return success();
    }
  return rewriter.notifyMatchFailure(op, "does more than extend and add");
}

namespace {
struct FoldExtensions : RewritePattern {
  explicit FoldExtensions(MLIRContext *context)
      : RewritePattern(MatchAnyOpTypeTag(), /*benefit=*/1, context) {}

  LogicalResult matchAndRewrite(Operation *op,
                                PatternRewriter &rewriter) const override {
    if (isView(op))
      return moveViewUp(op, rewriter);
    if (isa<arith::SIToFPOp, arith::UIToFPOp>(op))
      return convertDirectly(op, rewriter);
    if (isElementwise(op) && getElementTypeOrSelf(op->getResult(0)).isInteger())
      return shorten(op, rewriter);
    return failure();
  }
};
} // namespace

void populateFoldExtensions(RewritePatternSet &patterns) {
  patterns.add<FoldExtensions>(patterns.getContext()).add(convertOnce);
}

} // namespace tenon::unpack
