//===- Walk.cpp - A subgroup's way through its keys -----------------------===//
//
// No two slices share a key, so the lanes load their fragments straight from
// global memory, and the loop has no barrier. The slices of all splits take the
// tiles in turn, which shares out a cache however little of it is used.
//
// With a mask, the lanes first look at up to 32 of their subgroup's tiles side
// by side, and it then visits only those in which some key counts. Where rows
// differ, as under a causal mask, a tile that hides nothing takes less code.
//
//===----------------------------------------------------------------------===//

#include "Generators/Attention/Walk.h"

#include "Cost/Model.h"
#include "Tile/Decoder.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/TypeUtilities.h"

#include <cmath>

using namespace mlir;
using namespace tenon;
using namespace tenon::attention;

namespace {

/// Where a lane reads a factor: some lines, and in each the same vectors.
struct Reading {
  NodeId node;
  SmallVector<Point> lines;
  Span span;
  const Positions &along;
  Vector vector;
};

/// A bit for each of some tiles.
struct Survey {
  Value haveLive, haveMasked;
};

class Walk {
public:
  explicit Walk(const Station &at);

  Mixtures run();

private:
  SmallVector<Point> locate(const Point &point, const Span &span, Int first,
                            const Positions &positions);
  Reading alongDepth(NodeId node, SmallVector<Point> lines);
  Reading readKeys(const Span &keys);
  Reading readValues(const Span &keys);
  void announce(const Reading &reading);
  void fetch(const Reading &reading, bool isStreamed);
  Held take(const Reading &reading, ArrayRef<Value> areLive = {});
  template <typename Op>
  Value share(Value value, unsigned lanes);
  Values addPartners(Values own);

  Span getKeys(Int index) const {
    return makeSpan(problem.length, index * keyCount, keyCount);
  }
  Held findLive(const Span &keys, ArrayRef<SmallVector<Point>> points,
                std::optional<NodeId> mask);
  Values findLiveInAnyRow(const Held &areLive);
  Values weigh(Mixture &row, ValueRange scores);
  void addValues(Held &sums, const Held &weights, const Reading &mixed,
                 const Values &areUsed);
  Value mayLeak(const Reading &mixed, const Held &areLive);
  void addValuesByRow(Held &sums, const Held &weights, const Reading &mixed,
                      const Held &areLive);
  Values step(Int index, ValueRange carried, std::optional<NodeId> mask);
  Survey scan(Int first, Int stride, Int end, int count);
  Values walkMasked(Int first, Int stride, Int end, ValueRange carried);

  const Station &at;
  KernelBuilder &k;
  Evaluator &values;
  const Problem &problem;
  const Engine &engine;
  const Tile &tile;
  AttentionScheduleAttr schedule;
  int keyCount;
  SmallVector<Point> rows;
  Held queries;
};

} // namespace

Walk::Walk(const Station &at)
    : at(at), k(at.k), values(at.values), problem(at.share.problem),
      engine(at.share.engine), tile(at.share.tile), schedule(at.share.schedule),
      keyCount(schedule.getKeys()),
      rows(locate(at.origin, at.rows, at.firstRow, tile.rows)) {}

//===----------------------------------------------------------------------===//
// Operands
//===----------------------------------------------------------------------===//

SmallVector<Point> Walk::locate(const Point &point, const Span &span, Int first,
                                const Positions &positions) {
  Int own = first + positions.locate(k);
  return llvm::map_to_vector(positions.offsets, [&](int offset) {
    return span.locate(values, point, own + offset);
  });
}

Reading Walk::alongDepth(NodeId node, SmallVector<Point> lines) {
  const Group &depth = problem.depth;
  return {node,
          std::move(lines),
          {depth.axes, k.constant(0), depth.size == tile.paddedDepth},
          tile.depth,
          makeVector(depth, depth.getVector(tile.depth.run))};
}

Reading Walk::readKeys(const Span &keys) {
  return alongDepth(problem.keys,
                    locate(at.origin, keys, k.constant(0), tile.keys));
}

Reading Walk::readValues(const Span &keys) {
  const Group &columns = problem.columns;
  return {problem.values, locate(at.origin, keys, k.constant(0), tile.weighed),
          at.columns, tile.columns,
          makeVector(columns, columns.getVector(tile.columns.run))};
}

/// Calls `visit` with the line, the first point and the offset of each vector.
static void
forEachVector(Evaluator &values, const Reading &reading,
              function_ref<void(size_t, const Point &, Int)> visit) {
  Int lane = reading.along.locate(values.getBuilder());
  int width = reading.vector.width;
  for (auto [index, line] : llvm::enumerate(reading.lines))
    for (int nth = 0; nth < reading.along.size(); nth += width) {
      Int offset = lane + reading.along.offsets[nth];
      visit(index, reading.span.locate(values, line, offset, width), offset);
    }
}

/// Asks L2 for what can be found without loading anything.
void Walk::announce(const Reading &reading) {
  for (NodeId id : problem.fusion.getLoads(reading.node))
    if (const Node &node = problem.fusion.nodes[id]; node.operands.empty())
      forEachVector(values, reading, [&](size_t, const Point &first, Int) {
        PrefetchOp::create(k, values.getAddress(node.access, first));
      });
}

void Walk::fetch(const Reading &reading, bool isStreamed) {
  forEachVector(values, reading, [&](size_t, const Point &first, Int) {
    values.prefetch(reading.node, first, reading.vector);
    if (!isStreamed)
      return;
    for (NodeId id : problem.fusion.getLoads(reading.node))
      if (auto lane = values.at(id, first).getDefiningOp<vector::ExtractOp>();
          lane && problem.varies(id, problem.length))
        lane.getSource().getDefiningOp<LLVM::LoadOp>().setNontemporal(true);
  });
}

/// Zeros stand past a line's end, and in the lines that are not live. A factor
/// of 0 would not do, as the other may be an infinity.
Held Walk::take(const Reading &reading, ArrayRef<Value> areLive) {
  Decoder decoder(values, reading.node, problem.type);
  bool isSummed = &reading.along == &tile.depth;
  Held held(reading.lines.size());
  forEachVector(
      values, reading, [&](size_t line, const Point &first, Int offset) {
        Value isReal =
            isSummed ? reading.span.contains(values, offset) : areLive[line];
        Value whole = k.toVector(decoder.decode(first, reading.vector));
        if (isReal)
          whole = k.select(isReal, whole, k.zero(whole.getType()));
        held[line].append(k.toElements(whole));
      });
  return held;
}

static Held transpose(const Held &held) {
  Held turned(held.front().size());
  for (const Values &line : held)
    for (auto [other, value] : llvm::zip_equal(turned, line))
      other.push_back(value);
  return turned;
}

/// Combines `value` over the lanes whose numbers differ in the bits `lanes`.
template <typename Op>
Value Walk::share(Value value, unsigned lanes) {
  for (; lanes != 0; lanes &= lanes - 1)
    value =
        Op::create(k, value, k.shuffleXor(value, k.constant(lanes & -lanes)));
  return value;
}

/// From something for each of the keys `scored` to the same for `weighed`.
Values Walk::addPartners(Values own) {
  if (tile.partner == 0)
    return own;
  Value isFirst = k.equal(k.thread() / tile.partner % 2, 0);
  own.resize(2 * own.size());
  for (int nth : llvm::seq(tile.scored.size())) {
    Value mine = own[nth];
    if (!mine)
      continue;
    Value theirs = k.shuffleXor(mine, k.constant(tile.partner));
    own[nth] = k.select(isFirst, mine, theirs);
    own[nth + tile.scored.size()] = k.select(isFirst, theirs, mine);
  }
  return own;
}

//===----------------------------------------------------------------------===//
// One tile of keys
//===----------------------------------------------------------------------===//

/// Whether each of `points` is a real key that is not masked.
Held Walk::findLive(const Span &keys, ArrayRef<SmallVector<Point>> points,
                    std::optional<NodeId> mask) {
  Int lane = tile.scored.locate(k);
  Held areLive(points.size());
  for (auto [row, ofRow] : llvm::zip_equal(points, areLive))
    for (auto [point, offset] : llvm::zip_equal(row, tile.scored.offsets)) {
      Value isReal = keys.contains(values, lane + offset);
      ofRow.push_back(k.both(isReal, mask ? values.at(*mask, point) : Value()));
    }
  return areLive;
}

Values Walk::findLiveInAnyRow(const Held &areLive) {
  Type i32 = k.getI32Type();
  Value bits = k.zero(i32);
  for (const Values &row : areLive)
    for (auto [nth, isLive] : llvm::enumerate(row)) {
      Value bit = k.integer(i32, int64_t{1} << nth);
      bits = arith::OrIOp::create(k, bits, k.select(isLive, bit, k.zero(i32)));
    }
  bits = share<arith::OrIOp>(bits, tile.rows.getLaneMask());
  return llvm::map_to_vector(llvm::seq(tile.scored.size()), [&](int nth) {
    Value bit = k.integer(i32, int64_t{1} << nth);
    return k.compare(arith::CmpIPredicate::ne,
                     arith::AndIOp::create(k, bits, bit), 0);
  });
}

/// Brings `row` up to date but for the new values, and returns their weights.
/// Its total is that of this lane's keys, and of the weights as they are used.
Values Walk::weigh(Mixture &row, ValueRange scores) {
  Value largest = row.largest;
  for (Value score : scores)
    largest = arith::MaximumFOp::create(k, largest, score);
  largest = share<arith::MaximumFOp>(largest, tile.scored.getLaneMask());
  Scales scales(k, largest);
  Value decay = scales.weigh(std::exchange(row.largest, largest));
  row.total = arith::MulFOp::create(k, row.total, decay);
  for (Value &sum : row.sums)
    sum = arith::MulFOp::create(k, sum, decay);

  Type type = engine.second.isFma() ? k.getF32Type() : problem.type;
  return llvm::map_to_vector(scores, [&](Value score) {
    Value weight = scales.weigh(score);
    // Scaled up, the small ones are not subnormal.
    if (type.isF16())
      weight = arith::MulFOp::create(k, weight, getReal(k, 0x1p15F));
    weight = k.convert(weight, type);
    row.total =
        arith::AddFOp::create(k, row.total, k.convert(weight, k.getF32Type()));
    return weight;
  });
}

void Walk::addValues(Held &sums, const Held &weights, const Reading &mixed,
                     const Values &areUsed) {
  Held factor = transpose(take(mixed, addPartners(areUsed)));
  engine.second.multiply(k, weights, factor, sums);
}

/// Whether a value that is not finite could reach a row that masks its key.
Value Walk::mayLeak(const Reading &mixed, const Held &areLive) {
  Values areUsed = findLiveInAnyRow(areLive);
  Value no = k.zero(k.getI1Type()), differs = no;
  for (const Values &row : areLive)
    for (auto [isLive, isUsed] : llvm::zip_equal(row, areUsed))
      differs = arith::OrIOp::create(k, differs,
                                     arith::XOrIOp::create(k, isLive, isUsed));
  auto isAnySpecial = [&] {
    Value zero = getReal(k, 0), any = no;
    for (const Values &line : take(mixed, addPartners(areUsed))) {
      Value sum = zero;
      for (Value value : line)
        sum =
            LLVM::FMAOp::create(k, k.convert(value, sum.getType()), zero, sum);
      any = arith::OrIOp::create(
          k, any,
          arith::CmpFOp::create(k, arith::CmpFPredicate::UNO, sum, sum));
    }
    return Values{k.anyInSubgroup(any)};
  };
  return k.when(k.anyInSubgroup(differs), no, isAnySpecial).front();
}

/// In the rare tile that may leak, each row has a product of its own.
void Walk::addValuesByRow(Held &sums, const Held &weights, const Reading &mixed,
                          const Held &areLive) {
  Int one = k.constant(1);
  Int turns = k.select(mayLeak(mixed, areLive), k.constant(tile.height), one);
  auto regroup = [&](ValueRange flat) {
    for (Values &row : sums)
      row = std::exchange(flat, flat.drop_front(row.size()))
                .take_front(row.size());
  };
  auto takeTurn = [&](Int turn, ValueRange before) {
    regroup(before);
    Held areChosen = areLive, added = sums;
    Values areDue;
    for (auto [row, offset] : llvm::zip_equal(areChosen, tile.rows.offsets)) {
      Value isOwn = k.equal(tile.rows.locate(k) + offset - turn, 0);
      areDue.push_back(arith::OrIOp::create(k, isOwn, k.equal(turns, 1)));
      for (Value &isLive : row)
        isLive = k.both(isLive, areDue.back());
    }
    addValues(added, weights, mixed, findLiveInAnyRow(areChosen));
    Values after;
    for (auto [isDue, fresh, old] : llvm::zip_equal(areDue, added, sums))
      for (auto [a, b] : llvm::zip_equal(fresh, old))
        after.push_back(k.select(isDue, a, b));
    return after;
  };
  Values flat;
  for (const Values &row : sums)
    flat.append(row);
  regroup(k.loop(k.constant(0), turns, one, flat, takeTurn));
}

/// `mask` is the problem's, unless that leaves the whole tile.
Values Walk::step(Int index, ValueRange carried, std::optional<NodeId> mask) {
  Span span = getKeys(index);
  Int zero = k.constant(0);
  Reading keys = readKeys(span), mixed = readValues(span);
  auto points = llvm::map_to_vector(rows, [&](const Point &row) {
    return locate(row, span, zero, tile.scored);
  });
  fetch(keys, schedule.getStream());
  fetch(mixed, schedule.getStream());
  for (ArrayRef<Point> row : points)
    for (const Point &point : row)
      values.prefetch({problem.scores, mask.value_or(problem.scores)}, point);

  Held scores(rows.size(), Values(tile.scored.size(), getReal(k, 0)));
  engine.first.multiply(k, queries, take(keys), scores);
  Held areLive = findLive(span, points, mask), weights, sums;
  Mixtures state = Mixture::unflatten(carried, tile.mixed.size());
  Type type = getElementTypeOrSelf(problem.product.op->getResult(0));
  for (size_t row : llvm::seq(rows.size())) {
    for (auto [score, point, isLive] :
         llvm::zip_equal(scores[row], points[row], areLive[row])) {
      score = share<arith::AddFOp>(score, engine.first.getPartMask());
      values.setTotal(problem.product, point, k.convert(score, type));
      score = k.convert(values.at(problem.scores, point), k.getF32Type());
      score = k.select(isLive, score, getReal(k, -INFINITY));
    }
    weights.push_back(addPartners(weigh(state[row], scores[row])));
    sums.push_back(state[row].sums);
  }

  if (mask && problem.masksByRow())
    addValuesByRow(sums, weights, mixed, areLive);
  else
    addValues(sums, weights, mixed, areLive.front());
  for (auto [row, ofRow] : llvm::zip_equal(state, sums))
    row.sums = ofRow;
  return Mixture::flatten(state);
}

//===----------------------------------------------------------------------===//
// All of them
//===----------------------------------------------------------------------===//

/// Of `count` tiles from `first`.
Survey Walk::scan(Int first, Int stride, Int end, int count) {
  int lanes = k.getTarget().subgroupSize, parts = lanes / count;
  int width = problem.length.getVector(
      model::roundDown(keyCount / parts, 1, engine.vector));
  Vector vector = makeVector(problem.length, width);
  int vectors = keyCount / width;
  int items = vectors * (problem.masksByRow() ? tile.height : 1);

  Int nth = k.thread() % lanes / parts, index = first + nth * stride;
  Span keys = getKeys(k.min(index, end - 1));
  SmallVector<Point> points;
  for (int round = 0; round < items; round += parts) {
    Int item = k.thread() % std::min(parts, items) + round;
    Point row =
        problem.masksByRow()
            ? at.rows.locate(values, at.origin, at.firstRow + item / vectors)
            : at.origin;
    points.push_back(keys.locate(values, row, item % vectors * width, width));
    values.prefetch(problem.mask.value(), points.back(), vector);
  }
  Value isAny = k.zero(k.getI1Type()), yes = k.integer(k.getI1Type(), 1);
  Value areAll = yes;
  for (const Point &point : points)
    for (int lane : llvm::seq(width)) {
      Value isLive =
          values.at(problem.mask.value(), vector.getLane(point, lane));
      isAny = arith::OrIOp::create(k, isAny, isLive);
      areAll = k.both(areAll, isLive);
    }

  auto gather = [&](Value holds) -> Value {
    Type i32 = k.getI32Type();
    holds = k.both(holds, k.less(index, end));
    if (count == 1)
      return k.convert(k.anyInSubgroup(holds), i32);
    Value bit = k.convert(holds, i32);
    bit = arith::ShLIOp::create(k, bit, k.convert(k.emit(nth), i32));
    return share<arith::OrIOp>(bit, lanes - 1);
  };
  bool isAsked = problem.masksByRow() && count > 1;
  return {gather(isAny),
          isAsked ? gather(arith::XOrIOp::create(k, areAll, yes)) : Value()};
}

Values Walk::walkMasked(Int first, Int stride, Int end, ValueRange carried) {
  constexpr int maxTiles = 32, maxElements = 64; // For each lane.
  int64_t inTurn = int64_t{keyCount} * schedule.getSlices() *
                   Splits::of(schedule).getFewest();
  int elements = keyCount * (problem.masksByRow() ? tile.height : 1);
  int count = model::roundUp(
      model::ceilDiv(problem.length.size.max(), inTurn), 1,
      model::roundDown(maxElements * k.getTarget().subgroupSize / elements, 1,
                       maxTiles));

  auto visit = [&](Int index, ValueRange before, Value haveMasked, Value nth) {
    if (!haveMasked)
      return step(index, before, problem.mask);
    Value shifted = arith::ShRUIOp::create(k, haveMasked, nth);
    Value bit = arith::AndIOp::create(k, shifted, k.integer(nth.getType(), 1));
    Values after = k.when(k.compare(arith::CmpIPredicate::eq, bit, 0), before,
                          [&] { return step(index, before, std::nullopt); });
    return k.when(k.compare(arith::CmpIPredicate::ne, bit, 0), after,
                  [&] { return step(index, after, problem.mask); });
  };
  auto isAnyLeft = [&](ValueRange state) {
    return k.compare(arith::CmpIPredicate::ne, state.back(), 0);
  };
  return k.loop(
      first, end, stride * count, carried, [&](Int from, ValueRange before) {
        Values state(before);
        Survey survey = scan(from, stride, end, count);
        state.push_back(survey.haveLive);
        state = k.loopWhile(state, isAnyLeft, [&](ValueRange now) {
          Value left = now.back();
          Value nth =
              LLVM::CountTrailingZerosOp::create(k, left.getType(), left,
                                                 /*is_zero_poison=*/true);
          Values next = visit(count == 1 ? from : from + k.toInt(nth) * stride,
                              now.drop_back(), survey.haveMasked, nth);
          Value below =
              arith::SubIOp::create(k, left, k.integer(left.getType(), 1));
          next.push_back(arith::AndIOp::create(k, left, below));
          return next;
        });
        state.pop_back();
        return state;
      });
}

/// Those of a head that its subgroups have in their first tiles.
static int64_t countFirstKeys(const Share &share) {
  int64_t splits =
      Splits::of(share.schedule).allow(countBlocks(share, model::getLargest));
  return std::min(share.problem.length.size.max(),
                  splits * share.schedule.getSlices() *
                      share.schedule.getKeys());
}

/// A small launch is a few trips to memory, one after another. So its first
/// tiles come to L2 while the mask is looked at. Without one, that only delays.
static bool startsEarly(const Share &share, const Target &target) {
  constexpr int shareOfCache = 12;
  const Problem &problem = share.problem;
  int64_t each = (problem.depth.size.max() + problem.columns.size.max()) *
                 getByteSize(problem.type);
  return problem.mask && target.hasDependentLaunch &&
         problem.batch.size.max() <=
             target.cacheBytes / shareOfCache / (countFirstKeys(share) * each);
}

/// If that was all of them, to look at the mask first would only add a trip.
/// But the indices of masked keys must not be checked.
static bool hasAllAtHand(const Share &share, const Target &target) {
  const Problem &problem = share.problem;
  auto isChecked = [&](NodeId id) {
    return problem.fusion.nodes[id].kind == Node::Kind::Checked;
  };
  return startsEarly(share, target) &&
         countFirstKeys(share) == problem.length.size.max() &&
         llvm::none_of(problem.fusion.getNeeded(
                           {problem.keys, problem.values, problem.scores}),
                       isChecked);
}

Mixtures Walk::run() {
  // A mask often leaves only the first tiles, which should go to many units.
  Int splits = k.param(at.splits);
  Int first = problem.mask ? at.slice * splits + k.split()
                           : k.split() * schedule.getSlices() + at.slice;
  Int stride = splits * schedule.getSlices();
  Int end = k.param(k.host(problem.length.size).ceilDiv(keyCount));
  if (startsEarly(at.share, k.getTarget())) {
    Span keys = getKeys(k.min(first, end - 1));
    announce(readKeys(keys));
    announce(readValues(keys));
  }
  // A block may write to another only once that has started.
  if (at.share.isCluster())
    k.clusterBarrier(/*relaxed=*/true);
  k.endPreamble();

  Reading reading = alongDepth(problem.queries, rows);
  fetch(reading, /*isStreamed=*/false);
  queries = take(reading);
  Values carried = Mixture::flatten(
      Mixtures(rows.size(), Mixture::getEmpty(k, tile.mixed.size())));
  bool skips = problem.mask && !hasAllAtHand(at.share, k.getTarget());
  carried = skips ? walkMasked(first, stride, end, carried)
                  : k.loop(first, end, stride, carried,
                           [&](Int index, ValueRange before) {
                             return step(index, before, problem.mask);
                           });

  Mixtures state = Mixture::unflatten(carried, tile.mixed.size());
  for (Mixture &row : state) {
    row.total = share<arith::AddFOp>(row.total, tile.scored.getLaneMask());
    for (Value &sum : row.sums)
      sum = share<arith::AddFOp>(sum, engine.second.getPartMask());
  }
  return state;
}

Mixtures attention::walkKeys(const Station &at) { return Walk(at).run(); }
