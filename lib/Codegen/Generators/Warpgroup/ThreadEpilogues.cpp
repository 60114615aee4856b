//===- ThreadEpilogues.cpp - Results that threads store -------------------===//

#include "Emit/PeeledRow.h"
#include "Generators/Warpgroup/Epilogue.h"
#include "Tile/SharedMatrix.h"
#include "Tile/TileEpilogue.h"

using namespace mlir;
using namespace tenon;
using namespace tenon::hopper;

/// Shifted rows take the boxes eight at a time, and start in different banks.
constexpr int shiftedRows = warpRows / 2;
constexpr int shiftedPitch = stagingBoxes * boxBytes / shiftedRows - pieceBytes;

namespace {

/// Each row of results is put down as misaligned as it is in memory, so lanes
/// carry it off in whole vectors, but for its ends.
class ShiftedEpilogue final : public Epilogue {
public:
  explicit ShiftedEpilogue(const Setting &setting)
      : Epilogue(setting), boxes(getBoxes(warp)) {
    bool fits = tileColumns * product.resultBytes + pieceBytes <= shiftedPitch;
    columns = fits ? tileColumns : maxSide / 2;
  }

private:
  void store(const Chunk &chunk, ValueRange sums) override;

  Value boxes;
};

/// The warp's boxes take turns.
class BoxEpilogue : public Epilogue {
protected:
  explicit BoxEpilogue(const Setting &setting)
      : Epilogue(setting), boxes(getBoxes(warp)) {}

  /// The first box may be the one that was used last.
  void begin(int chunks) override {
    if (chunks % stagingBoxes != 0)
      syncWarp(k);
  }

  Value boxes;
};

/// A box has a chunk of results, and each lane carries off a piece of a row.
class ScatteredEpilogue final : public BoxEpilogue {
public:
  explicit ScatteredEpilogue(const Setting &setting) : BoxEpilogue(setting) {
    if (isUnrolled || product.resultBytes > product.sumBytes)
      columns = lineBytes / product.resultBytes;
  }

private:
  void store(const Chunk &chunk, ValueRange sums) override;
};

/// Lanes exchange their sums for a TileEpilogue. The rows of a swapped
/// product's results are the tile's columns.
class RowEpilogue final : public BoxEpilogue {
public:
  explicit RowEpilogue(const Setting &setting)
      : BoxEpilogue(setting), sink(setting.sink) {
    isUnrolled = false;
  }

private:
  void store(const Chunk &chunk, ValueRange sums) override;

  ProductSink &sink;
};

} // namespace

void ShiftedEpilogue::store(const Chunk &chunk, ValueRange sums) {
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
      auto elements =
          llvm::filter_to_vector(llvm::seq(columns / 2), [&](int each) {
            return product.instruction.sum.locate(0, each % 4).row == top;
          });
      Values results = computeResults(chunk, sums, elements, /*width=*/1);
      Row own = getRow(locateSum(0).row + top);
      syncWarp(k);
      for (auto [element, each] : llvm::zip_equal(elements, results))
        k.storeLanes(each, getAddress(own, locateSum(element).column),
                     product.resultBytes);
      syncWarp(k);
      carry(top, static_cast<int>(llvm::PowerOf2Ceil(columns / width)), vector);
      carry(top, 2 * width, Vector{vector.axis});
    }
  });
}

void ScatteredEpilogue::store(const Chunk &chunk, ValueRange sums) {
  int pieces = columns * product.resultBytes / pieceBytes;
  const Store &store = product.fusion.stores.front();
  Type type = store.access.getElementType();
  Vector vector{product.factors[1].axes.back(), columns / pieces};
  Span down = {product.factors[0].axes, chunk.top};
  Span along = getColumns(chunk);
  Int box = chunk.nth % stagingBoxes * boxBytes, lane = k.thread() % warpSize;

  Values results = computeResults(
      chunk, sums, llvm::to_vector(llvm::seq(columns / 2)), /*width=*/2);
  SharedMatrix matrix = SharedMatrix::ofLines(k, boxes, type);
  matrix.store(results, getLayout(), locateSum(0), {}, box);
  syncWarp(k);

  FragmentLayout piece;
  appendBits(piece.elementBits, vector.width, {0, 1});
  Place own = {lane / pieces, lane % pieces * vector.width};
  SmallVector<std::pair<Value, Write>, 0> writes;
  for (int below = 0; below < warpRows; below += warpSize / pieces) {
    Point point = down.locate(values, chunk.tile.matrix.point, own.row + below);
    point = along.locate(values, point, own.column, vector.width);
    for (NodeId operand : store.operands)
      values.at(operand, point); // Here, it serves the tile's other chunks too.
    Value isReal = down.contains(values, own.row + below);
    writes.push_back({k.both(isReal, along.contains(values, own.column)),
                      {&store.access, point, vector,
                       matrix.load(piece, own, {below, 0}, box)}});
  }
  for (const auto &[isReal, write] : writes)
    k.when(isReal, [&] { values.write(write); });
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

void RowEpilogue::store(const Chunk &chunk, ValueRange sums) {
  auto locateBox = [&](int nth) {
    return (chunk.nth * contractions + nth) % stagingBoxes * boxBytes;
  };
  // With one contraction, the boxes take turns and need no barrier here.
  if (contractions > 1)
    syncWarp(k);
  FragmentLayout layout =
      product.isSwapped ? transform(getLayout(), transpose<Cell>) : getLayout();
  SharedMatrix matrix = SharedMatrix::ofLines(k, boxes, product.sumType);
  for (int nth : llvm::seq(contractions))
    matrix.store(sums.slice(nth * columns / 2, columns / 2), layout,
                 locateElement(k, layout), {}, locateBox(nth));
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
                   totals, matrix.load(lanes, place, shift, locateBox(nth))))
            total.push_back(sum);
        return totals;
      });
}

std::unique_ptr<Epilogue>
hopper::makeThreadEpilogue(const Epilogue::Setting &setting) {
  if (setting.tiling.getExit() == Exit::Shifted)
    return std::make_unique<ShiftedEpilogue>(setting);
  if (setting.tiling.getExit() == Exit::Scattered)
    return std::make_unique<ScatteredEpilogue>(setting);
  return std::make_unique<RowEpilogue>(setting);
}
