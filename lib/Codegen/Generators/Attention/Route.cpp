//===- Route.cpp - Which tiles a subgroup visits --------------------------===//

#include "Generators/Attention/Route.h"

#include "Cost/Model.h"

using namespace mlir;
using namespace tenon;
using namespace tenon::attention;
using namespace tenon::model;

Route::Route(const Station &at)
    : at(at), k(at.k), problem(at.share.problem), hasEdge(problem.hasEdge()),
      alike(problem.countRowsAlike(at.share.tile.height)) {
  const Share &share = at.share;
  int keys = share.schedule.getKeys(), slices = share.schedule.getSlices();
  // A mask often leaves only the first tiles, which should go to many units.
  Int splits = k.param(at.splits);
  begin = first = problem.mask ? at.slice * splits + k.split()
                               : k.split() * slices + at.slice;
  AffineExpr count = k.host(problem.length.size).ceilDiv(keys);
  end = tiles = k.param(count);
  stride = splits * slices;
  int64_t most = share.countTiles();
  int64_t positions =
      ceilDiv(most, int64_t{slices} * Splits::of(share.schedule).getFewest());
  if (share.winds()) {
    int own = share.countOwnStrands();
    turns = k.param(count.ceilDiv(maxStrands));
    begin = k.constant(0);
    end = *turns * own;
    stride = k.constant(1);
    positions = own * ceilDiv(most, maxStrands);
  }

  constexpr int bits = 32, maxElements = 64; // For each lane.
  int elements = (hasEdge ? 2 : keys) * share.tile.height / alike;
  scanned = roundUp(
      positions, 1,
      roundDown(maxElements * k.getTarget().subgroupSize / elements, 1, bits));
  // After each survey, a block waits for its first tile.
  surveyed = share.isStaged ? roundUp(positions, 1, bits) : scanned;
}

Int Route::getTile(Int position) const {
  if (!turns)
    return position;
  position = k.seal(position);
  return k.seal(first + position / *turns * at.share.countWalkers() +
                position % *turns * maxStrands);
}

Value Route::hasTile(Int position) const {
  return turns ? k.less(getTile(position), tiles) : Value();
}

/// This lane's share of the points at which the mask is tested, loaded. Where
/// it has an edge, a row's first and last keys tell of those between.
SmallVector<Point> Route::probe(Int tile) const {
  const Share &share = at.share;
  int parts = k.getTarget().subgroupSize / scanned;
  int count = share.schedule.getKeys();
  int width = hasEdge ? 1
                      : problem.length.getVector(
                            roundDown(count / parts, 1, share.engine.vector));
  Vector vector = makeVector(problem.length, width);
  int vectors = hasEdge ? 2 : count / width,
      apart = hasEdge ? count - 1 : width;
  int items = vectors * share.tile.height / alike;

  Span keys = getKeysNear(tile);
  SmallVector<Point> points;
  for (int round = 0; round < items; round += parts) {
    Int item = k.thread() % std::min(parts, items) + round;
    Point row = problem.masksByRow() ? at.ownRows.locate(at.values, at.origin,
                                                         item / vectors * alike)
                                     : at.origin;
    Point point = keys.locate(at.values, row, item % vectors * apart, width);
    at.values.prefetch(problem.mask.value(), point, vector);
    points.append(vector.getLanes(point));
  }
  return points;
}

Survey Route::scan(Int from) const {
  int lanes = k.getTarget().subgroupSize;
  Int nth = k.thread() % lanes / (lanes / scanned);
  Int position = from + nth * stride, tile = getTile(position);
  Value yes = k.integer(k.getI1Type(), 1), isAny = yes, areAll = yes;
  if (problem.mask) {
    isAny = k.zero(k.getI1Type());
    for (const Point &point : probe(tile)) {
      Value isLive = at.values.at(*problem.mask, point);
      isAny = arith::OrIOp::create(k, isAny, isLive);
      areAll = k.both(areAll, isLive);
    }
  }

  Value isReal = k.both(k.less(position, end), hasTile(position));
  auto gather = [&](Value holds) -> Value {
    Type i32 = k.getI32Type();
    holds = k.both(holds, isReal);
    if (scanned == 1)
      return k.convert(k.anyInSubgroup(holds), i32);
    Value bit = k.convert(holds, i32);
    bit = arith::ShLIOp::create(k, bit, k.convert(k.emit(nth), i32));
    return combineLanes<arith::OrIOp>(k, bit, lanes - 1);
  };
  Survey survey{gather(isAny)};
  Span keys = getKeysNear(tile);
  if (at.share.isStaged ? mayHide() : problem.masksByRow() && scanned > 1) {
    Int last = k.constant(at.share.schedule.getKeys() - 1);
    areAll = k.both(areAll, keys.contains(at.values, last));
    survey.haveMasked = gather(arith::XOrIOp::create(k, areAll, yes));
  }
  return survey;
}

Survey Route::survey(Int from) const {
  if (surveyed == scanned)
    return scan(from);
  Type i32 = k.getI32Type();
  bool isAsked = true;
  auto addScan = [&](Int nth, ValueRange before) {
    Survey found = scan(from + nth * stride);
    isAsked = found.haveMasked != nullptr;
    Values after(before);
    for (auto [all, bits] :
         llvm::zip(after, Values{found.haveLive, found.haveMasked}))
      if (bits)
        all = arith::OrIOp::create(
            k, all,
            arith::ShLIOp::create(k, bits, k.convert(k.emit(nth), i32)));
    return after;
  };
  Values found = k.loop(k.constant(0), k.constant(surveyed),
                        k.constant(scanned), Values(2, k.zero(i32)), addScan);
  return {found[0], isAsked ? found[1] : Value()};
}
