//===- Scores.cpp - The product behind a softmax --------------------------===//

#include "tenon/Transforms/Scores.h"

#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace tenon;

/// The one axis of `group` that may be longer than 1, or else its last.
static std::optional<int64_t> findLongAxis(RankedTensorType type,
                                           ArrayRef<int64_t> group) {
  SmallVector<int64_t> found = llvm::filter_to_vector(
      group, [&](int64_t axis) { return type.getDimSize(axis) != 1; });
  if (found.size() > 1)
    return std::nullopt;
  return found.empty() ? group.back() : found.front();
}

std::optional<int64_t> tenon::findSourceAxis(Operation *view, int64_t axis) {
  using Found = std::optional<int64_t>;
  return TypeSwitch<Operation *, Found>(view)
      .Case([&](tensor::CastOp) { return axis; })
      .Case([&](TransposeOp op) { return op.getPermutation()[axis]; })
      .Case([&](tensor::CollapseShapeOp op) {
        return findLongAxis(op.getSrcType(),
                            op.getReassociationIndices()[axis]);
      })
      .Case([&](tensor::ExpandShapeOp op) -> Found {
        for (auto [source, group] :
             llvm::enumerate(op.getReassociationIndices()))
          if (findLongAxis(op.getResultType(), group) == axis)
            return source;
        return std::nullopt;
      })
      .Default(std::nullopt);
}

std::optional<ScorePath> ScorePath::find(Value scores, Value values) {
  // A bias may be any long computation.
  constexpr size_t maxSteps = 256;
  struct Step {
    Value value;
    int64_t axis;
    OpOperand *use = nullptr;
    size_t previous = 0;
  };
  SmallVector<Step> steps = {
      {scores, cast<ShapedType>(scores.getType()).getRank() - 1}};
  auto isLikeValues = [&](Value factor) {
    return getElementTypeOrSelf(factor) == getElementTypeOrSelf(values);
  };

  for (size_t at = 0; at < std::min(steps.size(), maxSteps); ++at) {
    Operation *op = steps[at].value.getDefiningOp();
    int64_t axis = steps[at].axis;
    if (!op)
      continue;
    if (auto product = dyn_cast<ContractionOpInterface>(op)) {
      char letter = product.getAxes().result[axis];
      if (letter == 'b' || !llvm::all_of(op->getOperands(), isLikeValues))
        continue;
      ScorePath path{product, product.getAxes().rhs.contains(letter)};
      for (; at != 0; at = steps[at].previous)
        path.uses.push_back(steps[at].use);
      return path;
    }
    if (std::optional<int64_t> source = findSourceAxis(op, axis))
      steps.push_back({op->getOperand(0), *source, &op->getOpOperand(0), at});
    else if (isElementwise(op))
      for (OpOperand &use : op->getOpOperands())
        if (isa<FloatType>(getElementTypeOrSelf(use.get())))
          steps.push_back({use.get(), axis, &use, at});
  }
  return std::nullopt;
}
