//===- Prefetches.cpp - A kernel's first reads, as hints ------------------===//
//
// Reads in loops and copies to shared memory cannot move above the wait. But
// the branches, loops and arithmetic that lead to them can be repeated there:
//
//   wait                           for i = 0 to min(n, 16)
//   for i = 0 to n           ->      prefetch w[i]
//     sum += w[i] * x[i]           wait
//                                  for i = 0 to n ...
//
//===----------------------------------------------------------------------===//

#include "Overlap/Overlap.h"

#include "tenon/Dialect/PipelineOps.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Iterators.h"
#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace tenon;

namespace {
/// Each `repeat` adds to a block at most `budget` prefetches for a thread, and
/// returns how many it did.
class Rehearsal {
public:
  Rehearsal(WaitPreviousOp wait, const Parameters &cold);

  int repeat(Block::iterator begin, Block::iterator end, Block *into,
             int budget);

private:
  int repeat(Operation *op, int budget);
  int repeat(scf::IfOp branch, int budget);
  int repeat(scf::ForOp loop, int budget);
  int prefetch(Value address);
  int prefetch(BulkLoadOp load);

  bool knows(ValueRange values) const {
    return llvm::all_of(values,
                        [&](Value value) { return known.contains(value); });
  }

  ImplicitLocOpBuilder b;
  const Parameters &cold;
  IRMapping known; ///< What stands for a value before the wait.
};
} // namespace

Rehearsal::Rehearsal(WaitPreviousOp wait, const Parameters &cold)
    : b(wait.getLoc(), wait), cold(cold) {
  Block &body = *wait->getBlock();
  known.map(body.getArguments(), body.getArguments());
  for (Operation &op : llvm::make_range(body.begin(), wait->getIterator()))
    known.map(op.getResults(), op.getResults());
}

int Rehearsal::prefetch(Value address) {
  if (!cold.reach(address) || !knows(address))
    return 0;
  PrefetchOp::create(b, known.lookup(address));
  return 1;
}

int Rehearsal::prefetch(BulkLoadOp load) {
  if (!cold.reach(load.getMap()) || !knows(load.getCorner()))
    return 0;
  BulkPrefetchOp::create(b, load.getMap(),
                         llvm::map_to_vector(load.getCorner(), [&](Value each) {
                           return known.lookup(each);
                         }));
  return 1;
}

int Rehearsal::repeat(scf::IfOp branch, int budget) {
  if (!knows(branch.getCondition()))
    return 0;
  auto copy = scf::IfOp::create(b, known.lookup(branch.getCondition()),
                                /*withElseRegion=*/branch.elseBlock());
  int used = 0;
  for (auto [from, to] : llvm::zip(branch->getRegions(), copy->getRegions()))
    for (Block &block : from)
      used = std::max(used,
                      repeat(block.begin(), block.end(), &to.front(), budget));
  if (used == 0)
    copy.erase();
  return used;
}

int Rehearsal::repeat(scf::ForOp loop, int budget) {
  if (!knows({loop.getLowerBound(), loop.getUpperBound(), loop.getStep()}))
    return 0;
  auto copy = scf::ForOp::create(b, known.lookup(loop.getLowerBound()),
                                 known.lookup(loop.getUpperBound()),
                                 known.lookup(loop.getStep()));
  copy->setDiscardableAttrs(loop->getDiscardableAttrDictionary());
  known.map(loop.getInductionVar(), copy.getInductionVar());
  // That is right only in the first round, but a hint may be wrong.
  for (auto [carried, first] :
       llvm::zip_equal(loop.getRegionIterArgs(), loop.getInitArgs()))
    if (knows(first))
      known.map(carried, known.lookup(first));
  int each = repeat(loop.begin(), loop.end(), copy.getBody(), budget);
  if (each == 0) {
    copy.erase();
    return 0;
  }

  int rounds = budget / each;
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPoint(copy);
  Value count =
      arith::ConstantIntOp::create(b, copy.getStep().getType(), rounds);
  Value reach = arith::MulIOp::create(b, copy.getStep(), count);
  Value end = arith::AddIOp::create(b, copy.getLowerBound(), reach);
  copy.setUpperBound(arith::MinSIOp::create(b, copy.getUpperBound(), end));
  return rounds * each;
}

int Rehearsal::repeat(Operation *op, int budget) {
  return TypeSwitch<Operation *, int>(op)
      .Case<scf::IfOp, scf::ForOp>(
          [&](auto nest) { return repeat(nest, budget); })
      .Case([&](LLVM::LoadOp load) { return prefetch(load.getAddr()); })
      .Case([&](AsyncCopyOp copy) { return prefetch(copy.getSource()); })
      .Case([&](BulkLoadOp load) { return prefetch(load); })
      .Default([&](Operation *) {
        if ((isArithmetic(op) || isa<SubgroupElectOp>(op)) &&
            knows(op->getOperands()))
          b.clone(*op, known);
        return 0;
      });
}

int Rehearsal::repeat(Block::iterator begin, Block::iterator end, Block *into,
                      int budget) {
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(into);
  int used = 0;
  for (; begin != end && used < budget; ++begin)
    used += repeat(&*begin, budget - used);
  return used;
}

void tenon::prefetchFirstReads(WaitPreviousOp wait, const Parameters &cold,
                               int blocks, int budget) {
  Rehearsal rehearsal(wait, cold);
  ImplicitLocOpBuilder b(wait.getLoc(), wait);
  Value block = gpu::BlockIdOp::create(b, gpu::Dimension::x);
  Value limit = arith::ConstantIndexOp::create(b, blocks);
  Value isFirst =
      arith::CmpIOp::create(b, arith::CmpIPredicate::ult, block, limit);
  auto hints = scf::IfOp::create(b, isFirst);
  if (rehearsal.repeat(wait->getIterator(), wait->getBlock()->end(),
                       hints.thenBlock(), budget) == 0) {
    hints.erase();
    for (Value unused : {isFirst, limit, block})
      unused.getDefiningOp()->erase();
    return;
  }
  hints->walk<WalkOrder::PostOrder, ReverseIterator>([](Operation *op) {
    if (op->getNumResults() != 0 && op->use_empty())
      op->erase();
  });
}
