//===- Layouts.cpp - Which thread holds what ------------------------------===//

#include "Tile/Layouts.h"

using namespace mlir;
using namespace tenon;

Place tenon::locateElement(KernelBuilder &k, const FragmentLayout &layout,
                           int element) {
  int lanes = 1 << layout.laneBits.size();
  Cell first = layout.locate(0, element);
  Place place = {k.constant(first.row), k.constant(first.column)};
  // Lane bits that each double the step of the last are one digit.
  for (int unit = 1, end = 2; unit < lanes; end *= 2) {
    Cell step = layout.locate(unit, 0);
    int radix = end / unit;
    if (layout.locate(end, 0) == Cell{radix * step.row, radix * step.column} &&
        end < lanes)
      continue;
    Int digit = k.thread() / unit % radix;
    place = {place.row + digit * step.row, place.column + digit * step.column};
    unit = end;
  }
  return place;
}

void tenon::appendBits(SmallVectorImpl<Cell> &bits, int count, Cell step) {
  for (int weight = 1; weight < count; weight *= 2)
    bits.push_back({weight * step.row, weight * step.column});
}

FragmentLayout tenon::transform(FragmentLayout layout,
                                function_ref<Cell(Cell)> move) {
  for (Cell &bit : llvm::concat<Cell>(layout.laneBits, layout.elementBits))
    bit = move(bit);
  return layout;
}

/// The bits of `value` that `mask` has, side by side.
static int gatherBits(int value, unsigned mask) {
  int gathered = 0;
  for (int weight = 1; mask != 0; mask &= mask - 1, weight *= 2)
    if ((value & mask & -mask) != 0)
      gathered += weight;
  return gathered;
}

Deal::Deal(const FragmentLayout &layout, int Cell::*side, int run) : run(run) {
  for (Cell step : layout.laneBits)
    laneMask |= step.*side;
  for (Cell step : layout.elementBits)
    elementMask |= step.*side;
}

int Deal::getLane(int coordinate) const {
  return gatherBits(coordinate, laneMask);
}

int Deal::getElement(int nth, int coordinate) const {
  return nth * countEach() + gatherBits(coordinate, elementMask);
}

int Deal::getPosition(int nth, int coordinate, int teams) const {
  int element = getElement(nth, coordinate);
  return (element / run * countLanes() * teams + getLane(coordinate)) * run +
         element % run;
}
