//===- Emit.cpp - Matrix products on Hopper -------------------------------===//
//
// One thread of a block produces: it starts bulk copies of both factors' slabs
// into a ring of stages. Whole warpgroups consume: they multiply straight from
// shared memory, and store their tile. The ring runs on from tile to tile, so
// the next tile loads during an epilogue.
//
//===----------------------------------------------------------------------===//

#include "Generators/Warpgroup/Epilogue.h"
#include "Generators/Warpgroup/Warpgroup.h"
#include "Tile/Hopper/BulkSlabs.h"
#include "Tile/Hopper/Meeting.h"
#include "Tile/Hopper/Ring.h"

using namespace mlir;
using namespace tenon;
using namespace tenon::hopper;

namespace {
class Pipeline {
public:
  Pipeline(Evaluator &values, const BulkTiling &tiling, ProductSink &sink,
           const PerSide<SmallVector<Repacked, 2>> &repacked);

  void emit();

private:
  void produce();
  void consume();
  /// The sums of each 64 of this warpgroup's rows, which start at `top`, and of
  /// each node of the left factor.
  Values multiply(const Tile &tile, Int top, Int slabsBefore);
  /// Waits for the slabs up to `end`, and returns the elements of `sums`.
  Values finishMultiplying(ValueRange sums, Int end);

  int countWarps() const { return tiling.consumers * warpsPerGroup; }
  int countGroups() const { return tiling.consumers * tiling.teams; }
  bool holds() const { return tiling.getFeed(0).isHeld; }

  KernelBuilder &k;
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
    : k(values.getBuilder()), tiling(tiling), product(*tiling.product),
      order(values, tiling, sink, (countGroups() + 1) * groupThreads),
      lhs(values, product, tiling.getFeed(0), repacked[0], tiling.extent[0],
          {tiling.countLoaders(0), order.getColumn(), order.getRow(),
           tiling.cluster[0]}),
      rhs(values, product, tiling.getFeed(1), repacked[1], tiling.extent[1],
          {tiling.countLoaders(1), order.getRow(),
           order.getColumn() * tiling.cluster[0], 1}),
      ring(k, tiling.stages, countWarps(), tiling.getClusterSize()),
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

void Pipeline::produce() {
  ring.close(order.forEach([&](const Tile &next, Int, Int slabsBefore) {
    Tile tile = order.place(next);
    Int first = tile.turn.firstSlab;
    k.loop(first, tile.turn.endSlab, k.constant(1), [&](Int slab) {
      Int nth = k.toInt(k.emit(slabsBefore + slab - first));
      Value full =
          ring.claim(nth, k.param(lhs.countBytes() + rhs.countBytes()));
      lhs.load(tile.matrix, tile.loadedTop, slab, ring.getStage(nth), full);
      rhs.load(tile.matrix, tile.left, slab, ring.getStage(nth), full);
    });
  }));
}

Values Pipeline::multiply(const Tile &tile, Int top, Int slabsBefore) {
  SmallVector<Int> starts;
  for (int row = 0; row < tiling.extent[0] / tiling.consumers; row += groupRows)
    for (int64_t node : llvm::seq(product.countNodes(0)))
      starts.push_back(top + row + node * tiling.extent[0]);
  int quarters = 4 * countUsedSteps(product) / getDepth(product);

  auto multiplySlab = [&](Int nth, Values sums) {
    Int stage = ring.getStage(nth);
    ring.await(nth);
    SmallVector<GroupOperand> left;
    for (int quarter : llvm::seq(quarters))
      for (Int start : starts)
        left.push_back(lhs.read(stage, start, quarter));
    groupProducts(k, [&] {
      const GroupOperand *next = left.begin();
      for (int quarter : llvm::seq(quarters))
        for (Value &sum : sums)
          sum = startProduct(k, product.operandType, *next++,
                             rhs.read(stage, k.constant(0), quarter), sum);
    });
    // Words that are held must last until their products end. Otherwise this
    // slab keeps the multipliers busy while the last one is released.
    waitForProducts(k, holds() ? 0 : 1);
    if (holds())
      ring.release(nth);
    else
      k.when(k.less(slabsBefore, nth),
             [&] { ring.release(k.toInt(k.emit(nth - 1))); });
    return sums;
  };
  Values zeros(starts.size(),
               zeroSums(k, product.sumType, tiling.countLines(1)));
  return k.loop(slabsBefore, slabsBefore + tile.countSlabs(), k.constant(1),
                zeros, multiplySlab);
}

Values Pipeline::finishMultiplying(ValueRange sums, Int end) {
  waitForProducts(k, 0);
  if (!holds())
    ring.release(k.toInt(k.emit(end - 1)));
  Values elements;
  for (Value sum : sums)
    llvm::append_range(elements, readSums(k, sum));
  return elements;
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
      Values sums = multiply(tile, top, slabsBefore);
      if (teams > 1)
        inOneLane(k, [&] { turns.arrive((team + 1) % teams); });
      // The divisions that place the tile fit in before the last product ends.
      Tile placed = order.place(tile);
      Values own = finishMultiplying(sums, slabsBefore + tile.countSlabs());

      auto finish = [&](ValueRange totals) {
        epilogue->emit(placed, nth / teams, top, totals);
      };
      if (!meeting)
        return finish(own);
      meeting->join(tile.turn,
                    order.getRank() * countWarps() + warp % countWarps(), own,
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
