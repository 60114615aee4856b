//===- Emit.cpp - Attention in one launch ---------------------------------===//
//
// Each subgroup walks its keys. Their mixtures then meet in shared memory, and
// those of the blocks in scratch memory or in a cluster, always in one order.
// Strands go straight to the last of these places.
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
  int rows = 0, most = 0;
  Int parts; ///< In this launch.
  /// The tables before it in `memory`.
  std::optional<Int> index;
  /// Whether the blocks of the cluster have the rows in turn, `rows` each.
  bool isDealt = false;
};

class Merger {
public:
  explicit Merger(const Station &at);

  void deposit(Int part, ArrayRef<Mixture> own);
  void run();

private:
  using Visitor = function_ref<void(Int row, Int column)>;

  Value getAddress(const Table &table, Int part, Int row, Int column);
  void storeScale(const Table &table, Int part, Int row,
                  const Mixture &mixture);
  void storeSums(const Table &table, Int part, Int row, Int column,
                 ValueRange sums);
  Mixture merge(const Table &table, Int row, Int column);
  /// Deals the vectors of so many rows to the block's threads.
  void forEachVector(int rows, Visitor visit);

  void finish(const Mixture &whole, Int row, Int column);
  void finishAll(const Table &table);
  void sendSlices();
  void mergeInCluster();
  void mergeInLastBlock();

  const Station &at;
  KernelBuilder &k;
  const Share &share;
  AttentionScheduleAttr schedule;
  Table ofBlock, ofSplits;
};

} // namespace

Merger::Merger(const Station &at)
    : at(at), k(at.k), share(at.share), schedule(share.schedule) {
  if (int parts = share.countBlockParts())
    ofBlock = {k.allocateShared(share.countSliceBytes()), share.rows, parts,
               k.constant(parts)};
  if (schedule.getSplits() == 1)
    return;
  ofSplits.most = share.countSplitParts();
  AffineExpr parts = share.leavesStrands() ? k.host(ofSplits.most) : at.splits;
  ofSplits.parts = k.param(parts);
  if (share.isCluster()) {
    ofSplits.memory = k.allocateShared(share.countInboxBytes());
    ofSplits.rows = share.countOwnRows();
    ofSplits.isDealt = true;
  } else {
    ofSplits.memory = k.allocateScratch(at.blocks * parts * share.rows *
                                        share.getPitch() * 4);
    ofSplits.rows = share.rows;
    ofSplits.index = k.block();
  }
}

Value Merger::getAddress(const Table &table, Int part, Int row, Int column) {
  Type f32 = k.getF32Type();
  int words = table.rows * share.getPitch();
  Value memory = table.memory;
  if (table.index)
    memory = k.advance(memory, f32, *table.index * table.parts * words);
  if (table.isDealt) {
    memory = k.inBlockOfCluster(memory, row % schedule.getSplits());
    row = row / schedule.getSplits();
  }
  Value first = k.advance(memory, f32, row * share.getPitch() + column);
  return k.advance(first, f32, part * words);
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

Mixture Merger::merge(const Table &table, Int row, Int column) {
  constexpr int wordsInFlight = 96;
  int width = share.vector, most = table.most;
  Int parts = table.parts;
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
      found.emplace_back(empty).assign(words);
    }
    return share.leavesStrands() ? Mixture::fold(k, found)
                                 : Mixture::merge(k, found);
  };
  if (rounds == 1)
    return mergeRound(k.constant(0), {});
  Mixture whole = empty;
  whole.assign(k.loop(k.constant(0), parts, k.constant(unroll),
                      Mixture::flatten(empty),
                      [&](Int first, ValueRange before) {
                        whole.assign(before);
                        return Mixture::flatten(mergeRound(first, {whole}));
                      }));
  return whole;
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

void Merger::deposit(Int part, ArrayRef<Mixture> own) {
  const Table &table = ofBlock.memory ? ofBlock : ofSplits;
  const Tile &tile = share.tile;
  auto forEachRow = [&](unsigned lanes, auto body) {
    k.when(isFirstAlike(k, tile.rows.getLaneMask() | lanes), [&] {
      for (auto [mixture, offset] : llvm::zip_equal(own, tile.rows.offsets))
        body(mixture, at.firstRow + tile.rows.locate(k) + offset);
    });
  };

  forEachRow(0, [&](const Mixture &mixture, Int row) {
    storeScale(table, part, row, mixture);
  });
  int width = std::min(tile.mixed.run, 4);
  forEachRow(tile.mixed.getLaneMask(), [&](const Mixture &mixture, Int row) {
    std::map<int, Values> vectors;
    for (auto [sum, offset] : llvm::zip_equal(mixture.sums, tile.mixed.offsets))
      vectors[offset / width * width].push_back(sum);
    for (const auto &[offset, sums] : vectors)
      storeSums(table, part, row, tile.mixed.locate(k) + offset, sums);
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
    // An empty part turns a sum of -0 into 0, so all are.
    for (auto [lane, sum] : llvm::enumerate(whole.sums)) {
      Value mean = LLVM::FMAOp::create(k, sum, inverse, getReal(k, 0));
      values.setTotal(problem.mixture,
                      vector.getLane(first, static_cast<int>(lane)),
                      k.convert(mean, type));
    }
    values.write(values.computeWrites(first, vector));
  });
}

void Merger::finishAll(const Table &table) {
  forEachVector(share.rows, [&](Int row, Int column) {
    finish(merge(table, row, column), row, column);
  });
}

/// Merges them into this block's part.
void Merger::sendSlices() {
  forEachVector(share.rows, [&](Int row, Int column) {
    Mixture mixture = merge(ofBlock, row, column);
    storeSums(ofSplits, k.split(), row, column, mixture.sums);
    k.when(k.equal(column, 0),
           [&] { storeScale(ofSplits, k.split(), row, mixture); });
  });
}

/// Each block has been sent all parts of its own rows.
void Merger::mergeInCluster() {
  Table inbox = ofSplits;
  inbox.isDealt = false;
  k.clusterBarrier();
  forEachVector(inbox.rows, [&](Int own, Int column) {
    Int row = own * schedule.getSplits() + k.split();
    k.when(k.less(row, k.constant(share.rows)),
           [&] { finish(merge(inbox, own, column), row, column); });
  });
}

void Merger::mergeInLastBlock() {
  Value counters = k.allocateMailbox(at.blocks * 4);
  Int splits = k.param(at.splits);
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
  k.when(k.load(k.getI1Type(), flag, k.constant(0)),
         [&] { finishAll(ofSplits); });
}

void Merger::run() {
  if (ofBlock.memory) {
    k.barrier();
    if (!ofSplits.memory)
      return finishAll(ofBlock);
    sendSlices();
  }
  if (share.isCluster())
    mergeInCluster();
  else
    mergeInLastBlock();
}

void AttentionGenerator::emit(Launches &launches, Schedule s) const {
  Share share = getShare(s);
  launches.storeResults("", [&](Evaluator &values) {
    Station at(values, share);
    Merger merger(at);
    walkKeys(at, [&](Int part, ArrayRef<Mixture> own) {
      merger.deposit(part, own);
    });
    merger.run();
  });
}
