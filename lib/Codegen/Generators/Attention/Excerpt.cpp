//===- Excerpt.cpp - One attention apart from its program -----------------===//

#include "Generators/Attention/Excerpt.h"

#include "Fusion/Shapes.h"

#include "mlir/IR/IRMapping.h"
#include "llvm/ADT/SetVector.h"

using namespace mlir;
using namespace tenon;

/// That of an input, or else of a buffer in the workspace.
static DictionaryAttr describeLayout(Value value) {
  Builder builder(value.getContext());
  auto type = dyn_cast<RankedTensorType>(value.getType());
  if (!type)
    return builder.getDictionaryAttr({});
  LayoutAttr layout = findLayout(value);
  if (!layout) {
    Shape shape;
    for (int64_t axis : llvm::seq(type.getRank()))
      shape.push_back(findSize({value, axis}).value_or(0));
    layout = getDenseLayout(value.getContext(), shape);
  }
  return builder.getDictionaryAttr(
      builder.getNamedAttr(LayoutAttr::key, layout));
}

attention::Excerpt::Excerpt(SoftmaxMatmulOp op, Operation *first) {
  llvm::SetVector<Value> reached;
  reached.insert(op);
  SmallVector<Operation *> ops;
  SmallVector<Value> inputs;
  for (size_t next = 0; next < reached.size(); ++next) {
    Operation *source = reached[next].getDefiningOp();
    if (!source || (isReduction(source) && source->isBeforeInBlock(first))) {
      inputs.push_back(reached[next]);
    } else {
      ops.push_back(source);
      reached.insert_range(source->getOperands());
    }
  }
  llvm::sort(ops,
             [](Operation *a, Operation *b) { return a->isBeforeInBlock(b); });

  ImplicitLocOpBuilder builder(op.getLoc(), op.getContext());
  function = func::FuncOp::create(
      builder, "excerpt",
      builder.getFunctionType(ValueRange(inputs).getTypes(), op.getType()));
  function.get()->setDiscardableAttrs(
      op->getParentOp()->getDiscardableAttrDictionary());
  function->setAllArgAttrs(llvm::map_to_vector(inputs, describeLayout));
  function->setResultAttrs(0, describeLayout(op));
  builder.setInsertionPointToEnd(function->addEntryBlock());
  IRMapping mapping;
  mapping.map(inputs, function->getArguments());
  for (Operation *each : ops)
    builder.clone(*each, mapping);
  copy = cast<SoftmaxMatmulOp>(mapping.lookup(op.getOperation()));
  func::ReturnOp::create(builder, copy.getResult());
}
