//===- Meeting.cpp - Adds up the pieces of a tile -------------------------===//

#include "Tile/Hopper/Meeting.h"

using namespace mlir;
using namespace tenon;
using namespace tenon::hopper;

constexpr int sumBytes = 4, width = pieceBytes / sumBytes;

Meeting::Meeting(KernelBuilder &k, const Waves &waves, int warps, int sums)
    : k(k), waves(waves), warps(warps), sums(sums),
      scratch(k.allocateScratch(waves.boundPieces() * warps * warpSize * sums *
                                sumBytes)),
      counters(k.allocateMailbox(waves.countLateTiles() * warps * 4)) {}

Int Meeting::arrive(Value counter, int amount) const {
  Type i32 = k.getI32Type();
  syncWarp(k);
  Values seen = k.when(k.equal(k.thread() % warpSize, 0), k.zero(i32), [&] {
    Value added = k.integer(i32, amount);
    return Values{ArriveOp::create(k, i32, counter, added, /*fenced=*/true)};
  });
  syncWarp(k);
  return k.toInt(getFirstLane(k, seen.front()));
}

void Meeting::forEachVector(const Turn &turn, Int piece, Int nth,
                            function_ref<void(int, Value)> visit) const {
  Int slot =
      (piece * k.param(waves.countLateTiles()) + turn.late) * warps + nth;
  Int own = slot * warpSize * sums + k.thread() % warpSize * width;
  for (int first = 0; first < sums; first += width)
    visit(first,
          k.advance(scratch, k.getI32Type(), own + int64_t{first} * warpSize));
}

Values Meeting::collect(const Turn &turn, Int nth, ValueRange own) const {
  // Only a negative zero leaves every float as it is.
  Type type = own.front().getType();
  bool isFloat = isa<FloatType>(type);
  Value nothing = isFloat
                      ? arith::ConstantOp::create(k, k.getFloatAttr(type, -0.0))
                      : k.zero(type);
  Value isFirst = k.equal(turn.piece, 0);
  Values start = llvm::map_to_vector(
      own, [&](Value sum) { return k.select(isFirst, sum, nothing); });

  auto addPiece = [&](Int piece, Values totals) {
    forEachVector(turn, piece, nth, [&](int first, Value address) {
      for (Value term : k.loadLanes(type, width, address, pieceBytes)) {
        Value &total = totals[first++];
        total = isFloat ? Value(arith::AddFOp::create(k, total, term))
                        : Value(arith::AddIOp::create(k, total, term));
      }
    });
    return totals;
  };
  return k.loop(k.select(isFirst, k.constant(1), k.constant(0)), turn.pieces,
                k.constant(1), start, addPiece);
}

void Meeting::join(const Turn &turn, Int nth, ValueRange own,
                   function_ref<void(ValueRange)> finish) const {
  Int others = turn.pieces - 1;
  Value counter = k.advance(counters, k.getI32Type(), turn.late * warps + nth);
  auto update = [&](Int seen, Value condition, function_ref<Int()> look) {
    Value before = k.emit(seen);
    return k.toInt(
        k.when(condition, before, [&] { return Values{k.emit(look())}; })[0]);
  };
  Value isShared = k.less(k.constant(0), others);
  Int seen = update(k.constant(0), k.both(isShared, k.equal(turn.piece, 0)),
                    [&] { return arrive(counter, 0); });
  seen = update(seen, k.less(seen, others), [&] {
    forEachVector(turn, turn.piece, nth, [&](int first, Value address) {
      k.storeLanes(own.slice(first, width), address, pieceBytes);
    });
    return arrive(counter, 1);
  });

  k.when(k.equal(seen - others, 0), [&] {
    finish(k.when(isShared, own, [&] {
      inOneLane(
          k, [&] { k.store(k.zero(k.getI32Type()), counter, k.constant(0)); });
      return collect(turn, nth, own);
    }));
  });
}
