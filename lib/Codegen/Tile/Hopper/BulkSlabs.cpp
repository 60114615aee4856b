//===- BulkSlabs.cpp - One factor's part of each stage --------------------===//

#include "Tile/Hopper/BulkSlabs.h"

#include "Tile/MatrixUnit.h"
#include "Tile/SharedMatrix.h"

using namespace mlir;
using namespace tenon;
using namespace tenon::hopper;

BulkSlabs::BulkSlabs(Evaluator &values, const Product &product,
                     const BulkFeed &feed, ArrayRef<Repacked> repacked,
                     int extent, const Loaders &loaders)
    : k(values.getBuilder()), product(product), feed(feed),
      depth(getDepth(product)), extent(extent),
      panelLines(feed.isAlongSteps
                     ? feed.countLoadedLines(extent, loaders.count)
                     : llvm::alignTo<int>(countUsedSteps(product),
                                          loaders.count * atomLines)),
      loaders(loaders) {
  // The multipliers would truncate an f32, so the copies round it.
  BulkTensor::Boxes boxes = {.lines = getShare(),
                             .roundsToTF32 = product.operandType.isF32(),
                             .window = product.range ? depth : 0};
  for (const BulkView &view : feed.views)
    tensors.push_back(BulkTensor::of(values, view, boxes));
  for (const Repacked &place : repacked)
    tensors.push_back(place.view(k, feed.type, boxes));
}

AffineExpr BulkSlabs::countBytes() const {
  if (feed.isFilled)
    return k.host(0);
  return k.host(panelLines) * (getStageBytes() / getPanelWidth());
}

void BulkSlabs::prefetchMaps() const {
  for (const BulkTensor &tensor : tensors)
    tensor.prefetchMap();
}

Value BulkSlabs::getLoaderMask() const {
  if (loaders.count == 1)
    return {};
  int mask = 0;
  for (int loader : llvm::seq(loaders.count))
    mask |= 1 << (loader * loaders.distance);
  Value first = k.convert(k.emit(loaders.first), k.getI16Type());
  return arith::ShLIOp::create(k, k.integer(k.getI16Type(), mask), first);
}

void BulkSlabs::load(const BatchIndex &matrix, Int start, Int step, Int stage,
                     Value barrier) const {
  if (feed.isFilled)
    return;
  Int own = loaders.nth * k.param(getShare());
  Value blocks = getLoaderMask();
  for (int line = 0; line < feed.countNodes() * extent;
       line += getPanelWidth()) {
    const BulkTensor &tensor = tensors[line / extent];
    Value box = k.advance(lines, k.getI8Type(),
                          stage * getStageBytes() + (own + line) * lineBytes);
    if (feed.isAlongSteps)
      tensor.load(step, start + own, matrix, box, barrier, blocks);
    else
      tensor.load(start + line % extent, step + own, matrix, box, barrier,
                  blocks);
  }
}

/// Reads an instruction's worth of words from lines that run along the side.
///
/// A lane has two steps, which are half an atom apart. Were all lanes to take
/// the lower first, they would meet in half of the banks. So half of them start
/// with the upper.
Values BulkSlabs::hold(Int bytes) const {
  constexpr int half = atomLines / 2;
  const FragmentLayout &layout = product.instruction.lhs;
  auto [row, step] = locateElement(k, layout);
  Int warp = k.thread() / warpSize % warpsPerGroup;
  Int panel = warp / (depth / warpRows) * depth * lineBytes;
  Int column = warp % (depth / warpRows) * warpRows + row;
  Int flip = row / half;
  SharedMatrix matrix = SharedMatrix::ofLines(k, lines, product.operandType);
  auto load = [&](Int upper, int below) {
    Value address = matrix.getAddress({step + upper * half, column}, {0, below},
                                      bytes + panel);
    return k.loadLanes(product.operandType, 1, address,
                       product.operandBytes)[0];
  };

  Values elements(layout.size());
  Value isFlipped = k.equal(flip, 1);
  for (int element : llvm::seq(layout.size() / 2)) {
    int below = layout.locate(0, element).row;
    Value first = load(flip, below), second = load(k.constant(1) - flip, below);
    elements[element] = k.select(isFlipped, second, first);
    elements[element + layout.size() / 2] = k.select(isFlipped, first, second);
  }
  return Multiplier(k, product.instruction).pack(elements);
}

GroupOperand BulkSlabs::read(Int stage, Int start, int quarter) const {
  int quarterBytes = (feed.isAlongSteps ? 1 : depth) * lineBytes / 4;
  Int bytes = stage * getStageBytes() + start * lineBytes +
              int64_t{quarter} * quarterBytes;
  if (feed.isHeld)
    return {.type = feed.type, .held = hold(bytes)};
  return describeMatrix(k, feed.type, lines, bytes, feed.isAlongSteps);
}
