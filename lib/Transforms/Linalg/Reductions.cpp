//===- Reductions.cpp - The outputs that a linalg op accumulates ----------===//
//
//   yield combine(%term, %partial)    ->    combine(reduce(%term), %initial)
//
// A sum of products becomes a contraction, and an initial value that changes
// nothing is left out.
//
//===----------------------------------------------------------------------===//

#include "../Rewriting.h"
#include "Combiners.h"
#include "Refusals.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/SmallVectorExtras.h"

using namespace mlir;
using namespace tenon;
using Operand = StructuredOp::Operand;

//===----------------------------------------------------------------------===//
// Initial values
//===----------------------------------------------------------------------===//

/// The constant that all elements of `value` are, or null.
static Attribute findUniformValue(Value value) {
  while (Operation *op = value.getDefiningOp()) {
    if (!isView(op) && !isa<tensor::CastOp, tensor::SplatOp>(op))
      break;
    value = op->getOperand(0);
  }
  Attribute constant;
  matchPattern(value, m_Constant(&constant));
  if (auto splat = dyn_cast_if_present<SplatElementsAttr>(constant))
    return splat.getSplatValue<Attribute>();
  return isa_and_present<FloatAttr, IntegerAttr>(constant) ? constant : nullptr;
}

/// A sum starts from +0, so it is never -0, and neither zero changes it.
static bool isIdentity(ReductionKind kind, Attribute constant) {
  using enum ReductionKind;
  if (auto real = dyn_cast_if_present<FloatAttr>(constant)) {
    APFloat value = real.getValue();
    return (kind == Add && value.isZero()) ||
           (kind == Mul && value.isExactlyValue(1)) ||
           (kind == Max && value.isNegInfinity()) ||
           (kind == Min && value.isPosInfinity());
  }
  auto integer = dyn_cast_if_present<IntegerAttr>(constant);
  if (!integer)
    return false;
  APInt value = integer.getValue();
  switch (kind) {
  case Mul:
    return value.isOne();
  case Max:
    return value.isMinSignedValue();
  case Min:
    return value.isMaxSignedValue();
  case And:
  case UMin:
    return value.isAllOnes();
  default:
    return value.isZero();
  }
}

/// The float that loses every comparison for a maximum or minimum.
static TypedAttr getLoser(ReductionKind kind, Type type) {
  const llvm::fltSemantics &semantics =
      cast<FloatType>(type).getFloatSemantics();
  bool isLeast = kind == ReductionKind::Max;
  if (APFloat::semanticsHasInf(semantics))
    return FloatAttr::get(type, APFloat::getInf(semantics, isLeast));
  if (isLeast && !APFloat::semanticsHasSignedRepr(semantics))
    return FloatAttr::get(type, APFloat::getSmallest(semantics));
  return FloatAttr::get(type, APFloat::getLargest(semantics, isLeast));
}

//===----------------------------------------------------------------------===//
// Contractions
//===----------------------------------------------------------------------===//

static Loops concatenate(ArrayRef<Loops> groups) {
  Loops all;
  for (const Loops &group : groups)
    llvm::append_range(all, group);
  return all;
}

/// The axes of `concatenate(groups)` that each group has, unless it is empty.
static SmallVector<ReassociationIndices> getGroupAxes(ArrayRef<Loops> groups) {
  SmallVector<ReassociationIndices> axes;
  int64_t next = 0;
  for (const Loops &group : groups) {
    int64_t first = std::exchange(next, next + std::ssize(group));
    if (!group.empty())
      axes.push_back(llvm::to_vector<2>(llvm::seq(first, next)));
  }
  return axes;
}

/// `factor` with one axis for each group that is not empty.
static Value collapse(LoopNest &nest, const Lifted &factor,
                      ArrayRef<Loops> groups) {
  Value tensor = nest.arrange(factor, concatenate(groups));
  SmallVector<ReassociationIndices> axes = getGroupAxes(groups);
  if (std::ssize(axes) == getTensorType(tensor).getRank())
    return tensor;
  return tensor::CollapseShapeOp::create(nest, tensor, axes);
}

static Lifted expand(LoopNest &nest, Value tensor, ArrayRef<Loops> groups) {
  Loops loops = concatenate(groups);
  if (std::ssize(loops) == getTensorType(tensor).getRank())
    return {tensor, loops};
  RankedTensorType type = nest.getTensorOf(loops, getElementTypeOrSelf(tensor));
  return {tensor::ExpandShapeOp::create(
              nest, type, tensor,
              getReassociationIndicesAttribute(nest, getGroupAxes(groups)),
              nest.getDynamicSizes(loops), type.getShape()),
          loops};
}

/// Null unless both factors run along every reduced loop. Products of rows with
/// rows share no element, and are left to a reduction too.
static Lifted contract(LoopNest &nest, const Lifted &lhs, const Lifted &rhs,
                       const Loops &kept, const Loops &k, Type element) {
  auto has = [](const Lifted &factor, unsigned loop) {
    return llvm::is_contained(factor.loops, loop);
  };
  if (!llvm::all_of(k, [&](unsigned l) { return has(lhs, l) && has(rhs, l); }))
    return {};
  Loops b, m, n;
  for (unsigned loop : kept)
    if (has(lhs, loop))
      (has(rhs, loop) ? b : m).push_back(loop);
    else if (has(rhs, loop))
      n.push_back(loop);
  if (!b.empty() && m.empty() && n.empty())
    return {};
  for (Loops *side : {&m, &n})
    if (!b.empty() && side->empty())
      side->push_back(nest.addUnitLoop());

  Value left = collapse(nest, lhs, {b, m, k});
  Value right = collapse(nest, rhs, {b, k, n});
  SmallVector<int64_t> shape(getTensorType(left).getShape().drop_back());
  if (!n.empty())
    shape.push_back(getTensorType(right).getShape().back());

  StringRef name = BatchMatmulOp::getOperationName();
  if (b.empty() && m.empty())
    name = n.empty() ? DotOp::getOperationName() : VecmatOp::getOperationName();
  else if (b.empty())
    name =
        n.empty() ? MatvecOp::getOperationName() : MatmulOp::getOperationName();
  OperationState state(nest.getLoc(), name, {left, right},
                       RankedTensorType::get(shape, element));
  return expand(nest, nest.OpBuilder::create(state)->getResult(0), {b, m, n});
}

/// Sums and products widen their operands themselves, though true not to -1.
static Value skipExtension(const LoopNest &nest, Value value) {
  Operation *op = nest.match(value);
  if (!isa_and_present<arith::ExtFOp, arith::ExtSIOp>(op))
    return value;
  Type narrow = op->getOperand(0).getType();
  bool skips = isSupportedElementType(narrow) && !narrow.isInteger(1);
  return skips ? op->getOperand(0) : value;
}

//===----------------------------------------------------------------------===//
// Reductions
//===----------------------------------------------------------------------===//

namespace {
class ReductionImporter {
public:
  ReductionImporter(LoopNest &nest, const Operand &output)
      : nest(nest), output(output), reduced(nest.getMissingLoops(output.map)),
        element(getElementTypeOrSelf(output.value)),
        initial(findUniformValue(output.value)) {
    for (unsigned loop : nest.getLoops(output.map))
      if (loop < nest.source.numLoops)
        kept.push_back(loop);
  }

  FailureOr<Lifted> run(Value yielded);

private:
  FailureOr<Lifted> accumulate(const Accumulation &step);
  FailureOr<Lifted> reduceTerms(const Accumulation &step, Type type);
  Value reduceNumbers(ReductionKind kind, Value terms);
  FailureOr<Lifted> findWinner(const Contest &contest, Value yielded);
  Value findPosition(ReductionKind kind, Value terms);
  Value stopAtNaN(ReductionKind kind, Value terms);

  /// Makes `terms` a tensor with an axis for every loop.
  Value spread(const Lifted &terms) {
    return nest.arrange(terms, concatenate({kept, reduced}));
  }
  SmallVector<int64_t> getReducedAxes() const {
    return llvm::to_vector(llvm::seq<int64_t>(
        std::ssize(kept), std::ssize(kept) + std::ssize(reduced)));
  }
  Value reduce(ReductionKind kind, Value terms, Type type) {
    return ReduceOp::create(nest, nest.getTensorOf(kept, type), kind, terms,
                            getReducedAxes());
  }
  Value argReduce(ReductionKind kind, Value terms) {
    return ArgReduceOp::create(nest, nest.getTensorOf(kept, nest.getI64Type()),
                               kind, terms, std::ssize(kept));
  }
  Value loseWhere(Value condition, ReductionKind kind, Value terms) {
    Value losers = nest.fill(getLoser(kind, getElementTypeOrSelf(terms)),
                             concatenate({kept, reduced}));
    return arith::SelectOp::create(nest, condition, losers, terms);
  }
  Value readInitial(const Operand &operand) {
    return nest.arrange(nest.read(operand), kept);
  }
  /// The scalar op `op` on tensors.
  Value apply(Operation *op, Value lhs, Value rhs, Type type) {
    Operation *copy = nest.clone(*op);
    copy->setOperands({lhs, rhs});
    copy->getResult(0).setType(nest.getTensorOf(kept, type));
    return copy->getResult(0);
  }

  LoopNest &nest;
  const Operand &output;
  Loops kept, reduced;
  Type element;
  Attribute initial; ///< If it is the same everywhere.
};
} // namespace

/// `maxnumf` and `minnumf` give NaN only if they meet nothing else.
Value ReductionImporter::reduceNumbers(ReductionKind kind, Value terms) {
  Value isNaN = math::IsNaNOp::create(nest, terms);
  Value extreme = reduce(kind, loseWhere(isNaN, kind, terms), element);
  if (initial && !cast<FloatAttr>(initial).getValue().isNaN())
    return extreme;
  Value hasNoNumber = reduce(ReductionKind::And, isNaN, nest.getI1Type());
  return arith::SelectOp::create(nest, hasNoNumber, readInitial(output),
                                 extreme);
}

FailureOr<Lifted> ReductionImporter::reduceTerms(const Accumulation &step,
                                                 Type type) {
  Operation *product = nest.match(step.term);
  if (step.kind == ReductionKind::Add &&
      isa_and_present<arith::MulFOp, arith::MulIOp>(product)) {
    SmallVector<Lifted, 2> factors;
    for (Value operand : product->getOperands()) {
      std::optional<Lifted> factor = nest.lift(skipExtension(nest, operand));
      if (!factor)
        return failure();
      factors.push_back(*factor);
    }
    Lifted sum = contract(nest, factors[0], factors[1], kept, reduced, type);
    if (sum.value)
      return sum;
  }

  std::optional<Lifted> terms = nest.lift(
      isArithmetic(step.kind) ? skipExtension(nest, step.term) : step.term);
  if (!terms)
    return failure();
  if (isa<arith::MaxNumFOp, arith::MinNumFOp>(step.combiner))
    return Lifted{reduceNumbers(step.kind, spread(*terms)), kept};
  return Lifted{reduce(step.kind, spread(*terms), type), kept};
}

FailureOr<Lifted> ReductionImporter::accumulate(const Accumulation &step) {
  if (isIdentity(step.kind, initial))
    return reduceTerms(step, element);

  // The initial value is one more term, so it joins before the rounding.
  bool widens =
      isArithmetic(step.kind) && isa<Float16Type, BFloat16Type>(element);
  Type wide = widens ? nest.getF32Type() : element;
  std::optional<Lifted> total = reduceTerms(step, wide);
  if (!total)
    return failure();
  Value start = convertElements(nest, nest.getLoc(), readInitial(output), wide);
  Value result = apply(step.combiner, nest.arrange(*total, kept), start, wide);
  return Lifted{convertElements(nest, nest.getLoc(), result, element), kept};
}

//===----------------------------------------------------------------------===//
// An extremum and its position
//===----------------------------------------------------------------------===//

/// Whether each element of `lifted` is its own index along `loop`.
static bool countsAlong(const Lifted &lifted, unsigned loop) {
  int64_t axis = llvm::find(lifted.loops, loop) - lifted.loops.begin();
  if (axis == std::ssize(lifted.loops))
    return false;
  for (Operation *op = lifted.value.getDefiningOp(); op;
       op = op->getOperand(0).getDefiningOp()) {
    if (auto iota = dyn_cast<IotaOp>(op))
      return std::cmp_equal(iota.getAxis(), axis);
    if (auto transpose = dyn_cast<TransposeOp>(op)) {
      axis = transpose.getPermutation()[axis];
    } else if (auto broadcast = dyn_cast<BroadcastOp>(op)) {
      ArrayRef<int64_t> axes = broadcast.getAxes();
      if (!llvm::is_contained(axes, axis))
        return false;
      axis = llvm::find(axes, axis) - axes.begin();
    } else if (!isa<arith::TruncIOp, tensor::CastOp>(op)) {
      return false;
    }
  }
  return false;
}

/// `arg_reduce` compares integers as signed, and booleans as unsigned.
Value ReductionImporter::findPosition(ReductionKind kind, Value terms) {
  using enum ReductionKind;
  Type type = getElementTypeOrSelf(terms);
  if (kind == UMax || kind == UMin) {
    Value sign =
        nest.fill(nest.getIntegerAttr(
                      type, APInt::getSignMask(type.getIntOrFloatBitWidth())),
                  concatenate({kept, reduced}));
    terms = arith::XOrIOp::create(nest, terms, sign);
  }
  return argReduce(llvm::is_contained({Max, UMax, Or}, kind) ? Max : Min,
                   terms);
}

/// Nothing wins against a partial result that is NaN, so the terms from the
/// first NaN on do not count. `arg_reduce` finds that NaN, or else the winner,
/// after which nothing counts either.
Value ReductionImporter::stopAtNaN(ReductionKind kind, Value terms) {
  Value positions = spread(nest.count(reduced.front()));
  Value last = spread({argReduce(kind, terms), kept});
  Value isLate =
      arith::CmpIOp::create(nest, arith::CmpIPredicate::sgt, positions, last);
  Value isNaN = math::IsNaNOp::create(nest, terms);
  return loseWhere(arith::OrIOp::create(nest, isLate, isNaN), kind, terms);
}

/// The winner among the terms meets the initial value in one more round.
FailureOr<Lifted> ReductionImporter::findWinner(const Contest &contest,
                                                Value yielded) {
  std::optional<Lifted> lifted = nest.lift(contest.term);
  if (!lifted)
    return failure();
  Value terms = spread(*lifted);
  bool wantsPosition = &output == contest.position;
  if (contest.nan == Contest::NaN::Loses)
    terms = loseWhere(math::IsNaNOp::create(nest, terms), contest.kind, terms);
  else if (contest.nan == Contest::NaN::Stops && wantsPosition)
    terms = stopAtNaN(contest.kind, terms);

  const Operand &best = *contest.best;
  DenseMap<Value, Lifted> round;
  round[contest.term] = {reduce(contest.kind, terms, contest.term.getType()),
                         kept};
  round[best.element] = {readInitial(best), kept};
  if (contest.position) {
    std::optional<Lifted> indices = nest.lift(contest.index);
    if (!indices)
      return failure();
    if (reduced.size() != 1 || !countsAlong(*indices, reduced.front()))
      return refuse(nest.source.op)
             << "beside a maximum or minimum it keeps something other than "
                "the index along one loop";
    round[contest.index] = {convertElements(nest, nest.getLoc(),
                                            findPosition(contest.kind, terms),
                                            contest.index.getType()),
                            kept};
    round[contest.position->element] = {readInitial(*contest.position), kept};
  }

  if (isIdentity(contest.kind, findUniformValue(best.value)) &&
      (!wantsPosition || initial == nest.getZeroAttr(element)))
    return round[wantsPosition ? contest.index : contest.term];
  return nest.liftWith(yielded, round);
}

FailureOr<Lifted> ReductionImporter::run(Value yielded) {
  if (llvm::is_contained(nest.getShape(reduced), 0))
    return nest.read(output);
  if (auto step = matchAccumulation(nest, yielded, output.element))
    return accumulate(*step);
  if (std::optional<Contest> contest = matchContest(nest, output))
    return findWinner(*contest, yielded);
  return refuse(nest.source.op)
         << "it does not accumulate by a sum, product, maximum, minimum, "
            "'and', 'or' or 'xor', nor keep the first index of an extremum";
}

FailureOr<Lifted> tenon::importReduction(LoopNest &nest, const Operand &output,
                                         Value yielded) {
  return ReductionImporter(nest, output).run(yielded);
}
