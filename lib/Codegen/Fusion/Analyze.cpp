//===- Analyze.cpp - The steps from a kernel to its Fusion ----------------===//

#include "Fusion/Analysis.h"
#include "Fusion/Attention.h"
#include "Fusion/Prelude.h"
#include "Fusion/Puts.h"

#include "tenon/Plan/Error.h"

using namespace mlir;
using namespace tenon;
using namespace tenon::analysis;

static llvm::Error doesNotFit(const Twine &reason) {
  return makeError(ErrorKind::Unsupported, reason);
}

llvm::Error Analysis::checkRequests() {
  auto isPlaced = [&](unsigned at) {
    return !folds.empty() || placeResult(at);
  };
  auto isRequested = [&](unsigned at) {
    return !requests[body.back().getOperand(at)].empty();
  };
  if (!llvm::all_of(placed, isPlaced) || !llvm::all_of(asides, isRequested))
    return doesNotFit("the results do not share their axes");
  AxisSet summed;
  for (AxisId axis : reduced)
    summed |= fusion.space.getAxes(fusion.space.getCoordinate(axis));
  for (PutOp put : body.getOps<PutOp>())
    if (!(isa<BlockArgument>(put.getDest()) || fills(put)) ||
        !put->hasOneUse() || !requests[put].empty())
      return doesNotFit("an update would run beside another use of its tensor");
  bool hasPieces =
      !folds.empty() || !body.getOps<tensor::InsertSliceOp>().empty();
  for (Operation *op : reductions) {
    if (size_t reads = requests[op->getResult(0)].size();
        reads == 0 || (reads > 1 && !hasPieces))
      return doesNotFit("a reduction is not read at exactly one index");
    if (op != scoring && (getRequestedAxes(op) & summed).any())
      return doesNotFit("one reduction runs across the results of another");
  }
  return llvm::Error::success();
}

llvm::Expected<Fusion> Analysis::run() {
  for (unsigned index : placed) {
    Shape shape = dropUnits(getStoredShape(index));
    if (product(shape) == 0)
      return doesNotFit("a result is empty");
    if (folds.empty() && shape.size() > largest.size())
      largest = shape;
  }
  if (auto all = body.getOps<SoftmaxMatmulOp>(); !all.empty()) {
    if (reductions.size() != 2 || (*all.begin()).getOtherwise() ||
        !isa<ContractionOpInterface>(reductions.front()))
      return doesNotFit("run --tenon-settle-softmax first");
    scoring = reductions.front();
  }
  for (Operation *op : reductions) {
    Shape sizes = dropUnits(shapes.getReducedSizes(op));
    if (op != reductions.front() && sizes != reducedSizes && !scoring)
      return doesNotFit("the reductions run over different sizes");
    reducedSizes = sizes;
  }

  createAxes(llvm::SmallBitVector(largest.size()));
  sweepBackward();
  if (!reductions.empty() && !scoring) {
    if (llvm::SmallBitVector isReduced = findReducedResultAxes();
        isReduced.any()) {
      createAxes(isReduced);
      sweepBackward();
    }
    chooseParts();
    fusion.parts *= pinnedParts;
    if (pinnedParts > 1)
      sweepBackward();
  }
  if (llvm::Error error = checkRequests())
    return error;
  sweepForward();
  // Generators load an epilogue's tensors before they have the totals.
  for (auto [node, stages] : llvm::zip_equal(fusion.nodes, stagesBefore))
    if (node.kind == Node::Kind::Checked && stages != 0)
      return doesNotFit("an index comes from a reduction");
  simplifySpace();
  if (!scoring && !extractPrelude(fusion) && !asides.empty())
    return doesNotFit("the results do not share their axes");
  if (!folds.empty() && !areFoldsEven())
    return doesNotFit("the results do not fold evenly");
  return std::move(fusion);
}

llvm::Expected<Fusion> Fusion::tryAnalyze(KernelOp kernel) {
  auto layouts = llvm::to_vector(kernel.getLayouts().getAsRange<LayoutAttr>());
  FailureOr<Shapes> shapes = Shapes::infer(kernel.getBody().front(), layouts);
  if (failed(shapes))
    return doesNotFit("sizes are unknown");
  auto attempt = [&](bool setsAside, bool folds) -> std::optional<Fusion> {
    Analysis analysis(kernel, *shapes);
    if ((setsAside && !analysis.chooseAsides()) ||
        (folds && !analysis.chooseFolds()))
      return std::nullopt;
    return llvm::expectedToOptional(analysis.run());
  };
  // Asides come first, since a square product's would fit its outputs too.
  for (bool folds : {false, true})
    if (std::optional<Fusion> fusion = attempt(/*setsAside=*/true, folds))
      return std::move(*fusion);
  llvm::Expected<Fusion> plain = Analysis(kernel, *shapes).run();
  if (plain)
    return plain;
  std::optional<Fusion> folded = attempt(/*setsAside=*/false, /*folds=*/true);
  if (!folded)
    return plain;
  llvm::consumeError(plain.takeError());
  return std::move(*folded);
}

FailureOr<Fusion> Fusion::analyze(KernelOp kernel) {
  llvm::Expected<Fusion> fusion = tryAnalyze(kernel);
  if (!fusion)
    return kernel.emitOpError("does not have one iteration space: ")
           << llvm::toString(fusion.takeError());
  return std::move(*fusion);
}
