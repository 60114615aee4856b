//===- Shares.h - Who takes which points ------------------------*- C++ -*-===//
//
// Map, Row and Column differ only in which points a thread takes in a round,
// and which its neighbours take. For row<lanes = 8, vector = 4, unroll = 2>:
//
//   own     4 steps side by side, 2 such vectors 32 apart, 1 row
//   lanes   8 along the steps, 4 apart; then 4 along the rows
//
//===----------------------------------------------------------------------===//

#ifndef TENON_CODEGEN_SCHEDULE_SHARES_H
#define TENON_CODEGEN_SCHEDULE_SHARES_H

#include "Schedule/Geometry.h"

#include "tenon/Plan/Target.h"

namespace tenon {

/// `count` positions along `axis`, `step` apart.
struct Along {
  AxisId axis;
  int64_t count, step = 1;
};

struct Shares {
  static Shares of(const Fusion &fusion, const Target &target,
                   const Stream &stream, mlir::Attribute schedule, Pick pick);

  const Along &getVector() const { return own.front(); }
  /// The points of a round that differ along `axes`.
  double countPoints(const AxisSet &axes) const;

  int threads = 0;
  double blocks = 0, rounds = 1;
  /// A thread's points in a round are all combinations of these, `repeats`
  /// times over. It makes `divisions` to find them.
  llvm::SmallVector<Along, 4> own;
  int repeats = 1, divisions = 0;
  /// What does not depend on this axis is loaded once, for all rounds.
  std::optional<AxisId> loop;
  llvm::SmallVector<Along, 4> lanes; ///< Of a subgroup.

  /// If rows are peeled, the bytes that the lead's vectors are placed by, and
  /// how many of the scalars at their ends a thread takes one after another.
  int boundary = 0;
  double ends = 0;

  /// So many threads, `spacing` apart, share `slots` outputs. Map has none.
  int members = 1, spacing = 1, slots = 0;
  int splits = 1, maxSplits = 1;
  Combine combine = Combine::Fenced;
};

} // namespace tenon

#endif // TENON_CODEGEN_SCHEDULE_SHARES_H
