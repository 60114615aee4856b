//===- TileEpilogue.cpp - From a tile of sums to memory -------------------===//

#include "Tile/TileEpilogue.h"

#include "Cost/Model.h"

#include <numeric>

using namespace mlir;
using namespace tenon;

TileEpilogue::TileEpilogue(Evaluator &values, ProductSink &sink, Shape tile,
                           int threads, int widest)
    : k(values.getBuilder()), values(values), sink(sink),
      shape(std::move(tile)), threads(threads) {
  if (!shape.along.axes.empty() && shape.along.spacing == 1) {
    const Fusion &fusion = values.getFusion();
    int bytes =
        sink.isSplit()
            ? getByteSize(fusion.stages.back().getPartialTypes().front())
            : fusion.stores.front().access.getElementBytes();
    // Vectors are no wider than keeps all threads busy.
    int limit =
        model::roundDown(shape.rows * shape.columns / threads, 1,
                         std::min(k.getTarget().vectorBytes / bytes, widest));
    vector.axis = shape.along.axes.back();
    vector.width = sink.getWidth(vector.axis, std::gcd(limit, shape.columns));
  }
  across = std::min(shape.columns / vector.width, threads);
  step = threads / across;
  // A few vectors at a time hide the latency of the epilogue's loads.
  count = std::min(llvm::divideCeilSigned(shape.rows, step),
                   vector.width == 1 ? 8 : 4);
  Int thread = k.thread() % threads;
  first = {thread / across, thread % across * vector.width};
}

Point TileEpilogue::locate(Place place, bool isReal) const {
  Point top =
      shape.along.locate(values, shape.batch, place.column, vector.width);
  return (isReal ? shape.down.asWhole() : shape.down)
      .locate(values, std::move(top), place.row);
}

void TileEpilogue::prefetch() {
  assert(!shape.down.isWhole && "a spare thread needs a real row");
  sink.prefetch(locate(first, /*isReal=*/false), vector);
}

/// Hands on the vector at `place`, and those below it. Unless they `areReal`,
/// the rows may be past the end.
void TileEpilogue::putVectors(Int split, Reader read, Place place,
                              bool areReal) {
  auto getRow = [&](int64_t nth) { return place.row + nth * step; };
  SmallVector<std::pair<Point, Partials>, 0> totals;
  for (int nth : llvm::seq(count)) {
    Point point = locate({getRow(nth), place.column}, areReal);
    sink.prefetch(point, vector);
    totals.emplace_back(point, read(place, nth * step, vector.width));
  }
  for (int nth : llvm::seq(count)) {
    Value isReal = areReal ? Value() : shape.down.contains(values, getRow(nth));
    if (!areReal && shape.rows % (count * step) != 0)
      isReal = k.both(isReal, k.less(getRow(nth), k.constant(shape.rows)));
    k.when(isReal, [&] {
      sink.put(split, totals[nth].first, vector,
               Reducer::flatten(totals[nth].second));
    });
  }
}

/// Only the last few rows need checks, which would cost more than a narrow
/// vector's store.
void TileEpilogue::putColumn(Int split, Reader read, Place top) {
  Int end = k.constant(shape.rows), row = top.row;
  if (!shape.down.isWhole)
    end = k.min(end, shape.down.getEnd(values));

  int group = count * step;
  bool hasRest = !shape.down.isWhole || shape.rows % group != 0;
  if (group < shape.rows || !hasRest) {
    Values next =
        k.loop(row, end - (group - step), k.constant(group), k.emit(row),
               [&](Int each, ValueRange) {
                 putVectors(split, read, {each, top.column}, /*areReal=*/true);
                 return Values{k.emit(each + group)};
               });
    row = k.toInt(next.front());
  }
  if (hasRest)
    k.when(k.less(row, end), [&] {
      putVectors(split, read, {row, top.column}, /*areReal=*/false);
    });
}

void TileEpilogue::emit(Int split, Reader read) {
  auto putFrom = [&](Int column) {
    Value isBusy =
        threads % across == 0 ? Value() : k.less(first.row, k.constant(step));
    k.when(k.both(isBusy, shape.along.contains(values, column)),
           [&] { putColumn(split, read, {first.row, column}); });
  };
  if (across * vector.width == shape.columns)
    return putFrom(first.column);
  k.loop(k.thread() % threads, k.constant(shape.columns / vector.width),
         k.constant(across), [&](Int nth) { putFrom(nth * vector.width); });
}
