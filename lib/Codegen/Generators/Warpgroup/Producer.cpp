//===- Producer.cpp - Filling the ring of stages --------------------------===//

#include "Generators/Warpgroup/Pipeline.h"
#include "Tile/Hopper/DecodedSlabs.h"

using namespace mlir;
using namespace tenon;
using namespace tenon::hopper;

namespace {
class Producer {
public:
  explicit Producer(Pipeline &pipeline) : p(pipeline) {}

  void emit();

private:
  /// By one thread.
  void startCopies(const Tile &tile, Int slab, Int nth);
  void prefetchScales(const Tile &tile, Int slab);
  /// By one thread, or by its whole warp if that `prefetchesScales`.
  void copyAll();
  void decodeTile(const Tile &tile, Int slabsBefore);
  void decodeAll();

  /// Only the largest tile's slab lasts as long as a scale's way from L2.
  bool prefetchesScales() const {
    return product.isScaled() && tiling.countSums() < maxSide / 2;
  }

  Pipeline &p;
  KernelBuilder &k = p.k;
  const BulkTiling &tiling = p.tiling;
  const BulkProduct &product = p.product;
};
} // namespace

void Producer::startCopies(const Tile &tile, Int slab, Int nth) {
  Value full =
      p.ring.claim(nth, k.param(p.lhs.countBytes() + p.rhs.countBytes()));
  auto [matrix, step] = p.order.locateSlab(tile, slab);
  p.lhs.load(matrix, tile.loadedTop, step, p.ring.getStage(nth), full);
  p.rhs.load(matrix, tile.left, step, p.ring.getStage(nth), full);
}

void Producer::copyAll() {
  auto alone = [&](function_ref<void()> body) {
    prefetchesScales() ? inOneLane(k, body) : body();
  };
  Int slabs = p.order.forEach([&](const Tile &next, Int, Int slabsBefore) {
    Tile tile = p.order.place(next);
    for (int side : {0, 1})
      for (const BulkView &view : tiling.getFeed(side).views)
        view.locate(p.values, tile.matrix.point); // Loads any index, once.
    Int first = tile.turn.firstSlab;
    k.loop(first, tile.turn.endSlab, k.constant(1), [&](Int slab) {
      if (prefetchesScales())
        prefetchScales(tile, slab);
      Int nth = k.seal(slabsBefore + slab - first);
      alone([&] { startCopies(tile, slab, nth); });
    });
  });
  alone([&] { p.ring.close(slabs); });
}

/// Brings a slab's scales to L1, as far ahead of the consumers as its copies.
void Producer::prefetchScales(const Tile &tile, Int slab) {
  Point point = p.values.locateClamped(tile.matrix.point, product.steps,
                                       slab * getDepth(product));
  for (auto [side, start] : {std::pair(0, tile.loadedTop), {1, tile.left}}) {
    const Factor &factor = product.factors[side];
    int run = product.getScaleRun(side, tiling.extent[side]);
    int count = tiling.extent[side] / run;
    for (int first = 0; first < count; first += warpSize) {
      Int own = k.thread() % warpSize % count + first;
      for (std::optional<NodeId> scale : factor.scales)
        if (scale)
          p.prefetchNear(*scale, p.values.locateClamped(point, factor.axes,
                                                        start + own * run));
    }
  }
}

/// Crews of warps take the block's slabs in turn, so that none is ever a whole
/// lap of the ring ahead.
void Producer::decodeTile(const Tile &tile, Int slabsBefore) {
  int side = product.packed, fillers = tiling.countFillers();
  int crews = tiling.countCrews(), extent = tiling.extent[side];
  const BulkFeed &feed = tiling.getFeed(side);
  const BulkSlabs &stages = side == 0 ? p.lhs : p.rhs;
  Span span = {feed.axes, side == 0 ? tile.loadedTop : tile.left,
               feed.size.isMultipleOf(int64_t{extent} * tiling.cluster[side])};
  DecodedSlabs slabs(p.values, product, feed, extent, fillers,
                     tile.matrix.point, span);

  Int first = tile.turn.firstSlab, end = tile.turn.endSlab;
  Int crew = (p.warp - p.countWarps()) / fillers;
  Int start = first + (crew + slabsBefore * (crews - 1)) % crews;
  // A constant slab could have other loads than those that the loop carries.
  auto fetch = [&](Int slab) {
    return slabs.fetch(k.seal(k.min(slab, end - 1)));
  };
  k.loop(start, end, k.constant(crews), fetch(start),
         [&](Int slab, ValueRange fetched) {
           Values next = fetch(slab + crews);
           Int nth = k.seal(slabsBefore + slab - first);
           k.when(k.equal(p.warp % fillers, 0),
                  [&] { inOneLane(k, [&] { startCopies(tile, slab, nth); }); });
           p.ring.waitUntilEmpty(nth);
           slabs.stash(slab, fetched, stages.getLines(),
                       p.ring.getStage(nth) * stages.getStageBytes());
           p.ring.publish(nth);
           return next;
         });
}

void Producer::decodeAll() {
  Int slabs = p.order.forEach([&](const Tile &next, Int, Int slabsBefore) {
    decodeTile(p.order.place(next), slabsBefore);
  });
  k.when(k.equal(k.thread(), int64_t{p.countWarps()} * warpSize),
         [&] { p.ring.close(slabs); });
}

void Producer::emit() {
  if (tiling.decodes)
    return decodeAll();
  k.when(k.equal(p.warp, int64_t{p.countGroups()} * warpsPerGroup), [&] {
    prefetchesScales() ? copyAll() : inOneLane(k, [&] { copyAll(); });
  });
}

void hopper::produce(Pipeline &pipeline) { Producer(pipeline).emit(); }
