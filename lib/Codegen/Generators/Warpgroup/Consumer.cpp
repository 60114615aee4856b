//===- Consumer.cpp - Multiplying the stages of the ring ------------------===//
//
// Sums that are narrow or scaled cannot run on from slab to slab. A warpgroup
// then waits for each 64 of its rows, and *promotes* their partial sums: adds
// them to totals in other registers. Another warpgroup multiplies meanwhile.
//
//===----------------------------------------------------------------------===//

#include "Generators/Warpgroup/Pipeline.h"
#include "Tile/SumScales.h"

using namespace mlir;
using namespace tenon;
using namespace tenon::hopper;

namespace {
class Consumer {
public:
  explicit Consumer(Pipeline &pipeline) : p(pipeline) {}

  void emit();

private:
  /// The first line of each 64 of this warpgroup's rows, which start at `top`,
  /// in each node of the left factor.
  SmallVector<Int> listStarts(Int top);
  /// Starts a group of products, which add `quarters` of a stage to the `sums`
  /// of `starts`.
  void startProducts(Int stage, ArrayRef<Int> starts,
                     llvm::iota_range<int> quarters,
                     MutableArrayRef<Value> sums);
  /// The sums of each start, over the ring's slabs from `begin` up to `end`.
  Values multiply(Int top, Int begin, Int end);
  /// Their elements, for a product that folds its chunks.
  Values multiplyInChunks(Int top, Int begin, Int end);
  SumScales getScales(const Tile &tile, Int top);
  void prefetchEpilogue(const Tile &tile, Int top);
  /// The same for one that promotes.
  Values multiplyInParts(const Tile &tile, Int top, Int slabsBefore);
  /// Waits for the slabs up to `end`, and returns the elements of `sums`.
  Values finishMultiplying(ValueRange sums, Int end);

  int countQuarters() const {
    return 4 * countUsedSteps(product) / getDepth(product);
  }
  bool holds() const { return tiling.getFeed(0).isHeld; }

  Pipeline &p;
  KernelBuilder &k = p.k;
  const BulkTiling &tiling = p.tiling;
  const BulkProduct &product = p.product;
};
} // namespace

SmallVector<Int> Consumer::listStarts(Int top) {
  SmallVector<Int> starts;
  for (int row = 0; row < tiling.extent[0] / tiling.consumers; row += groupRows)
    for (int64_t node : llvm::seq(product.countNodes(0)))
      starts.push_back(top + row + node * tiling.extent[0]);
  return starts;
}

void Consumer::startProducts(Int stage, ArrayRef<Int> starts,
                             llvm::iota_range<int> quarters,
                             MutableArrayRef<Value> sums) {
  SmallVector<GroupOperand> left;
  for (int quarter : quarters)
    for (Int start : starts)
      left.push_back(p.lhs.read(stage, start, quarter));
  groupProducts(k, [&] {
    const GroupOperand *next = left.begin();
    for (int quarter : quarters)
      for (Value &sum : sums)
        sum = startProduct(k, *next++,
                           p.rhs.read(stage, k.constant(0), quarter), sum);
  });
}

Values Consumer::multiply(Int top, Int begin, Int end) {
  SmallVector<Int> starts = listStarts(top);
  auto multiplySlab = [&](Int nth, Values sums) {
    p.ring.await(nth);
    startProducts(p.ring.getStage(nth), starts, llvm::seq(countQuarters()),
                  sums);
    // Words that are held must last until their products end. Otherwise this
    // slab keeps the multipliers busy while the last one is released.
    waitForProducts(k, holds() ? 0 : 1);
    if (holds())
      p.ring.release(nth);
    else
      k.when(k.less(begin, nth), [&] { p.ring.release(k.seal(nth - 1)); });
    return sums;
  };
  Values zeros(starts.size(),
               zeroSums(k, product.sumType, tiling.countLines(1)));
  return k.loop(begin, end, k.constant(1), zeros, multiplySlab);
}

Values Consumer::finishMultiplying(ValueRange sums, Int end) {
  waitForProducts(k, 0);
  if (!holds())
    p.ring.release(k.seal(end - 1));
  Values elements;
  for (Value sum : sums)
    llvm::append_range(elements, readSums(k, sum));
  return elements;
}

Values Consumer::multiplyInChunks(Int top, Int begin, Int end) {
  Int each =
      k.param(product.chunks.value().getLength(k).floorDiv(getDepth(product)));
  return k.loop(
      begin, end, each, Values(tiling.countSums(), k.zero(product.sumType)),
      [&](Int first, Values totals) {
        Int last = k.min(first + each, end);
        for (auto [total, sum] : llvm::zip_equal(
                 totals, finishMultiplying(multiply(top, first, last), last)))
          total = arith::AddFOp::create(k, total, sum);
        return totals;
      });
}

SumScales Consumer::getScales(const Tile &tile, Int top) {
  const MatrixInstruction &unit = product.instruction;
  SmallVector<SumScales::Sum, 0> sums;
  for (int row = 0; row < tiling.extent[0] / tiling.consumers; row += groupRows)
    for (int contraction : llvm::seq(product.countContractions()))
      for (int column = 0; column < tiling.extent[1]; column += unit.n)
        for (int element : llvm::seq(unit.sum.size())) {
          Cell cell = unit.sum.locate(0, element);
          sums.push_back({{row + cell.row, column + cell.column}, contraction});
        }
  auto [row, column] = locateElement(k, unit.sum);
  Place first = {tile.loadedTop + top + p.warp % warpsPerGroup * warpRows + row,
                 tile.left + column};
  return {p.values, product, tile.matrix.point, tiling.extent, first, sums};
}

/// Asks for the scales or biases of a tile's rows and columns.
void Consumer::prefetchEpilogue(const Tile &tile, Int top) {
  if (product.readsMatrix || tiling.splits > 1)
    return;
  auto spread = [&](int extent) {
    return k.thread() % groupThreads * extent / groupThreads;
  };
  Point point = p.values.locateClamped(
      tile.matrix.point, product.factors[0].axes,
      tile.loadedTop + top + spread(tiling.extent[0] / tiling.consumers));
  p.prefetchNear(product.fusion.getStoredNodes(Per::Output),
                 p.values.locateClamped(point, product.factors[1].axes,
                                        tile.left + spread(tiling.extent[1])));
}

Values Consumer::multiplyInParts(const Tile &tile, Int top, Int slabsBefore) {
  SmallVector<Int> starts = listStarts(top);
  SumScales scales = getScales(tile, top);
  int quarters = countQuarters(), depth = getDepth(product);
  int perPart = 4 * product.partialSteps / depth;
  size_t count = tiling.countSums();
  // A slab's scales are loaded during the one before it.
  auto withScales = [&](Values totals, Int nth) {
    Span steps = {product.steps,
                  (tile.turn.firstSlab + nth - slabsBefore) * depth};
    for (int first = 0; first < quarters; first += perPart)
      totals.append(scales.load(steps, k.constant(first * depth / 4)));
    return totals;
  };
  prefetchEpilogue(tile, top);

  auto multiplySlab = [&](Int nth, ValueRange carried) {
    Values totals = withScales(carried.take_front(count), nth + 1);
    ValueRange own = carried.drop_front(count);
    p.ring.await(nth);
    for (int first = 0; first < quarters; first += perPart) {
      int end = std::min(first + perPart, quarters);
      size_t next = 0;
      for (const Int &start : starts) {
        Value sums = zeroSums(k, product.sumType, tiling.countLines(1));
        startProducts(p.ring.getStage(nth), start, llvm::seq(first, end), sums);
        waitForProducts(k, 0);
        if (end == quarters && &start == &starts.back())
          p.ring.release(nth);
        for (Value partial : readSums(k, sums)) {
          totals[next] = scales.add(next, own, partial, totals[next]);
          ++next;
        }
      }
      own = own.drop_front(scales.size());
    }
    return totals;
  };
  Values totals =
      k.loop(slabsBefore, slabsBefore + tile.countSlabs(), k.constant(1),
             withScales(Values(count, k.zero(product.sumType)), slabsBefore),
             multiplySlab);
  totals.truncate(count);
  return totals;
}

void Consumer::emit() {
  int teams = tiling.teams;
  Int group = p.warp / warpsPerGroup;
  Int team = group / tiling.consumers % teams;
  Int top = group % tiling.consumers * (tiling.extent[0] / tiling.consumers);

  p.order.forEach([&](const Tile &tile, Int nth, Int slabsBefore) {
    k.when(k.equal(nth % teams - team, 0), [&] {
      // Out of turn, a team could mistake an earlier lap of a stage for its
      // own.
      if (teams > 1)
        p.turns.wait(team, nth / teams + team - 1);
      Int end = slabsBefore + tile.countSlabs();
      bool folds = product.foldsChunks(tiling.splits);
      Values sums = product.promotes() ? multiplyInParts(tile, top, slabsBefore)
                    : folds            ? multiplyInChunks(top, slabsBefore, end)
                                       : multiply(top, slabsBefore, end);
      if (teams > 1)
        inOneLane(k, [&] { p.turns.arrive((team + 1) % teams); });
      // The divisions that place the tile fit in before the last product ends.
      Tile placed = p.order.place(tile);
      if (!product.promotes() && !folds)
        sums = finishMultiplying(sums, end);

      auto finish = [&](ValueRange totals) {
        p.epilogue->emit(placed, nth / teams, top, totals);
      };
      if (!p.meeting)
        return finish(sums);
      p.meeting->join(tile.turn,
                      p.order.getRank() * p.countWarps() +
                          p.warp % p.countWarps(),
                      sums, finish);
    });
  });
  p.epilogue->drain();
}

void hopper::consume(Pipeline &pipeline) { Consumer(pipeline).emit(); }
