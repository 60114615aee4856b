//===- SettlePass.cpp - Whether attention runs in one pass ----------------===//
//
// What this pass keeps, the generator must be able to run, whatever prologues
// and epilogue join it.
//
//===----------------------------------------------------------------------===//

#include "Generators/Attention/Tile.h"
#include "TargetPass.h"

#include "tenon/Transforms/Remarks.h"
#include "tenon/Transforms/Scores.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

#include "llvm/Support/FormatVariadic.h"

namespace tenon {
#define GEN_PASS_DEF_SETTLESOFTMAXPASS
#include "tenon/Codegen/Passes.h.inc"
} // namespace tenon

using namespace mlir;
using namespace tenon;

/// With more, a product needs tiles that share their operands.
constexpr int64_t maxQueries = 64;
/// More than this that share their keys are no heads, but queries too.
constexpr int64_t maxGroup = 128;
/// A subgroup holds its queries in registers.
constexpr int64_t maxHeadSize = 256;
/// So that a head is whole vectors.
constexpr int64_t headGranule = 8;

static Size getSize(Axis axis) { return findSize(axis).value_or(0); }

/// Where the heads that share keys have been collapsed into the rows of the
/// first product, the innermost part of those.
static Size countQueries(const ScorePath &path) {
  ContractionOpInterface product = path.product;
  ContractionAxes axes = product.getAxes();
  size_t rows = (path.keys ? axes.lhs : axes.rhs).find_first_of("mn");
  if (rows == StringRef::npos)
    return 1;
  Axis axis{product->getOperand(1 - path.keys), static_cast<int64_t>(rows)};
  Size all = getSize(axis);
  while (Operation *op = axis.tensor.getDefiningOp()) {
    std::optional<int64_t> source = findSourceAxis(op, axis.index);
    if (auto heads = dyn_cast<tensor::CollapseShapeOp>(op))
      source = heads.getReassociationIndices()[axis.index].back();
    else if (isa<arith::ExtFOp, arith::TruncFOp>(op))
      source = axis.index;
    if (!source)
      break;
    axis = {op->getOperand(0), *source};
  }
  return all.max() / maxGroup > getSize(axis).max() ? all : getSize(axis);
}

/// Whether it is bound by FMAs, of which tiles run twice as many.
static bool needsTiles(SoftmaxMatmulOp op, const Size &depth,
                       const Target &target) {
  constexpr int64_t fewRows = 8, fewProducts = int64_t{1} << 25;
  RankedTensorType values = op.getValues().getType();
  Size products = depth;
  for (int64_t axis : llvm::seq(values.getRank()))
    products = products * getSize({op.getScores(), axis});
  return !attention::findInstruction(values.getElementType(), target) &&
         getSize({op.getScores(), values.getRank() - 2}).max() > fewRows &&
         products.max() > fewProducts;
}

static std::optional<std::string>
findObjection(SoftmaxMatmulOp op, const ScorePath &path, const Target &target) {
  int64_t last = op.getType().getRank() - 1;
  for (int64_t axis : llvm::seq(last + 1))
    if (getSize({op.getScores(), axis}) == 0)
      return "it has no scores";
  if (countQueries(path).max() > maxQueries)
    return llvm::formatv("a head may have more than {0} queries", maxQueries);
  Size depth = getSize(findAxes(path.product, 'k').front());
  for (const Size &size : {depth, getSize({op.getValues(), last})})
    if (size == 0 || size.max() > maxHeadSize ||
        !size.isMultipleOf(headGranule))
      return llvm::formatv("a head's size is not a multiple of {0} up to {1}",
                           headGranule, maxHeadSize);
  if (needsTiles(op, depth, target))
    return "so many queries need tiles where no matrix instruction fits";
  return std::nullopt;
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

static void settle(SoftmaxMatmulOp op, const Target &target) {
  std::optional<ScorePath> path = ScorePath::find(op);
  std::optional<std::string> objection =
      path ? findObjection(op, *path, target)
           : "its scores come from no product";
  if (path && !objection) {
    op.getOtherwiseMutable().clear();
    return isolateScores(op, *path);
  }
  noteDeclined(op, "attention is not one kernel, since " + *objection);
  op.replaceAllUsesWith(op.getOtherwise());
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
      settle(op, target);
    for (Operation &op :
         llvm::make_early_inc_range(llvm::reverse(getOperation().front())))
      if (isOpTriviallyDead(&op))
        op.erase();
  }
};
} // namespace

std::unique_ptr<Pass> tenon::createSettleSoftmaxPass(const Target &target) {
  return std::make_unique<SettleSoftmaxPass>(target,
                                             SettleSoftmaxPassOptions());
}
