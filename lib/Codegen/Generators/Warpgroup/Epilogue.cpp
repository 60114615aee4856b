//===- Epilogue.cpp - From a warp's sums to memory ------------------------===//

#include "Generators/Warpgroup/Epilogue.h"

#include "Emit/PeeledRow.h"
#include "Tile/SharedMatrix.h"
#include "Tile/TileEpilogue.h"

using namespace mlir;
using namespace tenon;
using namespace tenon::hopper;

constexpr int sumsPerLine = lineBytes / 4;
/// Shifted rows take the boxes eight at a time, and start in different banks.
constexpr int shiftedRows = warpRows / 2;
constexpr int shiftedPitch = stagingBoxes * boxBytes / shiftedRows - pieceBytes;

Epilogue::Epilogue(Evaluator &values, const BulkTiling &tiling,
                   ProductSink &sink, Value boxes)
    : k(values.getBuilder()), values(values), product(*tiling.product),
      sink(sink), exit(tiling.getExit()), boxes(boxes),
      tileRows(tiling.extent[0]), tileColumns(tiling.extent[1]),
      contractions(product.countContractions()),
      columns(std::min<int>(llvm::PowerOf2Ceil(tileColumns), sumsPerLine)),
      isUnrolled(exit != Exit::ByRows &&
                 product.epilogueWeight <= maxUnrolledWeight) {
  if (exit == Exit::Shifted) {
    bool fits = tileColumns * product.resultBytes + pieceBytes <= shiftedPitch;
    columns = fits ? tileColumns : maxSide / 2;
  } else if (exit == Exit::InBulk) {
    result.emplace(
        BulkTensor::of(values, product.result.value(), k.host(warpRows)));
    result->prefetchMap();
    int boxColumns = lineBytes / product.resultBytes;
    columns = isUnrolled ? boxColumns : std::min(columns, boxColumns);
    perBox = boxColumns / columns;
  }
}

//===----------------------------------------------------------------------===//
// A thread's sums
//===----------------------------------------------------------------------===//

Int Epilogue::locateRow(const Tile &tile, Int loaded) {
  Int row = tile.loadedTop + loaded;
  if ((tile.top - tile.loadedTop).getConstant() == 0)
    return row;
  return k.select(k.less(row, tile.top), row + tileRows, row);
}

Span Epilogue::getColumns(const Chunk &chunk) const {
  Span span = {product.factors[1].axes, chunk.left};
  if (tileColumns % columns != 0)
    span.limit = chunk.tile.left + tileColumns;
  return span;
}

Place Epilogue::locateSum(int element) const {
  const MatrixInstruction &warp = product.instruction;
  auto [row, column] = locateElement(k, warp.sum, element % warp.sum.size());
  return {row, column + int64_t{element / warp.sum.size()} * warp.n};
}

FragmentLayout Epilogue::getLayout() const {
  FragmentLayout layout = product.instruction.sum;
  int unit = product.instruction.n;
  appendBits(layout.elementBits, columns / unit, {0, unit});
  return layout;
}

Values Epilogue::computeResults(const Chunk &chunk, ValueRange sums,
                                int element, int width) {
  const auto &[down, along] = product.factors;
  auto [row, column] = locateSum(element);
  Point point =
      values.locateClamped(chunk.tile.matrix.point, down.axes, chunk.top + row);
  point = values.locateClamped(point, along.axes, chunk.left + column, width);
  Vector vector{along.axes.back(), width};
  for (int lane : llvm::seq(width)) {
    Partial totals;
    for (size_t first = 0; first < sums.size(); first += columns / 2)
      totals.push_back(sums[first + element + lane]);
    Reducer(values).finish(totals, vector.getLane(point, lane));
  }
  return values.computeWrites(point, vector).front().lanes;
}

//===----------------------------------------------------------------------===//
// The three ways out
//===----------------------------------------------------------------------===//

void Epilogue::storeInBulk(const Chunk &chunk, ValueRange sums) {
  Values results;
  for (int element = 0; element < columns / 2; element += 2)
    for (Value each : computeResults(chunk, sums, element, /*width=*/2))
      results.push_back(k.toStorage(each));

  Int box = locateBox(chunk.nth / perBox), inBox = chunk.nth % perBox * columns;
  k.when(k.equal(inBox, 0), [&] { waitForStores(k, stagingBoxes - 1); });
  auto [row, column] = locateSum(0);
  SharedMatrix::ofLines(k, boxes, results.front().getType())
      .store(results, getLayout(), {row, column + inBox}, {}, box);
  int before = (perBox - 1) * columns;
  k.when(k.equal(inBox, before), [&] {
    result.value().store(chunk.left - before, chunk.top, chunk.tile.matrix,
                         k.advance(boxes, k.getI8Type(), box));
  });
}

void Epilogue::storeShifted(const Chunk &chunk, ValueRange sums) {
  const Access &access = product.fusion.stores.front().access;
  Type type = access.getElementType();
  int width = pieceBytes / product.resultBytes;
  Vector vector{product.factors[1].axes.back(), width, &access};
  Span down = {product.factors[0].axes, chunk.top};
  Span along = getColumns(chunk);
  Int length = k.min(along.getEnd(values), k.constant(columns));

  // In shared memory, a row's first whole vector is its second.
  struct Row {
    Point start;
    PeeledRow peeled;
    Int vectors;
  };
  auto getRow = [&](Int row) {
    Point start = down.locate(values, chunk.tile.matrix.point, row);
    start[vector.axis] = chunk.left;
    Int first = row % shiftedRows * (shiftedPitch / product.resultBytes);
    return Row{start, PeeledRow(values, start, vector, length), first + width};
  };
  auto getAddress = [&](const Row &row, Int position) {
    return k.advance(boxes, type,
                     row.vectors + position -
                         row.peeled.locateVector(k.constant(0)));
  };

  // Each row has so many `lanes`, which carry a vector or a scalar each.
  auto carry = [&](int top, int lanes, const Vector &carried) {
    Int lane = k.thread() % warpSize, nth = lane % lanes;
    bool isScalar = carried.width == 1;
    SmallVector<std::pair<Value, Write>, 0> writes;
    for (int first = top; first < top + shiftedRows;
         first += warpSize / lanes) {
      Row row = getRow(lane / lanes + first);
      const PeeledRow &peeled = row.peeled;
      Int position = isScalar ? peeled.locateScalar(nth)
                              : peeled.locateVector(k.min(
                                    nth, k.constant(columns / width - 1)));
      Value isReal = k.less(nth, isScalar ? peeled.getNumScalars()
                                          : peeled.getNumVectors());
      Values results =
          k.loadLanes(type, carried.width, getAddress(row, position),
                      int64_t{carried.width} * product.resultBytes);
      row.start[vector.axis] = chunk.left + position;
      isReal = k.both(isReal, down.contains(values, lane / lanes + first));
      writes.push_back({isReal, {&access, row.start, carried, results}});
    }
    for (const auto &[isReal, write] : writes)
      k.when(isReal, [&] { values.write(write); });
  };

  k.when(along.contains(values, k.constant(0)), [&] {
    for (int top : {0, shiftedRows}) {
      SmallVector<std::pair<Int, Value>> results;
      for (int element : llvm::seq(columns / 2))
        if (product.instruction.sum.locate(0, element % 4).row == top)
          results.emplace_back(locateSum(element).column,
                               computeResults(chunk, sums, element, 1).front());
      Row own = getRow(locateSum(0).row + top);
      syncWarp(k);
      for (auto [column, each] : results)
        k.storeLanes(each, getAddress(own, column), product.resultBytes);
      syncWarp(k);
      carry(top, static_cast<int>(llvm::PowerOf2Ceil(columns / width)), vector);
      carry(top, 2 * width, Vector{vector.axis});
    }
  });
}

/// The place in a box of a swapped product's sum. A line holds two columns.
/// Those that a warp stashes together lie in every other line, which the
/// swizzle spreads over all banks.
template <typename Where>
static Where transpose(Where place) {
  auto [row, column] = place;
  return {column / 2 % 4 * 2 + column / 8 % 2 + column / 16 * 8,
          column % 2 * warpRows + row};
}

void Epilogue::stashSums(const Chunk &chunk, ValueRange sums) {
  // With one contraction, the boxes take turns and need no barrier here.
  if (contractions > 1)
    syncWarp(k);
  FragmentLayout layout =
      product.isSwapped ? transform(getLayout(), transpose<Cell>) : getLayout();
  SharedMatrix matrix = SharedMatrix::ofLines(k, boxes, product.sumType);
  for (int64_t nth : llvm::seq(contractions))
    matrix.store(sums.slice(nth * columns / 2, columns / 2), layout,
                 locateElement(k, layout), {},
                 locateBox(chunk.nth * contractions + nth));
}

void Epilogue::storeByRows(const Chunk &chunk) {
  // This also shows that all lanes are done with the other box.
  syncWarp(k);
  TileEpilogue::Shape shape = {chunk.tile.matrix.point,
                               {product.factors[0].axes, chunk.top},
                               getColumns(chunk),
                               warpRows,
                               columns};
  if (product.isSwapped) {
    std::swap(shape.down, shape.along);
    std::swap(shape.rows, shape.columns);
  }

  SharedMatrix matrix = SharedMatrix::ofLines(k, boxes, product.sumType);
  TileEpilogue(values, sink, shape, warpSize)
      .emit(chunk.tile.split, [&](Place place, int below, int width) {
        FragmentLayout lanes;
        appendBits(lanes.elementBits, width, {0, 1});
        Cell shift = {below, 0};
        if (product.isSwapped) {
          place = transpose(Place{place.column, place.row});
          shift = transpose(Cell{0, below});
        }
        Partials totals(width);
        for (int nth : llvm::seq(contractions))
          for (auto [total, sum] : llvm::zip_equal(
                   totals,
                   matrix.load(lanes, place, shift,
                               locateBox(chunk.nth * contractions + nth))))
            total.push_back(sum);
        return totals;
      });
}

//===----------------------------------------------------------------------===//
// Chunks
//===----------------------------------------------------------------------===//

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
  int perChunk = contractions * columns / 2;
  int across = llvm::divideCeilSigned(tileColumns, columns);
  // The last chunk across is filled up with sums that nothing stores.
  Values sums;
  for (; !own.empty(); own = own.drop_front(contractions * tileColumns / 2))
    for (int left = 0; left < tileColumns; left += columns)
      for (int nth : llvm::seq(contractions)) {
        llvm::append_range(
            sums, own.slice((nth * tileColumns + left) / 2,
                            std::min(columns, tileColumns - left) / 2));
        sums.resize(llvm::alignTo(sums.size(), columns / 2), own.front());
      }
  int chunks = static_cast<int>(sums.size()) / perChunk;
  auto locate = [&](Int nth) -> Chunk {
    return {tile, nth, locateRow(tile, top + nth / across * groupRows),
            tile.left + nth % across * columns};
  };

  // The first box may be the one that was used last.
  if (chunks / perBox % stagingBoxes != 0)
    result ? waitForStores(k, 0) : syncWarp(k);
  if (isUnrolled) {
    for (int64_t nth : llvm::seq(chunks)) {
      Chunk chunk = locate(k.constant(nth));
      ValueRange each = ValueRange(sums).slice(nth * perChunk, perChunk);
      result ? storeInBulk(chunk, each) : storeShifted(chunk, each);
    }
    return;
  }
  k.loop(k.constant(0), k.constant(chunks), k.constant(1), [&](Int nth) {
    Chunk chunk = locate(nth);
    if (result) {
      SmallVector<Type> types(perChunk, product.sumType);
      return storeInBulk(chunk,
                         pick(k, nth, sums, perChunk, types,
                              [](ValueRange each) { return Values(each); }));
    }
    pick(k, nth, sums, perChunk, {}, [&](ValueRange each) {
      stashSums(chunk, each);
      return Values();
    });
    storeByRows(chunk);
  });
}

void Epilogue::drain() {
  if (result)
    waitForStores(k, 0);
}
