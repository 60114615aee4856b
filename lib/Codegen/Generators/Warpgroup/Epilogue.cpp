//===- Epilogue.cpp - From a warp's sums to memory ------------------------===//

#include "Generators/Warpgroup/Epilogue.h"

#include "Emit/Reducer.h"

using namespace mlir;
using namespace tenon;
using namespace tenon::hopper;

constexpr int sumBytes = 4, maxInFlight = 8;
/// A heavier epilogue goes in a loop, or it would take too long to compile.
constexpr int maxUnrolledWeight = 6;

Epilogue::Epilogue(Evaluator &values, const BulkProduct &product,
                   ProductSink &sink, WarpgroupScheduleAttr schedule,
                   Value boxes)
    : k(values.getBuilder()), values(values), product(product), sink(sink),
      boxes(boxes), lane(k.thread() % warpSize), tileRows(schedule.getM()),
      tileColumns(schedule.getN()),
      columns(std::min(llvm::bit_ceil<unsigned>(tileColumns),
                       1U * lineBytes / sumBytes)),
      boxColumns(columns) {
  if (!product.result || !product.storesInBulk(schedule))
    return;
  result.emplace(BulkTensor::of(values, *product.result, k.host(warpRows)));
  result->prefetchMap();
  boxColumns = lineBytes / product.result->access->getElementBytes();
  isUnrolled = weighEpilogue(values.getFusion()) <= maxUnrolledWeight;
  columns = isUnrolled ? boxColumns : std::min(columns, boxColumns);
}

void Epilogue::forEachPair(ValueRange elements,
                           function_ref<void(Int, Int, ValueRange)> visit) {
  for (int pair : llvm::seq(static_cast<int>(elements.size()) / 2))
    visit(lane / 4 + int64_t{pair % 2} * 8,
          lane % 4 * 2 + int64_t{pair / 2} * 8,
          elements.slice(size_t{2} * pair, 2));
}

Value Epilogue::locateElement(const Chunk &chunk, Int row, Int column,
                              int64_t bytes) {
  if (!product.isSwapped)
    return locateInLines(k, chunk.box, row, (chunk.inBox + column) * bytes);
  // A line holds two columns. Those that a warp stashes together lie in every
  // other line, which the swizzle spreads over all banks.
  Int line = column / 2 % 4 * 2 + column / 8 % 2 + column / 16 * 8;
  return locateInLines(k, chunk.box, line,
                       (column % 2 * warpRows + row) * bytes);
}

void Epilogue::stash(const Chunk &chunk, ValueRange elements) {
  int64_t bytes = getByteSize(elements.front().getType());
  int together = product.isSwapped ? 1 : 2;
  forEachPair(elements, [&](Int row, Int column, ValueRange pair) {
    for (int each = 0; each < 2; each += together)
      k.storeLanes(pair.slice(each, together),
                   locateElement(chunk, row, column + each, bytes),
                   together * bytes);
  });
}

Point Epilogue::locatePair(const Chunk &chunk, Int row, Int column) {
  Point point = values.locateClamped(chunk.tile.matrix.point, product.axes.m,
                                     chunk.top + row);
  return values.locateClamped(point, product.axes.n, chunk.left + column, 2);
}

Int Epilogue::locateRow(const Tile &tile, Int loaded) {
  Int row = tile.loadedTop + loaded;
  if ((tile.top - tile.loadedTop).getConstant() == 0)
    return row;
  return k.select(k.less(row, tile.top), row + tileRows, row);
}

void Epilogue::storeInBulk(const Chunk &chunk, ValueRange sums,
                           const BulkTensor &tensor) {
  Vector pair{product.axes.n.back(), 2};
  Values results;
  forEachPair(sums, [&](Int row, Int column, ValueRange totals) {
    Point point = locatePair(chunk, row, column);
    for (int each : llvm::seq(pair.width))
      Reducer(values).finish({totals[each]}, pair.getLane(point, each));
    llvm::append_range(results,
                       values.computeWrites(point, pair).front().lanes);
  });

  k.when(k.equal(chunk.inBox, 0), [&] { waitForStores(k, stagingBoxes - 1); });
  stash(chunk, results);
  k.when(k.equal(chunk.inBox, boxColumns - columns), [&] {
    tensor.store(chunk.left - (boxColumns - columns), chunk.top,
                 chunk.tile.matrix, chunk.box);
  });
}

void Epilogue::storeByRows(const Chunk &chunk, Type type) {
  // This also shows that all lanes are done with the other box.
  syncWarp(k);

  // The chunk's sides: along the results' rows, and down.
  struct Side {
    ArrayRef<AxisId> axes;
    Int start, end;
    int extent;
  };
  auto getEnd = [&](ArrayRef<AxisId> axes) {
    return k.param(values.getFusion().space.getSize(axes));
  };
  Side down = {product.axes.m, chunk.top, getEnd(product.axes.m), warpRows};
  Side along = {product.axes.n, chunk.left, getEnd(product.axes.n), columns};
  if (tileColumns % columns != 0)
    along.end = k.min(along.end, chunk.tile.left + tileColumns);
  if (product.isSwapped)
    std::swap(down, along);

  Vector vector{along.axes.back(),
                sink.getWidth(along.axes.back(), pieceBytes / sumBytes)};
  int perRow = along.extent / vector.width, rowsAtOnce = warpSize / perRow;
  Int ownRow = lane / perRow, column = lane % perRow * vector.width;

  // Stores `count` of this lane's vectors, from the one in row `first`.
  auto store = [&](Int first, int count) {
    Point inColumn =
        values.locate(chunk.tile.matrix.point, along.axes,
                      (along.start + column) / vector.width, vector.width);
    SmallVector<std::pair<Point, Values>, 0> vectors;
    for (int64_t index : llvm::seq(count)) {
      Int row = first + index * rowsAtOnce;
      Point point = values.locate(inColumn, down.axes, down.start + row);
      sink.prefetch(point, vector);
      Value address = product.isSwapped
                          ? locateElement(chunk, column, row, sumBytes)
                          : locateElement(chunk, row, column, sumBytes);
      vectors.emplace_back(point,
                           k.loadLanes(type, vector.width, address,
                                       int64_t{vector.width} * sumBytes));
    }
    for (const auto &[point, sums] : vectors)
      sink.put(chunk.tile.split, point, vector, sums);
  };

  // Only the rows at the lower edge are taken one by one.
  int batchRows = std::min(maxInFlight * rowsAtOnce, down.extent);
  Int rows = k.min(down.end - down.start, k.constant(down.extent));
  k.when(k.less(along.start + column, along.end), [&] {
    k.either(
        k.equal(rows, down.extent),
        [&] {
          k.loop(k.constant(0), k.constant(down.extent / batchRows),
                 k.constant(1), [&](Int batch) {
                   store(batch * batchRows + ownRow, batchRows / rowsAtOnce);
                 });
        },
        [&] {
          k.loop(ownRow, rows, k.constant(rowsAtOnce),
                 [&](Int row) { store(row, 1); });
        });
  });
}

/// Registers cannot be indexed, so this branches to `use` of the `index`th
/// `count` of them.
static Values pick(KernelBuilder &k, Int index, ValueRange registers, int count,
                   TypeRange types, function_ref<Values(ValueRange)> use) {
  int64_t lower = std::ssize(registers) / count / 2;
  if (lower == 0)
    return use(registers);
  return k.either(
      k.less(index, k.constant(lower)), types,
      [&] {
        return pick(k, index, registers.take_front(lower * count), count, types,
                    use);
      },
      [&] {
        return pick(k, index - lower, registers.drop_front(lower * count),
                    count, types, use);
      });
}

void Epilogue::emit(const Tile &tile, Int top, ValueRange own) {
  int perChunk = columns * warpRows / warpSize;
  int across = llvm::divideCeilSigned(tileColumns, columns);
  // The last chunk across is filled up with sums that nothing stores.
  Values sums;
  for (size_t first = 0; first < own.size(); first += tileColumns / 2) {
    llvm::append_range(sums, own.slice(first, tileColumns / 2));
    sums.resize(llvm::alignTo(sums.size(), perChunk), own.front());
  }
  int chunks = static_cast<int>(sums.size()) / perChunk;
  int perBox = boxColumns / columns;
  auto locate = [&](Int index) -> Chunk {
    Int box = index / perBox % stagingBoxes;
    return {.tile = tile,
            .top = locateRow(tile, top + index / across * groupRows),
            .left = tile.left + index % across * columns,
            .box = k.advance(boxes, k.getI8Type(), box * boxBytes),
            .inBox = index % perBox * columns};
  };

  // The first box may be the one that was used last.
  if (chunks / perBox % stagingBoxes != 0)
    result ? waitForStores(k, 0) : syncWarp(k);
  if (result && isUnrolled) {
    for (int64_t index : llvm::seq(chunks))
      storeInBulk(locate(k.constant(index)),
                  ValueRange(sums).slice(index * perChunk, perChunk), *result);
    return;
  }
  k.loop(k.constant(0), k.constant(chunks), k.constant(1), [&](Int index) {
    Chunk chunk = locate(index);
    if (result) {
      Values picked = pick(k, index, sums, perChunk, own.take_front(perChunk),
                           [](ValueRange each) { return Values(each); });
      return storeInBulk(chunk, picked, *result);
    }
    pick(k, index, sums, perChunk, {}, [&](ValueRange picked) {
      stash(chunk, picked);
      return Values();
    });
    storeByRows(chunk, sums.front().getType());
  });
}

void Epilogue::drain() {
  if (result)
    waitForStores(k, 0);
}
