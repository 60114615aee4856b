//===- Fusion.cpp - A kernel as scalar ops over one index space -----------===//

#include "Fusion/Fusion.h"

#include "tenon/Plan/ElementType.h"

#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/BitVector.h"

using namespace mlir;
using namespace tenon;

int tenon::getByteSize(Type type) {
  return countBytes(static_cast<int>(type.getIntOrFloatBitWidth()));
}

Type Access::getElementType() const { return getElementTypeOrSelf(tensor); }

SmallVector<NodeId> Stage::getInputs() const {
  SmallVector<NodeId> inputs;
  for (const Reduction &reduction : reductions)
    llvm::append_range(inputs, reduction.inputs);
  return inputs;
}

static SmallVector<NodeId> getAllInputs(ArrayRef<Stage> stages) {
  SmallVector<NodeId> inputs;
  for (const Stage &stage : stages)
    llvm::append_range(inputs, stage.getInputs());
  return inputs;
}

SmallVector<Type> Stage::getPartialTypes() const {
  SmallVector<Type> types;
  for (const Reduction &reduction : reductions)
    llvm::append_range(types, reduction.types);
  return types;
}

int Stage::countPartialBytes() const {
  return llvm::sum_of(llvm::map_range(getPartialTypes(), getByteSize), 0);
}

int Stage::countPartialWords() const {
  int words = 0;
  for (Type type : getPartialTypes())
    words += getByteSize(type) > 4 ? 2 : 1;
  return words;
}

bool Stage::isOrdered() const {
  return llvm::any_of(reductions, std::mem_fn(&Reduction::isOrdered));
}

bool Fusion::isOrdered() const {
  return llvm::any_of(stages, std::mem_fn(&Stage::isOrdered));
}

bool Stage::isVote() const {
  SmallVector<Type> types = getPartialTypes();
  return types.size() == 1 && types.front().isInteger(1) &&
         reductions.front().kind != ReductionKind::Xor;
}

SmallVector<NodeId> Prelude::getInputs() const { return getAllInputs(stages); }

SmallVector<NodeId> Fusion::getNeeded(ArrayRef<NodeId> roots) const {
  llvm::BitVector needed(nodes.size());
  for (NodeId root : roots)
    needed.set(root);
  for (int id = needed.find_last(); id >= 0; id = needed.find_prev(id))
    for (NodeId operand : nodes[id].operands)
      needed.set(operand);
  return llvm::to_vector(needed.set_bits());
}

SmallVector<NodeId> Fusion::getLoads(ArrayRef<NodeId> roots) const {
  return llvm::filter_to_vector(getNeeded(roots), [&](NodeId id) {
    return nodes[id].kind == Node::Kind::Load;
  });
}

SmallVector<NodeId> Fusion::getStoredNodes(Per per) const {
  SmallVector<NodeId> stored;
  for (const Store &store : stores)
    if (store.per == per) {
      stored.push_back(store.value);
      stored.append(store.operands);
    }
  return stored;
}

SmallVector<NodeId> Fusion::getReducedNodes() const {
  return getAllInputs(stages);
}

SmallVector<const Reduction *> Fusion::getReductions() const {
  SmallVector<const Reduction *> reductions;
  for (const Stage &stage : stages)
    llvm::append_range(reductions, llvm::make_pointer_range(stage.reductions));
  return reductions;
}

SmallVector<const Access *> Fusion::getAccesses() const {
  SmallVector<const Access *> accesses;
  for (const Node &node : nodes)
    if (node.kind == Node::Kind::Load)
      accesses.push_back(&node.access);
  for (const Store &store : stores)
    accesses.push_back(&store.access);
  return accesses;
}

Size Fusion::getFootprint(const Access &access) const {
  return space.countValues(access.offset) * access.getElementBytes();
}
