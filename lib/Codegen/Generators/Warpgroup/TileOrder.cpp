//===- TileOrder.cpp - Which tiles a block takes --------------------------===//

#include "Generators/Warpgroup/TileOrder.h"

#include "Tile/Bands.h"

using namespace mlir;
using namespace tenon;
using namespace tenon::hopper;

TileOrder::TileOrder(Evaluator &values, const ProductAxes &axes,
                     const ProductSink &sink, WarpgroupScheduleAttr schedule,
                     int threads)
    : k(values.getBuilder()), values(values), axes(axes), sink(sink),
      schedule(schedule) {
  auto count = [&](ArrayRef<AxisId> group, int extent) {
    return k.host(values.getFusion().space.getSize(group)).ceilDiv(extent);
  };
  down = count(axes.m, schedule.getM() * schedule.getClusterM());
  across = count(axes.n, schedule.getN() * schedule.getClusterN());
  patches = count(axes.batch, 1) * sink.countSplits() * down * across;

  // The fewest clusters that need no more waves than all would.
  AffineExpr waves =
      patches.ceilDiv(countResidentClusters(k.getTarget(), getClusterSize()));
  clusters = patches.ceilDiv(waves);
  k.setGrid(threads, clusters * getClusterSize(), k.host(1));
  k.setClusterOfBlocks(getClusterSize());
}

Int TileOrder::lift(Int top) const {
  Size rows = values.getFusion().space.getSize(axes.m);
  int extent = schedule.getM();
  if ((rows.max() <= extent && schedule.getClusterM() == 1) ||
      rows.isMultipleOf(int64_t{extent} * schedule.getClusterM()))
    return top;
  Int end = k.param(k.host(rows).ceilDiv(warpRows) * warpRows);
  return k.min(top, end - k.min(end, k.constant(extent)));
}

Tile TileOrder::locate(Int patch) const {
  Int perMatrix = k.param(down * across), splits = sink.passSplits();
  bool isAlone = axes.batch.empty() && !sink.isSplit();
  Int problem = isAlone ? k.constant(0) : patch / perMatrix;
  Int inMatrix = isAlone ? patch : patch % perMatrix;

  auto [row, column] =
      locateInBands(k, inMatrix, down, across, schedule.getBand());

  Int matrix = problem / splits, split = problem % splits;
  auto [first, end] = sink.getGranules(split);
  Int top = (row * schedule.getClusterM() + getRow()) * schedule.getM();
  return {
      .matrix = {matrix, values.locate(values.getOrigin(), axes.batch, matrix)},
      .top = top,
      .left = (column * schedule.getClusterN() + getColumn()) * schedule.getN(),
      .loadedTop = lift(top),
      .split = split,
      .firstSlab = first,
      .endSlab = end};
}

Int TileOrder::forEach(function_ref<void(const Tile &, Int, Int)> body) const {
  Value zero = k.emit(k.constant(0));
  Values counts = k.loop(
      k.block() / getClusterSize(), k.param(patches), k.param(clusters),
      {zero, zero}, [&](Int patch, ValueRange before) -> Values {
        Int nth = k.toInt(before[0]), slabs = k.toInt(before[1]);
        Tile tile = locate(patch);
        body(tile, nth, slabs);
        return {k.emit(nth + 1), k.emit(slabs + tile.endSlab - tile.firstSlab)};
      });
  return k.toInt(counts[1]);
}

Tile TileOrder::place(Tile tile) const {
  auto settle = [&](Int &index, int64_t multiple) {
    if (!index.getConstant())
      index = k.toInt(k.emit(index / multiple)) * multiple;
  };
  bool isLifted = (tile.top - tile.loadedTop).getConstant() != 0;
  settle(tile.top, schedule.getM());
  tile.loadedTop = isLifted ? k.toInt(k.emit(lift(tile.top))) : tile.top;
  settle(tile.left, schedule.getN());
  for (Int &coordinate : tile.matrix.point)
    settle(coordinate, 1);
  return tile;
}
