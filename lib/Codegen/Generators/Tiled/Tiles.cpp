//===- Tiles.cpp - Products through shared memory -------------------------===//
//
// A block walks the reduced axis in slabs, and a slab in rounds of one
// instruction's depth for each slice:
//
//   start the first stages - 1 slabs
//   wait for the first; barrier; read its first round
//   for each slab
//     start another, into the stage of the previous one
//     for each round
//       if it is the last: wait for the next slab; barrier
//       read the next round
//       multiply this one
//
// So memory, shared memory and arithmetic are all busy at once, with one
// barrier for each slab. The one slab that may be ragged goes first, which
// leaves the loop's copies with no edge to check, unless the product is
// ordered.
//
// That waits in two places. With a skewed factor the wait includes realigning,
// which is long to compile, so the loop starts each slab with its wait instead.
//
//===----------------------------------------------------------------------===//

#include "Generators/Tiled/Tiles.h"

#include "Generators/Tiled/BlockLayouts.h"
#include "Generators/Tiled/SkewedSlabs.h"
#include "Tile/Idle.h"
#include "Tile/StepRange.h"
#include "Tile/SumScales.h"
#include "Tile/TileEpilogue.h"
#include "Tile/WorkOrder.h"

using namespace mlir;
using namespace tenon;

//===----------------------------------------------------------------------===//
// One tile
//===----------------------------------------------------------------------===//

namespace {
/// What all tiles of a kernel share.
struct Kernel {
  Evaluator &values;
  ProductSink &sink;
  const TiledProduct &product;
  TileInstruction &instruction;
  Value shared;
};

class Tile : Kernel {
public:
  Tile(const Kernel &kernel, const Tiling &tiling, const Point &batch,
       const PerSide<Span> &spans);

  Values accumulate();
  void store(ValueRange sums);

private:
  /// Of the `nth` slab that the block takes.
  Int getStage(Int nth) const { return nth % tiling.stages * stageBytes; }
  Span getSteps(Int nth) const;
  Span getLaterSteps(Int nth) const;
  void copy(Int nth, const Span &steps);
  void fetch(const Span &steps);
  void stash(Int nth, const Span &steps);
  void fillPipeline();
  Span refill(Int nth);
  void awaitSlab(Int nth, int pending);
  int countRounds() const {
    return tiling.depth / tiling.slices / product.instruction.k;
  }

  void shareRange();
  void findScales();
  /// The operands of a round: those of the left factor, then the right.
  Values read(Int nth, int round);
  void addProducts(ValueRange operands, MutableArrayRef<Value> sums);
  void multiply(Int nth, int round, ValueRange operands,
                MutableArrayRef<Value> sums);
  void endChunk(Int nth, MutableArrayRef<Value> sums);
  Values readAhead(Int nth, Values operands, MutableArrayRef<Value> sums);
  Values multiplyOnlySlab(Values sums);
  Values multiplyOverlapping(Values carried);
  Values multiplyInTurn(ValueRange zeros);

  KernelBuilder &k;
  const Tiling &tiling;
  Point batch;
  PerSide<Span> spans;
  BlockLayouts layouts;
  PerSide<FragmentLayout> reads;
  PerSide<Place> firstReads;
  PerSide<std::unique_ptr<Slabs>> slabs;
  int threads, stageBytes = 0;
  size_t lhsOperands = 0;
  Int begin, end; ///< The block's slabs.

  // Of a scaled product.
  std::optional<SumScales> scales;
  Int firstStep; ///< That of this thread's slice, in a round.
  Values partials, partialScales;
};
} // namespace

Tile::Tile(const Kernel &kernel, const Tiling &tiling, const Point &batch,
           const PerSide<Span> &spans)
    : Kernel(kernel), k(values.getBuilder()), tiling(tiling), batch(batch),
      spans(spans), layouts(product, tiling),
      threads(product.countThreads(tiling)) {
  std::tie(begin, end) = sink.getGranules(k.split());
  if (product.range)
    shareRange();
  for (int side : {0, 1}) {
    reads[side] =
        instruction.getReads(product.feeds[side], layouts.factors[side]);
    firstReads[side] = locateElement(k, reads[side]);
    Value start = k.advance(shared, k.getI8Type(), k.constant(stageBytes));
    slabs[side] = std::make_unique<Slabs>(values, product, tiling, side, batch,
                                          spans[side], start, reads[side]);
    if (product.feeds[side].isSkewed)
      slabs[side] = std::make_unique<SkewedSlabs>(std::move(*slabs[side]),
                                                  product, tiling, side, start);
    stageBytes += product.getSlabBytes(tiling, side);
  }
  if (product.isScaled())
    findScales();
}

/// The splits share the slabs that the range touches, and some may get none.
void Tile::shareRange() {
  auto [firstStep, endStep] = evaluateRange(values, product, batch);
  Int first = firstStep / tiling.depth, splits = sink.passSplits();
  Int last = k.seal((endStep + (tiling.depth - 1)) / tiling.depth);
  Int each = k.seal(last - first + splits - 1) / splits;
  begin = k.seal(first + k.split() * each);
  end = k.seal(k.min(begin + each, last));
}

void Tile::findScales() {
  auto [row, column] = locateElement(k, layouts.sums);
  firstStep = row / tiling.extent[0] * product.instruction.k;
  Place first = {spans[0].first + row % tiling.extent[0],
                 spans[1].first + column};
  SmallVector<SumScales::Sum, 0> sums;
  for (int element : llvm::seq(layouts.sums.size()))
    sums.push_back({layouts.sums.locate(0, element)});
  scales.emplace(values, product, batch, tiling.extent, first, sums);
}

/// The last slab comes first, if it may. It also stands for those past the end,
/// since a load to registers cannot be skipped, and it is in the cache.
Span Tile::getSteps(Int nth) const {
  Value previous = k.emit(product.chunks ? nth : nth - 1);
  Value last = k.emit(end - begin - 1);
  Int slab = begin + k.toInt(arith::MinUIOp::create(k, previous, last));
  return {product.steps, slab * tiling.depth,
          product.length.isMultipleOf(tiling.depth)};
}

/// For any but the first. A whole slab stands for those past the end, if there
/// is one, and then no element needs a check.
Span Tile::getLaterSteps(Int nth) const {
  if (product.chunks || product.length.min() < tiling.depth)
    return getSteps(nth);
  Int lastWhole = end - k.min(end, k.constant(2));
  return {product.steps, k.min(begin + nth - 1, lastWhole) * tiling.depth,
          /*isWhole=*/true};
}

void Tile::copy(Int nth, const Span &steps) {
  if (!product.hasAsyncFactor())
    return;
  k.when(k.less(nth, end - begin), [&] {
    for (Slabs &side : llvm::make_pointee_range(slabs))
      if (side.isAsync())
        side.copy(steps, getStage(nth));
  });
  commitCopies(k);
}

void Tile::fetch(const Span &steps) {
  for (Slabs &side : llvm::make_pointee_range(slabs))
    if (!side.isAsync())
      side.fetch(steps);
}

void Tile::stash(Int nth, const Span &steps) {
  for (Slabs &side : llvm::make_pointee_range(slabs))
    if (!side.isAsync())
      side.stash(steps, getStage(nth));
}

void Tile::fillPipeline() {
  int ahead = tiling.stages - 1;
  if (product.hasAsyncFactor())
    k.loop(k.constant(0), k.constant(ahead), k.constant(1),
           [&](Int nth) { copy(nth, getSteps(nth)); });
  if (product.isAsync())
    return;
  SmallVector<Span> fetched;
  for (int nth : llvm::seq(ahead))
    fetch(fetched.emplace_back(getSteps(k.constant(nth))));
  for (auto [nth, steps] : llvm::enumerate(fetched))
    stash(k.constant(nth), steps);
}

/// Starts a slab after those that fill the pipeline. Returns what to `stash`.
Span Tile::refill(Int nth) {
  if (product.chunks)
    copy(nth, getSteps(nth));
  else
    copy(nth, {product.steps, (begin + nth - 1) * tiling.depth,
               /*isWhole=*/true});
  Span steps = getLaterSteps(nth);
  fetch(steps);
  return steps;
}

void Tile::awaitSlab(Int nth, int pending) {
  if (product.hasSkewedFactor())
    for (Slabs &side : llvm::make_pointee_range(slabs))
      side.copyEnds(getSteps(nth), getStage(nth));
  if (product.hasAsyncFactor())
    awaitCopies(k, pending);
  for (Slabs &side : llvm::make_pointee_range(slabs))
    side.realign(getStage(nth));
  k.barrier();
}

Values Tile::read(Int nth, int round) {
  int step = round * tiling.slices * product.instruction.k;
  Values operands;
  for (int side : {0, 1}) {
    lhsOperands = operands.size();
    operands.append(instruction.read(product.feeds[side],
                                     slabs[side]->getMatrix(), reads[side],
                                     firstReads[side], step, getStage(nth)));
  }
  return operands;
}

/// Every other row runs backwards, so each instruction has an operand of the
/// last, which the hardware need not fetch again.
void Tile::addProducts(ValueRange operands, MutableArrayRef<Value> sums) {
  auto [rows, columns] = layouts.instructions;
  ValueRange lhs = operands.take_front(lhsOperands);
  ValueRange rhs = operands.drop_front(lhsOperands);
  size_t perRow = lhs.size() / rows, perColumn = rhs.size() / columns;
  for (int row : llvm::seq(rows))
    for (int nth : llvm::seq(columns)) {
      int column = row % 2 == 0 ? nth : columns - 1 - nth;
      Value &sum = sums[row * columns + column];
      sum = instruction.multiply(lhs.slice(row * perRow, perRow),
                                 rhs.slice(column * perColumn, perColumn), sum);
    }
}

/// The rounds of a slab that share their scales have partial sums of their own.
void Tile::multiply(Int nth, int round, ValueRange operands,
                    MutableArrayRef<Value> sums) {
  if (!scales)
    return addProducts(operands, sums);
  int steps = tiling.slices * product.instruction.k;
  int rounds = std::max(product.getScaleRun(tiling.depth) / steps, 1);
  if (round % rounds == 0) {
    partials.assign(sums.size(), instruction.getZero());
    partialScales = scales->load(getSteps(nth), firstStep + round * steps);
  }
  addProducts(operands, partials);
  if (round % rounds == rounds - 1)
    for (auto [index, sum, partial] : llvm::enumerate(sums, partials))
      sum = scales->add(index * product.instruction.sum.size(), partialScales,
                        partial, sum);
}

/// Adds the first half of `sums` to the second, and starts it anew.
static void fold(KernelBuilder &k, MutableArrayRef<Value> sums, Value zero) {
  size_t count = sums.size() / 2;
  for (auto [sum, total] :
       llvm::zip_equal(sums.take_front(count), sums.drop_front(count)))
    total = arith::AddFOp::create(k, total, std::exchange(sum, zero));
}

/// Folds the sums if the `nth` slab is the last of a chunk.
void Tile::endChunk(Int nth, MutableArrayRef<Value> sums) {
  if (!product.foldsChunks(tiling.splits))
    return;
  Int each =
      k.param(product.chunks.value().getLength(k).floorDiv(tiling.depth));
  Values folded = k.when(k.equal((begin + nth + 1) % each, 0), sums, [&] {
    Values own(sums);
    fold(k, own, instruction.getZero());
    return own;
  });
  llvm::copy(folded, sums.begin());
}

/// With no pipeline, there are registers and shared memory for more blocks.
Values Tile::multiplyOnlySlab(Values sums) {
  Int zero = k.constant(0);
  Span steps = {product.steps, begin * tiling.depth,
                product.length.isMultipleOf(tiling.depth)};
  copy(zero, steps);
  fetch(steps);
  stash(zero, steps);
  awaitSlab(zero, /*pending=*/0);
  for (int round : llvm::seq(countRounds()))
    multiply(zero, round, read(zero, round), sums);
  return sums;
}

/// From the `operands` of a slab's first round, multiplies all rounds but the
/// last, and returns the operands of that.
Values Tile::readAhead(Int nth, Values operands, MutableArrayRef<Value> sums) {
  for (int round : llvm::seq(1, countRounds())) {
    Values next = read(nth, round);
    multiply(nth, round - 1, std::exchange(operands, next), sums);
  }
  return operands;
}

/// Reads each slab's first round while it multiplies the last of the previous.
Values Tile::multiplyOverlapping(Values carried) {
  size_t count = carried.size();
  int ahead = tiling.stages - 1;
  awaitSlab(k.constant(0), ahead - 1);
  auto multiplySlab = [&](Int nth, ValueRange carried) {
    Values sums(carried.take_front(count));
    Span steps = refill(nth + ahead);
    Values last = readAhead(nth, carried.drop_front(count), sums);
    stash(nth + ahead, steps);
    awaitSlab(nth + 1, ahead - 1);
    Values next = read(nth + 1, 0);
    multiply(nth, countRounds() - 1, last, sums);
    endChunk(nth, sums);
    sums.append(next);
    return sums;
  };
  carried.append(read(k.constant(0), 0));
  carried =
      k.loop(k.constant(0), end - begin, k.constant(1), carried, multiplySlab);
  carried.truncate(count);
  return carried;
}

/// Reads no round before its slab's turn.
Values Tile::multiplyInTurn(ValueRange zeros) {
  int ahead = tiling.stages - 1;
  auto multiplySlab = [&](Int nth, Values sums) {
    awaitSlab(nth, ahead - 1);
    Values first = read(nth, 0);
    Span steps = refill(nth + ahead);
    multiply(nth, countRounds() - 1, readAhead(nth, first, sums), sums);
    endChunk(nth, sums);
    stash(nth + ahead, steps);
    return sums;
  };
  return k.loop(k.constant(0), end - begin, k.constant(1), zeros, multiplySlab);
}

Values Tile::accumulate() {
  size_t count = size_t{1} * layouts.instructions[0] * layouts.instructions[1];
  bool folds = product.foldsChunks(tiling.splits);
  Values zeros(folds ? 2 * count : count, instruction.getZero());
  Value hasSlabs = product.range ? k.less(begin, end) : Value();
  Value isNeeded = k.both(hasSlabs, isBusy(values, product, batch));
  Values sums = k.when(isNeeded, zeros, [&] {
    if (product.hasOneSlab(tiling))
      return multiplyOnlySlab(zeros);
    fillPipeline();
    return product.hasSkewedFactor() ? multiplyInTurn(zeros)
                                     : multiplyOverlapping(zeros);
  });
  if (folds)
    fold(k, sums, instruction.getZero());
  return Values(ArrayRef(sums).take_back(count));
}

void Tile::store(ValueRange sums) {
  auto [rows, columns] = tiling.extent;
  int bytes = getByteSize(product.sumType);
  SharedMatrix matrix(k, shared, product.sumType, {columns * bytes, bytes},
                      layouts.sums, k.getTarget().vectorBytes);
  Values elements;
  for (Value sum : sums)
    elements.append(instruction.unpack(sum));
  k.barrier();
  matrix.store(elements, layouts.sums, locateElement(k, layouts.sums), {},
               k.constant(0));
  k.barrier();

  TileEpilogue(values, sink, {batch, spans[0], spans[1], rows, columns},
               threads)
      .emit(k.split(), [&](Place place, int below, int width) {
        FragmentLayout terms;
        appendBits(terms.elementBits, tiling.slices, {tiling.extent[0], 0});
        appendBits(terms.elementBits, width, {0, 1});
        Values loaded = matrix.load(terms, place, {below, 0}, k.constant(0));
        Reducer reducer(values);
        Partials totals;
        for (auto rest = ArrayRef(loaded); !rest.empty();
             rest = rest.drop_front(tiling.slices))
          totals.push_back(reducer.combine(
              reducer.unflatten(rest.take_front(tiling.slices))));
        return totals;
      });
}

//===----------------------------------------------------------------------===//
// The grid
//===----------------------------------------------------------------------===//

namespace {
/// A rectangle of equal tiles, in each product of the batch.
struct Patch {
  Tiling tiling;
  PerSide<AffineExpr> origin, count;
};
} // namespace

/// The whole tiles, then any fringe to the right of all, and any below them.
static SmallVector<Patch, 3> cutIntoPatches(KernelBuilder &k,
                                            const TiledProduct &product,
                                            const Tiling &tiling) {
  Patch body = {tiling, {k.host(0), k.host(0)}};
  PerSide<AffineExpr> sizes;
  for (int side : {0, 1}) {
    sizes[side] = k.host(product.factors[side].size);
    body.count[side] = sizes[side].ceilDiv(tiling.extent[side]);
  }

  SmallVector<Patch, 3> patches = {body};
  for (int side : {1, 0}) {
    if (!tiling.fringe[side])
      continue;
    Patch &whole = patches.front();
    Patch fringe = whole;
    int extent = tiling.extent[side], thin = tiling.countTeams(side);
    whole.count[side] = (sizes[side] + (extent - 1 - thin)).floorDiv(extent);
    fringe.origin[side] = whole.count[side] * extent;
    fringe.count[side] = fringe.count[side] - whole.count[side];
    fringe.tiling = tiling.getFringe(side);
    patches.push_back(fringe);
  }
  return patches;
}

static void emitTile(const Kernel &kernel, const Patch &patch, Int nth) {
  Evaluator &values = kernel.values;
  KernelBuilder &k = values.getBuilder();
  const TiledProduct &product = kernel.product;
  auto [matrix, position] = locateTile(k, nth, !product.batch.empty(),
                                       patch.count, patch.tiling.band);
  Point batch = values.locate(values.getOrigin(), product.batch, matrix);
  PerSide<Span> spans;
  for (int side : {0, 1}) {
    int extent = patch.tiling.extent[side];
    Int first = k.param(patch.origin[side].floorDiv(extent)) + position[side];
    // The divisions would otherwise end in the loop, under a copy's condition.
    if (product.instruction.isDouble())
      first = k.seal(first);
    spans[side] = {product.feeds[side].axes, first * extent,
                   product.factors[side].size.isMultipleOf(extent)};
  }
  Tile tile(kernel, patch.tiling, batch, spans);
  tile.store(tile.accumulate());
}

void tenon::emitTiles(Evaluator &values, ProductSink &sink,
                      const TiledProduct &product, const Tiling &tiling,
                      TileInstruction &instruction) {
  KernelBuilder &k = values.getBuilder();
  SmallVector<Patch, 3> patches = cutIntoPatches(k, product, tiling);
  AffineExpr batches = k.host(product.count);
  SmallVector<AffineExpr> bounds = {k.host(0)};
  for (const Patch &patch : patches)
    bounds.push_back(bounds.back() + batches * patch.count[0] * patch.count[1]);
  k.setGrid(product.countThreads(tiling), bounds.back(),
            sink.split(bounds.back()));
  k.setOccupancy(tiling.occupancy);

  Kernel kernel = {values, sink, product, instruction,
                   k.allocateShared(product.getSharedBytes(tiling))};
  for (auto [index, patch] : llvm::enumerate(patches)) {
    Int begin = k.param(bounds[index]);
    Value isOwn = index == 0 ? Value() : k.less(begin - 1, k.block());
    if (index + 1 < patches.size())
      isOwn = k.both(isOwn, k.less(k.block(), k.param(bounds[index + 1])));
    k.when(isOwn, [&] { emitTile(kernel, patch, k.seal(k.block() - begin)); });
  }
}
