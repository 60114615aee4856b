//===- Step.cpp - A subgroup's queries against one tile of keys -----------===//

#include "Generators/Attention/Step.h"

#include "mlir/IR/TypeUtilities.h"

#include <cmath>

using namespace mlir;
using namespace tenon;
using namespace tenon::attention;

Step::Step(const Station &at, Feed &feed)
    : at(at), k(at.k), values(at.values), problem(at.share.problem),
      engine(at.share.engine), tile(at.share.tile), feed(feed),
      rows(at.locate(at.origin, at.ownRows, tile.rows)) {
  Reading reading = Reading::ofQueries(at, rows);
  reading.fetch();
  queries = reading.take();
}

Mixtures Step::getEmpty() const {
  return Mixtures(rows.size(), Mixture::getEmpty(k, tile.mixed.size()));
}

static Held transpose(const Held &held) {
  Held turned(held.front().size());
  for (const Values &line : held)
    for (auto [other, value] : llvm::zip_equal(turned, line))
      other.push_back(value);
  return turned;
}

/// From something for each of the keys `scored` to the same for `weighed`.
Values Step::addPartners(Values own) {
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

/// Whether each of `points` is a real key that is not masked.
Held Step::findLive(const Span &keys, ArrayRef<SmallVector<Point>> points,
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

Values Step::findLiveInAnyRow(const Held &areLive) {
  Type i32 = k.getI32Type();
  Value bits = k.zero(i32);
  for (const Values &row : areLive)
    for (auto [nth, isLive] : llvm::enumerate(row)) {
      Value bit = k.integer(i32, int64_t{1} << nth);
      bits = arith::OrIOp::create(k, bits, k.select(isLive, bit, k.zero(i32)));
    }
  bits = combineLanes<arith::OrIOp>(k, bits, tile.rows.getLaneMask());
  return llvm::map_to_vector(llvm::seq(tile.scored.size()), [&](int nth) {
    Value bit = k.integer(i32, int64_t{1} << nth);
    return k.compare(arith::CmpIPredicate::ne,
                     arith::AndIOp::create(k, bits, bit), 0);
  });
}

/// Brings `row` up to date but for the new keys, and returns their weights.
Values Step::weigh(Mixture &row, ValueRange scores, bool isNew) {
  Value largest = row.largest;
  for (Value score : scores)
    largest = arith::MaximumFOp::create(k, largest, score);
  largest =
      combineLanes<arith::MaximumFOp>(k, largest, tile.scored.getLaneMask());
  if (!isNew)
    row.scale(k, getWeight(k, row.largest, largest));
  row.largest = largest;

  Type type = engine.second.isFma() ? k.getF32Type() : problem.type;
  return llvm::map_to_vector(scores, [&](Value score) {
    Value weight = getWeight(k, score, row.largest);
    // Scaled up, the small ones are not subnormal.
    if (type.isF16())
      weight = arith::MulFOp::create(k, weight, getReal(k, 0x1p15F));
    return k.convert(weight, type);
  });
}

/// The total of the weights as they are used is their product with ones.
void Step::addWeights(Mixtures &state, const Held &weights) {
  Value one = k.convert(getReal(k, 1), weights.front().front().getType());
  int copies = Deal(engine.second.sum, &Cell::column).countEach();
  Held totals;
  for (const Mixture &row : state)
    totals.emplace_back(copies, row.total);
  engine.second.multiply(k, weights, {Values(tile.weighed.size(), one)},
                         totals);
  for (auto [row, total] : llvm::zip_equal(state, totals))
    row.total = total.front();
}

void Step::addValues(Held &sums, const Held &weights, const Values &areUsed) {
  Held factor = transpose(feed.takeValues(addPartners(areUsed)));
  engine.second.multiply(k, weights, factor, sums);
}

/// Whether a value that is not finite could reach a row that masks its key.
Value Step::mayLeak(const Held &areLive) {
  Values areUsed = findLiveInAnyRow(areLive);
  Value no = k.zero(k.getI1Type()), differs = no;
  for (const Values &row : areLive)
    for (auto [isLive, isUsed] : llvm::zip_equal(row, areUsed))
      differs = arith::OrIOp::create(k, differs,
                                     arith::XOrIOp::create(k, isLive, isUsed));
  auto isAnySpecial = [&] {
    Value zero = getReal(k, 0), any = no;
    for (const Values &line : feed.takeValues(addPartners(areUsed))) {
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
void Step::addValuesByRow(Held &sums, const Held &weights,
                          const Held &areLive) {
  Int one = k.constant(1);
  Int turns = k.select(mayLeak(areLive), k.constant(tile.height), one);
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
    addValues(added, weights, findLiveInAnyRow(areChosen));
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

/// Spares the scores a `test` that is known to hold.
void Step::assume(NodeId test, const Point &point) {
  SmallVector<NodeId> pending = {test};
  while (!pending.empty()) {
    NodeId id = pending.pop_back_val();
    const Node &node = problem.fusion.nodes[id];
    values.supply(id, point, k.integer(k.getI1Type(), 1));
    if (node.kind == Node::Kind::Compute &&
        node.value.getDefiningOp<arith::AndIOp>())
      pending.append(node.operands);
  }
}

Mixtures Step::run(Int index, Mixtures state, bool isPlain) {
  bool isNew = state.empty();
  if (isNew)
    state = getEmpty();
  Span keys = isPlain ? at.getKeys(index).asWhole() : at.getKeys(index);
  std::optional<NodeId> mask = isPlain ? std::nullopt : problem.mask;
  auto points = llvm::map_to_vector(rows, [&](const Point &row) {
    return at.locate(row, keys, tile.scored);
  });
  feed.open(keys);
  for (ArrayRef<Point> row : points)
    for (const Point &point : row) {
      if (isPlain && problem.mask)
        assume(*problem.mask, point);
      else
        values.prefetch({problem.scores, mask.value_or(problem.scores)}, point);
    }

  Held scores(rows.size(), Values(tile.scored.size(), getReal(k, 0)));
  engine.first.multiply(k, queries, feed.takeKeys(), scores);
  Held areLive = findLive(keys, points, mask), weights, sums;
  Type type = getElementTypeOrSelf(problem.product.op->getResult(0));
  for (size_t row : llvm::seq(rows.size())) {
    for (auto [score, point, isLive] :
         llvm::zip_equal(scores[row], points[row], areLive[row])) {
      score = combineLanes<arith::AddFOp>(k, score, engine.first.getPartMask());
      values.setTotal(problem.product, point, k.convert(score, type));
      score = k.convert(values.at(problem.scores, point), k.getF32Type());
      score = k.select(isLive, score, getReal(k, -INFINITY));
    }
    weights.push_back(addPartners(weigh(state[row], scores[row], isNew)));
    sums.push_back(state[row].sums);
  }

  addWeights(state, weights);
  if (mask && problem.masksByRow())
    addValuesByRow(sums, weights, areLive);
  else
    addValues(sums, weights, areLive.front());
  for (auto [row, ofRow] : llvm::zip_equal(state, sums))
    row.sums = ofRow;
  return state;
}

Mixtures Step::close(Mixtures state) {
  unsigned parts = engine.second.getPartMask();
  for (Mixture &row : state) {
    row.total = combineLanes<arith::AddFOp>(k, row.total, parts);
    for (Value &sum : row.sums)
      sum = combineLanes<arith::AddFOp>(k, sum, parts);
  }
  return state;
}
