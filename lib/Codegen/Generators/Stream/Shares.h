//===- Shares.h - Who takes which points ------------------------*- C++ -*-===//
//
// Map, Row and Column differ only in which points a thread takes in a round,
// and which its neighbours take. For row<lanes = 8, vector = 4, unroll = 2>:
//
//   own     4 steps side by side, 2 such vectors 32 apart, 1 row
//   lanes   8 along the steps, 4 apart; then 4 along the rows
//
//===----------------------------------------------------------------------===//

#ifndef TENON_CODEGEN_GENERATORS_STREAM_SHARES_H
#define TENON_CODEGEN_GENERATORS_STREAM_SHARES_H

#include "Cost/Model.h"
#include "Emit/Splits.h"
#include "Emit/SumTree.h"
#include "Fusion/Geometry.h"

#include "tenon/Plan/Target.h"

namespace tenon {

/// `count` positions along `axis`, `step` apart.
struct Along {
  AxisId axis;
  int64_t count, step = 1;
};

struct Shares {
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
  /// Of an ordered sum: a crew, a thread's steps in a round, and the subtrees
  /// that it holds between rounds. See SumTree.h.
  int crew = 1, unroll = 1, levels = 0;
  /// Those that the launch has, that it may have, and that any launch may.
  int splits = 1, allowedSplits = 1, maxSplits = 1;
  Combine combine = Combine::Fenced;
};

/// Works the shares out.
struct Dealer : Shares {
  Dealer(const Fusion &fusion, const Target &target, const Stream &stream,
         Pick pick, int threads)
      : Shares{.threads = threads}, fusion(fusion), target(target),
        stream(stream), pick(pick) {}

  int64_t measure(llvm::ArrayRef<AxisId> axes) const {
    return pick(fusion.space.getSize(axes));
  }
  /// Deals `count` lanes out along `axes`, last first, and returns the rest.
  int spread(int count, llvm::ArrayRef<AxisId> axes, int64_t step = 1);
  /// Gives a thread `rows` along the last of `axes`, `together` at a time, and
  /// the `idle` lanes other such tiles. Returns how many tiles there are.
  int64_t dealRows(llvm::ArrayRef<AxisId> axes, int rows, int together,
                   int idle);
  /// For Row and Column. A block has `teams` of the `tiles`, which count no
  /// columns yet.
  template <typename Schedule>
  void sweep(Schedule s, int64_t tiles, int64_t steps, int teams) {
    if (stream.column) {
      own.push_back({*stream.column, s.getColumns()});
      slots *= s.getColumns();
      tiles *= model::ceilDiv(measure(*stream.column), s.getColumns());
    }
    int64_t chunks = std::max<int64_t>(
        model::ceilDiv(steps, int64_t{members} * s.getUnroll()), 1);
    int64_t unsplit = model::ceilDiv(tiles, teams);
    allowedSplits = Splits::of(s).allow(unsplit);
    int64_t each = model::ceilDiv(chunks, allowedSplits);
    rounds = static_cast<double>(each);
    unroll = s.getUnroll();
    if (fusion.isOrdered()) {
      each = countTreeRounds(chunks, allowedSplits);
      rounds = static_cast<double>(std::clamp<int64_t>(
          model::ceilDiv(steps, int64_t{crew} * unroll), 1, each));
      levels = RoundSums::countLevels(each);
    }
    loop = stream.reduced.back();
    divisions = s.getUnroll() * static_cast<int>(stream.reduced.size() - 1);
    splits = static_cast<int>(model::ceilDiv(chunks, each));
    maxSplits = s.getSplits();
    combine = s.getCombine();
    blocks = static_cast<double>(unsplit) * splits;
  }

  const Fusion &fusion;
  const Target &target;
  const Stream &stream;
  Pick pick;
};

} // namespace tenon

#endif // TENON_CODEGEN_GENERATORS_STREAM_SHARES_H
