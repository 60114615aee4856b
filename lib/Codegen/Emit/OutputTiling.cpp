//===- OutputTiling.cpp - Which outputs a thread has ----------------------===//

#include "Emit/OutputTiling.h"

using namespace mlir;
using namespace tenon;

OutputTiling::OutputTiling(Evaluator &values, ArrayRef<AxisId> axes)
    : k(values.getBuilder()), values(values) {
  for (AxisId axis : axes)
    cuts.push_back({axis, values.getFusion().space.getSize(axis)});
}

void OutputTiling::tile(AxisId axis, int count, int spacing) {
  Cut &cut = *std::ranges::find(cuts, axis, &Cut::axis);
  cut.count = count;
  cut.spacing = count == 1 ? 1 : spacing;
}

AffineExpr OutputTiling::distribute(int tilesPerBlock) {
  // A block's helper is the next block's first tile.
  AffineExpr tiles = getNumTiles() - countHelpers();
  int own = tilesPerBlock - countHelpers();
  std::optional<int64_t> known = Int(tiles).getConstant();
  hasSpareTiles = known ? *known % own != 0 : own > 1;
  return tiles.ceilDiv(own);
}

AffineExpr OutputTiling::countTiles(const Cut &cut) const {
  return k.host(cut.size).ceilDiv(int64_t{cut.count} * cut.spacing) *
             cut.spacing +
         cut.helpers;
}

AffineExpr OutputTiling::getNumTiles() const {
  AffineExpr tiles = k.host(1);
  for (const Cut &cut : cuts)
    tiles = tiles * countTiles(cut);
  return tiles;
}

int OutputTiling::getNumSlots() const {
  int slots = 1;
  for (const Cut &cut : cuts)
    slots *= cut.count;
  return slots;
}

void OutputTiling::decode(
    Int tile, Int slot, function_ref<void(const Cut &, Int, Int)> visit) const {
  if (hasSpareTiles)
    tile = k.min(tile, k.param(getNumTiles() - 1));
  int slots = getNumSlots();
  for (const Cut &cut : llvm::reverse(cuts)) {
    Int index = countTiles(cut) == 1 ? k.constant(0) : tile;
    if (&cut != cuts.begin()) {
      Int tiles = k.param(countTiles(cut));
      index = tile % tiles;
      tile = tile / tiles;
    }
    Int first = index / cut.spacing * (int64_t{cut.count} * cut.spacing) +
                index % cut.spacing;
    // The outermost cut that has several positions takes what is left.
    slots /= cut.count;
    visit(cut, first, slots == 1 && cut.count > 1 ? slot : slot % cut.count);
    slot = slot / cut.count;
  }
}

Point OutputTiling::locate(Int tile, Int slot) const {
  Point point = values.getOrigin();
  decode(tile, slot, [&](const Cut &cut, Int first, Int nth) {
    // A clamped position keeps its distance from `first`, a multiple of the
    // spacing, and with it the alignment.
    if (cut.isRagged()) {
      Int last = k.param(cut.size) - 1;
      if (cut.spacing > 1 || cut.helpers > 0)
        first = k.min(first, last);
      if (nth.getConstant() != 0)
        nth = k.min(nth, (last - first) / cut.spacing);
    }
    point[cut.axis] = first + nth * cut.spacing;
  });
  return point;
}

SmallVector<Point> OutputTiling::locate(Int tile) const {
  return llvm::map_to_vector(llvm::seq(getNumSlots()), [&](int slot) {
    return locate(tile, k.constant(slot));
  });
}

Value OutputTiling::contains(Int tile, Int slot) const {
  Value inside = hasSpareTiles ? k.less(tile, k.param(getNumTiles())) : Value();
  decode(tile, slot, [&](const Cut &cut, Int first, Int nth) {
    if (cut.isRagged())
      inside =
          k.both(inside, k.less(first + nth * cut.spacing, k.param(cut.size)));
  });
  return inside;
}
