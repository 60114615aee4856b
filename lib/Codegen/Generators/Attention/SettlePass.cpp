//===- SettlePass.cpp - Whether attention runs in one pass ----------------===//
//
// What this pass keeps, the generator must be able to run, whatever prologues
// and epilogue join it.
//
//===----------------------------------------------------------------------===//

#include "Fusion/Kernels.h"
#include "Fusion/Partition.h"
#include "Generators/Attention/Excerpt.h"
#include "Generators/Attention/Tile.h"
#include "TargetPass.h"

#include "tenon/Transforms/Passes.h"
#include "tenon/Transforms/Remarks.h"
#include "tenon/Transforms/Scores.h"
#include "tenon/Transforms/Stored.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

#include "llvm/ADT/SetVector.h"
#include "llvm/Support/FormatVariadic.h"

namespace tenon {
#define GEN_PASS_DEF_SETTLESOFTMAXPASS
#include "tenon/Codegen/Passes.h.inc"
} // namespace tenon

using namespace mlir;
using namespace tenon;

static Size getSize(Axis axis) { return findSize(axis).value_or(0); }

static Size getDepth(const ScorePath &path) {
  return getSize(findAxes(path.product, 'k').front());
}

/// Whether it sums nothing, or has no result.
static bool isEmpty(SoftmaxMatmulOp op) {
  int64_t last = op.getType().getRank() - 1;
  return getSize({op.getValues(), last}) == 0 ||
         llvm::any_of(llvm::seq(last + 1), [&](int64_t axis) {
           return getSize({op.getScores(), axis}) == 0;
         });
}

static std::optional<std::string> findObstacle(const ScorePath &path) {
  // A subgroup holds its queries in registers.
  constexpr int64_t maxDepth = 256;
  if (getDepth(path) == 0)
    return "its keys have no elements";
  if (getDepth(path).max() > maxDepth)
    return llvm::formatv("a key may have more than {0} elements", maxDepth);
  return std::nullopt;
}

/// Whether a few queries read whole vectors of keys, and a block has enough to
/// do. Nothing beats one pass then, so each layer is spared a trial.
static bool isDecoding(SoftmaxMatmulOp op, const ScorePath &path,
                       const Target &target) {
  constexpr int64_t vector = 8, manyKeys = 32, fewRows = 64, fewRowsByFma = 8;
  int64_t last = op.getType().getRank() - 1;
  auto ofScores = [&](int64_t axis) {
    return axis < 0 ? 1 : getSize({op.getScores(), axis}).max();
  };
  Type type = op.getValues().getType().getElementType();
  bool hasInstruction = attention::findInstruction(type, target) != nullptr;
  return ofScores(last - 1) <= (hasInstruction ? fewRows : fewRowsByFma) &&
         (ofScores(last) >= manyKeys ||
          ofScores(last - 2) <= target.computeUnits) &&
         getDepth(path).isMultipleOf(vector) &&
         getSize({op.getValues(), last}).isMultipleOf(vector);
}

/// Gives `op` a product and scores of its own, which no other kernel needs.
static void isolateScores(SoftmaxMatmulOp op, const ScorePath &path) {
  OpBuilder builder(op);
  Value scores = builder.clone(*path.product)->getResult(0);
  for (OpOperand *use : path.uses) {
    Operation *copy = builder.clone(*use->getOwner());
    copy->setOperand(use->getOperandNumber(), scores);
    scores = copy->getResult(0);
  }
  op.getScoresMutable().assign(scores);
}

static int64_t countElements(Value tensor) {
  Size count = 1;
  for (int64_t axis : llvm::seq(cast<ShapedType>(tensor.getType()).getRank()))
    count = count * getSize({tensor, axis});
  return count.max();
}

/// Whether a kernel that needs `tensor` would gather for it.
static bool isLookedUp(Value tensor) {
  llvm::SetVector<Value> reached(&tensor, &tensor + 1);
  for (size_t next = 0; next < std::min(reached.size(), maxKernelOps); ++next) {
    Operation *op = reached[next].getDefiningOp();
    if (isa_and_present<GatherOp>(op))
      return true;
    if (op && (isView(op) || isElementwise(op)))
      reached.insert_range(op->getOperands());
  }
  return false;
}

/// Each head would look a mask up for itself, and check each index. So a large
/// one that they share, as that of packed sequences, goes through memory.
static void storeCostlyMask(SoftmaxMatmulOp op) {
  constexpr int64_t large = 1 << 18, fewestHeads = 4;
  Value mask = op.getMask();
  if (!mask)
    return;
  for (Operation *view; (view = mask.getDefiningOp()) && isView(view);)
    mask = view->getOperand(0);
  int64_t elements = countElements(mask);
  if (elements >= large &&
      elements <= countElements(op.getMask()) / fewestHeads && isLookedUp(mask))
    store(mask);
}

static void keepOnePass(SoftmaxMatmulOp op) {
  op.getOtherwiseMutable().clear();
  isolateScores(op, ScorePath::find(op).value());
  storeCostlyMask(op);
}

static void keepPlainOps(SoftmaxMatmulOp op) {
  op.replaceAllUsesWith(op.getOtherwise());
}

static void eraseDeadOps(func::FuncOp function) {
  for (Operation &op :
       llvm::make_early_inc_range(llvm::reverse(function.front())))
    if (isOpTriviallyDead(&op))
      op.erase();
}

static bool isFasterApart(SoftmaxMatmulOp op, const ScorePath &path,
                          const Target &target) {
  auto predict = [&](void (*keep)(SoftmaxMatmulOp)) {
    attention::Excerpt excerpt(op, path.product);
    keep(excerpt.copy);
    eraseDeadOps(*excerpt.function);
    return succeeded(formKernels(*excerpt.function))
               ? mergeAndPredict(*excerpt.function, target)
               : 0;
  };
  // One pass takes no workspace for the scores, and may skip masked keys.
  constexpr double clearGain = 1.25;
  return predict(keepPlainOps) * clearGain < predict(keepOnePass);
}

static std::optional<std::string> findObjection(SoftmaxMatmulOp op,
                                                const Target &target) {
  if (isEmpty(op))
    return "it is empty";
  std::optional<ScorePath> path = ScorePath::find(op);
  if (!path)
    return "its scores come from no product";
  if (std::optional<std::string> obstacle = findObstacle(*path))
    return obstacle;
  if (!isBatchInvariant(op) && !isDecoding(op, *path, target) &&
      isFasterApart(op, *path, target))
    return "its ops should be faster apart";
  return std::nullopt;
}

static LogicalResult settle(SoftmaxMatmulOp op, const Target &target) {
  std::optional<std::string> objection = findObjection(op, target);
  if (!objection) {
    keepOnePass(op);
    return success();
  }
  // A lone key's value passes either form unrounded.
  Size keys = getSize({op.getScores(), op.getType().getRank() - 1});
  if (isBatchInvariant(op) && !isEmpty(op) && keys != 1)
    return emitUnsupported(op.getLoc())
           << "batch invariance needs attention to be one kernel, but "
           << *objection;
  noteDeclined(op, "attention is not one kernel, since " + *objection);
  keepPlainOps(op);
  return success();
}

namespace {
struct SettleSoftmaxPass
    : TargetPass<tenon::impl::SettleSoftmaxPassBase<SettleSoftmaxPass>> {
  using TargetPass::TargetPass;

  void runOnOperation() override {
    auto open = llvm::filter_to_vector(
        getOperation().getOps<SoftmaxMatmulOp>(),
        [](SoftmaxMatmulOp op) { return op.getOtherwise() != nullptr; });
    if (open.empty())
      return markAllAnalysesPreserved();
    for (SoftmaxMatmulOp op : open)
      if (failed(settle(op, target)))
        return signalPassFailure();
    eraseDeadOps(getOperation());
  }
};
} // namespace

std::unique_ptr<Pass> tenon::createSettleSoftmaxPass(const Target &target) {
  return std::make_unique<SettleSoftmaxPass>(target,
                                             SettleSoftmaxPassOptions());
}
