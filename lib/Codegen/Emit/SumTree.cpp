//===- SumTree.cpp - The order of a batch-invariant sum -------------------===//

#include "Emit/SumTree.h"

using namespace mlir;
using namespace tenon;

Values RoundSums::carry(ArrayRef<Partial> held, Int rounds) {
  Values carried = Reducer::flatten(held);
  carried.push_back(reducer.getBuilder().emit(rounds));
  return carried;
}

Values RoundSums::start() {
  return carry(Partials(slots * levels, reducer.getIdentity()),
               reducer.getBuilder().constant(0));
}

/// A sum rises through the levels whose bits are set, and stays at the first
/// that is clear. What it leaves below that, or would be above, is never used.
Values RoundSums::add(ValueRange carried, Partials sums) {
  KernelBuilder &k = reducer.getBuilder();
  Partials held = reducer.unflatten(carried.drop_back());
  Int rounds = k.toInt(carried.back());
  for (int level : llvm::seq(levels)) {
    int64_t weight = int64_t{1} << level;
    Value isReached = k.equal(rounds % weight, weight - 1);
    for (auto [slot, sum] : llvm::enumerate(sums)) {
      Partial &own = held[level * slots + slot];
      Partial joined = reducer.combine(own, sum);
      own = reducer.select(isReached, sum, own);
      sum = joined;
    }
  }
  return carry(held, rounds + 1);
}

Partials RoundSums::finish(ValueRange carried) {
  KernelBuilder &k = reducer.getBuilder();
  Partials held = reducer.unflatten(carried.drop_back());
  // A lone round is the whole tree, and without it the identity is.
  if (levels == 1)
    return held;
  Int rounds = k.toInt(carried.back());
  Partials sums(slots, reducer.getIdentity());
  for (int level : llvm::seq(levels)) {
    Value isSet = k.equal(rounds / (int64_t{1} << level) % 2, 1);
    for (auto [slot, sum] : llvm::enumerate(sums))
      sum = reducer.select(
          isSet, reducer.combine(held[level * slots + slot], sum), sum);
  }
  return sums;
}
