//===- OnlineSoftmax.cpp - Attention in one pass --------------------------===//
//
//   %s = addf batch_matmul(%q, %k), %bias
//   %e = exp(%s - max(%s))                ->   softmax_matmul %s, %v
//   %p = %e / sum(%e)                              if %bias != -inf else %o
//   %o = batch_matmul %p, %v
//
// Front ends put conversions and reshapes between any two of these, divide
// before the second product or after it, and guard rows that are all masked in
// several ways.
//
// A masked key must count for nothing whichever form a launch takes, so the old
// ops are made to ignore its NaNs and infinities too.
//
//===----------------------------------------------------------------------===//

#include "MaskedProduct.h"
#include "Rewriting.h"
#include "tenon/Transforms/Passes.h"
#include "tenon/Transforms/Remarks.h"
#include "tenon/Transforms/Scores.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"

#include <cmath>

namespace tenon {
#define GEN_PASS_DEF_ONLINESOFTMAXPASS
#include "tenon/Transforms/Passes.h.inc"
} // namespace tenon

using namespace mlir;
using namespace tenon;
using arith::CmpFPredicate;

//===----------------------------------------------------------------------===//
// Looking through what does not matter
//===----------------------------------------------------------------------===//

static int64_t getLastAxis(Value tensor) {
  return getTensorType(tensor).getRank() - 1;
}

static bool isConversion(Operation *op) {
  return isa<arith::ExtFOp, arith::TruncFOp>(op);
}

static bool isReshape(Operation *op) {
  return isa<tensor::CastOp, tensor::CollapseShapeOp, tensor::ExpandShapeOp>(
      op);
}

static Value skipWhile(Value value, function_ref<bool(Operation *)> skips) {
  for (Operation *op; (op = value.getDefiningOp()) && skips(op);)
    value = op->getOperand(0);
  return value;
}

/// Skips conversions, and reshapes that keep the rows whole, which it lists.
static Value getRows(Value value,
                     SmallVector<Operation *> *reshapes = nullptr) {
  return skipWhile(value, [&](Operation *op) {
    if (!isReshape(op))
      return isConversion(op);
    int64_t last = getLastAxis(op->getResult(0));
    bool keepsRows =
        last >= 0 && findSourceAxis(op, last) == getLastAxis(op->getOperand(0));
    if (keepsRows && reshapes)
      reshapes->push_back(op);
    return keepsRows;
  });
}

/// Skips what leaves the elements in their order.
static Value getElements(Value value) {
  return skipWhile(value, [](Operation *op) {
    auto isUnit = [](int64_t size) { return size == 1; };
    if (auto spread = dyn_cast<BroadcastOp>(op))
      return llvm::all_of(
          dropAxes(spread.getType().getShape(), spread.getAxes()), isUnit);
    return isConversion(op) || isReshape(op);
  });
}

/// What `value` repeats along each row; null if it does something else.
static Value getRepeated(Value value) {
  auto spread = getRows(value).getDefiningOp<BroadcastOp>();
  if (!spread || llvm::is_contained(spread.getAxes(), getLastAxis(spread)))
    return {};
  SmallVector<int64_t> added =
      dropAxes(spread.getType().getShape(), spread.getAxes());
  if (added.empty() ||
      llvm::count(ArrayRef(added).drop_back(), 1) != std::ssize(added) - 1)
    return {};
  return getElements(spread.getInput());
}

/// The number that fills `value`, or NaN. True is 1.
static double getNumber(Value value) {
  value = skipWhile(value, [](Operation *op) {
    return isView(op) || isa<tensor::SplatOp, arith::ExtFOp>(op);
  });
  if (APFloat real(0.0); matchPattern(value, m_ConstantFloat(&real)))
    return real.convertToDouble();
  // Rounding leaves these as they are.
  if (auto rounding = value.getDefiningOp<arith::TruncFOp>())
    if (APFloat real(0.0);
        matchPattern(rounding.getIn(), m_ConstantFloat(&real)) &&
        (real.isInfinity() || real.isZero()))
      return real.convertToDouble();
  return matchPattern(value, m_One()) ? 1 : NAN;
}

/// If `value` is an `Op` of a number that `fits` and of something else, that.
template <typename Op>
static Value getPartner(Value value, function_ref<bool(double)> fits) {
  if (auto op = value.getDefiningOp<Op>())
    for (int side : {0, 1})
      if (fits(getNumber(op->getOperand(side))))
        return op->getOperand(1 - side);
  return {};
}

static bool isMasked(double score) { return score == -INFINITY; }
static bool isOne(double number) { return number == 1; }

//===----------------------------------------------------------------------===//
// The softmax
//===----------------------------------------------------------------------===//

static bool reducesRows(Operation *op) {
  return llvm::equal(getReducedAxes(op),
                     ArrayRef(getLastAxis(op->getOperand(0))));
}

/// Whether `total` has the `kind` of each row of `terms`.
static bool isTotal(Value total, ReductionKind kind, Value terms) {
  auto op = total.getDefiningOp<ReduceOp>();
  return op && op.getKind() == kind && reducesRows(op) &&
         getRows(op.getInput()) == getRows(terms);
}

/// If `test` compares something with -inf by `predicate`, that.
static Value getTested(Value test, CmpFPredicate predicate) {
  auto op = test.getDefiningOp<arith::CmpFOp>();
  return op && op.getPredicate() == predicate
             ? getPartner<arith::CmpFOp>(test, isMasked)
             : Value();
}

/// Whether `test` says of each row of `scores` that all of it is -inf.
static bool isAllMasked(Value test, Value scores) {
  bool holds = true;
  auto skipNegations = [&] {
    while (Value negated = getPartner<arith::XOrIOp>(test, isOne)) {
      test = getElements(negated);
      holds = !holds;
    }
  };
  skipNegations();
  Operation *op = test.getDefiningOp();
  auto reduce = dyn_cast_if_present<ReduceOp>(op);
  bool asksAll = isa_and_present<AllOp>(op) ||
                 (reduce && reduce.getKind() == ReductionKind::And);
  bool asksAny = isa_and_present<AnyOp>(op) ||
                 (reduce && reduce.getKind() == ReductionKind::Or);
  if (!(holds ? asksAll : asksAny) || !reducesRows(op))
    return false;
  test = op->getOperand(0);
  skipNegations();
  Value tested =
      getTested(test, holds ? CmpFPredicate::OEQ : CmpFPredicate::UNE);
  return tested && getRows(tested) == getRows(scores);
}

namespace {

/// A softmax, and the product that it feeds.
class Mixture {
public:
  /// `last` is that product, or the division that follows it.
  bool match(Operation *last);

  Operation *product = nullptr;
  Value scores, values;
  /// From the shape of the product's operand back to that of `scores`.
  SmallVector<Operation *> reshapes;
  bool givesZeros = false;

private:
  bool matchProduct(Value value, Value &weights);
  bool matchPowers(Value powers);
  bool matchQuotient(Value powers, Value total);
  bool matchWeights(Value weights);

  bool guardsMaximum = false;
};

} // namespace

bool Mixture::matchProduct(Value value, Value &weights) {
  Operation *op = value.getDefiningOp();
  if (!isa_and_present<BatchMatmulOp, MatmulOp>(op))
    return false;
  product = op;
  weights = op->getOperand(0);
  values = op->getOperand(1);
  Type type = getElementTypeOrSelf(values);
  return getElementTypeOrSelf(weights) == type && isa<FloatType>(type) &&
         type.getIntOrFloatBitWidth() >= 16;
}

/// exp(scores - max(scores)), maybe with 0 in place of a maximum of -inf.
bool Mixture::matchPowers(Value powers) {
  auto power = getRows(powers, &reshapes).getDefiningOp<math::ExpOp>();
  auto distance = power ? getRows(power.getOperand(), &reshapes)
                              .getDefiningOp<arith::SubFOp>()
                        : nullptr;
  Value largest = distance ? getRepeated(distance.getRhs()) : Value();
  if (!largest)
    return false;
  scores = distance.getLhs();
  if (auto guard = largest.getDefiningOp<arith::SelectOp>()) {
    largest = guard.getFalseValue();
    guardsMaximum = true;
    if (getTested(guard.getCondition(), CmpFPredicate::OEQ) != largest ||
        getNumber(guard.getTrueValue()) != 0)
      return false;
  }
  if (Value inner = getPartner<arith::MaximumFOp>(largest, isMasked))
    largest = inner;
  return isTotal(getElements(largest), ReductionKind::Max, scores);
}

/// `total` is the sum of `powers`. Both may be scaled up alike, and the sum may
/// be kept from 0, which only that of a masked row is.
bool Mixture::matchQuotient(Value powers, Value total) {
  if (!total)
    return false;
  Value unguarded = getPartner<arith::MaximumFOp>(total, isOne);
  if (!isTotal(unguarded ? getElements(unguarded) : total, ReductionKind::Add,
               powers))
    return false;
  powers = getRows(powers, &reshapes);
  Value unscaled = getPartner<arith::MulFOp>(
      powers, [](double scale) { return scale >= 1 && scale <= 0x1p15; });
  if (!matchPowers(unscaled ? unscaled : powers))
    return false;
  givesZeros = guardsMaximum && unguarded;
  return true;
}

bool Mixture::matchWeights(Value weights) {
  weights = getRows(weights, &reshapes);
  Value isEmpty;
  if (auto guard = weights.getDefiningOp<arith::SelectOp>()) {
    isEmpty = getRepeated(guard.getCondition());
    if (!isEmpty || getNumber(guard.getTrueValue()) != 0)
      return false;
    weights = getRows(guard.getFalseValue(), &reshapes);
  }
  auto quotient = weights.getDefiningOp<arith::DivFOp>();
  if (!quotient ||
      !matchQuotient(quotient.getLhs(), getRepeated(quotient.getRhs())))
    return false;
  givesZeros |= isEmpty != nullptr;
  return !isEmpty || isAllMasked(isEmpty, scores);
}

bool Mixture::match(Operation *last) {
  Value weights;
  auto quotient = dyn_cast<arith::DivFOp>(last);
  if (!quotient)
    return isa<ContractionOpInterface>(last) &&
           matchProduct(last->getResult(0), weights) && matchWeights(weights);
  return matchProduct(skipWhile(quotient.getLhs(), isConversion), weights) &&
         matchQuotient(weights, getRepeated(quotient.getRhs()));
}

/// Whether nothing but `last` needs `first`, other than for its sizes.
static bool onlyFeeds(Operation *first, Operation *last) {
  SmallVector<Operation *> pending = {first};
  DenseSet<Operation *> seen = {last};
  while (!pending.empty())
    for (Operation *user : pending.pop_back_val()->getUsers()) {
      if (isa<tensor::DimOp>(user) || !seen.insert(user).second)
        continue;
      if (last->isBeforeInBlock(user))
        return false;
      pending.push_back(user);
    }
  return true;
}

//===----------------------------------------------------------------------===//
// The rewrite
//===----------------------------------------------------------------------===//

static Value applyView(OpBuilder &builder, Operation *view, Value tensor) {
  Operation *copy = builder.clone(*view);
  copy->setOperand(0, tensor);
  Value result = copy->getResult(0);
  result.setType(getTensorType(result).clone(getElementTypeOrSelf(tensor)));
  return result;
}

/// The last of `views` comes first.
static Value applyViews(OpBuilder &builder, ArrayRef<Operation *> views,
                        Value tensor) {
  for (Operation *view : llvm::reverse(views))
    tensor = applyView(builder, view, tensor);
  return tensor;
}

static Value createMasked(OpBuilder &builder, Location loc, Value like) {
  return createFullLike(
      builder, loc, like,
      builder.getFloatAttr(getElementTypeOrSelf(like), -INFINITY));
}

/// Whether -inf in `use` makes the result -inf.
static bool keepsMasked(OpOperand &use) {
  Operation *op = use.getOwner();
  if (isa<arith::AddFOp>(op) || isConversion(op))
    return true;
  bool isLeft = use.getOperandNumber() == 0;
  if (isa<arith::MulFOp>(op) || (isLeft && isa<arith::DivFOp>(op)))
    return getNumber(op->getOperand(isLeft ? 1 : 0)) > 0;
  return isLeft && isa<arith::SubFOp>(op);
}

/// If `op` chooses -inf by a tensor, the test for where it takes `operand`.
static Value createChoice(OpBuilder &builder, Location loc, Operation *op,
                          unsigned operand) {
  auto choice = dyn_cast_if_present<arith::SelectOp>(op);
  if (!choice || !isa<TensorType>(choice.getCondition().getType()) ||
      !isMasked(getNumber(op->getOperand(3 - operand))))
    return {};
  Value test = choice.getCondition();
  if (operand == 1)
    return test;
  return arith::XOrIOp::create(
      builder, loc, test,
      createFullLike(builder, loc, test,
                     builder.getOneAttr(builder.getI1Type())));
}

/// Where `bias` is not -inf. One that was made from booleans gives those back.
static Value createTest(OpBuilder &builder, Location loc, Value bias) {
  SmallVector<Operation *> views;
  Operation *source = skipWhile(bias, [&](Operation *op) {
                        if (isView(op))
                          views.push_back(op);
                        return isView(op) || isa<arith::ExtFOp>(op);
                      }).getDefiningOp();
  for (unsigned operand : {1, 2})
    if (isa_and_present<arith::SelectOp>(source) &&
        std::isfinite(getNumber(source->getOperand(operand))))
      if (Value test = createChoice(builder, loc, source, operand))
        return applyViews(builder, views, test);
  Value masked = createMasked(builder, loc, bias);
  return arith::CmpFOp::create(builder, loc, CmpFPredicate::UNE, bias, masked);
}

/// Where the scores are not masked, found without the product. Null if that is
/// everywhere, as far as it can be told.
static Value createMask(OpBuilder &builder, Location loc,
                        const ScorePath &path) {
  Value mask;
  auto restrict = [&](Value isLive) {
    mask = mask ? arith::AndIOp::create(builder, loc, mask, isLive) : isLive;
  };
  for (OpOperand *use : path.uses) {
    Operation *op = use->getOwner();
    unsigned side = use->getOperandNumber();
    if (isView(op)) {
      mask = mask ? applyView(builder, op, mask) : mask;
    } else if (Value test = createChoice(builder, loc, op, side)) {
      restrict(test);
    } else if (!keepsMasked(*use)) {
      mask = {};
    } else if (isa<arith::AddFOp>(op) &&
               !std::isfinite(getNumber(op->getOperand(1 - side)))) {
      restrict(createTest(builder, loc, op->getOperand(1 - side)));
    }
  }
  return mask;
}

/// Makes `scores` -inf where they are masked, which a sum with NaN is not.
static void hide(OpBuilder &builder, Location loc, Value scores, Value mask) {
  if (auto choice = scores.getDefiningOp<arith::SelectOp>();
      choice && choice.getCondition() == mask)
    return;
  Value hidden = arith::SelectOp::create(builder, loc, mask, scores,
                                         createMasked(builder, loc, scores));
  scores.replaceAllUsesExcept(hidden, hidden.getDefiningOp());
}

static void rewrite(Operation *last) {
  Mixture mixture;
  if (!mixture.match(last))
    return;
  // The softmax's ops may each have their own conversions of these.
  SmallVector<Operation *> reshapes = mixture.reshapes;
  Value root = getRows(mixture.scores, &reshapes);
  std::optional<ScorePath> path = ScorePath::find(root, mixture.values);
  if (!path || !onlyFeeds(path->product, last))
    return;
  Value scores = mixture.scores, plain = last->getResult(0);
  bool sumsInF32 = !getElementTypeOrSelf(scores).isF64() &&
                   !getElementTypeOrSelf(plain).isF64() &&
                   getAccumulatorType(path->product).isF32() &&
                   getAccumulatorType(mixture.product).isF32();
  if (sumsInF32)
    noteRewrite(last, "online-softmax",
                "product, softmax, product -> one pass");

  Location loc = last->getLoc();
  OpBuilder builder(last->getContext());
  builder.setInsertionPointAfterValue(root);
  Value mask = createMask(builder, loc, *path);
  if (mask) {
    hide(builder, loc, root, mask);
    builder.setInsertionPoint(mixture.product);
    mask = applyViews(builder, reshapes, mask);
    bool isLast = mixture.product == last;
    Value masked = maskProduct(mixture.product, mask);
    plain = isLast ? masked : plain;
  }
  if (!sumsInF32)
    return;
  builder.setInsertionPointAfterValue(plain);
  scores = applyViews(builder, mixture.reshapes, scores);
  auto op =
      SoftmaxMatmulOp::create(builder, loc, plain.getType(), mixture.givesZeros,
                              scores, mixture.values, mask, plain);
  plain.replaceAllUsesExcept(op, op);
}

namespace {
struct OnlineSoftmaxPass
    : tenon::impl::OnlineSoftmaxPassBase<OnlineSoftmaxPass> {
  void runOnOperation() override {
    for (Operation &op : llvm::make_early_inc_range(getOperation().getOps()))
      rewrite(&op);
  }
};
} // namespace
