//===- Emit.cpp - Attention in one launch ---------------------------------===//
//
// Each subgroup walks its keys. Their mixtures then meet in shared memory, and
// those of the blocks in scratch memory or in a cluster, always in one order.
//
//===----------------------------------------------------------------------===//

#include "Emit/Launches.h"
#include "Generators/Attention/Attention.h"
#include "Generators/Attention/Walk.h"

#include "mlir/IR/TypeUtilities.h"

#include <map>

using namespace mlir;
using namespace tenon;
using namespace tenon::attention;

namespace {

/// Memory for the mixtures of `rows`, from each of several parts of the keys.
struct Table {
  Value memory;
  int rows;
};

class Merger {
public:
  explicit Merger(const Station &at)
      : at(at), k(at.k), share(at.share), schedule(share.schedule),
        slices{k.allocateShared(share.countSliceBytes()), share.rows} {}

  void run(ArrayRef<Mixture> own);

private:
  using Visitor = function_ref<void(Int row, Int column)>;

  Value getAddress(const Table &table, Int part, Int row, Int column);
  void storeScale(const Table &table, Int part, Int row,
                  const Mixture &mixture);
  void storeSums(const Table &table, Int part, Int row, Int column,
                 ValueRange sums);
  void store(const Table &table, Int row, Int column, const Mixture &mixture);
  Mixture merge(const Table &table, Int parts, int most, Int row, Int column);
  Mixture mergeSlices(Int row, Int column) {
    int count = schedule.getSlices();
    return merge(slices, k.constant(count), count, row, column);
  }
  Mixture mergeSplits(const Table &table, Int row, Int column) {
    return merge(table, k.param(at.splits), schedule.getSplits(), row, column);
  }
  /// Deals the vectors of so many rows to the block's threads.
  void forEachVector(int rows, Visitor visit);

  void storeOwn(ArrayRef<Mixture> own);
  void finish(const Mixture &whole, Int row, Int column);
  void mergeInCluster();
  void mergeInLastBlock();

  const Station &at;
  KernelBuilder &k;
  const Share &share;
  AttentionScheduleAttr schedule;
  Table slices;
};

} // namespace

Value Merger::getAddress(const Table &table, Int part, Int row, Int column) {
  Value first =
      k.advance(table.memory, k.getF32Type(), row * share.getPitch() + column);
  return k.advance(first, k.getF32Type(), part * table.rows * share.getPitch());
}

void Merger::storeScale(const Table &table, Int part, Int row,
                        const Mixture &mixture) {
  Value address =
      getAddress(table, part, row, k.constant(schedule.getColumns()));
  k.storeLanes({mixture.largest, mixture.total}, address, 8);
}

void Merger::storeSums(const Table &table, Int part, Int row, Int column,
                       ValueRange sums) {
  k.storeLanes(sums, getAddress(table, part, row, column),
               4 * std::ssize(sums));
}

/// As this block's part.
void Merger::store(const Table &table, Int row, Int column,
                   const Mixture &mixture) {
  storeSums(table, k.split(), row, column, mixture.sums);
  k.when(k.equal(column, 0),
         [&] { storeScale(table, k.split(), row, mixture); });
}

Mixture Merger::merge(const Table &table, Int parts, int most, Int row,
                      Int column) {
  constexpr int wordsInFlight = 96;
  int width = share.vector;
  int rounds = llvm::divideCeilSigned(most, wordsInFlight / (width + 2));
  int unroll = llvm::divideCeilSigned(most, rounds);
  Mixture empty = Mixture::getEmpty(k, width);
  auto mergeRound = [&](Int first, Mixtures found) {
    for (int nth : llvm::seq(unroll)) {
      Value isReal = k.less(first + nth, parts);
      Int part = k.min(first + nth, parts - 1),
          end = k.constant(schedule.getColumns());
      Values words =
          k.loadLanes(k.getF32Type(), 2, getAddress(table, part, row, end), 8);
      words.append(k.loadLanes(k.getF32Type(), width,
                               getAddress(table, part, row, column),
                               int64_t{4} * width));
      for (auto [word, otherwise] :
           llvm::zip_equal(words, Mixture::flatten(empty)))
        word = k.select(isReal, word, otherwise);
      found.append(Mixture::unflatten(words, width));
    }
    return Mixture::merge(k, found);
  };
  if (rounds == 1)
    return mergeRound(k.constant(0), {});
  Values whole =
      k.loop(k.constant(0), parts, k.constant(unroll), Mixture::flatten(empty),
             [&](Int first, ValueRange before) {
               return Mixture::flatten(
                   mergeRound(first, Mixture::unflatten(before, width)));
             });
  return Mixture::unflatten(whole, width).front();
}

void Merger::forEachVector(int rows, Visitor visit) {
  int inRow = schedule.getColumns() / share.vector,
      threads = schedule.getThreads();
  auto body = [&](Int index) {
    visit(index / inRow, index % inRow * share.vector);
  };
  Int count = k.constant(int64_t{rows} * inRow);
  if (rows * inRow > threads)
    return k.loop(k.thread(), count, k.constant(threads), body);
  k.when(rows * inRow < threads ? k.less(k.thread(), count) : Value(),
         [&] { body(k.thread()); });
}

/// Whether this is the first of the lanes that differ only outside `bits`.
static Value isFirstAlike(KernelBuilder &k, unsigned bits) {
  int64_t others = (k.getTarget().subgroupSize - 1) & ~bits;
  if (others == 0)
    return {};
  Value thread = k.emit(k.thread());
  Value own =
      arith::AndIOp::create(k, thread, k.integer(thread.getType(), others));
  return k.compare(arith::CmpIPredicate::eq, own, 0);
}

void Merger::storeOwn(ArrayRef<Mixture> own) {
  const Tile &tile = share.tile;
  auto forEachRow = [&](unsigned lanes, auto body) {
    k.when(isFirstAlike(k, tile.rows.getLaneMask() | lanes), [&] {
      for (auto [mixture, offset] : llvm::zip_equal(own, tile.rows.offsets))
        body(mixture, at.firstRow + tile.rows.locate(k) + offset);
    });
  };

  forEachRow(0, [&](const Mixture &mixture, Int row) {
    storeScale(slices, at.slice, row, mixture);
  });
  int width = std::min(tile.mixed.run, 4);
  forEachRow(tile.mixed.getLaneMask(), [&](const Mixture &mixture, Int row) {
    std::map<int, Values> vectors;
    for (auto [sum, offset] : llvm::zip_equal(mixture.sums, tile.mixed.offsets))
      vectors[offset / width * width].push_back(sum);
    for (const auto &[offset, sums] : vectors)
      storeSums(slices, at.slice, row, tile.mixed.locate(k) + offset, sums);
  });
}

void Merger::finish(const Mixture &whole, Int row, Int column) {
  const Problem &problem = share.problem;
  Evaluator &values = at.values;
  Value isReal = at.rows.contains(values, row);
  k.when(k.both(isReal, at.columns.contains(values, column)), [&] {
    Value one = getReal(k, 1), total = whole.total;
    // Only a masked row has no weight of 1 or more.
    if (cast<SoftmaxMatmulOp>(problem.mixture.op).getZeros())
      total = arith::MaximumFOp::create(k, total, one);
    Value inverse = arith::DivFOp::create(k, one, total);

    Vector vector = makeVector(problem.columns, share.vector);
    Point first = at.columns.asWhole().locate(
        values, at.rows.asWhole().locate(values, at.origin, row), column,
        vector.width);
    Type type = getElementTypeOrSelf(problem.mixture.op->getResult(0));
    for (auto [lane, sum] : llvm::enumerate(whole.sums))
      values.setTotal(problem.mixture,
                      vector.getLane(first, static_cast<int>(lane)),
                      k.convert(arith::MulFOp::create(k, sum, inverse), type));
    values.write(values.computeWrites(first, vector));
  });
}

/// The blocks take the rows in turn, and each is sent all parts of its own.
void Merger::mergeInCluster() {
  int blocks = schedule.getSplits();
  Table inbox{k.allocateShared(share.countInboxBytes()), share.countOwnRows()};
  forEachVector(share.rows, [&](Int row, Int column) {
    Mixture mixture = mergeSlices(row, column);
    store({k.inBlockOfCluster(inbox.memory, row % blocks), inbox.rows},
          row / blocks, column, mixture);
  });
  k.clusterBarrier();
  forEachVector(inbox.rows, [&](Int own, Int column) {
    Int row = own * blocks + k.split();
    k.when(k.less(row, k.constant(share.rows)),
           [&] { finish(mergeSplits(inbox, own, column), row, column); });
  });
}

void Merger::mergeInLastBlock() {
  int words = share.rows * share.getPitch();
  Value scratch = k.allocateScratch(at.blocks * at.splits * words * 4);
  Value counters = k.allocateMailbox(at.blocks * 4);
  Int splits = k.param(at.splits);
  Table table{k.advance(scratch, k.getF32Type(), k.block() * splits * words),
              share.rows};
  forEachVector(share.rows, [&](Int row, Int column) {
    store(table, row, column, mergeSlices(row, column));
  });
  k.barrier();

  Type i32 = k.getI32Type();
  Value flag = k.allocateShared(1);
  k.when(k.equal(k.thread(), 0), [&] {
    Value counter = k.advance(counters, i32, k.block());
    Value earlier =
        ArriveOp::create(k, i32, counter, k.integer(i32, 1), /*fenced=*/true);
    Value isLast = k.equal(k.toInt(earlier) - splits, -1);
    k.store(isLast, flag, k.constant(0));
    k.when(isLast, [&] { k.store(k.zero(i32), counter, k.constant(0)); });
  });
  k.barrier();
  k.when(k.load(k.getI1Type(), flag, k.constant(0)), [&] {
    forEachVector(share.rows, [&](Int row, Int column) {
      finish(mergeSplits(table, row, column), row, column);
    });
  });
}

void Merger::run(ArrayRef<Mixture> own) {
  storeOwn(own);
  k.barrier();
  if (share.isCluster())
    return mergeInCluster();
  if (schedule.getSplits() > 1)
    return mergeInLastBlock();
  forEachVector(share.rows, [&](Int row, Int column) {
    finish(mergeSlices(row, column), row, column);
  });
}

void AttentionGenerator::emit(Launches &launches, Schedule s) const {
  Share share = getShare(s);
  launches.storeResults("", [&](Evaluator &values) {
    Station at(values, share);
    Merger(at).run(walkKeys(at));
  });
}
