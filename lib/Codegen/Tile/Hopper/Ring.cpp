//===- Ring.cpp - Stages between copies and products ----------------------===//

#include "Tile/Hopper/Ring.h"

using namespace mlir;
using namespace tenon;
using namespace tenon::hopper;

Ring::Ring(KernelBuilder &k, int stages, int warps, int blocks, int fillers)
    : k(k), stages(stages), blocks(blocks), full(k, stages, 1 + fillers),
      empty(k, stages, warps * blocks) {}

void Ring::initialize() const {
  full.initialize();
  empty.initialize();
}

void Ring::waitUntilEmpty(Int nth) const {
  empty.wait(getStage(nth), nth / stages - 1);
}

Value Ring::claim(Int nth, Int bytes) const {
  waitUntilEmpty(nth);
  full.arriveAndExpect(getStage(nth), bytes);
  return full.getAddress(getStage(nth));
}

/// The block must outlive what the others send to its barriers.
void Ring::close(Int slabs) const {
  if (blocks > 1)
    k.loop(slabs, slabs + stages, k.constant(1),
           [&](Int nth) { waitUntilEmpty(nth); });
}

void Ring::publish(Int nth) const {
  publishLines(k);
  inOneLane(k, [&] { full.arrive(getStage(nth)); });
}

void Ring::await(Int nth) const { full.wait(getStage(nth), nth / stages); }

void Ring::release(Int nth) const {
  Int lane = k.thread() % warpSize;
  k.when(k.less(lane, k.constant(blocks)), [&] {
    if (blocks == 1)
      empty.arrive(getStage(nth));
    else
      empty.arriveInBlock(getStage(nth), lane);
  });
}
