//===- KernelCopy.cpp - A kernel apart from its program -------------------===//

#include "Generators/KernelCopy.h"

#include "llvm/ADT/SmallVectorExtras.h"

using namespace mlir;
using namespace tenon;

KernelCopy::KernelCopy(KernelOp original) {
  ImplicitLocOpBuilder builder(original.getLoc(), original.getContext());
  function =
      func::FuncOp::create(builder, "kernel_alone",
                           builder.getFunctionType(original.getOperandTypes(),
                                                   original.getResultTypes()));
  function.get()->setDiscardableAttrs(
      original->getParentOp()->getDiscardableAttrDictionary());
  builder.setInsertionPointToEnd(function->addEntryBlock());
  kernel = cast<KernelOp>(builder.clone(*original));
  kernel->setOperands(function->getArguments());
  func::ReturnOp::create(builder, kernel.getResults());
}

KernelCopy::KernelCopy(KernelOp original, function_ref<Symbol(Symbol)> change)
    : KernelCopy(original) {
  auto changeSize = [&](const Size &size) {
    Size changed = size.getFactor();
    for (Symbol symbol : size.getSymbols())
      changed = changed * change(symbol);
    return changed;
  };
  MLIRContext *context = kernel.getContext();
  SmallVector<Attribute> layouts;
  for (auto layout : kernel.getLayouts().getAsRange<LayoutAttr>())
    layouts.push_back(LayoutAttr::get(
        context, llvm::map_to_vector(layout.getSizes(), changeSize),
        llvm::map_to_vector(layout.getStrides(), changeSize),
        layout.getAlignment()));

  kernel.setLayoutsAttr(ArrayAttr::get(context, layouts));
  for (SizeOp size : kernel.getBody().getOps<SizeOp>())
    size.setValueAttr(
        SizeAttr::get(context, changeSize(size.getValue().getValue())));
}
