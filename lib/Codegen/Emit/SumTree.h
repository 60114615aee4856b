//===- SumTree.h - The order of a batch-invariant sum -----------*- C++ -*-===//
//
// An ordered reduction adds, or multiplies, neighbours, then neighbouring
// pairs, and so on, with its elements numbered as in the program:
//
//   ((x0 + x1) + (x2 + x3)) + ((x4 + x5) + x6)
//
// That is one tree over the bits of the index, lowest first. Whoever holds an
// aligned run of 2^n elements can finish a subtree alone, so a schedule only
// says which bits are whose:
//
//   lowest    vector     in a thread              Reducer::add
//             crew       lanes of a subgroup      shareInCrew
//             unroll     in a thread              the same
//             rounds     from one to the next     RoundSums
//             crews      threads of a block       reduceInBlock, shareInTeam
//   highest   splits     blocks                   the same, or GridReduce.h
//
// Sweep::keepOrder deals the steps that way. What lies past the end is the
// identity, so zeros at the end of a row do not change its sum. A sum also
// starts from +0, and so is never -0.
//
//===----------------------------------------------------------------------===//

#ifndef TENON_CODEGEN_EMIT_SUMTREE_H
#define TENON_CODEGEN_EMIT_SUMTREE_H

#include "Emit/Reducer.h"

namespace tenon {

/// The rounds that each of `ways` takes to cover `chunks` with whole subtrees.
inline int64_t countTreeRounds(int64_t chunks, int64_t ways) {
  constexpr int64_t most = int64_t{1} << 62;
  return static_cast<int64_t>(llvm::PowerOf2Ceil(
      std::clamp<int64_t>(llvm::divideCeilSigned(chunks, ways), 1, most)));
}

/// Joins the equal subtrees that the rounds of a loop yield, for each of
/// `slots` outputs. Like a binary counter, it holds a finished subtree for each
/// bit that is set in the number of rounds so far.
class RoundSums {
public:
  RoundSums(Reducer &reducer, size_t slots, int64_t mostRounds)
      : reducer(reducer), slots(slots), levels(countLevels(mostRounds)) {}

  static int countLevels(int64_t rounds) {
    return llvm::bit_width<uint64_t>(rounds);
  }

  /// What the loop carries, at first and after another round.
  Values start();
  Values add(mlir::ValueRange carried, Partials sums);
  Partials finish(mlir::ValueRange carried);

private:
  Values carry(llvm::ArrayRef<Partial> held, Int rounds);

  Reducer &reducer;
  size_t slots;
  int levels;
};

} // namespace tenon

#endif // TENON_CODEGEN_EMIT_SUMTREE_H
