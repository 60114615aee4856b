//===- Epilogue.cpp - From a warp's sums to memory ------------------------===//

#include "Emit/Hopper/Epilogue.h"

#include "Emit/Reducer.h"

#include <numeric>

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
      columns(std::gcd(tileColumns, lineBytes / sumBytes)),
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

void Epilogue::stash(const Chunk &chunk, ValueRange elements) {
  int64_t bytes = getByteSize(elements.front().getType());
  forEachPair(elements, [&](Int row, Int column, ValueRange pair) {
    Int byte = (chunk.inBox + column) * bytes;
    k.storeLanes(pair, locateInLines(k, chunk.box, row, byte), 2 * bytes);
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

  const IndexSpace &space = values.getFusion().space;
  const ProductAxes &axes = product.axes;
  Vector vector{axes.n.back(),
                sink.getWidth(axes.n.back(), pieceBytes / sumBytes)};
  int perRow = columns / vector.width, rowsAtOnce = warpSize / perRow;
  Int ownRow = lane / perRow, column = lane % perRow * vector.width;

  // Stores `count` of this lane's vectors, from the one in row `first`.
  auto store = [&](Int first, int count) {
    Point inColumn =
        values.locate(chunk.tile.matrix.point, axes.n,
                      (chunk.left + column) / vector.width, vector.width);
    SmallVector<std::pair<Point, Values>, 0> vectors;
    for (int64_t index : llvm::seq(count)) {
      Int row = first + index * rowsAtOnce;
      Point point = values.locate(inColumn, axes.m, chunk.top + row);
      sink.prefetch(point, vector);
      vectors.emplace_back(
          point,
          k.loadLanes(type, vector.width,
                      locateInLines(k, chunk.box, row, column * sumBytes),
                      int64_t{vector.width} * sumBytes));
    }
    for (const auto &[point, sums] : vectors)
      sink.put(chunk.tile.split, point, vector, sums);
  };

  // Only the rows at the lower edge are taken one by one.
  int batchRows = std::min(maxInFlight * rowsAtOnce, warpRows);
  Int rows =
      k.min(k.param(space.getSize(axes.m)) - chunk.top, k.constant(warpRows));
  k.when(k.less(chunk.left + column, k.param(space.getSize(axes.n))), [&] {
    k.either(
        k.equal(rows, warpRows),
        [&] {
          k.loop(k.constant(0), k.constant(warpRows / batchRows), k.constant(1),
                 [&](Int batch) {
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

void Epilogue::emit(const Tile &tile, Int first, ValueRange sums) {
  int perChunk = columns * warpRows / warpSize;
  int chunks = static_cast<int>(sums.size()) / perChunk;
  int across = tileColumns / columns, perBox = boxColumns / columns;
  auto locate = [&](Int index) -> Chunk {
    Int box = index / perBox % stagingBoxes;
    return {.tile = tile,
            .top = locateRow(tile, first + index / across * groupRows),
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
                  sums.slice(index * perChunk, perChunk), *result);
    return;
  }
  k.loop(k.constant(0), k.constant(chunks), k.constant(1), [&](Int index) {
    Chunk chunk = locate(index);
    if (result) {
      Values own = pick(k, index, sums, perChunk, sums.take_front(perChunk),
                        [](ValueRange each) { return Values(each); });
      return storeInBulk(chunk, own, *result);
    }
    pick(k, index, sums, perChunk, {}, [&](ValueRange own) {
      stash(chunk, own);
      return Values();
    });
    storeByRows(chunk, sums.front().getType());
  });
}

void Epilogue::drain() {
  if (result)
    waitForStores(k, 0);
}
