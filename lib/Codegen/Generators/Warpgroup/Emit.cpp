//===- Emit.cpp - Matrix products on Hopper -------------------------------===//
//
// One thread of a block produces: it starts bulk copies of both factors' slabs
// into a ring of stages. Whole warpgroups consume: they multiply straight from
// shared memory, and store their tile. The ring runs on from tile to tile, so
// the next tile loads during an epilogue. Packed weights are decoded into the
// stages by the whole of the producer's warpgroup.
//
// Sums that are narrow or scaled cannot run on from slab to slab. A warpgroup
// then waits for each 64 of its rows, and *promotes* their partial sums: adds
// them to totals in other registers. Another warpgroup multiplies meanwhile.
//
//===----------------------------------------------------------------------===//

#include "Generators/Warpgroup/Epilogue.h"
#include "Generators/Warpgroup/Warpgroup.h"
#include "Tile/Hopper/BulkSlabs.h"
#include "Tile/Hopper/DecodedSlabs.h"
#include "Tile/Hopper/Meeting.h"
#include "Tile/Hopper/Ring.h"
#include "Tile/SumScales.h"

using namespace mlir;
using namespace tenon;
using namespace tenon::hopper;

/// Asks for what `roots` load at `point` to be in L1, but not for what they
/// gather.
static void prefetchNear(Evaluator &values, ArrayRef<NodeId> roots,
                         const Point &point) {
  const Fusion &fusion = values.getFusion();
  for (NodeId id : fusion.getLoads(roots))
    if (const Node &node = fusion.nodes[id]; node.operands.empty())
      PrefetchOp::create(values.getBuilder(),
                         values.getAddress(node.access, point), /*near=*/true);
}

namespace {
class Pipeline {
public:
  Pipeline(Evaluator &values, const BulkTiling &tiling, ProductSink &sink,
           const PerSide<SmallVector<Repacked, 2>> &repacked);

  void emit();

private:
  /// By one thread.
  void startCopies(const Tile &tile, Int slab, Int nth);
  void prefetchScales(const Tile &tile, Int slab);
  /// By one thread, or by its whole warp if that `prefetchesScales`.
  void produce();
  void decodeTile(const Tile &tile, Int slabsBefore);
  void produceDecoded();
  void consume();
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

  int countWarps() const { return tiling.consumers * warpsPerGroup; }
  int countGroups() const { return tiling.consumers * tiling.teams; }
  int countQuarters() const {
    return 4 * countUsedSteps(product) / getDepth(product);
  }
  /// Only the largest tile's slab lasts as long as a scale's way from L2.
  bool prefetchesScales() const {
    return product.isScaled() && tiling.countSums() < maxSide / 2;
  }
  bool holds() const { return tiling.getFeed(0).isHeld; }

  KernelBuilder &k;
  Evaluator &values;
  const BulkTiling &tiling;
  const BulkProduct &product;
  TileOrder order;
  BulkSlabs lhs, rhs;
  Ring ring;
  Barriers turns;
  std::optional<Meeting> meeting;
  std::unique_ptr<Epilogue> epilogue;
  Int warp;
};
} // namespace

Pipeline::Pipeline(Evaluator &values, const BulkTiling &tiling,
                   ProductSink &sink,
                   const PerSide<SmallVector<Repacked, 2>> &repacked)
    : k(values.getBuilder()), values(values), tiling(tiling),
      product(*tiling.product),
      order(values, tiling, sink, (countGroups() + 1) * groupThreads),
      lhs(values, product, tiling.getFeed(0), repacked[0], tiling.extent[0],
          {tiling.countLoaders(0), order.getColumn(), order.getRow(),
           tiling.cluster[0]}),
      rhs(values, product, tiling.getFeed(1), repacked[1], tiling.extent[1],
          {tiling.countLoaders(1), order.getRow(),
           order.getColumn() * tiling.cluster[0], 1}),
      ring(k, tiling.stages, countWarps(), tiling.getClusterSize(),
           tiling.countFillers()),
      turns(k, tiling.teams, countWarps()), warp(getWarp(k)) {
  if (tiling.sharers > 1)
    meeting.emplace(k, order.getWaves(), countWarps() * tiling.getClusterSize(),
                    tiling.countSums());
  int stageBytes = tiling.stages * tiling.getStageBytes();
  Value memory = allocateAtoms(k, stageBytes + countGroups() * warpsPerGroup *
                                                   stagingBoxes * boxBytes);
  auto after = [&](int bytes) {
    return k.advance(memory, k.getI8Type(), k.constant(bytes));
  };
  lhs.place(memory);
  rhs.place(after(tiling.stages * lhs.getStageBytes()));
  epilogue = (tiling.storesInBulk() ? makeBulkEpilogue : makeThreadEpilogue)(
      {values, tiling, sink, after(stageBytes), warp});
}

void Pipeline::startCopies(const Tile &tile, Int slab, Int nth) {
  Value full = ring.claim(nth, k.param(lhs.countBytes() + rhs.countBytes()));
  auto [matrix, step] = order.locateSlab(tile, slab);
  lhs.load(matrix, tile.loadedTop, step, ring.getStage(nth), full);
  rhs.load(matrix, tile.left, step, ring.getStage(nth), full);
}

void Pipeline::produce() {
  auto alone = [&](function_ref<void()> body) {
    prefetchesScales() ? inOneLane(k, body) : body();
  };
  Int slabs = order.forEach([&](const Tile &next, Int, Int slabsBefore) {
    Tile tile = order.place(next);
    for (int side : {0, 1})
      for (const BulkView &view : tiling.getFeed(side).views)
        view.locate(values, tile.matrix.point); // Loads any index, once.
    Int first = tile.turn.firstSlab;
    k.loop(first, tile.turn.endSlab, k.constant(1), [&](Int slab) {
      if (prefetchesScales())
        prefetchScales(tile, slab);
      Int nth = k.seal(slabsBefore + slab - first);
      alone([&] { startCopies(tile, slab, nth); });
    });
  });
  alone([&] { ring.close(slabs); });
}

/// Brings a slab's scales to L1, as far ahead of the consumers as its copies.
void Pipeline::prefetchScales(const Tile &tile, Int slab) {
  Point point = values.locateClamped(tile.matrix.point, product.steps,
                                     slab * getDepth(product));
  for (auto [side, start] : {std::pair(0, tile.loadedTop), {1, tile.left}}) {
    const Factor &factor = product.factors[side];
    int run = product.getScaleRun(side, tiling.extent[side]);
    int count = tiling.extent[side] / run;
    for (int first = 0; first < count; first += warpSize) {
      Int own = k.thread() % warpSize % count + first;
      for (std::optional<NodeId> scale : factor.scales)
        if (scale)
          prefetchNear(
              values, *scale,
              values.locateClamped(point, factor.axes, start + own * run));
    }
  }
}

/// Crews of warps take the block's slabs in turn, so that none is ever a whole
/// lap of the ring ahead.
void Pipeline::decodeTile(const Tile &tile, Int slabsBefore) {
  int side = product.packed, fillers = tiling.countFillers();
  int crews = tiling.countCrews(), extent = tiling.extent[side];
  const BulkFeed &feed = tiling.getFeed(side);
  const BulkSlabs &stages = side == 0 ? lhs : rhs;
  Span span = {feed.axes, side == 0 ? tile.loadedTop : tile.left,
               feed.size.isMultipleOf(int64_t{extent} * tiling.cluster[side])};
  DecodedSlabs slabs(values, product, feed, extent, fillers, tile.matrix.point,
                     span);

  Int first = tile.turn.firstSlab, end = tile.turn.endSlab;
  Int crew = (warp - countWarps()) / fillers;
  Int start = first + (crew + slabsBefore * (crews - 1)) % crews;
  // A constant slab could have other loads than those that the loop carries.
  auto fetch = [&](Int slab) {
    return slabs.fetch(k.seal(k.min(slab, end - 1)));
  };
  k.loop(start, end, k.constant(crews), fetch(start),
         [&](Int slab, ValueRange fetched) {
           Values next = fetch(slab + crews);
           Int nth = k.seal(slabsBefore + slab - first);
           k.when(k.equal(warp % fillers, 0),
                  [&] { inOneLane(k, [&] { startCopies(tile, slab, nth); }); });
           ring.waitUntilEmpty(nth);
           slabs.stash(slab, fetched, stages.getLines(),
                       ring.getStage(nth) * stages.getStageBytes());
           ring.publish(nth);
           return next;
         });
}

void Pipeline::produceDecoded() {
  Int slabs = order.forEach([&](const Tile &next, Int, Int slabsBefore) {
    decodeTile(order.place(next), slabsBefore);
  });
  k.when(k.equal(k.thread(), int64_t{countWarps()} * warpSize),
         [&] { ring.close(slabs); });
}

SmallVector<Int> Pipeline::listStarts(Int top) {
  SmallVector<Int> starts;
  for (int row = 0; row < tiling.extent[0] / tiling.consumers; row += groupRows)
    for (int64_t node : llvm::seq(product.countNodes(0)))
      starts.push_back(top + row + node * tiling.extent[0]);
  return starts;
}

void Pipeline::startProducts(Int stage, ArrayRef<Int> starts,
                             llvm::iota_range<int> quarters,
                             MutableArrayRef<Value> sums) {
  SmallVector<GroupOperand> left;
  for (int quarter : quarters)
    for (Int start : starts)
      left.push_back(lhs.read(stage, start, quarter));
  groupProducts(k, [&] {
    const GroupOperand *next = left.begin();
    for (int quarter : quarters)
      for (Value &sum : sums)
        sum = startProduct(k, *next++, rhs.read(stage, k.constant(0), quarter),
                           sum);
  });
}

Values Pipeline::multiply(Int top, Int begin, Int end) {
  SmallVector<Int> starts = listStarts(top);
  auto multiplySlab = [&](Int nth, Values sums) {
    ring.await(nth);
    startProducts(ring.getStage(nth), starts, llvm::seq(countQuarters()), sums);
    // Words that are held must last until their products end. Otherwise this
    // slab keeps the multipliers busy while the last one is released.
    waitForProducts(k, holds() ? 0 : 1);
    if (holds())
      ring.release(nth);
    else
      k.when(k.less(begin, nth), [&] { ring.release(k.seal(nth - 1)); });
    return sums;
  };
  Values zeros(starts.size(),
               zeroSums(k, product.sumType, tiling.countLines(1)));
  return k.loop(begin, end, k.constant(1), zeros, multiplySlab);
}

Values Pipeline::finishMultiplying(ValueRange sums, Int end) {
  waitForProducts(k, 0);
  if (!holds())
    ring.release(k.seal(end - 1));
  Values elements;
  for (Value sum : sums)
    llvm::append_range(elements, readSums(k, sum));
  return elements;
}

Values Pipeline::multiplyInChunks(Int top, Int begin, Int end) {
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

SumScales Pipeline::getScales(const Tile &tile, Int top) {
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
  Place first = {tile.loadedTop + top + warp % warpsPerGroup * warpRows + row,
                 tile.left + column};
  return {values, product, tile.matrix.point, tiling.extent, first, sums};
}

/// Asks for the scales or biases of a tile's rows and columns.
void Pipeline::prefetchEpilogue(const Tile &tile, Int top) {
  if (product.readsMatrix || tiling.splits > 1)
    return;
  auto spread = [&](int extent) {
    return k.thread() % groupThreads * extent / groupThreads;
  };
  Point point = values.locateClamped(
      tile.matrix.point, product.factors[0].axes,
      tile.loadedTop + top + spread(tiling.extent[0] / tiling.consumers));
  prefetchNear(values, product.fusion.getStoredNodes(Per::Output),
               values.locateClamped(point, product.factors[1].axes,
                                    tile.left + spread(tiling.extent[1])));
}

Values Pipeline::multiplyInParts(const Tile &tile, Int top, Int slabsBefore) {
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
    ring.await(nth);
    for (int first = 0; first < quarters; first += perPart) {
      int end = std::min(first + perPart, quarters);
      size_t next = 0;
      for (const Int &start : starts) {
        Value sums = zeroSums(k, product.sumType, tiling.countLines(1));
        startProducts(ring.getStage(nth), start, llvm::seq(first, end), sums);
        waitForProducts(k, 0);
        if (end == quarters && &start == &starts.back())
          ring.release(nth);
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

void Pipeline::consume() {
  int teams = tiling.teams;
  Int group = warp / warpsPerGroup;
  Int team = group / tiling.consumers % teams;
  Int top = group % tiling.consumers * (tiling.extent[0] / tiling.consumers);

  order.forEach([&](const Tile &tile, Int nth, Int slabsBefore) {
    k.when(k.equal(nth % teams - team, 0), [&] {
      // Out of turn, a team could mistake an earlier lap of a stage for its
      // own.
      if (teams > 1)
        turns.wait(team, nth / teams + team - 1);
      Int end = slabsBefore + tile.countSlabs();
      bool folds = product.foldsChunks(tiling.splits);
      Values sums = product.promotes() ? multiplyInParts(tile, top, slabsBefore)
                    : folds            ? multiplyInChunks(top, slabsBefore, end)
                                       : multiply(top, slabsBefore, end);
      if (teams > 1)
        inOneLane(k, [&] { turns.arrive((team + 1) % teams); });
      // The divisions that place the tile fit in before the last product ends.
      Tile placed = order.place(tile);
      if (!product.promotes() && !folds)
        sums = finishMultiplying(sums, end);

      auto finish = [&](ValueRange totals) {
        epilogue->emit(placed, nth / teams, top, totals);
      };
      if (!meeting)
        return finish(sums);
      meeting->join(tile.turn,
                    order.getRank() * countWarps() + warp % countWarps(), sums,
                    finish);
    });
  });
  epilogue->drain();
}

void Pipeline::emit() {
  int producer = countGroups() * warpsPerGroup;
  auto inProducer = [&](function_ref<void()> body) {
    k.when(k.equal(warp, producer), [&] { inOneLane(k, body); });
  };
  inProducer([&] {
    lhs.prefetchMaps();
    rhs.prefetchMaps();
    ring.initialize();
    turns.initialize();
    epilogue->prepare();
  });
  k.barrier();
  if (tiling.getClusterSize() > 1)
    k.clusterBarrier(/*relaxed=*/true);
  k.endPreamble();

  // With one consumer, every thread has all the registers that it can name.
  int groups = countGroups();
  k.either(
      k.less(warp, k.constant(producer)),
      [&] {
        if (groups > 1)
          claimRegisters(k, tiling.getConsumerRegisters());
        consume();
      },
      [&] {
        if (groups > 1)
          releaseRegisters(k, tiling.getProducerRegisters());
        if (tiling.decodes)
          produceDecoded();
        else if (prefetchesScales())
          k.when(k.equal(warp, producer), [&] { produce(); });
        else
          inProducer([&] { produce(); });
      });
}

void WarpgroupGenerator::emit(Launches &launches, Schedule s) const {
  BulkTiling tiling = getTiling(s);
  const BulkProduct &product = *tiling.product;
  PerSide<SmallVector<Repacked, 2>> repacked =
      repack(launches, product, {&tiling.getFeed(0), &tiling.getFeed(1)});
  emitSplitProduct(launches, tiling.splits, getDepth(product),
                   [&](Evaluator &values, ProductSink &sink) {
                     Pipeline(values, tiling, sink, repacked).emit();
                   });
}
