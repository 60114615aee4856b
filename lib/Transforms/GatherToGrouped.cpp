//===- GatherToGrouped.cpp - Rows that chose one matrix share it ----------===//
//
//   batch_matmul(x: Sx1xK, gather(w, ids))
//     ->  gather(grouped_matmul(gather(x, order), w, ends), places)
//
// A product reads gathered matrices in place as it is, but once for each row.
// The order is a stable sort of the ids. It compares all pairs, which is two
// short launches at the sizes where rows are products of their own.
//
//===----------------------------------------------------------------------===//

#include "Rewriting.h"
#include "tenon/Transforms/Passes.h"
#include "tenon/Transforms/Remarks.h"
#include "tenon/Transforms/Scores.h"
#include "tenon/Transforms/TensorBuilder.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/SetVector.h"

#include <cmath>

namespace tenon {
#define GEN_PASS_DEF_GATHERTOGROUPEDPASS
#include "tenon/Transforms/Passes.h.inc"
} // namespace tenon

using namespace mlir;
using namespace mlir::arith;
using namespace tenon;
using enum CmpIPredicate;

namespace {
/// How a batch of matrices is picked from fewer.
struct Choice {
  Value ids;
  Size options;
  double bytes = 0; ///< That one matrix is made of.
  /// The operand that has the matrices. The other has one row for each.
  unsigned side = 0;
};
} // namespace

/// Whether `op` makes each slice along axis 0 of that slice of its operands.
static bool keepsBatch(Operation *op) {
  if (auto transpose = dyn_cast<TransposeOp>(op))
    return transpose.getPermutation().front() == 0;
  if (auto slice = dyn_cast<tensor::ExtractSliceOp>(op);
      slice && (slice.getDroppedDims()[0] || slice.getStaticStride(0) != 1))
    return false;
  if (isView(op))
    return getTensorType(op->getOperand(0)).getRank() > 0 &&
           getShape(op->getOperand(0))[0] == getShape(op->getResult(0))[0];
  return isElementwise(op) || isa<UnpackOp>(op);
}

static bool isSameInAllOfBatch(Operation *op) {
  if (auto broadcast = dyn_cast<BroadcastOp>(op))
    return !llvm::is_contained(broadcast.getAxes(), 0);
  if (auto iota = dyn_cast<IotaOp>(op))
    return iota.getAxis() != 0;
  SplatElementsAttr splat;
  return isa<tensor::SplatOp>(op) || matchPattern(op, m_Constant(&splat));
}

/// None unless equal ids give equal `matrices`. They may be decoded after their
/// codes and scales have been gathered.
static std::optional<Choice> findChoice(Value matrices) {
  Choice choice;
  llvm::SetVector<Value> reached(&matrices, &matrices + 1);
  for (size_t next = 0; next < reached.size(); ++next) {
    Operation *op = reached[next].getDefiningOp();
    if (!isa<TensorType>(reached[next].getType()) ||
        (op && isSameInAllOfBatch(op)))
      continue;
    if (!op || !hasShapes(op))
      return std::nullopt;
    if (keepsBatch(op)) {
      reached.insert_range(op->getOperands());
      continue;
    }
    auto gather = dyn_cast<GatherOp>(op);
    if (!gather || gather.getAxes() != ArrayRef<int64_t>{0})
      return std::nullopt;
    Value ids = gather.getIndices().front();
    if (getTensorType(ids).getRank() > 1) { // A table of values.
      reached.insert(ids);
      continue;
    }
    Shape whole = getShape(gather.getInput());
    if (getTensorType(ids).getRank() == 0 ||
        (choice.ids && (ids != choice.ids || whole[0] != choice.options)))
      return std::nullopt;
    choice.ids = ids;
    choice.options = whole[0];
    choice.bytes +=
        gather.getType().getElementTypeBitWidth() / 8.0 *
        static_cast<double>(product(ArrayRef(whole).slice(1)).max());
  }
  return choice.ids ? std::optional(choice) : std::nullopt;
}

/// For ids that are uniform, and so repeat least. Under an eighth counts as 0.
static double countSavedBytes(const Choice &choice) {
  auto rows = static_cast<double>(getShape(choice.ids).front().max());
  auto options = static_cast<double>(choice.options.max());
  double repeats = rows - options * (1 - std::pow(1 - 1 / options, rows));
  return repeats >= rows / 8 ? repeats * choice.bytes : 0;
}

/// The matrix of each option, where `ids` has it at all.
static Value listOptions(TensorBuilder &b, Value matrices, Value ids,
                         const Size &options) {
  if (auto gather = matrices.getDefiningOp<GatherOp>();
      gather && getTensorType(gather.getIndices().front()).getRank() == 1)
    return gather.getInput();
  Shape table = {options, getShape(ids).front()};
  Type position = getTensorType(ids).getElementType();
  Value all = b.broadcast(ids, 1, table);
  Value isOwn = b.compare(eq, all, b.iota(table, 0, position));
  Value chooser = b.select(isOwn, b.iota(table, 1, position), 0);
  return b.gather(matrices, b.reduce(ReductionKind::Max, chooser, 1));
}

static Value group(BatchMatmulOp op, const Choice &choice) {
  TensorBuilder b(op);
  unsigned side = choice.side;
  Size count = getShape(choice.ids).front();
  Type position = b.getCountType((count * choice.options).max());
  // The gather checks them.
  Value ids = b.gather(b.iota({choice.options}, 0, position), choice.ids);

  Shape pairs = {count, count}, table = {choice.options, count};
  Value keys = b.apply<MulIOp>(ids, count);
  keys = b.apply<AddIOp>(keys, b.iota({count}, 0, position));
  Value others = b.broadcast(keys, 1, pairs);
  Value isBefore = b.compare(slt, others, b.broadcast(keys, 0, pairs));
  Value places = b.sumWhere(isBefore, b.like(others, 1));
  Value all = b.broadcast(ids, 1, table);
  Value isWithin = b.compare(sle, all, b.iota(table, 0, position));
  Value ends = b.sumWhere(isWithin, b.like(all, 1));
  others = b.broadcast(places, 1, pairs);
  Value isThere = b.compare(eq, others, b.iota(pairs, 0, position));
  Value order = b.sumWhere(isThere, b.iota(pairs, 1, position));

  Value matrices = op->getOperand(side);
  bool isTransposed = side == 0;
  while (auto transpose = matrices.getDefiningOp<TransposeOp>()) {
    isTransposed ^= transpose.getPermutation()[1] == 2;
    matrices = transpose.getInput();
  }
  matrices = listOptions(b, matrices, ids, choice.options);
  if (RankedTensorType type = getTensorType(matrices); isTransposed) {
    const int64_t swap[] = {0, 2, 1};
    matrices = TransposeOp::create(
        b, type.clone(applyPermutation(type.getShape(), swap)), matrices,
        ArrayRef(swap));
  }

  Value rows = dropUnitAxis(b, b.getLoc(), op->getOperand(1 - side), 2 - side);
  Type type = b.getTypeFor({count, getShape(matrices).back()},
                           op.getType().getElementType());
  Value product =
      GroupedMatmulOp::create(b, type, b.gather(rows, order), matrices, ends);
  return b.broadcast(b.gather(product, places), {0, side + 1}, getShape(op));
}

static std::optional<Choice> findChoice(BatchMatmulOp op) {
  if (!hasShapes(op) || product(getShape(op)) == 0)
    return std::nullopt;
  for (unsigned side : {1, 0})
    if (isUnit(op, side == 1 ? 'm' : 'n'))
      if (std::optional<Choice> choice = findChoice(op->getOperand(side))) {
        choice->side = side;
        return choice;
      }
  return std::nullopt;
}

/// The first products of attentions that must stay one kernel.
static DenseSet<Operation *> findOrderedScores(func::FuncOp function) {
  DenseSet<Operation *> products;
  for (SoftmaxMatmulOp op : function.getOps<SoftmaxMatmulOp>())
    if (std::optional<ScorePath> path = ScorePath::find(op);
        path && isBatchInvariant(op))
      products.insert(path->product);
  return products;
}

namespace {
struct GatherToGroupedPass
    : tenon::impl::GatherToGroupedPassBase<GatherToGroupedPass> {
  using Base::Base;

  void runOnOperation() override {
    func::FuncOp function = getOperation();
    bool hasChanged = false;
    {
      ExtentMemo memo;
      DenseSet<Operation *> kept = findOrderedScores(function);
      SmallVector<std::pair<BatchMatmulOp, Choice>> choices;
      // Products with the same ids share one sort.
      DenseMap<Value, double> saved;
      for (BatchMatmulOp op : function.getOps<BatchMatmulOp>())
        if (std::optional<Choice> choice = findChoice(op);
            choice && !kept.contains(op) && countSavedBytes(*choice) > 0) {
          choices.emplace_back(op, *choice);
          saved[choice->ids] += countSavedBytes(*choice);
        }
      for (auto [op, choice] : choices) {
        // To compare a pair of ids takes as long as to read a byte.
        auto rows = static_cast<double>(getShape(choice.ids).front().max());
        if (saved[choice.ids] < static_cast<double>(minBytes) + rows * rows)
          continue;
        noteRewrite(op, "gather-to-grouped",
                    "batch_matmul of gathered matrices -> grouped_matmul");
        op.replaceAllUsesWith(group(op, choice));
        hasChanged = true;
      }
    }
    if (hasChanged && failed(applyRewrites(function, {})))
      signalPassFailure();
  }
};
} // namespace
