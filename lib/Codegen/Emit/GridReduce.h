//===- GridReduce.h - Combines partial results across blocks ----*- C++ -*-===//
//
// The blocks that split a reduction count their arrivals in the mailbox. The
// last one combines all their results in a fixed order, runs the epilogue, and
// leaves the mailbox zero again. No block waits for one that has yet to run.
//
// Each way to hand over results saves trips to L2 on the one before:
//
//   fenced   store to scratch, wait until that is done, arrive, and load
//   tagged   post to the mailbox, each word with a tag that shows it is there;
//            arrive at once, peek, and peek again only if a tag is missing
//   vote     a boolean travels in the arrival itself
//
//===----------------------------------------------------------------------===//

#ifndef TENON_CODEGEN_EMIT_GRIDREDUCE_H
#define TENON_CODEGEN_EMIT_GRIDREDUCE_H

#include "Emit/Accumulate.h"
#include "Emit/BlockReduce.h"
#include "Emit/OutputTiling.h"

namespace tenon {

/// The blocks of a Row or Column kernel: `blocks` of them for different tiles,
/// times `splits`, within `limits`, for different parts of the reduction.
struct ReductionGrid {
  /// Gives each team a tile, and sets the kernel's grid.
  template <typename Schedule>
  ReductionGrid(KernelBuilder &k, Schedule schedule, Teams teams,
                OutputTiling &tiling, Sweep &sweep)
      : teams(teams), tiling(tiling), blocks(tiling.distribute(teams.count)),
        splits(sweep.split(blocks)), limits(Splits::of(schedule)),
        combine(schedule.getCombine()) {
    k.setGrid(teams.getNumThreads(), blocks, splits);
  }

  int countOwnTiles() const { return teams.count - tiling.countHelpers(); }
  Int getFirstTile(KernelBuilder &k) const {
    return k.block() * countOwnTiles();
  }

  Teams teams;
  const OutputTiling &tiling;
  mlir::AffineExpr blocks, splits;
  Splits limits;
  Combine combine;
};

/// How the last block shares out the `outputs` of each of so many `splits`.
struct Collection {
  Collection(const Stage &stage, const Target &target, Combine combine,
             const Teams &block, int outputs, int splits);

  /// Of the block's first threads. A team has `slots` of the outputs, and each
  /// member one of the splits in each of `rounds`.
  Teams teams;
  int slots, rounds;
  /// If so, a member's splits are neighbours, and a subtree of SumTree.h.
  bool isOrdered;
  int unroll; ///< The rounds whose loads are in flight together.
  int room;   ///< The most splits that the same code could collect.
};

/// Combines each thread's `partials` with those of its team and of the other
/// splits, and emits the epilogue.
void finishReduction(Evaluator &values, const ReductionGrid &grid,
                     Partials partials);

/// The votes cast so far, for the block's first thread; none for the others.
mlir::Value peekAtVote(KernelBuilder &k, const ReductionGrid &grid);
/// Whether a block has cast a vote that decides the result.
mlir::Value isVoteDecided(KernelBuilder &k, mlir::Value tally);

} // namespace tenon

#endif // TENON_CODEGEN_EMIT_GRIDREDUCE_H
