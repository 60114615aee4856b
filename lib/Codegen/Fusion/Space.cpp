//===- Space.cpp - One space for all results and reductions ---------------===//

#include "Fusion/Analysis.h"
#include "Fusion/Attention.h"
#include "Fusion/Prelude.h"

#include <numeric>

using namespace mlir;
using namespace tenon;
using namespace tenon::analysis;

/// Starts the space afresh. `isReduced` marks the dimensions of the largest
/// result that run along the reduced axes.
void Analysis::createAxes(const llvm::SmallBitVector &isReduced) {
  IndexSpace &space = fusion.space = IndexSpace();
  parallel.clear();
  for (auto [dimension, size] : llvm::enumerate(largest))
    if (!isReduced[dimension])
      parallel.push_back(space.addAxis(size, /*reduced=*/false));
  reduced = llvm::map_to_vector(reducedSizes, [&](const Size &size) {
    return space.addAxis(size, /*reduced=*/true);
  });
  if (scoring)
    depth = space.addAxis(shapes.getReducedSizes(scoring).front(), true);

  ArrayRef<AxisId> rest[] = {parallel, reduced};
  ofLargest =
      llvm::map_to_vector(llvm::seq(largest.size()), [&](size_t dimension) {
        return rest[isReduced[dimension]].consume_front();
      });
}

Shape Analysis::getStoredShape(unsigned result) const {
  if (PutOp put = getPut(result))
    return shapes.of(put.getUpdates());
  return KernelOp(kernel).getResultLayout(result).getSizes();
}

std::optional<Coordinates> Analysis::placeResult(unsigned index) const {
  Shape shape = getStoredShape(index);
  auto getSize = [&](AxisId axis) { return fusion.space.getSize(axis); };
  for (ArrayRef<AxisId> axes : {ArrayRef(ofLargest), ArrayRef(parallel)})
    if (llvm::equal(dropUnits(shape), llvm::map_range(axes, getSize)))
      return place(shape, axes);
  return std::nullopt;
}

AxisSet Analysis::getRequestedAxes(Operation *reduction) {
  AxisSet axes;
  for (const Request &request : requests[reduction->getResult(0)])
    for (const LinearIndex &index : request.at)
      axes |= fusion.space.getAxes(index);
  return axes;
}

/// After a sweep with only parallel axes: the dimensions of the largest result
/// that should be the reduced axes instead, if any.
llvm::SmallBitVector Analysis::findReducedResultAxes() {
  llvm::SmallBitVector found(largest.size());
  Operation *first = reductions.front();
  if (llvm::any_of(reductions, [&](Operation *op) {
        return !requests[op->getResult(0)].empty();
      })) {
    AxisSet used;
    for (Operation *op : reductions)
      used |= getRequestedAxes(op);
    const IndexSpace &space = fusion.space;
    for (auto [dimension, axis] : llvm::enumerate(ofLargest))
      found[dimension] =
          (space.getAxes(space.getCoordinate(axis)) & used).none();
  } else if (Shape input = shapes.of(first->getOperand(0));
             dropUnits(input) == largest) {
    // The result needs no total, but has the shape of what is reduced.
    for (int64_t axis : getReducedAxes(first))
      if (input[axis] != 1)
        found.set(axis - llvm::count(ArrayRef(input).take_front(axis), 1));
  }

  auto getSize = [&](unsigned dimension) { return largest[dimension]; };
  if (!llvm::equal(llvm::map_range(found.set_bits(), getSize), reducedSizes))
    found.reset();
  return found;
}

/// Pins the short axes along which a concatenation chooses between totals.
void Analysis::chooseParts() {
  constexpr int maxParts = 4;
  AxisSet choosing;
  for (auto insert : body.getOps<tensor::InsertSliceOp>())
    for (const Request &request : requests[insert])
      for (const Condition &condition : request.conditions)
        choosing |= fusion.space.getAxes(condition.index);
  // One that is read once along an axis would only be cut up by pinning it.
  if (llvm::all_of(reductions, [&](Operation *op) {
        return requests[op->getResult(0)].size() == 1;
      }))
    for (Operation *op : reductions)
      choosing &= ~getRequestedAxes(op);

  for (AxisId axis : llvm::seq(fusion.space.getNumAxisIds()))
    if (Size size = fusion.space.getSize(axis);
        choosing[axis] && !fusion.space.isReduced(axis) && size.isConstant() &&
        size.max() <= maxParts / pinnedParts) {
      pinned.push_back(axis);
      pinnedParts *= static_cast<int>(size.max());
    }
}

bool Analysis::chooseAsides() {
  DenseSet<Value> feeding;
  bool isFedByReduction = false;
  for (Operation &op : llvm::reverse(body.without_terminator())) {
    bool feeds = feeding.contains(op.getResult(0));
    if (feeds || isa<ContractionOpInterface>(op))
      feeding.insert_range(op.getOperands());
    isFedByReduction |= feeds && isReduction(&op);
  }
  for (unsigned result : std::exchange(placed, {}))
    (feeding.contains(body.back().getOperand(result)) ? asides : placed)
        .push_back(result);
  return isFedByReduction && !asides.empty() && !placed.empty();
}

bool Analysis::chooseFolds() {
  constexpr int maxFolds = 8;
  if (reductions.size() < 2 &&
      llvm::none_of(reductions, llvm::IsaPred<ContractionOpInterface>))
    return false;
  auto results = llvm::map_to_vector(
      placed, [&](unsigned at) { return dropUnits(getStoredShape(at)); });
  largest = std::ranges::min(
      results, {}, [](const Shape &shape) { return product(shape).max(); });
  if (largest.empty() || product(largest) == 0)
    return false;
  unfolded = largest.size() - 1;
  int64_t common = 0;
  for (const Shape &shape : results) {
    unfolded = std::min<size_t>(
        unfolded, std::ranges::mismatch(shape, largest).in1 - shape.begin());
    common = std::gcd(common, product(shape).getFactor());
  }
  // Widths of 768 and 512 are three and two folds of 256.
  std::optional<Size> width =
      largest[unfolded].divide(product(largest).getFactor() / common);
  if (!width || *width == 1)
    return false;
  largest[unfolded] = *width;

  folds.resize(kernel.getNumResults());
  for (auto [result, shape] : llvm::zip_equal(placed, results)) {
    std::optional<Size> ratio = product(shape).divide(product(largest));
    if (!ratio || !ratio->isConstant() || ratio->max() > maxFolds)
      return false;
    folds[result] = static_cast<int>(ratio->max());
  }
  fusion.parts = *llvm::max_element(folds);
  return true;
}

/// Whether the folds are products side by side, or else rows side by side, and
/// compute nothing twice.
bool Analysis::areFoldsEven() const {
  bool areProducts = !fusion.isChained();
  return fusion.parts > 1 &&
         llvm::all_of(fusion.getReductions(), [&](const Reduction *reduction) {
           return !reduction->isRepeated &&
                  reduction->isContraction() == areProducts;
         });
}
