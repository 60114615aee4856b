//===- Block.h - A block's share of attention -------------------*- C++ -*-===//

#ifndef TENON_CODEGEN_GENERATORS_ATTENTION_BLOCK_H
#define TENON_CODEGEN_GENERATORS_ATTENTION_BLOCK_H

#include "Emit/Splits.h"
#include "Generators/Attention/Tile.h"
#include "Tile/Span.h"

namespace tenon::attention {

/// What follows from a schedule, for its count and its code alike.
struct Share {
  Share(const Problem &problem, const Engine &engine, const Target &target,
        AttentionScheduleAttr schedule);

  bool isCluster() const { return schedule.getCombine() == Combine::Cluster; }
  /// The partial results of a row: its sums, its maximum and its total.
  int getPitch() const { return schedule.getColumns() + 4; }
  /// The rows that each block of a cluster merges.
  int countOwnRows() const;
  /// Shared memory for the slices' partial results, and for the cluster's.
  int countSliceBytes() const;
  int countInboxBytes() const;

  const Problem &problem;
  const Engine &engine;
  AttentionScheduleAttr schedule;
  Tile tile;
  int rows;
  int vector; ///< The columns that a thread merges at a time.
};

/// Before any splits.
int64_t countBlocks(const Share &share, Pick pick);
/// That a thread needs, roughly.
int countRegisters(const Share &share);

/// Where a thread works.
struct Station {
  /// Sets the kernel's grid.
  Station(Evaluator &values, const Share &share);

  Evaluator &values;
  KernelBuilder &k;
  const Share &share;
  mlir::AffineExpr blocks, splits;
  Point origin;
  Span rows, columns;  ///< Of the block.
  Int slice, firstRow; ///< Of the subgroup, within the block.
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
