//===- TensorBuilder.cpp - Writes tensor ops in few words -----------------===//

#include "tenon/Transforms/TensorBuilder.h"

#include "Rewriting.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace tenon;

static SmallVector<std::optional<Size>> findSizes(Value tensor) {
  return llvm::map_to_vector(
      llvm::seq(getTensorType(tensor).getRank()),
      [&](int64_t axis) { return findSize({tensor, axis}); });
}

Shape tenon::getShape(Value tensor) {
  return llvm::map_to_vector(findSizes(tensor),
                             [](const auto &size) { return size.value(); });
}

bool tenon::hasShapes(Operation *op) {
  return llvm::all_of(llvm::concat<Value>(op->getOperands(), op->getResults()),
                      [](Value value) {
                        return !isa<RankedTensorType>(value.getType()) ||
                               !llvm::is_contained(findSizes(value),
                                                   std::nullopt);
                      });
}

RankedTensorType TensorBuilder::getTypeFor(const Shape &shape, Type element) {
  auto declared = llvm::map_to_vector(shape, [](const Size &size) {
    return size.isConstant() ? size.max() : ShapedType::kDynamic;
  });
  return RankedTensorType::get(declared, element);
}

SmallVector<Value> TensorBuilder::getDynamicSizes(const Shape &shape) {
  SmallVector<Value> sizes;
  for (const Size &size : shape)
    if (!size.isConstant())
      sizes.push_back(createSize(*this, getLoc(), size));
  return sizes;
}

Value TensorBuilder::iota(const Shape &shape, int64_t axis, Type element) {
  return IotaOp::create(*this, getTypeFor(shape, element), axis,
                        getDynamicSizes(shape));
}

Value TensorBuilder::splat(Value scalar, const Shape &shape) {
  return tensor::SplatOp::create(*this, scalar,
                                 getTypeFor(shape, scalar.getType()),
                                 getDynamicSizes(shape));
}

Value TensorBuilder::like(Value tensor, const Size &number) {
  Type element = getElementTypeOrSelf(tensor);
  if (number.isConstant())
    return createFullLike(*this, getLoc(), tensor,
                          getIntegerAttr(element, number.getFactor()));
  Value index = createSize(*this, getLoc(), number);
  return splat(arith::IndexCastOp::create(*this, element, index),
               getShape(tensor));
}

Value TensorBuilder::broadcast(Value tensor, ArrayRef<int64_t> axes,
                               const Shape &shape) {
  Shape added = shape;
  for (int64_t axis : llvm::reverse(axes))
    added.erase(added.begin() + axis);
  return BroadcastOp::create(*this,
                             getTypeFor(shape, getElementTypeOrSelf(tensor)),
                             tensor, axes, getDynamicSizes(added));
}

Value TensorBuilder::slice(Value tensor, int64_t axis, int64_t first,
                           const Size &count) {
  Shape shape = getShape(tensor);
  if (std::exchange(shape[axis], count) == count)
    return tensor;
  SmallVector<OpFoldResult> offsets(shape.size(), getIndexAttr(0));
  SmallVector<OpFoldResult> strides(shape.size(), getIndexAttr(1));
  offsets[axis] = getIndexAttr(first);
  RankedTensorType type = getTypeFor(shape, getElementTypeOrSelf(tensor));
  return tensor::ExtractSliceOp::create(
      *this, type, tensor, offsets,
      getMixedValues(type.getShape(), getDynamicSizes(shape), getContext()),
      strides);
}

Value TensorBuilder::gather(Value tensor, Value indices) {
  const int64_t axes[] = {0};
  RankedTensorType type = getTensorType(tensor);
  return GatherOp::create(
      *this,
      type.clone(getSlicesShape<int64_t>(type.getShape(), axes,
                                         getTensorType(indices).getShape())),
      tensor, ArrayRef(axes), ValueRange(indices));
}

Value TensorBuilder::reduce(ReductionKind kind, Value tensor, int64_t axis) {
  RankedTensorType type = getTensorType(tensor);
  return ReduceOp::create(*this, type.clone(dropAxes(type.getShape(), axis)),
                          kind, tensor, ArrayRef(axis));
}

Value TensorBuilder::sumWhere(Value mask, Value terms) {
  return reduce(ReductionKind::Add, select(mask, terms, 0), 1);
}

Value TensorBuilder::convert(Value tensor, Type element) {
  return convertElements(*this, getLoc(), tensor, element);
}
