//===- WarpgroupVerify.cpp - What makes such a schedule legal -------------===//

#include "Schedule/Matrix/WarpgroupVerify.h"

#include "Schedule/Matrix/Product.h"

using namespace mlir;
using namespace tenon;
using namespace tenon::hopper;

constexpr int maxCluster = 4, maxBand = 256;

static bool verifyOperand(Verifier &check, const BulkOperand &operand,
                          StringRef side, int extent, int sharers,
                          bool isRepacked) {
  return check.require(isRepacked || operand.view,
                       "bulk copies cannot address the operand along " + side +
                           ", so it needs repack_" + side) &&
         check.require(
             extent %
                     (operand.isAlongSteps ? atomLines * sharers : groupRows) ==
                 0,
             side + " = " + Twine(extent) + " must be a multiple of " +
                 Twine(operand.isAlongSteps ? atomLines * sharers : groupRows) +
                 " for this layout and cluster");
}

bool hopper::verifyWarpgroup(Verifier &check, const BulkProduct &product,
                             WarpgroupScheduleAttr s) {
  if (!check.isInRange("m", s.getM(), maxSide) ||
      !check.isInRange("n", s.getN(), maxSide) ||
      !check.isInRange("consumers", s.getConsumers(), 3) ||
      !check.isInRange("teams", s.getTeams(), s.getConsumers() == 1 ? 2 : 1) ||
      !check.isInRange("stages", s.getStages(), maxStages) ||
      !check.isPowerOfTwo("cluster_m", s.getClusterM(), maxCluster) ||
      !check.isPowerOfTwo("cluster_n", s.getClusterN(),
                          maxCluster / s.getClusterM()) ||
      !check.isInRange("band", s.getBand(), maxBand) ||
      !check.isInRange("splits", s.getSplits(), maxSplits))
    return false;
  int sums = s.getM() * s.getN() / s.getConsumers() / groupThreads;
  int room = getConsumerRegisters(s) - otherRegisters;
  return check.require(s.getStages() >= 2, "stages must be at least 2") &&
         check.require(s.getM() % (groupRows * s.getConsumers()) == 0,
                       "m must be a multiple of 64 for each consumer") &&
         check.require(s.getN() % 16 == 0, "n must be a multiple of 16") &&
         check.require(sums <= room, "m and n give a thread " + Twine(sums) +
                                         " sums, but it has registers for " +
                                         Twine(room)) &&
         verifyOperand(check, product.lhs, "m", s.getM(), s.getClusterN(),
                       s.getRepackM()) &&
         verifyOperand(check, product.rhs, "n", s.getN(), s.getClusterM(),
                       s.getRepackN()) &&
         check.fitsSharedMemory("m, n and stages", getSharedBytes(s));
}

bool tenon::verifyProduct(Verifier &check, WarpgroupScheduleAttr schedule) {
  if (!check.require(check.target.hasWarpgroups,
                     "warpgroup needs a real sm_90") ||
      !check.hasReduction("warpgroup"))
    return false;
  std::optional<BulkProduct> product =
      BulkProduct::match(check.fusion, check.target);
  if (!product)
    return check.require(false, "warpgroup needs a lone product of two "
                                "matrices of f16, bf16, i8 or TF32");
  return verifyWarpgroup(check, *product, schedule);
}
