//===- Shares.cpp - Who takes which points --------------------------------===//

#include "Generators/Stream/Shares.h"

using namespace mlir;
using namespace tenon;
using namespace tenon::model;

int Dealer::spread(int count, ArrayRef<AxisId> axes, int64_t step) {
  for (AxisId axis : llvm::reverse(axes)) {
    int taken = atMost(ceilDiv(measure(axis), step), count);
    lanes.push_back({axis, taken, std::exchange(step, 1)});
    count = llvm::divideCeil(count, taken);
  }
  return count;
}

int64_t Dealer::dealRows(ArrayRef<AxisId> axes, int rows, int together,
                         int idle) {
  int64_t apart = 1;
  if (boundary && rows > 1)
    apart = getAlignmentPeriod(fusion, *stream.lead, axes.back(), boundary);
  own.push_back({axes.back(), together, apart});
  spread(idle, axes, apart > 1 ? 1 : rows);
  return measure(axes.drop_back()) * apart *
         ceilDiv(measure(axes.back()), rows * apart);
}

double Shares::countPoints(const AxisSet &axes) const {
  double points = repeats;
  for (const Along &along : own)
    if (axes[along.axis])
      points *= static_cast<double>(along.count);
  return points;
}
