//===- Bodies.cpp - Structured ops with plain bodies ----------------------===//

#include "../Rewriting.h"
#include "Normalize.h"
#include "Refusals.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Affine/Utils.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::arith;
using namespace tenon;

static void replace(Operation *op, ValueRange values) {
  op->replaceAllUsesWith(values);
  op->erase();
}

//===----------------------------------------------------------------------===//
// Ops that are short for others
//===----------------------------------------------------------------------===//

/// `Combine` joins the results of the op's map.
template <typename Combine, typename Op>
static void expandAffine(Op op) {
  ImplicitLocOpBuilder builder(op.getLoc(), op);
  auto values = affine::expandAffineMap(builder, op.getLoc(), op.getAffineMap(),
                                        op.getOperands());
  if (!values || values->empty())
    return;
  Value result = values->front();
  for (Value next : llvm::drop_begin(*values))
    result = Combine::create(builder, result, next);
  replace(op, result);
}

static void expandSoftmax(linalg::SoftmaxOp op) {
  auto type = dyn_cast<RankedTensorType>(op.getInput().getType());
  if (!type || !isa<FloatType>(type.getElementType()) ||
      !llvm::equal(op.getResultTypes(), TypeRange(op.getOutput().getType())) ||
      op.getOutputOperandType().getElementType() != type.getElementType())
    return;
  OpBuilder builder(op);
  if (std::optional<SmallVector<Value>> result = op.decomposeOperation(builder))
    replace(op, *result);
}

/// The elements that `padding` takes away.
static int64_t countCropped(OpFoldResult padding) {
  return -std::clamp<int64_t>(getConstantIntValue(padding).value_or(0),
                              -std::numeric_limits<int64_t>::max(), 0);
}

bool tenon::crops(tensor::PadOp op) {
  return llvm::any_of(op.getMixedLowPad(), countCropped) ||
         llvm::any_of(op.getMixedHighPad(), countCropped);
}

/// pad(x, low = 2, high = -1)  ->  pad(x[:-1], low = 2, high = 0)
static void expandCrop(tensor::PadOp op) {
  if (!crops(op))
    return;
  ImplicitLocOpBuilder builder(op.getLoc(), op);
  SmallVector<OpFoldResult> low = op.getMixedLowPad(),
                            high = op.getMixedHighPad(), offsets, sizes,
                            strides(low.size(), builder.getIndexAttr(1));
  auto takeCropped = [&](OpFoldResult &padding) -> Value {
    int64_t count = countCropped(padding);
    if (count != 0)
      padding = builder.getIndexAttr(0);
    return ConstantIndexOp::create(builder, count);
  };
  for (int64_t axis : llvm::seq(std::ssize(low))) {
    Value start = takeCropped(low[axis]);
    Value size = tensor::DimOp::create(builder, op.getSource(), axis);
    Value end = SubIOp::create(builder, size, takeCropped(high[axis]));
    offsets.push_back(start);
    sizes.push_back(SubIOp::create(builder, end, start).getResult());
  }
  Value kept = tensor::ExtractSliceOp::create(builder, op.getSource(), offsets,
                                              sizes, strides);
  auto pad = tensor::PadOp::create(builder, op.getType(), kept, low, high);
  pad.getRegion().takeBody(op.getRegion());
  replace(op, pad.getResult());
}

/// extract(from_elements(x))  ->  x. StableHLO boxes each scalar of a body.
static void unbox(tensor::ExtractOp op) {
  auto box = op.getTensor().getDefiningOp<tensor::FromElementsOp>();
  if (box && op.getIndices().empty())
    replace(op, box.getElements());
}

/// torch-mlir refuses a reciprocal of 0, for which PyTorch gives infinity.
static void allowInfinity(cf::AssertOp op) {
  if (op.getMsg() == "unimplemented: tensor with zero element")
    op.erase();
}

static void expand(Operation *op) {
  TypeSwitch<Operation *>(op)
      .Case<affine::AffineApplyOp, affine::AffineMinOp>(
          [](auto op) { expandAffine<MinSIOp>(op); })
      .Case([](affine::AffineMaxOp op) { expandAffine<MaxSIOp>(op); })
      .Case([](linalg::SoftmaxOp op) { expandSoftmax(op); })
      .Case([](tensor::PadOp op) { expandCrop(op); })
      .Case([](tensor::ExtractOp op) { unbox(op); })
      .Case([](cf::AssertOp op) { allowInfinity(op); });
}

/// Moves out of `owner` what is the same in every iteration, and cannot fail.
static void hoistInvariants(Operation *owner) {
  auto isOutside = [&](Value value) {
    return !owner->isAncestor(value.getParentBlock()->getParentOp());
  };
  SmallVector<Operation *> inner;
  owner->getRegion(0).walk([&](Operation *op) { inner.push_back(op); });
  for (Operation *op : inner) {
    auto extract = dyn_cast<tensor::ExtractOp>(op);
    bool isSafe =
        isa_and_present<ArithDialect, math::MathDialect>(op->getDialect()) ||
        isa<tensor::DimOp>(op) || (extract && extract.getIndices().empty());
    if (isSafe && llvm::all_of(op->getOperands(), isOutside))
      op->moveBefore(owner);
  }
}

/// An input with the map (i) -> (4 - i), or (i) -> (i, i), is read by the body.
static LogicalResult readInBody(linalg::LinalgOp op, OpOperand &input) {
  AffineMap map = op.getMatchingIndexingMap(&input);
  auto isConstant = llvm::IsaPred<AffineConstantExpr>;
  auto moving =
      llvm::filter_to_vector(map.getResults(), std::not_fn(isConstant));
  if (!isa<TensorType>(input.get().getType()) ||
      AffineMap::get(map.getNumDims(), 0, moving, op.getContext())
          .isProjectedPermutation())
    return success();

  SmallVector<int64_t> sizes = op.getStaticLoopRanges();
  for (AffineExpr expr : moving)
    if (llvm::count_if(llvm::seq(map.getNumDims()), [&](unsigned loop) {
          return sizes[loop] != 1 && expr.isFunctionOfDim(loop);
        }) > 1)
      return refuseWindows(op);

  auto builder = ImplicitLocOpBuilder::atBlockBegin(op.getLoc(), op.getBlock());
  auto loops = llvm::map_to_vector(
      llvm::seq(map.getNumDims()), [&](unsigned loop) -> Value {
        return linalg::IndexOp::create(builder, loop);
      });
  auto indices = affine::expandAffineMap(builder, op.getLoc(), map, loops);
  if (!indices)
    return failure();
  op.getMatchingBlockArgument(&input).replaceAllUsesWith(
      tensor::ExtractOp::create(builder, input.get(), *indices));
  return success();
}

//===----------------------------------------------------------------------===//
// Branches
//===----------------------------------------------------------------------===//

/// Both branches run, and the one that is not taken reads element 0.
static void flatten(scf::IfOp op) {
  ImplicitLocOpBuilder builder(op.getLoc(), op);
  auto inlineBranch = [&](Block *branch) {
    SmallVector<Value> results(branch->back().getOperands());
    op->getBlock()->getOperations().splice(
        op->getIterator(), branch->getOperations(), branch->begin(),
        branch->back().getIterator());
    return results;
  };
  if (APInt holds;
      op.elseBlock() && matchPattern(op.getCondition(), m_ConstantInt(&holds)))
    return replace(
        op, inlineBranch(holds.isOne() ? op.thenBlock() : op.elseBlock()));

  Value zero = ConstantIndexOp::create(builder, 0);
  Value always = ConstantIntOp::create(builder, 1, 1);
  SmallVector<SmallVector<Value>, 2> results;
  for (Block *branch : {op.thenBlock(), op.elseBlock()}) {
    if (!branch)
      continue;
    auto guard = [&](OpOperand &operand, Value harmless) {
      builder.setInsertionPoint(operand.getOwner());
      Value taken = operand.get();
      if (branch != op.thenBlock())
        std::swap(taken, harmless);
      operand.set(
          SelectOp::create(builder, op.getCondition(), taken, harmless));
    };
    for (auto extract : branch->getOps<tensor::ExtractOp>())
      for (OpOperand &index : extract.getIndicesMutable())
        guard(index, zero);
    for (auto assertion : branch->getOps<cf::AssertOp>())
      guard(assertion.getArgMutable(), always);
    results.push_back(inlineBranch(branch));
  }
  builder.setInsertionPoint(op);
  for (auto [result, ifTrue, ifFalse] :
       llvm::zip_equal(op.getResults(), results.front(), results.back()))
    result.replaceAllUsesWith(
        SelectOp::create(builder, op.getCondition(), ifTrue, ifFalse));
  op.erase();
}

/// Whether `value` is a sum of sizes.
static bool isLength(Value value) {
  llvm::SetVector<Value> parts;
  parts.insert(value);
  for (size_t next = 0; next < parts.size(); ++next) {
    Operation *op = parts[next].getDefiningOp();
    if (!isa_and_present<ConstantOp, tensor::DimOp, AddIOp>(op))
      return false;
    if (isa<AddIOp>(op))
      parts.insert_range(op->getOperands());
  }
  return true;
}

/// The tests in `yield if (i < a) ... else if (i < b) ...`, for one loop `i`.
static SmallVector<CmpIOp> findSeams(linalg::GenericOp op) {
  SmallVector<CmpIOp> tests;
  std::optional<uint64_t> loop;
  for (Block *block = op.getBody();;) {
    auto branch = block->back().getOperand(0).getDefiningOp<scf::IfOp>();
    if (!branch || branch->getBlock() != block || branch.getNumResults() != 1)
      return tests;
    auto test = branch.getCondition().getDefiningOp<CmpIOp>();
    auto index = test ? test.getLhs().getDefiningOp<linalg::IndexOp>()
                      : linalg::IndexOp();
    if (!index || loop.value_or(index.getDim()) != index.getDim() ||
        !test->hasOneUse() || !isLength(test.getRhs()) ||
        op->isAncestor(test.getRhs().getDefiningOp()) ||
        !llvm::is_contained({CmpIPredicate::ult, CmpIPredicate::slt},
                            test.getPredicate()))
      return tests;
    loop = index.getDim();
    tests.push_back(test);
    block = branch.elseBlock();
  }
}

/// StableHLO concatenates by branching on an index. Each branch becomes an op
/// of its own, over its part of the loop, so that it reads slices.
static void splitAtSeams(linalg::GenericOp op) {
  if (op.getNumOperands() != 1 || op.getNumResults() != 1 ||
      !op.getIndexingMapsArray()[0].isIdentity() ||
      !op.getBody()->getArgument(0).use_empty())
    return;
  SmallVector<CmpIOp> seams = findSeams(op);
  if (seams.empty())
    return;

  ImplicitLocOpBuilder builder(op.getLoc(), op);
  uint64_t axis = seams[0].getLhs().getDefiningOp<linalg::IndexOp>().getDim();
  RankedTensorType type = getTensorType(op.getResult(0));
  SmallVector<OpFoldResult> sizes =
      tensor::getMixedSizes(builder, op.getLoc(), op.getOperand(0));
  Value length =
      getValueOrCreateConstantIndexOp(builder, op.getLoc(), sizes[axis]);
  Value start = ConstantIndexOp::create(builder, 0);
  SmallVector<Value> parts;
  for (size_t number : llvm::seq(seams.size() + 1)) {
    Value end = length;
    if (number < seams.size())
      end = MinSIOp::create(
          builder, MaxSIOp::create(builder, seams[number].getRhs(), start),
          length);
    sizes[axis] = SubIOp::create(builder, end, start).getResult();
    Value empty =
        tensor::EmptyOp::create(builder, sizes, type.getElementType());
    std::array<Value, 2> truths = {ConstantIntOp::create(builder, 0, 1),
                                   ConstantIntOp::create(builder, 1, 1)};

    IRMapping copies;
    Operation *part = builder.clone(*op, copies);
    part->setOperand(0, empty);
    part->getResult(0).setType(empty.getType());
    for (auto [other, seam] : llvm::enumerate(seams))
      copies.lookup(seam.getResult())
          .replaceAllUsesWith(truths[other == number]);
    part->walk([&](linalg::IndexOp index) {
      if (index.getDim() != axis)
        return;
      OpBuilder after(index->getNextNode());
      auto shifted = AddIOp::create(after, index.getLoc(), index, start);
      index.getResult().replaceAllUsesExcept(shifted, shifted);
    });
    parts.push_back(part->getResult(0));
    start = end;
  }
  Value whole = tensor::ConcatOp::create(builder, axis, parts);
  replace(op, castTo(builder, op.getLoc(), whole, type));
}

void tenon::eraseDeadOps(Block &block) {
  // Backwards, so that one sweep takes whole chains.
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(block)))
    if (isOpTriviallyDead(&op))
      op.erase();
}

LogicalResult tenon::normalizeBodies(func::FuncOp function) {
  function.walk(expand);
  for (Operation &op : llvm::make_early_inc_range(function.front())) {
    if (isa<linalg::LinalgOp, tensor::GenerateOp, tensor::PadOp>(op))
      hoistInvariants(&op);
    if (auto generic = dyn_cast<linalg::GenericOp>(op))
      splitAtSeams(generic);
  }
  for (Operation &op : function.front()) {
    if (!isa<linalg::LinalgOp, tensor::GenerateOp>(op))
      continue;
    op.walk(flatten);
    if (auto structured = dyn_cast<linalg::LinalgOp>(op))
      for (OpOperand *input : structured.getDpsInputOperands())
        if (failed(readInBody(structured, *input)))
          return failure();
    eraseDeadOps(op.getRegion(0).front());
  }
  return success();
}
