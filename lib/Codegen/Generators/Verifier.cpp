//===- Verifier.cpp - Checks of a schedule's fields -----------------------===//

#include "Generators/Verifier.h"

#include "Cost/Model.h"

using namespace mlir;
using namespace tenon;

bool Verifier::areSplits(Splits splits) {
  return isInRange("splits", splits.most, model::maxSplits) &&
         require(splits.blocks >= 0,
                 "blocks = " + Twine(splits.blocks) + " must not be negative");
}

bool Verifier::keepsChunks(const std::optional<Chunks> &chunks, Splits splits) {
  return !chunks || splits.most == 1 ||
         require(splits.most == chunks->countMost() && splits.blocks == 0,
                 "a batch-invariant product has 1 or " +
                     Twine(chunks->countMost()) + " splits, and no blocks");
}

bool Verifier::isVector(int vector, const Stream &stream, AxisId axis,
                        bool peel, int maxVector) {
  if (!isPowerOfTwo("vector", vector, maxVector))
    return false;
  Size size = fusion.space.getSize(axis);
  if (!peel)
    return require(size.isMultipleOf(vector),
                   "vector = " + Twine(vector) +
                       " must divide its axis, which is only known to be a "
                       "multiple of " +
                       Twine(size.getFactor()));
  return require(canPeel(fusion, stream, axis),
                 "peel needs evenly spaced, contiguous rows") &&
         isPowerOfTwo("vector", vector,
                      target.vectorBytes / stream.lead->getElementBytes(), 2) &&
         require(size.min() >= int64_t{2} * vector,
                 "peel needs rows of at least " + Twine(2 * vector) +
                     " elements, but they may have " + Twine(size.min()));
}

/// Where a loop adds to one sum in f64 again and again, ptxas 12.8 to 13.4 lets
/// a turn's first instruction start before the previous turn's last has ended.
bool Verifier::hasEnoughSums(const MatrixInstruction &instruction, int count) {
  return require(count > 1 || !instruction.isDouble() ||
                     !instruction.name.starts_with("mma."),
                 "a subgroup needs two sums of " + instruction.name +
                     " side by side");
}

/// Hopper's instruction for f64 needs 64 registers, or ptxas refuses it.
bool Verifier::isOccupancy(int occupancy, int threads,
                           const MatrixInstruction &instruction) {
  int room = instruction.name == "mma.m16n8k8.f64"
                 ? model::registersPerUnit / 64
                 : target.threadsPerUnit;
  return isInRange("occupancy", occupancy, room / threads);
}
