//===- Prelude.cpp - Reductions that every block repeats ------------------===//

#include "Fusion/Prelude.h"

#include "Fusion/Shapes.h"

using namespace mlir;
using namespace tenon;

static AxisSet toSet(ArrayRef<AxisId> axes) {
  AxisSet set;
  for (AxisId axis : axes)
    set.set(axis);
  return set;
}

/// Whether a walk over `axes` comes to each element of a result once.
static bool fills(const Fusion &fusion, const Access &access,
                  const AxisSet &axes) {
  auto result = cast<OpResult>(access.tensor);
  LayoutAttr layout = cast<KernelOp>(result.getOwner())
                          .getResultLayout(result.getResultNumber());
  return fusion.space.listDigits(access.offset).empty() &&
         fusion.space.getAxes(access.offset) == axes &&
         fusion.getFootprint(access) ==
             product(layout.getSizes()) * access.getElementBytes();
}

bool tenon::extractPrelude(Fusion &fusion) {
  // A thread that unrolls a reduction repeats it for less than a barrier.
  constexpr int64_t shortReduction = 8;
  if (fusion.stages.size() < 2 ||
      fusion.getReducedSize().max() <= shortReduction)
    return false;
  const IndexSpace &space = fusion.space;
  AxisSet parallel = toSet(space.getParallelAxes()),
          reduced = toSet(space.getReducedAxes());
  DenseMap<NodeId, const Reduction *> early;
  for (const Stage &stage : ArrayRef(fusion.stages).drop_back())
    for (const Reduction &reduction : stage.reductions) {
      // Only the generators of products keep a contraction's order.
      if (reduction.isOrdered && reduction.isContraction())
        return false;
      early[reduction.total] = &reduction;
    }

  // The totals of a prelude depend only on the axes that their inputs do.
  SmallVector<AxisSet, 0> axes;
  AxisSet rows;
  for (auto [id, node] : llvm::enumerate(fusion.nodes)) {
    const Reduction *reduction = early.lookup(id);
    AxisSet own = node.kind == Node::Kind::Total && !reduction
                      ? parallel
                      : space.getAxes(node.access.offset);
    for (NodeId operand : reduction ? reduction->inputs : node.operands)
      own |= axes[operand];
    if (reduction)
      rows |= own &= parallel;
    axes.push_back(own);
  }

  auto sharesAFactor = [&](const Reduction &reduction) {
    return reduction.isContraction() &&
           llvm::any_of(reduction.inputs, [&](NodeId factor) {
             return (axes[factor] & rows).none() &&
                    (axes[factor] & parallel).any();
           });
  };
  // Whoever finishes an output may be in another launch than the prelude.
  auto fits = [&](const Store &store) {
    bool isAside = store.per == Per::Prelude;
    return (isAside ? fills(fusion, store.access, rows | reduced)
                    : store.per == Per::Output) &&
           llvm::all_of(fusion.getNeeded(store.value), [&](NodeId id) {
             return fusion.nodes[id].kind != Node::Kind::Total ||
                    early.contains(id) == isAside;
           });
  };
  Axes rowAxes = llvm::filter_to_vector(
      space.getParallelAxes(), [&](AxisId axis) { return rows[axis]; });
  if (space.getSize(rowAxes).max() > maxPreludeRows ||
      !llvm::all_of(fusion.stages.back().reductions, sharesAFactor) ||
      !llvm::all_of(fusion.stores, fits))
    return false;

  for (auto [node, own] : llvm::zip_equal(fusion.nodes, axes))
    node.axes = own;
  Stage products = fusion.stages.pop_back_val();
  fusion.prelude = {std::exchange(fusion.stages, {products}), rowAxes};
  return true;
}
