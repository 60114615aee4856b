//===- SizeAnalysis.cpp - How sizes follow from a launch ------------------===//
//
// One pass over the function gives each axis and each index a term, and says
// what each op requires of them.
//
//===----------------------------------------------------------------------===//

#include "tenon/Transforms/SizeAnalysis.h"

#include "SizeConstraints.h"
#include "tenon/Dialect/Ops.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/SourceMgr.h"

using namespace mlir;
using namespace tenon;
using Term = SizeConstraints::Term;
using Terms = SizeConstraints::Terms;
using Arithmetic = ExprTable::Op;

/// With this many elements of the widest type, offsets still fit in 63 bits.
constexpr int64_t maxElements = int64_t{1} << 59;

/// What a plan computes for `op`. Unsigned ops agree with the signed ones
/// because their operands must not be negative.
static std::optional<Arithmetic> getArithmetic(Operation *op) {
  using namespace arith;
  return TypeSwitch<Operation *, std::optional<Arithmetic>>(op)
      .Case<AddIOp>([](auto) { return Arithmetic::Add; })
      .Case<SubIOp>([](auto) { return Arithmetic::Sub; })
      .Case<MulIOp>([](auto) { return Arithmetic::Mul; })
      .Case<DivSIOp, DivUIOp>([](auto) { return Arithmetic::Div; })
      .Case<FloorDivSIOp>([](auto) { return Arithmetic::FloorDiv; })
      .Case<CeilDivSIOp, CeilDivUIOp>([](auto) { return Arithmetic::CeilDiv; })
      .Case<RemSIOp, RemUIOp>([](auto) { return Arithmetic::Rem; })
      .Case<MinSIOp, MinUIOp>([](auto) { return Arithmetic::Min; })
      .Case<MaxSIOp, MaxUIOp>([](auto) { return Arithmetic::Max; })
      .Default(std::nullopt);
}

namespace {
class SizeAnalyzer {
public:
  explicit SizeAnalyzer(func::FuncOp function)
      : function(function), constraints(signature, function) {}

  FailureOr<Signature> run(SizeIds &ids);

private:
  void visitArgument(BlockArgument argument);
  void visitIndexOp(Operation *op);
  void visitDim(tensor::DimOp dim);
  void visitGuard(cf::AssertOp guard);
  void visitTensorOp(Operation *op);

  // The shapes of results.
  Terms infer(Operation *op);
  Terms inferElementwise(Operation *op);
  Terms inferContraction(ContractionOpInterface op);
  Terms inferReduction(Operation *op, ArrayRef<int64_t> axes, bool needsValue);
  Terms inferGroups(GroupedMatmulOp op);
  Terms inferRanking(Value input, int64_t axis, int64_t count);
  Terms inferSoftmaxMatmul(SoftmaxMatmulOp op);
  Terms inferBroadcast(BroadcastOp op);
  Terms inferCollapse(tensor::CollapseShapeOp op);
  Terms inferExpand(tensor::ExpandShapeOp op);
  Terms inferWindow(OffsetSizeAndStrideOpInterface op, Value whole);
  Terms inferSlice(tensor::ExtractSliceOp op);
  Terms inferInsertion(tensor::InsertSliceOp op);
  Terms inferSlices(Value whole, ArrayRef<int64_t> axes, ValueRange indices);
  Terms inferScatter(ScatterOp op);

  Term getIndex(OpFoldResult index);
  Term getSize(OpFoldResult size);
  Terms getSizes(ArrayRef<int64_t> shape, ValueRange dynamicSizes);
  Term merge(ArrayRef<Term> factors);
  void requireUnits(ArrayRef<Term> shape);
  void requireShape(ArrayRef<Term> shape, Value tensor);
  void requireAddressable(ArrayRef<Term> shape, SizeConstraints::Piece owner);
  void requireInBounds(Term offset, Term size, Term stride, Term extent);
  void assignIds(SizeIds &ids);
  Operation *findObstacle(Value index) const;

  func::FuncOp function;
  Operation *current = nullptr;
  Signature signature;
  SizeConstraints constraints;
  /// A tensor's shape, or the value of an index that follows from the launch.
  llvm::MapVector<Value, Terms> termsOf;
};
} // namespace

//===----------------------------------------------------------------------===//
// Index values
//===----------------------------------------------------------------------===//

/// The op that keeps `index` from following from the launch.
Operation *SizeAnalyzer::findObstacle(Value index) const {
  Operation *op = index.getDefiningOp();
  while (getArithmetic(op))
    op = op->getOperand(termsOf.contains(op->getOperand(0)) ? 1 : 0)
             .getDefiningOp();
  return op;
}

Term SizeAnalyzer::getIndex(OpFoldResult index) {
  auto value = dyn_cast<Value>(index);
  if (!value)
    return constraints.constant(
        cast<IntegerAttr>(cast<Attribute>(index)).getInt());
  if (auto *known = termsOf.find(value); known != termsOf.end())
    return known->second.front();
  constraints.reject({current, " takes an index from ", findObstacle(value),
                      ", but sizes and offsets may only come from constants, "
                      "tensor.dim and index arguments, through +, -, *, "
                      "division, remainder, min and max"});
  return constraints.constant(0);
}

Term SizeAnalyzer::getSize(OpFoldResult size) {
  Term term = getIndex(size);
  constraints.requireAtMost(
      constraints.constant(0), term,
      constraints.describe(
          term, {", but ", current, " needs it not to be negative"}));
  return term;
}

Terms SizeAnalyzer::getSizes(ArrayRef<int64_t> shape, ValueRange dynamicSizes) {
  return llvm::map_to_vector(
      getMixedValues(shape, dynamicSizes, current->getContext()),
      [&](OpFoldResult size) { return getSize(size); });
}

void SizeAnalyzer::visitDim(tensor::DimOp dim) {
  Terms shape = termsOf.lookup(dim.getSource());
  std::optional<int64_t> axis =
      constraints.getStaticValue(getIndex(dim.getIndex()));
  if (!axis || *axis < 0 || *axis >= std::ssize(shape))
    return constraints.reject(
        {current, " needs a constant axis below the rank, " +
                      std::to_string(shape.size())});
  termsOf[dim] = {shape[*axis]};
}

/// An index that gets no term is data, which kernels compute.
void SizeAnalyzer::visitIndexOp(Operation *op) {
  using namespace arith;
  if (auto dim = dyn_cast<tensor::DimOp>(op))
    return visitDim(dim);
  if (auto constant = dyn_cast<ConstantOp>(op)) {
    termsOf[constant] = {getIndex(constant.getValue())};
    return;
  }
  std::optional<Arithmetic> kind = getArithmetic(op);
  if (!kind || !termsOf.contains(op->getOperand(0)) ||
      !termsOf.contains(op->getOperand(1)))
    return;
  bool isUnsigned = isa<DivUIOp, CeilDivUIOp, RemUIOp, MinUIOp, MaxUIOp>(op);
  Terms operands = llvm::map_to_vector(op->getOperands(), [&](Value operand) {
    return isUnsigned ? getSize(operand) : getIndex(operand);
  });
  Term result = constraints.compute(*kind, operands[0], operands[1]);
  constraints.requireValue(result);
  termsOf[op->getResult(0)] = {result};
}

/// --tenon-import-linalg restates other conditions as one of these two.
void SizeAnalyzer::visitGuard(cf::AssertOp guard) {
  using enum arith::CmpIPredicate;
  auto test = guard.getArg().getDefiningOp<arith::CmpIOp>();
  if (!test || !llvm::is_contained({eq, sle}, test.getPredicate()) ||
      !termsOf.contains(test.getLhs()) || !termsOf.contains(test.getRhs()))
    return constraints.reject(
        {current, " may only compare sizes, constants and index arguments"});
  Term lhs = getIndex(test.getLhs()), rhs = getIndex(test.getRhs());
  if (test.getPredicate() == eq)
    return constraints.requireEqual(lhs, rhs);
  constraints.requireAtMost(lhs, rhs,
                            {current, " fails: " + guard.getMsg().str()});
}

//===----------------------------------------------------------------------===//
// Shapes
//===----------------------------------------------------------------------===//

void SizeAnalyzer::requireShape(ArrayRef<Term> shape, Value tensor) {
  for (auto [expected, actual] : llvm::zip_equal(shape, termsOf.lookup(tensor)))
    constraints.requireEqual(expected, actual);
}

Terms SizeAnalyzer::inferElementwise(Operation *op) {
  std::optional<Terms> shape;
  for (Value operand : op->getOperands()) {
    if (!isa<TensorType>(operand.getType()))
      continue;
    if (!shape)
      shape = termsOf.lookup(operand);
    requireShape(*shape, operand);
  }
  // Only a constant has no tensor operand.
  return shape ? *shape
               : getSizes(cast<ShapedType>(op->getResultTypes()[0]).getShape(),
                          {});
}

Terms SizeAnalyzer::inferContraction(ContractionOpInterface op) {
  llvm::SmallDenseMap<char, Term> sizeOfLetter;
  auto bind = [&](StringRef letters, Value operand) {
    for (auto [letter, size] :
         llvm::zip_equal(letters, termsOf.lookup(operand)))
      constraints.requireEqual(
          sizeOfLetter.try_emplace(letter, size).first->second, size);
  };
  ContractionAxes axes = op.getAxes();
  bind(axes.lhs, op.getLhs());
  bind(axes.rhs, op.getRhs());
  return llvm::map_to_vector(
      axes.result, [&](char letter) { return sizeOfLetter.at(letter); });
}

Terms SizeAnalyzer::inferReduction(Operation *op, ArrayRef<int64_t> axes,
                                   bool needsValue) {
  Terms shape;
  for (auto [axis, size] : llvm::enumerate(termsOf.lookup(op->getOperand(0)))) {
    if (!llvm::is_contained(axes, static_cast<int64_t>(axis)))
      shape.push_back(size);
    else if (needsValue)
      constraints.requireAtMost(
          constraints.constant(1), size,
          constraints.describe(size, {", but ", op,
                                      " has no maximum or minimum along an "
                                      "empty axis"}));
  }
  return shape;
}

Terms SizeAnalyzer::inferGroups(GroupedMatmulOp op) {
  Terms lhs = termsOf.lookup(op.getLhs()), rhs = termsOf.lookup(op.getRhs());
  constraints.requireEqual(lhs[1], rhs[rhs.size() - 2]);
  if (op.sumsEachGroup())
    rhs.front() = termsOf.lookup(op.getEnds()).front();
  requireShape(rhs[0], op.getEnds());
  constraints.requireAtMost(
      constraints.constant(1), rhs[0],
      constraints.describe(rhs[0], {", but ", current, " needs a group"}));
  if (op.sumsEachGroup())
    return {rhs[0], lhs[0], rhs[1]};
  return {lhs[0], rhs[2]};
}

Terms SizeAnalyzer::inferRanking(Value input, int64_t axis, int64_t count) {
  Terms shape = termsOf.lookup(input);
  Term size = std::exchange(shape[axis], constraints.constant(count));
  constraints.requireAtMost(
      shape[axis], size,
      constraints.describe(
          size, {", but ", current, " chooses " + std::to_string(count)}));
  return shape;
}

Terms SizeAnalyzer::inferSoftmaxMatmul(SoftmaxMatmulOp op) {
  Terms shape = termsOf.lookup(op.getScores()), ofValues = shape;
  if (op.getMask())
    requireShape(shape, op.getMask());
  ofValues.end()[-2] = shape.back();
  ofValues.back() = shape.back() = termsOf.lookup(op.getValues()).back();
  requireShape(ofValues, op.getValues());
  if (op.getOtherwise())
    requireShape(shape, op.getOtherwise());
  return shape;
}

Terms SizeAnalyzer::inferBroadcast(BroadcastOp op) {
  Terms shape =
      getSizes(dropAxes(op.getType().getShape(), op.getAxes()), op.getSizes());
  for (auto [axis, size] :
       llvm::zip_equal(op.getAxes(), termsOf.lookup(op.getInput())))
    shape.insert(shape.begin() + axis, size);
  return shape;
}

/// The size of the axis that merges `factors`. Adding or dropping static unit
/// axes leaves a size in its class.
Term SizeAnalyzer::merge(ArrayRef<Term> factors) {
  Terms proper = llvm::filter_to_vector(factors, [&](Term factor) {
    return constraints.getStaticValue(factor) != 1;
  });
  if (proper.size() == 1)
    return proper.front();
  Term whole = constraints.multiply(proper);
  constraints.requireValue(whole);
  constraints.addProduct(whole, proper);
  return whole;
}

/// A reshape to or from rank 0 has no groups of axes.
void SizeAnalyzer::requireUnits(ArrayRef<Term> shape) {
  for (Term size : shape)
    constraints.requireEqual(constraints.constant(1), size);
}

Terms SizeAnalyzer::inferCollapse(tensor::CollapseShapeOp op) {
  Terms source = termsOf.lookup(op.getSrc());
  if (op.getResultType().getRank() == 0)
    requireUnits(source);
  return llvm::map_to_vector(
      op.getReassociationIndices(), [&](ArrayRef<int64_t> group) {
        return merge(ArrayRef(source).slice(group.front(), group.size()));
      });
}

Terms SizeAnalyzer::inferExpand(tensor::ExpandShapeOp op) {
  Terms shape = getSizes(op.getStaticOutputShape(), op.getOutputShape());
  if (op.getSrcType().getRank() == 0)
    requireUnits(shape);
  for (auto [group, size] : llvm::zip_equal(op.getReassociationIndices(),
                                            termsOf.lookup(op.getSrc())))
    constraints.requireEqual(
        merge(ArrayRef(shape).slice(group.front(), group.size())), size);
  return shape;
}

void SizeAnalyzer::requireInBounds(Term offset, Term size, Term stride,
                                   Term extent) {
  using enum ExprTable::Op;
  SizeConstraints &c = constraints;
  Term zero = c.constant(0), one = c.constant(1);
  Term last =
      c.compute(Add, offset, c.compute(Mul, c.compute(Sub, size, one), stride));
  c.requireValue(last);

  // No positions are out of bounds, wherever they start: multiply by 0 or 1.
  Term hasAny = c.compute(Min, size, one);
  Term begin = c.compute(Mul, c.compute(Min, offset, last), hasAny);
  Term end = c.compute(Add, c.compute(Max, offset, last), one);
  std::string verb = isa<tensor::InsertSliceOp>(current) ? " writes" : " reads";
  SizeConstraints::Message message =
      c.describe(extent, {", but ", current, verb + " from position ", offset,
                          " to ", last});
  c.requireAtMost(zero, begin, message);
  c.requireAtMost(c.compute(Mul, end, hasAny), extent, message);
}

Terms SizeAnalyzer::inferWindow(OffsetSizeAndStrideOpInterface op,
                                Value whole) {
  Terms shape;
  for (auto [extent, offset, size, stride] :
       llvm::zip_equal(termsOf.lookup(whole), op.getMixedOffsets(),
                       op.getMixedSizes(), op.getMixedStrides())) {
    Term first = getIndex(offset);
    shape.push_back(getSize(size));
    requireInBounds(first, shape.back(), getIndex(stride), extent);
  }
  return shape;
}

Terms SizeAnalyzer::inferSlice(tensor::ExtractSliceOp op) {
  Terms window = inferWindow(op, op.getSource());
  llvm::SmallBitVector kept = op.getDroppedDims().flip();
  return llvm::map_to_vector(kept.set_bits(),
                             [&](unsigned axis) { return window[axis]; });
}

Terms SizeAnalyzer::inferInsertion(tensor::InsertSliceOp op) {
  using enum ExprTable::Op;
  SizeConstraints &c = constraints;
  Terms window = inferWindow(op, op.getDest());
  requireShape(window, op.getSource());
  for (auto [size, given] : llvm::zip_equal(window, op.getMixedStrides())) {
    Term stride = getIndex(given);
    if (c.getStaticValue(stride).value_or(0) != 0)
      continue;
    Term sign =
        c.compute(Max, c.compute(Min, stride, c.constant(1)), c.constant(-1));
    c.requireAtMost(
        c.compute(Sub, c.compute(Min, size, c.constant(2)), c.constant(1)),
        c.compute(Mul, sign, sign),
        {current, " has the stride 0, so its elements overlap"});
  }
  return termsOf.lookup(op.getDest());
}

Terms SizeAnalyzer::inferSlices(Value whole, ArrayRef<int64_t> axes,
                                ValueRange indices) {
  SizeConstraints &c = constraints;
  Terms sizes = termsOf.lookup(whole), shape = termsOf.lookup(indices.front());
  Term hasAny = c.constant(1);
  for (Term size : shape)
    hasAny = c.compute(Arithmetic::Min, hasAny, size);
  for (auto [axis, tensor] : llvm::zip_equal(axes, indices)) {
    requireShape(shape, tensor);
    c.requireAtMost(hasAny, sizes[axis],
                    c.describe(sizes[axis], {", so no index of ", current,
                                             " can be in range"}));
  }
  return getSlicesShape<Term>(sizes, axes, shape);
}

Terms SizeAnalyzer::inferScatter(ScatterOp op) {
  requireShape(inferSlices(op.getDest(), op.getAxes(), op.getIndices()),
               op.getUpdates());
  return termsOf.lookup(op.getDest());
}

Terms SizeAnalyzer::infer(Operation *op) {
  return TypeSwitch<Operation *, Terms>(op)
      .Case([&](ContractionOpInterface op) { return inferContraction(op); })
      .Case([&](ReduceOp op) {
        return inferReduction(op, op.getAxes(), isExtremum(op.getKind()));
      })
      .Case([&](ArgReduceOp op) {
        return inferReduction(op, op.getAxis(), /*needsValue=*/true);
      })
      .Case<AnyOp, AllOp>([&](auto op) {
        return inferReduction(op, op.getAxes(), /*needsValue=*/false);
      })
      .Case([&](GroupedMatmulOp op) { return inferGroups(op); })
      .Case<TopKOp, ArgTopKOp>([&](auto op) {
        return inferRanking(op.getInput(), op.getAxis(),
                            op.getType().getDimSize(op.getAxis()));
      })
      .Case([&](SoftmaxMatmulOp op) { return inferSoftmaxMatmul(op); })
      .Case([&](TransposeOp op) {
        Terms input = termsOf.lookup(op.getInput());
        return llvm::map_to_vector(op.getPermutation(),
                                   [&](int64_t axis) { return input[axis]; });
      })
      .Case([&](BroadcastOp op) { return inferBroadcast(op); })
      .Case([&](UnpackOp op) {
        Terms shape = termsOf.lookup(op.getInput());
        shape.push_back(constraints.constant(op.getNumFields()));
        return shape;
      })
      .Case([&](tensor::CastOp op) { return termsOf.lookup(op.getSource()); })
      .Case([&](tensor::CollapseShapeOp op) { return inferCollapse(op); })
      .Case([&](tensor::ExpandShapeOp op) { return inferExpand(op); })
      .Case([&](tensor::ExtractSliceOp op) { return inferSlice(op); })
      .Case([&](tensor::InsertSliceOp op) { return inferInsertion(op); })
      .Case([&](GatherOp op) {
        return inferSlices(op.getInput(), op.getAxes(), op.getIndices());
      })
      .Case([&](ScatterOp op) { return inferScatter(op); })
      .Case([&](IotaOp op) {
        return getSizes(op.getType().getShape(), op.getSizes());
      })
      .Case([&](tensor::SplatOp op) {
        return getSizes(op.getType().getShape(), op.getDynamicSizes());
      })
      .Default([&](Operation *op) { return inferElementwise(op); });
}

/// Empty axes count as 1, because the strides of the others must still fit.
void SizeAnalyzer::requireAddressable(ArrayRef<Term> shape,
                                      SizeConstraints::Piece owner) {
  Term one = constraints.constant(1);
  Term count = constraints.multiply(llvm::map_to_vector(shape, [&](Term size) {
    return constraints.compute(Arithmetic::Max, size, one);
  }));
  constraints.requireAtMost(count, constraints.constant(maxElements),
                            {std::move(owner), " has more than 2^59 elements"});
}

void SizeAnalyzer::visitTensorOp(Operation *op) {
  Value result = op->getResult(0);
  Terms shape = infer(op);
  for (auto [size, written] :
       llvm::zip_equal(shape, cast<ShapedType>(result.getType()).getShape()))
    if (ShapedType::isStatic(written) &&
        constraints.getStaticValue(size) != written)
      constraints.requireEqual(constraints.constant(written), size);
  if (!isElementwise(op))
    requireAddressable(shape, op);
  termsOf[result] = shape;
}

//===----------------------------------------------------------------------===//
// The function
//===----------------------------------------------------------------------===//

static Signature::Parameter getParameter(Type type, StringRef name = "") {
  return {.isTensor = isa<TensorType>(type),
          .type = getElementType(getElementTypeOrSelf(type))
                      .value_or(ElementType::Index),
          .name = name.str()};
}

void SizeAnalyzer::visitArgument(BlockArgument argument) {
  unsigned input = argument.getArgNumber();
  auto name = dyn_cast<NameLoc>(argument.getLoc());
  signature.inputs.push_back(
      getParameter(argument.getType(), name ? name.getName().strref() : ""));
  signature.inputs.back().isSettled =
      bool(function.getArgAttr(input, settledAttrName));

  if (argument.getType().isIndex())
    termsOf[argument] = {constraints.addIndexInput(input)};
  if (auto type = dyn_cast<RankedTensorType>(argument.getType())) {
    Terms &shape = termsOf[argument];
    for (unsigned axis = 0; axis < type.getRank(); ++axis)
      shape.push_back(constraints.addInputAxis(input, type, axis));
    requireAddressable(shape, signature.describeInput(input));
  }
}

/// Every class is part of the cache key, so a mere step in computing an index
/// gets none.
void SizeAnalyzer::assignIds(SizeIds &ids) {
  auto isStep = [&](Operation *user) {
    return user->getNumResults() == 1 && user->getResultTypes()[0].isIndex() &&
           termsOf.contains(user->getResult(0));
  };
  for (const auto &[value, terms] : termsOf)
    if (!value.getType().isIndex() || !llvm::all_of(value.getUsers(), isStep))
      ids[value] = llvm::map_to_vector(
          terms, [&](Term term) { return constraints.getId(term); });
  constraints.finish();
}

FailureOr<Signature> SizeAnalyzer::run(SizeIds &ids) {
  for (BlockArgument argument : function.getArguments())
    visitArgument(argument);
  for (Operation &op : function.front().without_terminator()) {
    if (constraints.hasFailed())
      break;
    constraints.enter(current = &op);
    if (auto guard = dyn_cast<cf::AssertOp>(op))
      visitGuard(guard);
    else if (isa<TensorType>(op.getResult(0).getType()))
      visitTensorOp(&op);
    else if (op.getResult(0).getType().isIndex())
      visitIndexOp(&op);
  }
  constraints.enter(current = function.front().getTerminator());
  for (auto [index, result] : llvm::enumerate(current->getOperands()))
    if (Value replaced = getReplacedArgument(function, index);
        replaced && !constraints.hasFailed())
      requireShape(termsOf.lookup(result), replaced);
  if (constraints.hasFailed())
    return failure();

  assignIds(ids);
  for (auto [input, argument] :
       llvm::zip_equal(signature.inputs, function.getArguments()))
    if (input.isTensor)
      input.sizes = ids.at(argument);
  for (auto contraction : function.getOps<ContractionOpInterface>())
    if (ArrayRef sizes = ids.at(contraction->getResult(0)); sizes.size() >= 2)
      signature.matrices.push_back(
          {sizes.end()[-2], sizes.back(), ids.at(contraction.getLhs()).back(),
           sizes.size() > 2 ? std::optional(sizes.front()) : std::nullopt});
  for (auto [index, result] : llvm::enumerate(current->getOperands())) {
    signature.results.push_back(getParameter(result.getType()));
    signature.results.back().sizes = ids.at(result);
    if (BlockArgument replaced = getReplacedArgument(function, index))
      signature.results.back().inPlace = replaced.getArgNumber();
  }
  return std::move(signature);
}

FailureOr<Signature> tenon::analyzeSizes(func::FuncOp function, SizeIds *ids) {
  SizeIds unwanted;
  return SizeAnalyzer(function).run(ids ? *ids : unwanted);
}

BlockArgument tenon::getReplacedArgument(func::FuncOp function,
                                         unsigned result) {
  auto number =
      function.getResultAttrOfType<IntegerAttr>(result, inPlaceAttrName);
  if (!number || number.getValue().uge(function.getNumArguments()))
    return {};
  return function.getArgument(number.getValue().getZExtValue());
}

void tenon::nameArguments(func::FuncOp function, llvm::SourceMgr &source) {
  unsigned file = source.getMainFileID();
  const llvm::MemoryBuffer &buffer = *source.getMemoryBuffer(file);
  for (BlockArgument argument : function.getArguments()) {
    auto place = dyn_cast<FileLineColLoc>(argument.getLoc());
    if (!place || place.getFilename() != buffer.getBufferIdentifier())
      continue;
    const char *start =
        source.FindLocForLineAndColumn(file, place.getLine(), place.getColumn())
            .getPointer();
    StringRef text =
        start ? StringRef(start, buffer.getBufferEnd() - start) : "";
    if (!text.starts_with('%'))
      continue;
    StringRef name = text.take_until(
        [](char letter) { return letter == ':' || llvm::isSpace(letter); });
    argument.setLoc(
        NameLoc::get(StringAttr::get(function.getContext(), name), place));
  }
}
