//===- MmaModel.cpp - Choosing and checking #tenon.mma --------------------===//

#include "Schedule/Matrix/MatrixProduct.h"
#include "Schedule/Matrix/Tiling.h"

using namespace mlir;
using namespace tenon;

static const MatrixInstruction *findInstruction(const Fusion &fusion,
                                                const Target &target) {
  return findMatrixInstruction(fusion, *fusion.getReductions().front(), target);
}

static std::optional<Proposal> propose(const TiledProduct &product,
                                       double toBeat) {
  constexpr PerSide<int> parts[] = {{16, 8},  {32, 8},  {64, 8},  {16, 16},
                                    {16, 32}, {32, 16}, {64, 16}, {32, 32},
                                    {32, 64}, {64, 32}, {64, 64}};
  auto best = chooseTiling(product, parts, /*rounds=*/{1, 2, 4, 8}, toBeat);
  if (!best)
    return std::nullopt;
  const auto &[t, nanoseconds] = *best;
  return Proposal{MmaScheduleAttr::get(
                      product.sumType.getContext(), t.extent[0], t.extent[1],
                      t.depth, t.part[0], t.part[1], t.slices, t.stages,
                      t.splits, t.occupancy, t.band, product.hasSkewedFactor()),
                  nanoseconds};
}

std::optional<Proposal> tenon::proposeMma(const Fusion &fusion,
                                          const Target &target, double toBeat) {
  if (!isLoneProduct(fusion) || !findInstruction(fusion, target))
    return std::nullopt;
  const MatrixInstruction *instruction = findInstruction(fusion, target);
  std::optional<Proposal> plain =
      propose({fusion, target, instruction}, toBeat);
  TiledProduct skewed(fusion, target, instruction, /*realigns=*/true);
  if (!skewed.hasSkewedFactor())
    return plain;
  if (plain)
    toBeat = std::min(toBeat, plain->nanoseconds);
  std::optional<Proposal> realigned = propose(skewed, toBeat);
  return realigned && realigned->nanoseconds < toBeat ? realigned : plain;
}

double tenon::timeProduct(const Fusion &fusion, const Target &target,
                          MmaScheduleAttr schedule, Pick pick) {
  TiledProduct product(fusion, target, findInstruction(fusion, target),
                       schedule.getRealign());
  return timeTiling(product, Tiling::of(schedule), pick);
}

bool tenon::verifyProduct(Verifier &check, MmaScheduleAttr schedule) {
  if (!isTileable(check, "mma"))
    return false;
  const MatrixInstruction *instruction =
      findInstruction(check.fusion, check.target);
  if (!check.require(instruction != nullptr,
                     "mma needs a matrix instruction, but " +
                         check.target.arch + " has none for these factors"))
    return false;
  bool realigns = schedule.getRealign();
  TiledProduct product(check.fusion, check.target, instruction, realigns);
  return check.require(!realigns || check.target.hasAsyncCopy,
                       "realign needs asynchronous copies, but " +
                           check.target.arch + " has none") &&
         check.require(!realigns || product.hasSkewedFactor(),
                       "realign needs a factor that is a plain load of evenly "
                       "spaced rows, which start inside words") &&
         product.verify(check, Tiling::of(schedule));
}
