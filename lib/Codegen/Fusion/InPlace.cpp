//===- InPlace.cpp - Results that a kernel can store over inputs ----------===//

#include "Fusion/InPlace.h"

#include "Fusion/Fusion.h"

#include "llvm/ADT/ScopeExit.h"

using namespace mlir;
using namespace tenon;

/// Equal strides of two tensors may be different symbols. If all are dense,
/// equal offsets mean equal indices.
static std::optional<Fusion> analyzeAsIfDense(KernelOp kernel) {
  ArrayAttr layouts = kernel.getLayouts();
  llvm::scope_exit restore([&] { kernel.setLayoutsAttr(layouts); });
  SmallVector<Attribute> dense;
  for (auto layout : layouts.getAsRange<LayoutAttr>())
    dense.push_back(LayoutAttr::get(kernel.getContext(), layout.getSizes(),
                                    denseStrides(layout.getSizes()),
                                    layout.getAlignment()));
  kernel.setLayoutsAttr(ArrayAttr::get(kernel.getContext(), dense));
  return llvm::expectedToOptional(Fusion::tryAnalyze(kernel));
}

/// The inputs of the function that `result` could overwrite.
static SmallVector<unsigned> findReplaceableInputs(OpResult result,
                                                   const Fusion &fusion) {
  auto kernel = cast<KernelOp>(result.getOwner());
  if (fusion.parts > 1 || kernel.getOverwritten(result.getResultNumber()))
    return {};
  const Store &store = *llvm::find_if(fusion.stores, [&](const Store &each) {
    return each.access.tensor == result;
  });
  if (store.per == Per::Prelude)
    return {};

  SmallVector<NodeId> roots = fusion.prelude.getInputs();
  // All the threads of a row read these, but just one stores the row's output.
  if (store.per == Per::Output && fusion.getReducedSize() != 1) {
    roots.append(fusion.getReducedNodes());
    roots.append(fusion.getStoredNodes(Per::Element));
  }
  // A thread past an edge checks an index that it does not own.
  for (auto [id, node] : llvm::enumerate(fusion.nodes))
    if (node.kind == Node::Kind::Checked)
      roots.push_back(id);
  SmallVector<NodeId> shared = fusion.getLoads(roots);

  SmallVector<unsigned> inputs, readElsewhere;
  for (auto [id, node] : llvm::enumerate(fusion.nodes)) {
    auto inner = dyn_cast<BlockArgument>(node.value);
    if (node.kind != Node::Kind::Load || !inner)
      continue;
    auto input =
        dyn_cast<BlockArgument>(kernel.getInputs()[inner.getArgNumber()]);
    if (!input)
      continue;
    bool isOwn = node.access.offset == store.access.offset &&
                 !llvm::is_contained(shared, id);
    (isOwn ? inputs : readElsewhere).push_back(input.getArgNumber());
  }
  llvm::erase_if(inputs, [&](unsigned input) {
    return llvm::is_contained(readElsewhere, input);
  });
  return inputs;
}

bool tenon::canStoreOver(OpResult result, Value argument) {
  auto input = dyn_cast<BlockArgument>(argument);
  std::optional<Fusion> fusion =
      analyzeAsIfDense(cast<KernelOp>(result.getOwner()));
  return input && fusion &&
         llvm::is_contained(findReplaceableInputs(result, *fusion),
                            input.getArgNumber());
}

std::vector<InPlace> tenon::findInPlacePairs(func::FuncOp function) {
  std::vector<InPlace> pairs;
  DenseMap<Operation *, std::optional<Fusion>> fusions;
  for (OpOperand &use : function.front().getTerminator()->getOpOperands()) {
    auto kernel = use.get().getDefiningOp<KernelOp>();
    if (!kernel)
      continue;
    auto [entry, isNew] = fusions.try_emplace(kernel);
    std::optional<Fusion> &fusion = entry->second;
    if (isNew)
      fusion = analyzeAsIfDense(kernel);
    if (!fusion)
      continue;
    for (unsigned input :
         findReplaceableInputs(cast<OpResult>(use.get()), *fusion))
      pairs.push_back({use.getOperandNumber(), input});
  }
  return pairs;
}
