//===- Rewriting.cpp - What the rewrites share ----------------------------===//

#include "Rewriting.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace tenon;

//===----------------------------------------------------------------------===//
// Contractions
//===----------------------------------------------------------------------===//

static bool isStatic(Axis axis) {
  return ShapedType::isStatic(axis.getDeclaredSize());
}

SmallVector<Axis> tenon::findResultAxes(ContractionOpInterface op) {
  return llvm::map_to_vector(op.getAxes().result, [&](char letter) {
    SmallVector<Axis> axes = findAxes(op, letter);
    const Axis *best = llvm::find_if(axes, isStatic);
    return best != axes.end() ? *best : axes.front();
  });
}

bool tenon::isUnit(ContractionOpInterface op, char letter) {
  return llvm::any_of(findAxes(op, letter),
                      [](Axis axis) { return axis.getDeclaredSize() == 1; });
}

/// Groups `rank` axes so that only `axis` shares its group, with a neighbour.
static SmallVector<ReassociationIndices> absorbAxis(int64_t rank,
                                                    int64_t axis) {
  SmallVector<ReassociationIndices> groups(rank - 1);
  if (rank > 1)
    for (int64_t i : llvm::seq(rank))
      groups[i < axis || i == 0 ? i : i - 1].push_back(i);
  return groups;
}

Value tenon::dropUnitAxis(OpBuilder &builder, Location loc, Value tensor,
                          int64_t axis) {
  SmallVector<int64_t> shape(getTensorType(tensor).getShape());
  shape[axis] = 1;
  RankedTensorType type = getTensorType(tensor).clone(shape);
  return tensor::CollapseShapeOp::create(builder, loc,
                                         castTo(builder, loc, tensor, type),
                                         absorbAxis(type.getRank(), axis));
}

Value tenon::dropUnitAxis(OpBuilder &builder, Location loc, Value operand,
                          StringRef letters, char letter) {
  if (!letters.contains(letter))
    return operand;
  return dropUnitAxis(builder, loc, operand,
                      static_cast<int64_t>(letters.find(letter)));
}

void tenon::replaceWithoutAxis(PatternRewriter &rewriter,
                               ContractionOpInterface op, char letter,
                               StringRef name) {
  Location loc = op.getLoc();
  ContractionAxes axes = op.getAxes();
  Value lhs = dropUnitAxis(rewriter, loc, op.getLhs(), axes.lhs, letter);
  Value rhs = dropUnitAxis(rewriter, loc, op.getRhs(), axes.rhs, letter);

  SmallVector<Axis> resultAxes = findResultAxes(op);
  auto unit = static_cast<int64_t>(axes.result.find(letter));
  RankedTensorType type = getTensorType(op->getResult(0));
  Type smaller = type.clone(dropAxes(getDeclaredShape(resultAxes), unit));
  Value product =
      rewriter.create(loc, rewriter.getStringAttr(name), {lhs, rhs}, smaller)
          ->getResult(0);

  Value result = expandTo(rewriter, loc, product,
                          absorbAxis(type.getRank(), unit), resultAxes);
  rewriter.replaceOp(op, castTo(rewriter, loc, result, type));
}

//===----------------------------------------------------------------------===//
// Tensors
//===----------------------------------------------------------------------===//

RankedTensorType tenon::getTensorType(Value tensor) {
  return cast<RankedTensorType>(tensor.getType());
}

SmallVector<int64_t> tenon::getDeclaredShape(ArrayRef<Axis> axes) {
  return llvm::map_to_vector(axes,
                             [](Axis axis) { return axis.getDeclaredSize(); });
}

Value tenon::castTo(OpBuilder &builder, Location loc, Value tensor, Type type) {
  if (tensor.getType() == type)
    return tensor;
  return tensor::CastOp::create(builder, loc, type, tensor);
}

Value tenon::expandTo(OpBuilder &builder, Location loc, Value tensor,
                      ArrayRef<ReassociationIndices> groups,
                      ArrayRef<Axis> axes) {
  SmallVector<Value> sizes;
  for (Axis axis : axes)
    if (!isStatic(axis))
      sizes.push_back(createSize(builder, loc, axis));
  SmallVector<int64_t> shape = getDeclaredShape(axes);
  return tensor::ExpandShapeOp::create(
      builder, loc, getTensorType(tensor).clone(shape), tensor,
      getReassociationIndicesAttribute(builder, groups), sizes, shape);
}

Value tenon::repeatViews(OpBuilder &builder, ArrayRef<Operation *> steps,
                         Value tensor) {
  Type element = getTensorType(tensor).getElementType();
  for (Operation *step :
       llvm::make_filter_range(llvm::reverse(steps), isView)) {
    Operation *view = builder.clone(*step);
    view->setOperand(0, tensor);
    tensor = view->getResult(0);
    tensor.setType(getTensorType(tensor).clone(element));
  }
  return tensor;
}

Value tenon::convertElements(OpBuilder &builder, Location loc, Value tensor,
                             Type element) {
  auto from = cast<ShapedType>(tensor.getType());
  Type to = from.clone(element);
  if (from == to)
    return tensor;
  bool widens = from.getElementTypeBitWidth() < element.getIntOrFloatBitWidth();
  if (!element.isInteger() && widens)
    return arith::ExtFOp::create(builder, loc, to, tensor);
  if (!element.isInteger())
    return arith::TruncFOp::create(builder, loc, to, tensor);
  if (!widens)
    return arith::TruncIOp::create(builder, loc, to, tensor);
  if (from.getElementType().isInteger(1))
    return arith::ExtUIOp::create(builder, loc, to, tensor);
  return arith::ExtSIOp::create(builder, loc, to, tensor);
}

Value tenon::createFullLike(OpBuilder &builder, Location loc, Value tensor,
                            TypedAttr element) {
  RankedTensorType type = getTensorType(tensor);
  if (type.hasStaticShape())
    return arith::ConstantOp::create(builder, loc,
                                     DenseElementsAttr::get(type, element));

  SmallVector<Value> sizes;
  for (int64_t axis : llvm::seq(type.getRank()))
    if (type.isDynamicDim(axis))
      sizes.push_back(createSize(builder, loc, {tensor, axis}));
  Value scalar = arith::ConstantOp::create(builder, loc, element);
  return tensor::SplatOp::create(builder, loc, scalar, type, sizes);
}

Value tenon::createZerosLike(OpBuilder &builder, Location loc, Value tensor) {
  Type element = getTensorType(tensor).getElementType();
  return createFullLike(builder, loc, tensor, builder.getZeroAttr(element));
}
