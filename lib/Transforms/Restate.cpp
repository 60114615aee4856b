//===- Restate.cpp - Upstream's ops in terms of fewer ---------------------===//
//
//   concat, pad                  insert_slice into a splat
//   a rank-reducing insertion    one of a broadcast
//   reshape                      collapse_shape, then expand_shape
//   tensor.bitcast               arith.bitcast
//
// The new ops have only `?` sizes, and a cast ends them. So the analysis of
// sizes does all the arithmetic and the checking, static or not.
//
//===----------------------------------------------------------------------===//

#include "Restate.h"

#include "Rewriting.h"
#include "tenon/Transforms/DescribeOp.h"

#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/SmallBitVector.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace tenon;
using Indices = SmallVector<Value>;

namespace {
class Restater : public ImplicitLocOpBuilder {
public:
  explicit Restater(Operation *op) : ImplicitLocOpBuilder(locateAs(op), op) {}

  Value restate(tensor::ConcatOp op);
  Value restate(tensor::PadOp op);
  Value restate(tensor::InsertSliceOp op);
  Value restate(tensor::ReshapeOp op);
  Value restate(tensor::BitcastOp op) {
    Type element = getElementTypeOrSelf(op.getType());
    return arith::BitcastOp::create(
        *this, getTensorType(op.getSource()).clone(element), op.getSource());
  }

private:
  Value getIndex(OpFoldResult index);
  Value add(Value lhs, Value rhs) {
    return arith::AddIOp::create(*this, lhs, rhs);
  }
  Indices measure(Value tensor);
  Value forgetSizes(Value tensor);
  Value fill(Value element, const Indices &sizes);
  Value place(Value source, Value dest, const Indices &offsets,
              const Indices &sizes);
  bool readShape(Value shape, Indices &sizes);
};
} // namespace

static RankedTensorType getDynamicType(size_t rank, Type element) {
  return RankedTensorType::get(SmallVector<int64_t>(rank, ShapedType::kDynamic),
                               element);
}

Value Restater::getIndex(OpFoldResult index) {
  if (auto value = dyn_cast<Value>(index))
    return value;
  return arith::ConstantIndexOp::create(
      *this, cast<IntegerAttr>(cast<Attribute>(index)).getInt());
}

Indices Restater::measure(Value tensor) {
  return llvm::map_to_vector(
      llvm::seq(getTensorType(tensor).getRank()), [&](int64_t axis) -> Value {
        return tensor::DimOp::create(*this, tensor, axis);
      });
}

Value Restater::forgetSizes(Value tensor) {
  RankedTensorType type = getTensorType(tensor);
  return castTo(*this, getLoc(), tensor,
                getDynamicType(type.getRank(), type.getElementType()));
}

Value Restater::fill(Value element, const Indices &sizes) {
  return tensor::SplatOp::create(
      *this, element, getDynamicType(sizes.size(), element.getType()), sizes);
}

Value Restater::place(Value source, Value dest, const Indices &offsets,
                      const Indices &sizes) {
  SmallVector<OpFoldResult> strides(sizes.size(), getIndexAttr(1));
  return tensor::InsertSliceOp::create(
      *this, forgetSizes(source), dest,
      llvm::to_vector_of<OpFoldResult>(offsets),
      llvm::to_vector_of<OpFoldResult>(sizes), strides);
}

Value Restater::restate(tensor::ConcatOp op) {
  size_t axis = op.getDim();
  Indices sizes = measure(op.getInputs().front());
  Indices lengths = {sizes[axis]}, ends = lengths;
  for (Value piece : op.getInputs().drop_front()) {
    lengths.push_back(tensor::DimOp::create(*this, piece, op.getDim()));
    ends.push_back(add(ends.back(), lengths.back()));
  }

  sizes[axis] = ends.back();
  Type element = op.getResultType().getElementType();
  Value whole =
      fill(arith::ConstantOp::create(*this, getZeroAttr(element)), sizes);
  Indices offsets(sizes.size(), getIndex(getIndexAttr(0)));
  for (auto [piece, length, end] : llvm::zip(op.getInputs(), lengths, ends)) {
    sizes[axis] = length;
    whole = place(piece, whole, offsets, sizes);
    offsets[axis] = end;
  }
  return whole;
}

Value Restater::restate(tensor::PadOp op) {
  Block &body = op.getRegion().front();
  if (!llvm::all_of(body.getArguments(), std::mem_fn(&Value::use_empty))) {
    op.emitError("unsupported padding: its value depends on the position");
    return {};
  }
  while (!llvm::hasSingleElement(body))
    body.front().moveBefore(op);

  Indices inner = measure(op.getSource()), offsets, outer;
  for (auto [low, size, high] :
       llvm::zip(op.getMixedLowPad(), inner, op.getMixedHighPad())) {
    offsets.push_back(getIndex(low));
    Value end = add(offsets.back(), size);
    outer.push_back(add(end, getIndex(high)));
  }
  return place(op.getSource(), fill(body.front().getOperand(0), outer), offsets,
               inner);
}

Value Restater::restate(tensor::InsertSliceOp op) {
  auto kept =
      llvm::to_vector_of<int64_t>(op.getDroppedDims().flip().set_bits());
  Value source =
      BroadcastOp::create(*this, op.getType().clone(op.getStaticSizes()),
                          op.getSource(), kept, ValueRange());
  return tensor::InsertSliceOp::create(*this, source, op.getDest(),
                                       op.getMixedOffsets(), op.getMixedSizes(),
                                       op.getMixedStrides());
}

/// Looks through the casts that make a size fit its tensor.
static Value skipCasts(Value value) {
  while (isa_and_present<arith::IndexCastOp, arith::ExtSIOp, tensor::CastOp>(
      value.getDefiningOp()))
    value = value.getDefiningOp()->getOperand(0);
  return value;
}

/// Appends the elements of `shape`, if none of them is data.
bool Restater::readShape(Value shape, Indices &sizes) {
  auto append = [&](const APInt &size) {
    sizes.push_back(getIndex(getIndexAttr(size.getSExtValue())));
  };
  SmallVector<Value> pending = {shape};
  size_t rank = getTensorType(shape).getDimSize(0);
  // A cast may hide a long tensor, and concats may share their pieces.
  constexpr int maxSteps = 1000;
  for (int step = 0; !pending.empty(); ++step) {
    Value part = skipCasts(pending.pop_back_val());
    auto type = dyn_cast<ShapedType>(part.getType());
    if (step == maxSteps || (type && type.hasStaticShape() &&
                             std::cmp_greater(type.getNumElements(), rank)))
      return false;
    Operation *op = part.getDefiningOp();
    auto splat = dyn_cast_if_present<tensor::SplatOp>(op);
    if (DenseIntElementsAttr all; matchPattern(part, m_Constant(&all)))
      llvm::for_each(all, append);
    else if (APInt one; matchPattern(part, m_ConstantInt(&one)))
      append(one);
    else if (part.getType().isIndex())
      sizes.push_back(part);
    else if (isa_and_present<tensor::FromElementsOp, tensor::ConcatOp>(op))
      llvm::append_range(pending, llvm::reverse(op->getOperands()));
    else if (splat && splat.getType().hasStaticShape())
      pending.append(splat.getType().getNumElements(), splat.getInput());
    else
      return false;
  }
  return sizes.size() == rank;
}

Value Restater::restate(tensor::ReshapeOp op) {
  Indices sizes;
  if (!readShape(op.getShape(), sizes)) {
    op.emitError("unsupported shape: it must be a constant, or be made of "
                 "sizes by tensor.from_elements");
    return {};
  }
  auto getGroup = [](int64_t rank) {
    return SmallVector<ReassociationIndices>{
        llvm::to_vector<2>(llvm::seq(rank))};
  };
  Value flat = op.getSource();
  RankedTensorType type = getTensorType(flat);
  if (type.getRank() == 0)
    flat = BroadcastOp::create(*this, type.clone({1}), flat,
                               ArrayRef<int64_t>(), ValueRange());
  else if (type.getRank() > 1)
    flat =
        tensor::CollapseShapeOp::create(*this, flat, getGroup(type.getRank()));
  if (sizes.empty())
    return dropUnitAxis(*this, getLoc(), forgetSizes(flat), 0);
  return tensor::ExpandShapeOp::create(
      *this, getDynamicType(sizes.size(), type.getElementType()),
      forgetSizes(flat), getGroup(std::ssize(sizes)),
      llvm::to_vector_of<OpFoldResult>(sizes));
}

/// Erases `op`, and what only it needed.
static void eraseWithProducers(Operation *op) {
  for (llvm::SetVector<Operation *> dead(&op, &op + 1); !dead.empty();) {
    Operation *next = dead.pop_back_val();
    SmallVector<Value> operands = next->getOperands();
    next->erase();
    for (Value operand : operands)
      if (Operation *producer = operand.getDefiningOp();
          producer && isOpTriviallyDead(producer))
        dead.insert(producer);
  }
}

static bool needsRestating(Operation *op) {
  if (auto insertion = dyn_cast<tensor::InsertSliceOp>(op);
      insertion
          ? insertion.getSourceType().getRank() == insertion.getType().getRank()
          : !isa<tensor::ConcatOp, tensor::PadOp, tensor::ReshapeOp,
                 tensor::BitcastOp>(op))
    return false;
  auto admits =
      isa<tensor::ReshapeOp>(op) ? isViewableTensorType : isSupportedTensorType;
  return admits(op->getOperand(0).getType()) &&
         admits(op->getResult(0).getType());
}

/// Backwards, so that a reshape sees the concat that makes its shape.
LogicalResult tenon::restateOps(Block &body) {
  for (Operation *next = &body.back(); next->getPrevNode();) {
    Operation *op = next->getPrevNode();
    if (!needsRestating(op)) {
      next = op;
      continue;
    }
    Restater b(op);
    Value value =
        TypeSwitch<Operation *, Value>(op)
            .Case<tensor::ConcatOp, tensor::PadOp, tensor::InsertSliceOp,
                  tensor::ReshapeOp, tensor::BitcastOp>(
                [&](auto op) { return b.restate(op); });
    if (!value)
      return failure();
    Value result = op->getResult(0);
    result.replaceAllUsesWith(castTo(b, b.getLoc(), value, result.getType()));
    eraseWithProducers(op);
  }
  return success();
}
