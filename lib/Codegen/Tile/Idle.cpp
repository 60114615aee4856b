//===- Idle.cpp - Matrices of a batch that no result needs ----------------===//

#include "Tile/Idle.h"

using namespace mlir;
using namespace tenon;

/// The condition of the selects that all totals pass through first.
static std::optional<NodeId> findCondition(const Fusion &fusion) {
  auto isTotal = [&](NodeId id) {
    return fusion.nodes[id].kind == Node::Kind::Total;
  };
  if (fusion.prelude ||
      llvm::any_of(fusion.getStoredNodes(Per::Output), isTotal))
    return std::nullopt;
  std::optional<NodeId> condition;
  for (const Node &node : fusion.nodes) {
    if (llvm::none_of(node.operands, isTotal))
      continue;
    if (node.kind != Node::Kind::Compute ||
        !node.value.getDefiningOp<arith::SelectOp>() ||
        isTotal(node.operands[2]) ||
        node.operands[0] != condition.value_or(node.operands[0]))
      return std::nullopt;
    condition = node.operands[0];
  }
  return condition;
}

Value tenon::isBusy(Evaluator &values, const Product &product,
                    const Point &batch) {
  const Fusion &fusion = values.getFusion();
  std::optional<NodeId> condition = findCondition(fusion);
  if (!condition)
    return {};
  AxisSet others = fusion.nodes[*condition].axes;
  for (AxisId axis : product.batch)
    others.reset(axis);
  return others.none() ? values.at(*condition, batch) : Value();
}
