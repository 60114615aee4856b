//===- BlockLayouts.cpp - Which thread holds what of a tile ---------------===//

#include "Generators/Tiled/BlockLayouts.h"

using namespace mlir;
using namespace tenon;

static void scale(FragmentLayout &layout, Cell by) {
  layout = transform(layout, [&](Cell bit) {
    return Cell{bit.row * by.row, bit.column * by.column};
  });
}

BlockLayouts::BlockLayouts(const TiledProduct &product, const Tiling &tiling)
    : factors{product.instruction.lhs, product.instruction.rhs},
      sums(product.instruction.sum) {
  PerSide<int> interleave, teamsSoFar = {1, 1};
  for (int side : {0, 1}) {
    instructions[side] = tiling.part[side] / product.getUnit(side);
    interleave[side] =
        std::min(product.feeds[side].interleave, instructions[side]);
    scale(factors[side], {interleave[side], 1});
  }
  scale(sums, {interleave[0], interleave[1]});

  auto along = [](int side, int by) {
    return side == 0 ? Cell{by, 0} : Cell{0, by};
  };
  auto addTeams = [&](int side, int upTo) {
    int count = std::min(upTo, tiling.countTeams(side)) / teamsSoFar[side];
    int step = interleave[side] * product.getUnit(side) * teamsSoFar[side];
    appendBits(factors[side].laneBits, count, {step, 0});
    appendBits(factors[1 - side].laneBits, count, {});
    appendBits(sums.laneBits, count, along(side, step));
    teamsSoFar[side] *= count;
  };
  // Where teams are threads, this order makes 32 of them a patch of 4 x 8 in
  // which close neighbours share each read, as a broadcast needs.
  for (auto [side, upTo] :
       {std::pair(0, 2), {1, 8}, {0, INT_MAX}, {1, INT_MAX}})
    addTeams(side, upTo);
  appendBits(sums.laneBits, tiling.slices, {tiling.extent[0], 0});

  for (int side : {1, 0}) {
    appendBits(factors[side].laneBits, tiling.slices,
               {0, product.instruction.k});
    int groups = instructions[side] / interleave[side];
    for (auto [count, step] : {std::pair(interleave[side], 1),
                               {groups, tiling.extent[side] / groups}}) {
      appendBits(factors[side].elementBits, count, {step, 0});
      appendBits(sums.elementBits, count, along(side, step));
    }
  }
}
