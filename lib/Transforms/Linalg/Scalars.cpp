//===- Scalars.cpp - The scalars that a function's own ops take -----------===//
//
// Sizes become index arithmetic. Scalars that are data stay in tensors:
//
//   splat(extract(%t) + 1)                 ->  broadcast(%t + 1)
//   extract_slice %x[extract(%t)] [3] [1]  ->  gather %x at %t + iota
//
//===----------------------------------------------------------------------===//

#include "Scalars.h"

#include "../Rewriting.h"
#include "Refusals.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace tenon;

namespace {
class ScalarImporter {
public:
  ScalarImporter(Operation *op, ImportState &state)
      : op(op), state(state), sizes(state.sizes), nest({op}, state) {}

  LogicalResult run();

private:
  LogicalResult restateIndices();
  LogicalResult restateShape(tensor::ReshapeOp reshape);
  void importElements(tensor::FromElementsOp wrapped);
  void importPad(tensor::PadOp pad);
  void importSlice(tensor::ExtractSliceOp slice);
  void importUpdate(tensor::InsertSliceOp update);
  Lifted listPositions(OffsetSizeAndStrideOpInterface slice, int64_t axis,
                       unsigned loop);

  bool isBoxed(Value scalar) const { return state.boxes.contains(scalar); }
  bool isData(OpFoldResult index) {
    return !sizes.isKnownAtLaunch(sizes.of(index));
  }
  Value spread(Value scalar, ArrayRef<unsigned> loops) {
    return nest.arrange({state.boxes.lookup_or(scalar, scalar)}, loops);
  }
  /// A loop for each axis of `tensor`.
  Loops addLoops(Value tensor) {
    return llvm::map_to_vector(
        llvm::seq(getTensorType(tensor).getRank()),
        [&](int64_t axis) { return nest.addLoop(sizes.of({tensor, axis})); });
  }
  void replace(Value tensor) {
    Value result = op->getResult(0);
    result.replaceAllUsesWith(
        castTo(nest, op->getLoc(), tensor, result.getType()));
  }

  Operation *op;
  ImportState &state;
  SizeArithmetic &sizes;
  LoopNest nest;
};
} // namespace

//===----------------------------------------------------------------------===//
// Sizes
//===----------------------------------------------------------------------===//

/// Only a slice's offsets may be data.
LogicalResult ScalarImporter::restateIndices() {
  unsigned firstSize = 0;
  if (isa<tensor::ExtractSliceOp, tensor::InsertSliceOp>(op)) {
    OperandRange offsets =
        cast<OffsetSizeAndStrideOpInterface>(op).getOffsets();
    firstSize = (isa<tensor::InsertSliceOp>(op) ? 2 : 1) + offsets.size();
  }
  for (OpOperand &operand : op->getOpOperands()) {
    Value index = operand.get();
    if (!index.getType().isIndex())
      continue;
    if (!isData(index))
      operand.set(sizes.materialize(sizes.of(index)));
    else if (operand.getOperandNumber() < firstSize)
      continue;
    else if (isBoxed(index))
      return refuseData(op, "a size");
    else
      return refuse(op) << "a size must be computed from constants, tensor.dim "
                           "and 'index' arguments";
  }
  return success();
}

LogicalResult ScalarImporter::restateShape(tensor::ReshapeOp reshape) {
  SmallVector<Value> shape;
  for (Formula size : sizes.findElements(reshape.getShape()))
    if (sizes.isKnownAtLaunch(size))
      shape.push_back(sizes.materialize(size));
  if (std::ssize(shape) != getTensorType(reshape).getRank())
    return refuseData(op, "the shape");
  if (!shape.empty())
    reshape.getShapeMutable().assign(
        tensor::FromElementsOp::create(nest, shape));
  return success();
}

//===----------------------------------------------------------------------===//
// Elements
//===----------------------------------------------------------------------===//

void ScalarImporter::importElements(tensor::FromElementsOp wrapped) {
  OperandRange elements = wrapped.getElements();
  if (elements.size() == 1)
    return replace(spread(elements[0], addLoops(wrapped)));
  if (elements.empty())
    return replace(createZerosLike(nest, op->getLoc(), wrapped));
  auto parts = llvm::map_to_vector(elements, [&](Value element) {
    return spread(element, nest.addUnitLoop());
  });
  Value list = tensor::ConcatOp::create(nest, 0, parts);
  RankedTensorType type = wrapped.getType();
  if (type.getRank() > 1)
    list = tensor::ExpandShapeOp::create(
        nest, type, list,
        ArrayRef<ReassociationIndices>(
            llvm::to_vector<2>(llvm::seq(type.getRank()))));
  replace(list);
}

void ScalarImporter::importPad(tensor::PadOp pad) {
  Value filler = pad.getBody()->back().getOperand(0);
  if (!isBoxed(filler))
    return;
  Value padding = spread(filler, addLoops(pad));
  auto extents = tensor::getMixedSizes(nest, op->getLoc(), pad.getSource());
  SmallVector<OpFoldResult> strides(extents.size(), nest.getIndexAttr(1));
  replace(tensor::InsertSliceOp::create(
      nest, pad.getSource(), padding, pad.getMixedLowPad(), extents, strides));
}

//===----------------------------------------------------------------------===//
// Offsets that are data
//===----------------------------------------------------------------------===//

/// offset + stride * `loop`, for that axis of `slice`.
Lifted ScalarImporter::listPositions(OffsetSizeAndStrideOpInterface slice,
                                     int64_t axis, unsigned loop) {
  auto repeat = [&](OpFoldResult index) {
    return spread(getValueOrCreateConstantIndexOp(nest, op->getLoc(), index),
                  loop);
  };
  OpFoldResult offset = slice.getMixedOffsets()[axis],
               stride = slice.getMixedStrides()[axis];
  Value positions = nest.count(loop).value;
  if (!isOneInteger(stride))
    positions = arith::MulIOp::create(nest, positions, repeat(stride));
  if (!isZeroInteger(offset))
    positions = arith::AddIOp::create(nest, positions, repeat(offset));
  return {positions, {loop}};
}

void ScalarImporter::importSlice(tensor::ExtractSliceOp slice) {
  SmallVector<OpFoldResult> offsets = slice.getMixedOffsets(),
                            counts = slice.getMixedSizes(),
                            strides = slice.getMixedStrides();
  Value source = slice.getSource();
  for (int64_t axis : llvm::seq(std::ssize(offsets))) {
    if (!isData(offsets[axis]))
      continue;
    unsigned loop = nest.addLoop(sizes.of(counts[axis]));
    SmallVector<int64_t> shape(getTensorType(source).getShape());
    shape[axis] = nest.getShape(loop).front();
    source = GatherOp::create(nest, getTensorType(source).clone(shape), source,
                              ArrayRef(axis),
                              listPositions(slice, axis, loop).value);
    offsets[axis] = sizes.materialize(sizes.constant(0));
    strides[axis] = nest.getIndexAttr(1);
  }
  if (source != slice.getSource())
    replace(tensor::ExtractSliceOp::create(nest, slice.getType(), source,
                                           offsets, counts, strides));
}

void ScalarImporter::importUpdate(tensor::InsertSliceOp update) {
  if (llvm::none_of(update.getOffsets(), [&](Value x) { return isData(x); }))
    return;
  Loops loops, kept;
  SmallVector<int64_t> partial;
  for (auto [axis, offset, count, stride] :
       llvm::enumerate(update.getMixedOffsets(), update.getMixedSizes(),
                       update.getMixedStrides())) {
    Axis whole = {update.getDest(), static_cast<int64_t>(axis)};
    loops.push_back(nest.addLoop(sizes.of(count)));
    if (!update.getDroppedDims()[axis])
      kept.push_back(loops.back());
    if (!isZeroInteger(offset) || !isOneInteger(stride) ||
        sizes.of(count) != sizes.of(whole))
      partial.push_back(whole.index);
  }

  // The indices' axes lie side by side, so they cover those between too.
  auto axes =
      llvm::to_vector(llvm::seq_inclusive(partial.front(), partial.back()));
  ArrayRef<unsigned> grid = ArrayRef(loops).slice(axes.front(), axes.size());
  auto indices = llvm::map_to_vector(axes, [&](int64_t axis) {
    return nest.arrange(listPositions(update, axis, loops[axis]), grid);
  });
  Value source =
      castTo(nest, op->getLoc(), update.getSource(),
             nest.getTensorOf(kept, update.getType().getElementType()));
  replace(ScatterOp::create(nest, update.getType(),
                            nest.arrange({source, kept}, loops),
                            update.getDest(), axes, indices));
}

LogicalResult ScalarImporter::run() {
  Value result = op->getResult(0);
  auto takesBox = [&] {
    return llvm::any_of(op->getOperands(), [&](Value x) { return isBoxed(x); });
  };
  if (isa<tensor::DimOp, tensor::GenerateOp>(op))
    return restateIndices();
  if (!isa<ShapedType>(result.getType())) {
    if (!isa<tensor::ExtractOp>(op) && !(isScalarArithmetic(op) && takesBox()))
      return success();
    std::optional<Lifted> box = nest.lift(result);
    if (box)
      state.boxes[result] = box->value;
    return success(box.has_value());
  }
  if (!isSupportedTensorType(result.getType()))
    return success();

  if (failed(restateIndices()))
    return failure();
  if (auto reshape = dyn_cast<tensor::ReshapeOp>(op))
    if (failed(restateShape(reshape)))
      return failure();
  // Measured in order, a long chain of these needs no deep recursion.
  if (isa<tensor::ConcatOp, tensor::PadOp, tensor::ReshapeOp>(op))
    addLoops(result);

  TypeSwitch<Operation *>(op)
      .Case([&](tensor::EmptyOp) {
        // Its elements may be anything.
        Type element = getTensorType(result).getElementType();
        replace(tensor::SplatOp::create(
            nest, arith::ConstantOp::create(nest, nest.getZeroAttr(element)),
            result.getType(), op->getOperands()));
      })
      .Case([&](tensor::SplatOp splat) {
        if (takesBox())
          replace(spread(splat.getInput(), addLoops(result)));
      })
      .Case([&](tensor::FromElementsOp wrapped) { importElements(wrapped); })
      .Case([&](tensor::PadOp pad) { importPad(pad); })
      .Case([&](tensor::ExtractSliceOp slice) { importSlice(slice); })
      .Case([&](tensor::InsertSliceOp update) { importUpdate(update); });
  return success();
}

LogicalResult tenon::importScalars(Operation *op, ImportState &state) {
  return op->getNumResults() == 1 ? ScalarImporter(op, state).run() : success();
}
