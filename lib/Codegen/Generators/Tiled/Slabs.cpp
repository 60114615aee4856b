//===- Slabs.cpp - A factor's way to shared memory ------------------------===//

#include "Generators/Tiled/Slabs.h"

using namespace mlir;
using namespace tenon;

/// Neighbouring threads transpose this many steps of a row, and then take the
/// next row. With padded lines, a subgroup then writes to each bank once.
constexpr int transposedSteps = 8;

static Cell getStrides(const TiledProduct &product, const Tiling &tiling,
                       int side) {
  int bytes = product.operandBytes;
  int pitch = product.getPitch(tiling, side);
  return product.feeds[side].hasRowsAsLines() ? Cell{pitch, bytes}
                                              : Cell{bytes, pitch};
}

Slabs::Slabs(Evaluator &values, const TiledProduct &product,
             const Tiling &tiling, int side, Point batch, Span span,
             Value shared, const FragmentLayout &reads)
    : k(values.getBuilder()), values(values), factor(product.feeds[side]),
      operandType(factor.type), batch(std::move(batch)), span(span),
      matrix(k, shared, operandType, getStrides(product, tiling, side), reads,
             factor.isAsync ? factor.width * product.operandBytes : 1),
      skipsOutside(!product.isFma() ||
                   factor.maxRows <= int64_t{4} * tiling.extent[side]) {
  int rows = tiling.extent[side], steps = tiling.depth;
  SmallVector<Cell> bits;
  if (factor.isAlongSteps) {
    int near = factor.isTransposed ? std::min(steps, transposedSteps) : steps;
    vector = {product.steps.back(), std::min(factor.width, near)};
    appendBits(bits, near, {0, 1});
    appendBits(bits, rows, {1, 0});
    appendBits(bits, steps / near, {0, near});
  } else {
    vector = {factor.axes.back(), std::min(factor.width, rows)};
    appendBits(bits, rows, {1, 0});
    appendBits(bits, steps, {0, 1});
  }

  // The lowest bits count within a vector, and the next ones threads.
  ArrayRef<Cell> rest = bits;
  auto take = [&](int count) {
    ArrayRef<Cell> taken = rest.take_front(llvm::Log2_32(count));
    rest = rest.drop_front(taken.size());
    return taken;
  };
  int threads = product.countThreads(tiling);
  lanes.elementBits.assign(take(vector.width));
  vectors.laneBits.assign(take(threads));
  vectors.elementBits.assign(rest);
  first = locateElement(k, vectors);
  if (int busy = 1 << vectors.laneBits.size(); busy < threads)
    hasVectors = k.less(k.thread(), k.constant(busy));

  // Each slab's copies would otherwise load the indices of a gather again.
  ArrayRef<NodeId> indices = product.fusion.nodes[factor.getNode()].operands;
  if (factor.isAsync && !indices.empty())
    forEachVector({product.steps, k.constant(0), /*isWhole=*/true},
                  [&](Cell, const Point &point, Value) {
                    for (NodeId index : indices)
                      values.at(index, point);
                  });
}

void Slabs::forEachVector(const Span &steps,
                          function_ref<void(Cell, Point, Value)> visit) {
  for (int index : llvm::seq(vectors.size())) {
    Cell shift = vectors.locate(0, index);
    Int step = first.column + shift.column;
    Point point = span.locate(values, batch, first.row + shift.row,
                              factor.isAlongSteps ? 1 : vector.width);
    point = steps.locate(values, point, step,
                         factor.isAlongSteps ? vector.width : 1);
    visit(shift, point, steps.contains(values, step));
  }
}

void Slabs::copy(const Span &steps, Int stage) {
  const Access &access = *factor.lead;
  int bytes = vector.width * access.getElementBytes();
  k.when(hasVectors, [&] {
    forEachVector(steps, [&](Cell shift, const Point &point, Value isReal) {
      if (skipsOutside)
        isReal = k.both(isReal, span.contains(values, first.row + shift.row));
      Int valid = k.constant(bytes);
      if (isReal)
        valid = k.select(isReal, valid, k.constant(0));
      Value source = values.getAddress(access, point);
      copyAsync(k, source, matrix.getAddress(first, shift, stage), bytes, valid,
                factor.isReused);
    });
  });
}

void Slabs::fetch(const Span &steps) {
  forEachVector(steps, [&](Cell, const Point &point, Value) {
    values.prefetch(factor.nodes, point, vector);
  });
}

void Slabs::stash(const Span &steps, Int stage) {
  Decoder decoder(values, factor.getNode(), operandType);
  k.when(hasVectors, [&] {
    forEachVector(steps, [&](Cell shift, const Point &point, Value isReal) {
      matrix.store(decoder.decode(point, vector), lanes, first, shift, stage,
                   isReal);
    });
  });
}
