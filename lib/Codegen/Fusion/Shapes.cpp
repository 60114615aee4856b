//===- Shapes.cpp - The sizes of the values of specialised IR -------------===//

#include "Fusion/Shapes.h"

using namespace mlir;
using namespace tenon;

LayoutAttr tenon::getDenseLayout(MLIRContext *context, const Shape &shape) {
  constexpr int64_t workspaceAlignment = 16;
  return LayoutAttr::get(context, shape, denseStrides(shape),
                         workspaceAlignment);
}

Shape Shapes::getReducedSizes(Operation *reduction) const {
  Shape source = of(reduction->getOperand(0));
  return llvm::map_to_vector(getReducedAxes(reduction),
                             [&](int64_t axis) { return source[axis]; });
}

std::optional<Shape> Shapes::findResultShape(Operation *op) const {
  auto type = dyn_cast<RankedTensorType>(op->getResultTypes().front());
  bool isOfDialect =
      isElementwise(op) || isView(op) || isReduction(op) || isIndexing(op) ||
      isa<PutOp, UnpackOp, arith::ConstantOp, tensor::SplatOp, tensor::EmptyOp>(
          op);
  auto isKnown = [&](Value operand) {
    return !operand.getType().isIndex() || evaluate(operand);
  };
  if (!type || !isOfDialect || !llvm::all_of(op->getOperands(), isKnown))
    return std::nullopt;

  Shape shape;
  for (int64_t axis : llvm::seq(type.getRank())) {
    std::optional<Size> size = findSize({op->getResult(0), axis}, shapes);
    if (!size)
      return std::nullopt;
    shape.push_back(*size);
  }
  return shape;
}

FailureOr<Shapes> Shapes::infer(Block &block, ArrayRef<LayoutAttr> arguments) {
  Shapes known;
  for (auto [argument, layout] : llvm::zip(block.getArguments(), arguments))
    if (layout)
      known.shapes[argument] = layout.getSizes();

  for (Operation &op : block) {
    if (!llvm::any_of(op.getResultTypes(), llvm::IsaPred<TensorType>))
      continue;
    std::optional<Shape> shape = known.findResultShape(&op);
    if (!shape)
      return op.emitOpError("has sizes that do not follow from the launch; "
                            "run --tenon-prepare and --tenon-specialize first");
    known.shapes[op.getResult(0)] = std::move(*shape);
  }
  return known;
}
