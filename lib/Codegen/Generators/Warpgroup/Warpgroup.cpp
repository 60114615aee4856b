//===- Warpgroup.cpp - What makes such a schedule legal -------------------===//

#include "Generators/Warpgroup/Warpgroup.h"

#include "Generators/Neighbours.h"

using namespace mlir;
using namespace tenon;
using namespace tenon::hopper;

constexpr int maxCluster = 4, maxBand = 256;

WarpgroupGenerator::WarpgroupGenerator(const Fusion &fusion,
                                       const Target &target)
    : GeneratorOf(fusion, target) {
  if (target.hasWarpgroups)
    upright = BulkProduct::match(fusion, target);
  if (upright)
    swapped = upright->swap();
}

static bool verifyOperand(Verifier &check, const BulkOperand &operand,
                          StringRef side, int extent, int sharers,
                          bool isRepacked) {
  int granule = getGranule(operand, sharers);
  return check.require(isRepacked || operand.view,
                       "bulk copies cannot address the operand along " + side +
                           ", so it needs repack_" + side) &&
         check.require(extent % granule == 0,
                       side + " = " + Twine(extent) +
                           " must be a multiple of " + Twine(granule) +
                           " for this layout and cluster");
}

bool WarpgroupGenerator::verify(Verifier &check, Schedule s) const {
  if (!check.require(target.hasWarpgroups, "warpgroup needs sm_90") ||
      !check.hasReduction("warpgroup") ||
      !check.require(upright.has_value(),
                     "warpgroup needs a lone product of two matrices of f16, "
                     "bf16, i8 or TF32"))
    return false;
  const BulkProduct &product = getProduct(s);
  if (!check.isInRange("m", s.getM(), maxSide) ||
      !check.isInRange("n", s.getN(), maxSide) ||
      !check.isInRange("consumers", s.getConsumers(), 3) ||
      !check.isInRange("teams", s.getTeams(), s.getConsumers() == 1 ? 2 : 1) ||
      !check.isInRange("stages", s.getStages(), maxStages) ||
      !check.isPowerOfTwo("cluster_m", s.getClusterM(), maxCluster) ||
      !check.isPowerOfTwo("cluster_n", s.getClusterN(),
                          maxCluster / s.getClusterM()) ||
      !check.isInRange("band", s.getBand(), maxBand) ||
      !check.isInRange("splits", s.getSplits(), model::maxSplits))
    return false;
  int sums = s.getM() * s.getN() / s.getConsumers() / groupThreads;
  int room = getConsumerRegisters(s) - otherRegisters;
  // ptxas fits one instruction's sums and 26 more into the registers that a
  // thread starts with, which are 128 in a block of four warpgroups.
  if (s.getConsumers() == 3)
    room = std::min(room, 128 - 26);
  return check.require(s.getStages() >= 2, "stages must be at least 2") &&
         check.require(s.getM() % (groupRows * s.getConsumers()) == 0,
                       "m must be a multiple of 64 for each consumer") &&
         check.require(s.getN() % 16 == 0 || !product.type.isInteger(),
                       "n must be a multiple of 16 for integers") &&
         check.require(sums <= room, "m and n give a thread " + Twine(sums) +
                                         " sums, but it has registers for " +
                                         Twine(room)) &&
         verifyOperand(check, product.lhs, "m", s.getM(), s.getClusterN(),
                       s.getRepackM()) &&
         verifyOperand(check, product.rhs, "n", s.getN(), s.getClusterM(),
                       s.getRepackN()) &&
         check.fitsSharedMemory("m, n and stages", getSharedBytes(s));
}

uint64_t WarpgroupGenerator::getLargestIndex(Schedule s) const {
  // A repacked operand has padding, and elements that a prologue may only have
  // computed.
  ProductAxes axes(fusion, *fusion.getReductions().front());
  auto padded = [&](ArrayRef<AxisId> group) {
    return llvm::alignTo(fusion.space.getSize(group).max(), lineBytes);
  };
  uint64_t matrix = std::max(padded(axes.m), padded(axes.n)) * padded(axes.k);
  return std::max(countPartials(s.getSplits()),
                  llvm::SaturatingMultiply<uint64_t>(
                      matrix, fusion.space.getSize(axes.batch).max()));
}

Neighbours WarpgroupGenerator::listNeighbours(Schedule s) const {
  return varyEach(s, s.getM(), s.getN(), s.getConsumers(), s.getTeams(),
                  s.getStages(), s.getClusterM(), s.getClusterN(), s.getBand(),
                  s.getSplits(), s.getRepackM(), s.getRepackN(), s.getSwap());
}
