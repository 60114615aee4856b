//===- Epilogue.cpp - From a warp's sums to memory ------------------------===//

#include "Generators/Warpgroup/Epilogue.h"

#include "Emit/Reducer.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace tenon;
using namespace tenon::hopper;

Epilogue::Epilogue(const Setting &setting)
    : k(setting.values.getBuilder()), values(setting.values),
      product(*setting.tiling.product), staging(setting.staging),
      warp(setting.warp), tileRows(setting.tiling.extent[0]),
      tileColumns(setting.tiling.extent[1]),
      contractions(product.countContractions()),
      columns(std::min<int>(llvm::bit_ceil<unsigned>(tileColumns),
                            lineBytes / product.sumBytes)),
      isUnrolled(product.hasLightEpilogue()) {}

Value Epilogue::getBoxes(Int first) const {
  return k.advance(staging, k.getI8Type(), first * stagingBoxes * boxBytes);
}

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

/// Whether a sum is rounded to 16 bits at once, and not just to be stored in a
/// vector of `width`. ptxas pairs up such conversions where their operands
/// arise. If that is the loop of products, they precede its last wait, and it
/// then waits for each product.
static bool roundsAlone(const Fusion &fusion, int width) {
  return llvm::any_of(llvm::enumerate(fusion.nodes), [&](auto each) {
    const auto &[id, node] = each;
    auto isTotal = [&](NodeId other) {
      return fusion.nodes[other].kind == Node::Kind::Total;
    };
    Type type = getElementTypeOrSelf(node.value);
    return (type.isF16() || type.isBF16()) &&
           (isTotal(id) || llvm::any_of(node.operands, isTotal)) &&
           (width == 1 || id != fusion.stores.front().value);
  });
}

/// Emits the epilogue's divisions for all `points` together. A warp has few
/// others on its scheduler that could hide their latency.
static void divideAt(Evaluator &values, ArrayRef<Point> points) {
  const Fusion &fusion = values.getFusion();
  for (NodeId id : fusion.getNeeded(fusion.getStoredNodes(Per::Output))) {
    const Node &node = fusion.nodes[id];
    if (node.kind != Node::Kind::Compute ||
        !node.value.getDefiningOp<arith::DivFOp>() ||
        !getElementTypeOrSelf(node.value).isF32())
      continue;
    PerSide<Values> operands;
    for (auto [list, operand] : llvm::zip_equal(operands, node.operands))
      for (const Point &point : points)
        list.push_back(values.at(operand, point));
    for (auto [point, quotient] :
         llvm::zip_equal(points, divideTogether(values.getBuilder(),
                                                operands[0], operands[1])))
      values.supply(id, point, quotient);
  }
}

Values Epilogue::computeResults(const Chunk &chunk, ValueRange sums,
                                ArrayRef<int> elements, int width) {
  const auto &[down, along] = product.factors;
  Vector vector{along.axes.back(), width};
  Reducer reducer(values);
  bool addsZero = isUnrolled && roundsAlone(product.fusion, width);
  SmallVector<Point, 0> points;
  for (int element : elements) {
    auto [row, column] = locateSum(element / width * width);
    Point first = values.locateClamped(chunk.tile.matrix.point, down.axes,
                                       chunk.top + row);
    first = values.locateClamped(first, along.axes, chunk.left + column, width);
    values.prefetch(product.fusion.getStoredNodes(Per::Output), first, vector);
    Partial totals;
    for (size_t start = 0; start < sums.size(); start += columns / 2)
      totals.push_back(sums[start + element]);
    // That makes them arise here.
    if (addsZero)
      totals = reducer.combine(totals, reducer.getIdentity());
    reducer.finish(totals,
                   points.emplace_back(vector.getLane(first, element % width)));
  }
  divideAt(values, points);
  return llvm::map_to_vector(points, [&](const Point &point) {
    return values.at(product.fusion.stores.front().value, point);
  });
}

/// Registers cannot be indexed, so this branches to the `index`th `count` of
/// them.
static Values pick(KernelBuilder &k, Int index, ValueRange registers,
                   int count) {
  int64_t lower = std::ssize(registers) / count / 2;
  if (lower == 0)
    return registers;
  return k.either(
      k.less(index, k.constant(lower)), registers.take_front(count),
      [&] {
        return pick(k, index, registers.take_front(lower * count), count);
      },
      [&] {
        return pick(k, index - lower, registers.drop_front(lower * count),
                    count);
      });
}

void Epilogue::emit(const Tile &tile, Int earlier, Int top, ValueRange own) {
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
  int each = contractions * columns / 2;
  int chunks = static_cast<int>(sums.size()) / each;
  int across = llvm::divideCeilSigned(tileColumns, columns);
  auto locate = [&](Int nth) -> Chunk {
    Int row = top + warp % warpsPerGroup * warpRows + nth / across * groupRows;
    return {.tile = tile,
            .nth = nth,
            .serial = earlier * chunks + nth,
            .top = locateRow(tile, row),
            .left = tile.left + nth % across * columns};
  };

  begin(chunks);
  if (isUnrolled) {
    for (int64_t nth : llvm::seq(chunks))
      store(locate(k.constant(nth)), ValueRange(sums).slice(nth * each, each));
    return;
  }
  k.loop(k.constant(0), k.constant(chunks), k.constant(1), [&](Int nth) {
    Chunk chunk = locate(nth);
    store(chunk, pick(k, nth, sums, each));
  });
}
