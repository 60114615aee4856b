//===- TileModel.cpp - Choosing and checking #tenon.tile ------------------===//

#include "Schedule/Matrix/MatrixProduct.h"
#include "Schedule/Matrix/Tiling.h"
#include "Schedule/Model.h"

using namespace mlir;
using namespace tenon;

std::optional<Proposal>
tenon::proposeTile(const Fusion &fusion, const Target &target, double toBeat) {
  if (!isLoneProduct(fusion))
    return std::nullopt;
  // Only TF32 is ever slower than this, or worth avoiding.
  const MatrixInstruction *rival =
      findMatrixInstruction(fusion, *fusion.getReductions().front(), target);
  if (rival && rival->operand != ElementType::F32)
    return std::nullopt;
  TiledProduct product(fusion, target);
  // Row streams many long rows in whole vectors, and a tile transposes them an
  // element at a time.
  auto [narrow, wide] =
      std::ranges::minmax(product.factors, {}, &Factor::maxRows);
  if (narrow.maxRows <= model::maxColumns && wide.isTransposed &&
      product.maxSteps > model::longRow &&
      wide.maxRows > int64_t{32} * target.computeUnits)
    return std::nullopt;
  constexpr PerSide<int> parts[] = {{2, 4}, {4, 2}, {4, 4},
                                    {4, 8}, {8, 4}, {8, 8}};
  auto best = chooseTiling(product, parts, /*rounds=*/{4, 8, 16}, toBeat);
  if (!best)
    return std::nullopt;
  const auto &[t, nanoseconds] = *best;
  return Proposal{TileScheduleAttr::get(
                      product.sumType.getContext(), t.extent[0], t.extent[1],
                      t.depth, t.part[0], t.part[1], t.slices, t.stages,
                      t.splits, t.occupancy, t.band, t.fringe[0], t.fringe[1]),
                  nanoseconds};
}

double tenon::timeProduct(const Fusion &fusion, const Target &target,
                          TileScheduleAttr schedule, Pick pick) {
  return timeTiling(TiledProduct(fusion, target), Tiling::of(schedule), pick);
}

bool tenon::verifyProduct(Verifier &check, TileScheduleAttr schedule) {
  return isTileable(check, "tile") && TiledProduct(check.fusion, check.target)
                                          .verify(check, Tiling::of(schedule));
}
