//===- BlockReduce.h - Combines partial results within a block --*- C++ -*-===//

#ifndef TENON_CODEGEN_EMIT_BLOCKREDUCE_H
#define TENON_CODEGEN_EMIT_BLOCKREDUCE_H

#include "Emit/Reducer.h"

namespace tenon {

/// How a block's threads form `count` teams, whose `members` share outputs.
struct Teams {
  /// 0 0 0 0 1 1 1 1
  static Teams ofNeighbours(int threads, int members) {
    return {threads / members, members, /*memberStride=*/1};
  }
  /// 0 1 0 1 0 1 0 1
  static Teams interleaved(int threads, int count) {
    return {count, threads / count, /*memberStride=*/count};
  }

  int getNumThreads() const { return count * members; }
  /// The members of a team that one subgroup has.
  int countInSubgroup(const Target &target) const {
    return std::clamp(target.subgroupSize / memberStride, 1, members);
  }
  Int getTeam(Int thread) const;
  Int getMember(Int thread) const;

  int count, members, memberStride;
  /// In an ordered stage, so many neighbouring members take neighbouring steps
  /// and add them up together, so that each ends with the same partial result.
  int crew = 1;
};

/// A block's total for one of its outputs, numbered team by team. Exactly one
/// thread owns each; what the others hold means nothing.
struct BlockTotal {
  Int output;
  mlir::Value isOwner;
  Partial value;
};

/// Memory for `capacity` partial results, an array for each of their values.
class PartialArray {
public:
  PartialArray(KernelBuilder &k, llvm::ArrayRef<mlir::Type> types,
               mlir::Value memory, Int capacity);

  Partial load(Int index) const;
  void store(const Partial &partial, Int index) const;
  /// Neighbours, whose number divides both `first` and the capacity.
  Partials loadVector(Int first, int width) const;
  void storeVector(llvm::ArrayRef<Partial> partials, Int first) const;

private:
  KernelBuilder &k;
  llvm::SmallVector<mlir::Type, 2> types;
  Values arrays;
};

/// Gives each member of a crew the combination of all their `steps`: first
/// across the members, and then from step to step.
Partial shareInCrew(Reducer &reducer, const Teams &teams, Partials steps);

/// Combines the `partials` of each team's members, slot by slot, and pairwise.
/// All threads of the teams must get here. If a team spans subgroups, the
/// totals end up in the first threads.
llvm::SmallVector<BlockTotal>
reduceInBlock(Evaluator &values, const Teams &teams, Partials partials);

/// The same for teams of neighbours, but every member gets the totals. With
/// several `blocks`, the one team of each block of the cluster takes part, and
/// a cluster barrier must have shown that all of them are running.
Partials shareInTeam(Reducer &reducer, const Teams &teams, Partials partials,
                     int blocks = 1);

} // namespace tenon

#endif // TENON_CODEGEN_EMIT_BLOCKREDUCE_H
