//===- Emit.cpp - Matrix products on Hopper -------------------------------===//
//
// One thread of a block produces: it starts bulk copies of both operands' slabs
// into a ring of stages. Whole warpgroups consume: they multiply straight from
// shared memory, and store their tile. Two barriers guard each stage:
//
//   full    the producer has announced the slabs' bytes, and all have come
//   empty   every consumer warp of the cluster has read them
//
// The ring runs on from tile to tile, so the next tile loads during an
// epilogue.
//
//===----------------------------------------------------------------------===//

#include "Generators/Warpgroup/Epilogue.h"
#include "Generators/Warpgroup/Repack.h"
#include "Generators/Warpgroup/Warpgroup.h"

using namespace mlir;
using namespace tenon;
using namespace tenon::hopper;

namespace {

/// One operand's part of each stage. Lines along the reduced axis form a single
/// panel, and lines along the side one for each 64 of it. Blocks of a cluster
/// that need the same slab each load a share of every panel, for all of them.
class Slabs {
public:
  /// This block is the `nth` of the `sharers`, whose ranks start at `first` and
  /// are `distance` apart.
  struct Sharing {
    int sharers;
    Int nth, first;
    int distance;
  };

  Slabs(Evaluator &values, const BulkProduct &product,
        const BulkOperand &operand, const Repacked *repacked, int extent,
        const Sharing &sharing)
      : k(values.getBuilder()), isAlongSteps(operand.isAlongSteps),
        depth(product.getDepth()), extent(extent),
        panelLines(isAlongSteps ? countLoadedLines(values.getFusion(), operand,
                                                   extent, sharing.sharers)
                                : countLoadedSteps(values.getFusion(), product,
                                                   sharing.sharers)),
        sharing(sharing),
        tensor(repacked
                   ? repacked->view(k, product.type, getShare())
                   : BulkTensor::of(values, operand.view.value(), getShare())) {
  }

  void place(Value memory) { lines = memory; }
  /// The lines that arrive in a stage.
  AffineExpr countLines() const {
    return k.host(panelLines) * (extent / getPanelWidth());
  }
  void prefetchMap() const { tensor.prefetchMap(); }

  /// Starts to load `slab` of the side from `start` into `stage`.
  void load(const Tile &tile, Int start, Int slab, Int stage,
            Value barrier) const {
    Int own = sharing.nth * k.param(getShare());
    Value blocks = getSharers();
    for (int panel = 0; panel < extent; panel += getPanelWidth()) {
      Value box = k.advance(lines, k.getI8Type(),
                            (stage * extent + own + panel) * lineBytes);
      if (isAlongSteps)
        tensor.load(slab * depth, start + own, tile.matrix, box, barrier,
                    blocks);
      else
        tensor.load(start + panel, slab * depth + own, tile.matrix, box,
                    barrier, blocks);
    }
  }

  /// The `quarter` of a stage's steps, for the side from `start`, which is a
  /// multiple of 64.
  MatrixInLines describe(Int stage, Int start, int quarter) const {
    int quarterBytes = (isAlongSteps ? 1 : depth) * lineBytes / 4;
    return describeMatrix(k, lines,
                          (stage * extent + start) * lineBytes +
                              int64_t{quarter} * quarterBytes,
                          isAlongSteps);
  }

private:
  /// The lines of a panel that this block loads.
  AffineExpr getShare() const {
    return k.host(panelLines).floorDiv(sharing.sharers);
  }
  /// How much of the side a panel spans.
  int getPanelWidth() const { return isAlongSteps ? extent : depth; }

  Value getSharers() const {
    if (sharing.sharers == 1)
      return {};
    int mask = 0;
    for (int sharer : llvm::seq(sharing.sharers))
      mask |= 1 << (sharer * sharing.distance);
    Value first = k.convert(k.emit(sharing.first), k.getI16Type());
    return arith::ShLIOp::create(k, k.integer(k.getI16Type(), mask), first);
  }

  KernelBuilder &k;
  bool isAlongSteps;
  int depth, extent;
  Size panelLines;
  Sharing sharing;
  BulkTensor tensor;
  Value lines;
};

class Pipeline {
public:
  Pipeline(Evaluator &values, const BulkProduct &product, ProductSink &sink,
           WarpgroupScheduleAttr schedule, const Repacked *repackedLhs,
           const Repacked *repackedRhs);

  void emit();

private:
  void produce();
  void consume();
  /// The sums of each 64 of this warpgroup's rows, which start at `top`.
  Values multiply(const Tile &tile, Int top, Int slabsBefore);
  /// Tells the cluster's producers that this warp has read the `nth` slab.
  void release(Int nth);

  int countWarps() const { return schedule.getConsumers() * warpsPerGroup; }
  int countGroups() const {
    return schedule.getConsumers() * schedule.getTeams();
  }
  Int getStage(Int nth) const { return nth % schedule.getStages(); }
  Int getLap(Int nth) const { return nth / schedule.getStages(); }

  KernelBuilder &k;
  Evaluator &values;
  const BulkProduct &product;
  ProductSink &sink;
  WarpgroupScheduleAttr schedule;
  TileOrder order;
  Slabs lhs, rhs;
  Barriers full, empty, turns;
  Value boxes;
  Int warp, lane;
};

} // namespace

Pipeline::Pipeline(Evaluator &values, const BulkProduct &product,
                   ProductSink &sink, WarpgroupScheduleAttr schedule,
                   const Repacked *repackedLhs, const Repacked *repackedRhs)
    : k(values.getBuilder()), values(values), product(product), sink(sink),
      schedule(schedule), order(values, product.axes, sink, schedule,
                                (countGroups() + 1) * groupThreads),
      lhs(values, product, product.lhs, repackedLhs, schedule.getM(),
          {schedule.getClusterN(), order.getColumn(), order.getRow(),
           schedule.getClusterM()}),
      rhs(values, product, product.rhs, repackedRhs, schedule.getN(),
          {schedule.getClusterM(), order.getRow(),
           order.getColumn() * schedule.getClusterM(), 1}),
      full(k, schedule.getStages(), 1),
      empty(k, schedule.getStages(), countWarps() * order.getClusterSize()),
      turns(k, schedule.getTeams(), countWarps()), warp(getWarp(k)),
      lane(k.thread() % warpSize) {
  int stageBytes = schedule.getStages() * getStageBytes(schedule);
  Value memory = allocateAtoms(k, stageBytes + countGroups() * warpsPerGroup *
                                                   stagingBoxes * boxBytes);
  auto after = [&](int bytes) {
    return k.advance(memory, k.getI8Type(), k.constant(bytes));
  };
  lhs.place(memory);
  rhs.place(after(schedule.getStages() * schedule.getM() * lineBytes));
  boxes = after(stageBytes);
}

void Pipeline::produce() {
  auto waitUntilEmpty = [&](Int nth) {
    empty.wait(getStage(nth), getLap(nth) - 1);
  };
  Int slabs = order.forEach([&](const Tile &next, Int, Int slabsBefore) {
    Tile tile = order.place(next);
    k.loop(tile.firstSlab, tile.endSlab, k.constant(1), [&](Int slab) {
      Int nth = k.toInt(k.emit(slabsBefore + slab - tile.firstSlab));
      Int stage = getStage(nth);
      waitUntilEmpty(nth);
      full.arriveAndExpect(
          stage, k.param((lhs.countLines() + rhs.countLines()) * lineBytes));
      lhs.load(tile, tile.loadedTop, slab, stage, full.getAddress(stage));
      rhs.load(tile, tile.left, slab, stage, full.getAddress(stage));
    });
  });
  // The block must outlive what the others send to its barriers.
  if (order.getClusterSize() > 1)
    k.loop(slabs, slabs + schedule.getStages(), k.constant(1), waitUntilEmpty);
}

void Pipeline::release(Int nth) {
  int blocks = order.getClusterSize();
  k.when(k.less(lane, k.constant(blocks)), [&] {
    if (blocks == 1)
      empty.arrive(getStage(nth));
    else
      empty.arriveInBlock(getStage(nth), lane);
  });
}

Values Pipeline::multiply(const Tile &tile, Int top, Int slabsBefore) {
  Type type = values.getFusion().getReductions().front()->types.front();
  Values sums(schedule.getM() / schedule.getConsumers() / groupRows,
              zeroSums(k, type, schedule.getN()));
  Int end = slabsBefore + tile.endSlab - tile.firstSlab;
  int quarters =
      4 * countUsedSteps(values.getFusion(), product) / product.getDepth();
  return k.loop(
      slabsBefore, end, k.constant(1), sums, [&](Int nth, ValueRange carried) {
        Values next(carried);
        Int stage = getStage(nth);
        full.wait(stage, getLap(nth));
        groupProducts(k, [&] {
          for (int quarter : llvm::seq(quarters))
            for (auto [index, sum] : llvm::enumerate(next)) {
              Int rows = top + static_cast<int64_t>(index) * groupRows;
              MatrixInLines a = lhs.describe(stage, rows, quarter);
              MatrixInLines b = rhs.describe(stage, k.constant(0), quarter);
              sum = startProduct(k, product.type, a, b, sum);
            }
        });
        // This slab keeps the multipliers busy while the last one is released.
        waitForProducts(k, 1);
        k.when(k.less(slabsBefore, nth),
               [&] { release(k.toInt(k.emit(nth - 1))); });
        return next;
      });
}

void Pipeline::consume() {
  int teams = schedule.getTeams();
  Int group = warp / warpsPerGroup;
  Int team = group / schedule.getConsumers() % teams;
  Int top = group % schedule.getConsumers() *
            (schedule.getM() / schedule.getConsumers());
  Epilogue epilogue(
      values, product, sink, schedule,
      k.advance(boxes, k.getI8Type(), warp * stagingBoxes * boxBytes));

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
      waitForProducts(k, 0);
      release(k.toInt(k.emit(slabsBefore + tile.endSlab - tile.firstSlab - 1)));

      Values elements;
      for (Value sum : sums)
        llvm::append_range(elements, readSums(k, sum));
      epilogue.emit(placed, top + warp % warpsPerGroup * warpRows, elements);
    });
  });
  epilogue.drain();
}

void Pipeline::emit() {
  int producer = countGroups() * warpsPerGroup;
  auto inProducer = [&](function_ref<void()> body) {
    k.when(k.equal(warp, producer), [&] { inOneLane(k, body); });
  };
  inProducer([&] {
    lhs.prefetchMap();
    rhs.prefetchMap();
    for (const Barriers *barriers : {&full, &empty, &turns})
      barriers->initialize();
  });
  k.barrier();
  if (order.getClusterSize() > 1)
    k.clusterBarrier(/*relaxed=*/true);
  k.endPreamble();

  // With one consumer, every thread has all the registers that it can name.
  int groups = countGroups();
  k.either(
      k.less(warp, k.constant(producer)),
      [&] {
        if (groups > 1)
          claimRegisters(k, getConsumerRegisters(schedule));
        consume();
      },
      [&] {
        if (groups > 1)
          releaseRegisters(k, getProducerRegisters(schedule));
        inProducer([&] { produce(); });
      });
}

void WarpgroupGenerator::emit(Launches &launches, Schedule s) const {
  const BulkProduct &product = getProduct(s);
  SmallVector<const BulkOperand *, 2> operands;
  if (s.getRepackM())
    operands.push_back(&product.lhs);
  if (s.getRepackN())
    operands.push_back(&product.rhs);
  SmallVector<Repacked, 2> repacked = repack(launches, product, operands);

  emitSplitProduct(launches, s.getSplits(), product.getDepth(),
                   [&](Evaluator &values, ProductSink &sink) {
                     Pipeline(values, product, sink, s,
                              s.getRepackM() ? &repacked.front() : nullptr,
                              s.getRepackN() ? &repacked.back() : nullptr)
                         .emit();
                   });
}
