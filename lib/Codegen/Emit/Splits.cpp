//===- Splits.cpp - How many blocks share a reduction ---------------------===//

#include "Emit/Splits.h"

using namespace mlir;
using namespace tenon;

Splits Splits::fit(int count, int64_t blocks, int64_t fewestTiles,
                   int64_t mostTiles, int room) {
  if (count == 1)
    return count;
  Splits fitted(std::max(count, room), static_cast<int>(blocks));
  fitted.most = fitted.allow(fewestTiles);
  return fitted.allow(mostTiles) < fitted.most ? fitted : count;
}

AffineExpr Splits::allow(AffineExpr tiles) const {
  if (getFewest() == most)
    return getAffineConstantExpr(most, tiles.getContext());
  // An affine expression has no minimum, but rounding up gives a 0 or a 1.
  AffineExpr wanted =
      getAffineConstantExpr(blocks, tiles.getContext()).floorDiv(tiles);
  auto getExcess = [&](int limit) {
    return (wanted - limit) * wanted.floorDiv(limit).ceilDiv(blocks);
  };
  return getExcess(getFewest()) - getExcess(most) + getFewest();
}
