//===- Warpgroup.cpp - What makes such a schedule legal -------------------===//

#include "Generators/Warpgroup/Warpgroup.h"

#include "Generators/Neighbours.h"

using namespace mlir;
using namespace tenon;
using namespace tenon::hopper;

constexpr int maxCluster = 4, maxBand = 256, maxSharers = 16;

WarpgroupGenerator::WarpgroupGenerator(const Fusion &fusion,
                                       const Target &target)
    : GeneratorOf(fusion, target),
      upright(target.hasWarpgroups ? BulkProduct::match(fusion, target)
                                   : std::nullopt) {
  if (upright)
    swapped.emplace(upright->swap(), /*isSwapped=*/true);
}

static bool verifyFeed(Verifier &check, const BulkTiling &tiling, int side) {
  StringRef name = side == 0 ? "m" : "n";
  if (tiling.fills(side))
    return check.require(tiling.product->filled && !tiling.repacks[side],
                         "decode needs a factor that is stored narrower than "
                         "its 16 bits, in whole pieces, and is not repacked") &&
           check.isPowerOfTwo(name, tiling.extent[side], maxSide, groupRows) &&
           check.require(tiling.countLoaders(side) == 1 && tiling.teams == 1 &&
                             tiling.consumers <= 2,
                         "decode needs one team of up to 2 consumers, and a "
                         "cluster that shares only the other factor");
  if (!check.require(tiling.repacks[side] || tiling.product->inPlace[side],
                     "bulk copies cannot address the operand along " + name +
                         ", so it needs repack_" + name))
    return false;
  int extent = tiling.extent[side];
  int granule = tiling.getFeed(side).getGranule(tiling.countLoaders(side));
  return check.require(extent % granule == 0,
                       name + " = " + Twine(extent) +
                           " must be a multiple of " + Twine(granule) +
                           " for this layout and cluster");
}

/// The sums that a thread has registers for.
static int countRoom(const BulkTiling &tiling) {
  int room = tiling.getConsumerRegisters() - otherRegisters;
  bool folds = tiling.product->foldsChunks(tiling.splits);
  // ptxas fits one instruction's sums and 26 more into the registers that a
  // thread starts with, which are 128 in a block of four warpgroups.
  if (tiling.consumers == 3 && !tiling.product->promotes() && !folds)
    room = std::min(room, 128 - 26);
  // It has one instruction's partial sums, and for each scale an address and
  // the values of two slabs.
  if (const BulkProduct &product = *tiling.product; product.promotes()) {
    constexpr int spare = 20;
    int perScale = 2 + 2 * getDepth(product) / product.partialSteps;
    room -= tiling.countLines(1) / 2 +
            std::max(tiling.countScales() * perScale - spare, 0);
  }
  // It holds four words for each instruction of a slab.
  int instructions = 4 * tiling.countLines(0) / tiling.consumers / groupRows;
  room -= tiling.getFeed(0).isHeld ? 4 * instructions : 0;
  return folds ? room / 2 : room;
}

bool WarpgroupGenerator::verify(Verifier &check, Schedule s) const {
  if (!check.require(target.hasWarpgroups, "warpgroup needs sm_90") ||
      !check.hasReduction("warpgroup") ||
      !check.require(upright.has_value(),
                     "warpgroup needs a product of two matrices of f16, bf16, "
                     "fp8, i8 or TF32, or two that share one and give one "
                     "result"))
    return false;
  BulkTiling tiling = getTiling(s);
  const BulkProduct &product = *tiling.product;
  if (!check.isInRange("m", s.getM(), maxSide) ||
      !check.isInRange("n", s.getN(), maxSide / product.countNodes(1)) ||
      !check.isInRange("consumers", s.getConsumers(), 3) ||
      !check.isInRange("teams", s.getTeams(), s.getConsumers() == 1 ? 2 : 1) ||
      !check.isInRange("stages", s.getStages(), maxStages) ||
      !check.isPowerOfTwo("cluster_m", s.getClusterM(), maxCluster) ||
      !check.isPowerOfTwo("cluster_n", s.getClusterN(),
                          maxCluster / s.getClusterM()) ||
      (s.getBand() != 0 && !check.isInRange("band", s.getBand(), maxBand)) ||
      !check.isInRange("splits", s.getSplits(), model::maxSplits) ||
      !check.isInRange("sharers", s.getSharers(),
                       s.getSplits() == 1 ? maxSharers : 1) ||
      !check.require(s.getSharers() == 1 || !product.range,
                     "sharers need the same steps in each matrix") ||
      !check.keepsChunks(product.chunks, s.getSplits()) ||
      !check.require(!product.chunks || (s.getSharers() == 1 &&
                                         !product.instruction.roundsToTF32),
                     "a batch-invariant product has no sharers, and does not "
                     "round to TF32 as bulk copies do") ||
      !check.require(s.getStages() >= 2, "stages must be at least 2") ||
      !check.require(s.getM() % (groupRows * s.getConsumers()) == 0,
                     "m must be a multiple of 64 for each consumer") ||
      !check.require(s.getN() % 16 == 0 || !product.operandType.isInteger(),
                     "n must be a multiple of 16 for integers") ||
      !verifyFeed(check, tiling, 0) || !verifyFeed(check, tiling, 1))
    return false;
  int sums = tiling.countSums(), room = countRoom(tiling);
  return check.require(sums <= room, "m and n give a thread " + Twine(sums) +
                                         " sums, but it has registers for " +
                                         Twine(room)) &&
         check.fitsSharedMemory("m, n and stages", tiling.getSharedBytes());
}

uint64_t WarpgroupGenerator::getLargestIndex(Schedule s) const {
  // A repacked operand has padding, and elements that a prologue may only have
  // computed.
  const BulkProduct &product = *getTiling(s).product;
  auto [sides, steps, batch] = product.getSizes(model::getLargest);
  auto pad = [](int64_t size) { return llvm::alignTo(size, lineBytes); };
  uint64_t matrix = pad(std::max(sides[0], sides[1])) * pad(steps) *
                    product.countContractions();
  return std::max(countPartials(s.getSplits()),
                  llvm::SaturatingMultiply<uint64_t>(matrix, batch));
}

Neighbours WarpgroupGenerator::listNeighbours(Schedule s) const {
  return varyEach(s, s.getM(), s.getN(), s.getConsumers(), s.getTeams(),
                  s.getStages(), s.getClusterM(), s.getClusterN(),
                  getTiling(s).getBand(), s.getSplits(), s.getRepackM(),
                  s.getRepackN(), s.getSwap(), s.getSharers(), s.getDecode());
}
