//===- Indices.cpp - Formats that are written with indices ----------------===//

#include "Indices.h"

#include "../Rewriting.h"
#include "Bits.h"
#include "Extensions.h"
#include "Selection.h"
#include "tenon/Transforms/Remarks.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;

namespace tenon::unpack {

/// The indices of `op`, if they are a constant list for one axis.
static SmallVector<int64_t> listIndices(GatherOp op) {
  Value indices = op.getIndices().front();
  if (op.getAxes().size() != 1 || getTensorType(indices).getRank() != 1)
    return {};
  return evaluateAlong(indices, 0);
}

/// Whether a few views and ops lead back from `tensor` to a shift or `unpack`.
static bool comesFromFields(Value tensor) {
  constexpr int maxSteps = 24;
  Operation *op = tensor.getDefiningOp();
  for (int step = 0; op && step < maxSteps; ++step) {
    if (isa<UnpackOp, arith::ShRSIOp, arith::ShRUIOp>(op))
      return true;
    if (!isView(op) && !isElementwise(op))
      break;
    op = op->getOperand(0).getDefiningOp();
  }
  return false;
}

/// gather(fields, [0, 4, 1, 5, 2, 6, 3, 7])  ->  a transposition of 2x4
static LogicalResult reorderByViews(GatherOp op, PatternRewriter &rewriter) {
  if (!comesFromFields(op.getInput()))
    return failure();
  int64_t axis = op.getAxes().front();
  int64_t size = op.getInput().getType().getDimSize(axis);
  SmallVector<int64_t> indices = listIndices(op);
  if (indices.empty() || *llvm::min_element(indices) < 0 ||
      *llvm::max_element(indices) >= size)
    return rewriter.notifyMatchFailure(op, "has no constant order");
  std::optional<Selection> order = Selection::find(indices);
  if (!order)
    return rewriter.notifyMatchFailure(op, "no views give that order");
  noteRewrite(op, rewriteName, "gather of fields in a constant order -> views");
  ImplicitLocOpBuilder b(op.getLoc(), rewriter);
  Value views = order->apply(b, op.getInput(), axis);
  rewriter.replaceOp(op, castTo(b, op.getLoc(), views, op.getType()));
  return success();
}

/// The op that makes the words of `shift`, before they are extended, if at all.
static Operation *findWords(Operation *shift) {
  Operation *op = shift->getOperand(0).getDefiningOp();
  if (isa_and_present<arith::ExtSIOp, arith::ExtUIOp>(op))
    return op->getOperand(0).getDefiningOp();
  return op;
}

/// gather(w, k / 8) >> s  ->  collapse(broadcast(w)) >> s
template <typename Shift>
static LogicalResult repeatByViews(Shift shift, PatternRewriter &rewriter) {
  auto op = dyn_cast_if_present<GatherOp>(findWords(shift));
  if (!op)
    return failure();
  int64_t axis = op.getAxes().front();
  SmallVector<int64_t> shape(op.getInput().getType().getShape());
  SmallVector<int64_t> indices = listIndices(op);
  int64_t count = llvm::count(indices, 0);
  auto isRepeated = [&](int64_t k) { return indices[k] == k / count; };
  if (count < 2 || shape[axis] != std::ssize(indices) / count ||
      indices.size() % count != 0 ||
      !llvm::all_of(llvm::seq(std::ssize(indices)), isRepeated))
    return rewriter.notifyMatchFailure(op, "does not repeat each word");

  noteRewrite(op, rewriteName, "gather that repeats each word -> views");
  ImplicitLocOpBuilder b(op.getLoc(), rewriter);
  b.setInsertionPoint(op);
  shape.insert(shape.begin() + axis + 1, count);
  auto axes = dropAxes(llvm::to_vector(llvm::seq(std::ssize(shape))), axis + 1);
  Value words = mergeAxes(b, broadcast(b, op.getInput(), axes, shape), axis, 2);
  rewriter.replaceOp(op, castTo(b, op.getLoc(), words, op.getType()));
  return success();
}

/// For each index along `axis` of what `merge` merges, the one element that
/// `merged`, of its result's shape, has there. Empty if there are several.
static SmallVector<int64_t> listBySlot(tensor::CollapseShapeOp merge,
                                       int64_t axis, Value merged) {
  ArrayRef<int64_t> shape = merge.getSrcType().getShape();
  auto groups = merge.getReassociationIndices();
  auto *group = llvm::find_if(groups, [&](const ReassociationIndices &group) {
    return group.back() >= axis;
  });
  SmallVector<int64_t> all = evaluateAlong(merged, group - groups.begin());
  ArrayRef<int64_t> inner = shape.slice(axis + 1, group->back() - axis);
  if (all.empty() || ShapedType::isDynamicShape(inner))
    return {};
  int64_t step = computeProduct(inner);
  auto isOfItsSlot = [&](int64_t k) {
    return all[k] == all[k / step % shape[axis] * step];
  };
  if (!llvm::all_of(llvm::seq(std::ssize(all)), isOfItsSlot))
    return {};
  return llvm::map_to_vector(llvm::seq(shape[axis]),
                             [&](int64_t slot) { return all[slot * step]; });
}

/// collapse(broadcast(w)) >> k % 8 * 4  ->  collapse(broadcast(w) >> [0, 4...])
template <typename Shift>
static LogicalResult shiftBeforeMerging(Shift shift,
                                        PatternRewriter &rewriter) {
  auto merge = dyn_cast_if_present<tensor::CollapseShapeOp>(findWords(shift));
  auto spread =
      merge ? merge.getSrc().template getDefiningOp<BroadcastOp>() : nullptr;
  if (!spread || isUniform(shift))
    return failure();
  ArrayRef<int64_t> shape = spread.getType().getShape();
  for (int64_t axis : dropAxes(llvm::to_vector(llvm::seq(std::ssize(shape))),
                               spread.getAxes())) {
    SmallVector<int64_t> distances;
    if (shape[axis] >= 2 && shape[axis] <= maxFields)
      distances = listBySlot(merge, axis, shift.getRhs());
    if (distances.empty())
      continue;

    ImplicitLocOpBuilder b(shift.getLoc(), rewriter);
    RankedTensorType type = getTensorType(shift);
    Value words = extend(b, spread, type.getElementType(),
                         isa<arith::ExtSIOp>(shift.getLhs().getDefiningOp()));
    auto bits = llvm::map_to_vector(distances, [&](int64_t distance) {
      return APInt(type.getElementTypeBitWidth(), distance, /*isSigned=*/true);
    });
    Value table = arith::ConstantOp::create(
        b, DenseElementsAttr::get(type.clone(shape[axis]), bits));
    SmallVector<Value> sizes;
    for (int64_t other : llvm::seq(std::ssize(shape)))
      if (ShapedType::isDynamic(shape[other]))
        sizes.push_back(createSize(b, b.getLoc(), Axis{spread, other}));
    Value shifted =
        Shift::create(b, words, broadcast(b, table, axis, shape, sizes));
    rewriter.replaceOp(shift, repeatViews(b, merge.getOperation(), shifted));
    return success();
  }
  return rewriter.notifyMatchFailure(shift, "shifts a word's copies unevenly");
}

template <typename... Shifts>
static void addForShifts(RewritePatternSet &patterns) {
  (patterns.add(repeatByViews<Shifts>).add(shiftBeforeMerging<Shifts>), ...);
}

void populateExposeSlots(RewritePatternSet &patterns) {
  patterns.add(reorderByViews);
  addForShifts<arith::ShLIOp, arith::ShRSIOp, arith::ShRUIOp>(patterns);
}

} // namespace tenon::unpack
