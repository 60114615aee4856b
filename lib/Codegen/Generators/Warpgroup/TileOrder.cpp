//===- TileOrder.cpp - Which tiles a block takes --------------------------===//

#include "Generators/Warpgroup/TileOrder.h"

#include "Tile/Idle.h"
#include "Tile/StepRange.h"

using namespace mlir;
using namespace tenon;
using namespace tenon::hopper;

TileOrder::TileOrder(Evaluator &values, const BulkTiling &tiling,
                     const ProductSink &sink, int threads)
    : k(values.getBuilder()), values(values), tiling(tiling),
      product(*tiling.product), sink(sink),
      waves(k,
            k.host(product.count) * sink.countSplits() * countPatches(0) *
                countPatches(1),
            k.host(product.length).ceilDiv(getDepth(product)),
            tiling.countResident(), tiling.sharers, tiling.getHandover(),
            k.block() / tiling.getClusterSize()) {
  k.setGrid(threads, waves.countWorkers() * tiling.getClusterSize(), k.host(1));
  k.setClusterOfBlocks(tiling.getClusterSize());
}

AffineExpr TileOrder::countPatches(int side) const {
  return k.host(product.factors[side].size)
      .ceilDiv(int64_t{tiling.extent[side]} * tiling.cluster[side]);
}

TileIndex TileOrder::locatePatch(Int nth) const {
  bool isPassed =
      tiling.band == 0 && !product.fusion.countOutputs().isConstant();
  PerSide<AffineExpr> count = {countPatches(0), countPatches(1)};
  std::optional<int> side = tiling.product->stacked;
  if (!side || sink.isSplit())
    return locateTile(k, nth, !product.batch.empty() || sink.isSplit(), count,
                      tiling.getBand(), isPassed);
  Int each = k.param(count[*side]);
  count[*side] = count[*side] * k.host(product.count);
  TileIndex index = locateTile(k, nth, /*hasSeveralMatrices=*/false, count,
                               tiling.getBand(), isPassed);
  Int position = k.seal(index.position[*side]);
  index.matrix = position / each;
  index.position[*side] = position % each;
  return index;
}

Int TileOrder::pullBack(int side, Int start) const {
  const Size &size = product.factors[side].size;
  int extent = tiling.extent[side], blocks = tiling.cluster[side];
  if ((size.max() <= extent && blocks == 1) ||
      size.isMultipleOf(int64_t{extent} * blocks))
    return start;
  int alignment = tiling.getAlignment(side);
  Int end = k.param(k.host(size).ceilDiv(alignment));
  Int last = end - k.min(end, k.constant(extent / alignment));
  return k.min(start / alignment, last) * alignment;
}

Tile::Range TileOrder::shareRange(const Point &batch, Int split,
                                  Turn &turn) const {
  auto [first, end] = evaluateRange(values, product, batch);
  int depth = getDepth(product);
  Int splits = sink.passSplits(), steps = k.seal(end - first);
  Int slabs = k.seal(steps - k.min(steps, k.constant(1))) / depth;
  Int each = k.seal(slabs / splits + 1);
  turn.firstSlab = split * each;
  turn.endSlab = turn.firstSlab + each;
  return {first, k.seal(end - each * splits * depth)};
}

std::pair<BatchIndex, Int> TileOrder::locateSlab(const Tile &tile,
                                                 Int slab) const {
  Int step = slab * getDepth(product);
  if (!tile.range)
    return {tile.matrix, step};
  step = tile.range->origin + step;
  Int above = k.min(step - tile.range->first, k.constant(0));
  return {{step - above, tile.matrix.point}, above};
}

Tile TileOrder::locate(Turn turn) const {
  auto [problem, patch] = locatePatch(turn.tile);
  Int splits = sink.passSplits();
  Int matrix = problem / splits, split = problem % splits;
  if (sink.isSplit())
    std::tie(turn.firstSlab, turn.endSlab) = sink.getGranules(split);
  Int top = (patch[0] * tiling.cluster[0] + getRow()) * tiling.extent[0];
  Int left = (patch[1] * tiling.cluster[1] + getColumn()) * tiling.extent[1];
  Point batch = values.locate(values.getOrigin(), product.batch, matrix);
  // The ring and the turns count on a slab in every tile.
  std::optional<Tile::Range> range;
  if (product.range)
    range = shareRange(batch, split, turn);
  if (Value busy = isBusy(values, product, batch))
    turn.endSlab = k.select(busy, turn.endSlab, turn.firstSlab + 1);
  return {.turn = turn,
          .matrix = {matrix, batch},
          .top = tiling.overlaps() ? pullBack(0, top) : top,
          .left = tiling.overlaps() ? pullBack(1, left) : left,
          .loadedTop = pullBack(0, top),
          .split = split,
          .range = range};
}

Int TileOrder::forEach(function_ref<void(const Tile &, Int, Int)> body) const {
  Value zero = k.emit(k.constant(0));
  Values counts = waves.forEach(
      {zero, zero}, [&](const Turn &turn, ValueRange before) -> Values {
        Int nth = k.toInt(before[0]), slabs = k.toInt(before[1]);
        Tile tile = locate(turn);
        body(tile, nth, slabs);
        return {k.emit(nth + 1), k.emit(slabs + tile.countSlabs())};
      });
  return k.toInt(counts[1]);
}

Tile TileOrder::place(Tile tile) const {
  auto settle = [&](Int &index) {
    if (int64_t multiple = index.getDivisor(); !index.getConstant())
      index = k.seal(index / multiple) * multiple;
  };
  bool isLifted = (tile.top - tile.loadedTop).getConstant() != 0;
  settle(tile.loadedTop);
  if (isLifted)
    settle(tile.top);
  else
    tile.top = tile.loadedTop;
  settle(tile.left);
  llvm::for_each(tile.matrix.point, settle);
  return tile;
}
