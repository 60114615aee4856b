//===- Emit.cpp - Matrix products on Hopper -------------------------------===//

#include "Generators/Warpgroup/Pipeline.h"
#include "Generators/Warpgroup/Warpgroup.h"

using namespace mlir;
using namespace tenon;
using namespace tenon::hopper;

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

void Pipeline::prefetchNear(ArrayRef<NodeId> roots, const Point &point) {
  const Fusion &fusion = values.getFusion();
  for (NodeId id : fusion.getLoads(roots))
    if (const Node &node = fusion.nodes[id]; node.operands.empty())
      PrefetchOp::create(k, values.getAddress(node.access, point),
                         /*near=*/true);
}

static void emitBlock(Pipeline p) {
  KernelBuilder &k = p.k;
  int groups = p.countGroups(), producer = groups * warpsPerGroup;
  k.when(k.equal(p.warp, producer), [&] {
    inOneLane(k, [&] {
      p.lhs.prefetchMaps();
      p.rhs.prefetchMaps();
      p.ring.initialize();
      p.turns.initialize();
      p.epilogue->prepare();
    });
  });
  k.barrier();
  if (p.tiling.getClusterSize() > 1)
    k.clusterBarrier(/*relaxed=*/true);
  k.endPreamble();

  // With one consumer, every thread has all the registers that it can name.
  k.either(
      k.less(p.warp, k.constant(producer)),
      [&] {
        if (groups > 1)
          claimRegisters(k, p.tiling.getConsumerRegisters());
        consume(p);
      },
      [&] {
        if (groups > 1)
          releaseRegisters(k, p.tiling.getProducerRegisters());
        produce(p);
      });
}

void WarpgroupGenerator::emit(Launches &launches, Schedule s) const {
  BulkTiling tiling = getTiling(s);
  const BulkProduct &product = *tiling.product;
  PerSide<SmallVector<Repacked, 2>> repacked =
      repack(launches, product, {&tiling.getFeed(0), &tiling.getFeed(1)});
  emitSplitProduct(launches, tiling.splits, getDepth(product),
                   [&](Evaluator &values, ProductSink &sink) {
                     emitBlock({values, tiling, sink, repacked});
                   });
}
