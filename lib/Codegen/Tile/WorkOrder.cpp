//===- WorkOrder.cpp - Which tiles a block takes --------------------------===//

#include "Tile/WorkOrder.h"

using namespace mlir;
using namespace tenon;

TileIndex tenon::locateTile(KernelBuilder &k, Int nth, bool hasSeveralMatrices,
                            PerSide<AffineExpr> count, int band,
                            bool isPassed) {
  Int matrix = k.constant(0);
  if (hasSeveralMatrices) {
    Int tiles = k.param(count[0] * count[1]);
    matrix = nth / tiles;
    nth = nth % tiles;
  }
  auto pass = [&](AffineExpr value) {
    return isPassed ? k.argument(value) : k.param(value);
  };
  Int rows = pass(k.host(band)), perBand = pass(count[1] * band);
  Int top = nth / perBand * rows, rest = nth % perBand;
  if (rows.getConstant() == 1)
    return {matrix, {top, rest}};
  Int height = k.min(rows, k.param(count[0]) - top);
  return {matrix, {top + rest % height, rest / height}};
}

Waves::Waves(KernelBuilder &k, AffineExpr tiles, AffineExpr length,
             int resident, int sharers, int handover, Int worker)
    : k(k), workers(k.host(resident)), worker(worker), slabs(k.param(length)) {
  if (sharers == 1) {
    // The fewest workers that need no more waves than all would.
    workers = tiles.ceilDiv(tiles.ceilDiv(resident));
    end = k.param(tiles);
    return;
  }

  lateTiles = (tiles - 1) % resident + 1;
  lateStart = k.param(tiles - lateTiles);
  // Emitted at once, lest simplification divide a negative part of it.
  auto settle = [&](Int value) {
    return value.getConstant() ? value : k.seal(value);
  };
  Int count = k.param(lateTiles), one = k.constant(1);
  auto [heads, helpers, tail] =
      LastWave(count, slabs, k.constant(resident), sharers, handover,
               [&](Int a, Int b) { return settle(k.min(a, b)); });
  Int split = settle(slabs - tail), hasTail = settle(k.min(tail, one));

  // Workers past the helpers have nothing to do.
  Int head = settle(k.min(worker / count, heads));
  Int tile = settle(k.min(worker - head * count, count));
  Value isHead = k.less(head, heads);
  lateStep = settle(helpers + 1 - k.min(helpers, one));
  Int tails = settle(count - tile + lateStep - 1) / lateStep * hasTail;
  end = settle(lateStart + k.select(isHead, one, tails) * resident);
  late =
      Turn{.firstSlab = settle(head * split / heads),
           .endSlab = k.select(isHead, settle(head + 1) * split / heads, slabs),
           .late = tile,
           .piece = head,
           .pieces = settle(heads + hasTail)};
}

Values
Waves::forEach(ValueRange values,
               function_ref<Values(const Turn &, ValueRange)> body) const {
  Int zero = k.constant(0), one = k.constant(1), step = k.param(workers);
  return k.loop(worker, end, step, values, [&](Int nth, ValueRange carried) {
    if (!late)
      return body({nth, zero, slabs, zero, zero, one}, carried);
    Value isEarly = k.less(nth, lateStart);
    Int wave = k.seal(nth - k.min(nth, lateStart)) / step;
    Int tile = late->late + wave * lateStep;
    return body({.tile = k.select(isEarly, nth, lateStart + tile),
                 .firstSlab = k.select(isEarly, zero, late->firstSlab),
                 .endSlab = k.select(isEarly, slabs, late->endSlab),
                 .late = tile,
                 .piece = late->piece,
                 .pieces = k.select(isEarly, one, late->pieces)},
                carried);
  });
}
