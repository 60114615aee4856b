//===- Block.h - A block's share of attention -------------------*- C++ -*-===//
//
// In a batch-invariant program, no schedule changes the order of a row's sums.
// The keys are cut into tiles of one size, from key 0, and tile t belongs to
// *strand* t % 32. Each strand is walked from its first tile, and the strands
// are folded from the left:
//
//   ((tile 0, 32, 64 ...) + (tile 1, 33, 65 ...)) + (tile 2, 34, 66 ...) ...
//
// A tile or a strand without a live key changes no bit, so it does not matter
// how many there are, or whether they are skipped. With many queries, one
// subgroup walks all strands and folds them as it goes. With few, up to 32
// share them, however short or long the cache is, and leave them in a table.
//
//===----------------------------------------------------------------------===//

#ifndef TENON_CODEGEN_GENERATORS_ATTENTION_BLOCK_H
#define TENON_CODEGEN_GENERATORS_ATTENTION_BLOCK_H

#include "Emit/Splits.h"
#include "Generators/Attention/Tile.h"
#include "Tile/Span.h"

namespace tenon::attention {

constexpr int maxStrands = 32;

/// What follows from a schedule, for its count and its code alike.
struct Share {
  Share(const Problem &problem, const Engine &engine, const Target &target,
        AttentionScheduleAttr schedule);

  bool isCluster() const { return schedule.getCombine() == Combine::Cluster; }
  /// The partial results of a row: its sums, its maximum and its total.
  int getPitch() const { return schedule.getColumns() + 4; }
  /// The rows that each block of a cluster merges.
  int countOwnRows() const;

  int64_t countTiles() const; ///< Of keys, at most.
  /// The subgroups that share the keys of a row, at most.
  int countWalkers() const {
    return schedule.getSlices() * schedule.getSplits();
  }
  /// The strands that each walks, and all. Without an order, each has one.
  int countOwnStrands() const;
  int countStrands() const { return countOwnStrands() * countWalkers(); }
  /// Whether a subgroup has several, and they may have several tiles.
  bool winds() const {
    return countOwnStrands() > 1 && countTiles() > maxStrands;
  }
  /// Whether each strand stays apart until the last merge.
  bool leavesStrands() const {
    return problem.isOrdered() && countWalkers() > 1;
  }
  /// The parts of a row that meet in a block, and those that splits send on.
  int countBlockParts() const;
  int countSplitParts() const;

  /// Shared memory for the former, for the latter, and for all.
  int countSliceBytes() const;
  int countInboxBytes() const;
  int countSharedBytes() const;

  const Problem &problem;
  const Engine &engine;
  AttentionScheduleAttr schedule;
  Tile tile;
  int subgroups, rows;
  int vector; ///< The columns that a thread merges at a time.
  /// Whether keys and values pass through shared memory.
  bool isStaged = false;
};

/// Before any splits.
int64_t countBlocks(const Share &share, Pick pick);
/// That a thread needs, roughly.
int countRegisters(const Share &share);

/// Where a thread works.
struct Station {
  /// Sets the kernel's grid.
  Station(Evaluator &values, const Share &share);

  /// Those of the tile with this `index`.
  Span getKeys(Int index) const;
  /// `point` at each of this lane's `positions` in `span`.
  llvm::SmallVector<Point> locate(const Point &point, const Span &span,
                                  const Positions &positions) const;

  Evaluator &values;
  KernelBuilder &k;
  const Share &share;
  mlir::AffineExpr blocks, splits;
  Point origin;
  Span rows, columns;  ///< Of the block.
  Int slice, firstRow; ///< Of the subgroup, within the block.
  Span ownRows;        ///< Likewise.
};

/// The `count` positions of `group` from `first`, a multiple of that.
inline Span makeSpan(const Group &group, Int first, int count) {
  return {group.axes, first, group.size.isMultipleOf(count)};
}

inline Vector makeVector(const Group &group, int width) {
  return width > 1 ? Vector{group.axes.back(), width} : Vector();
}

} // namespace tenon::attention

#endif // TENON_CODEGEN_GENERATORS_ATTENTION_BLOCK_H
