//===- Shares.cpp - Who takes which points --------------------------------===//

#include "Schedule/Shares.h"

#include "Schedule/Model.h"

#include "llvm/ADT/TypeSwitch.h"

#include <cmath>

using namespace mlir;
using namespace tenon;
using namespace tenon::model;

namespace {
struct Dealer : Shares {
  Dealer(const Fusion &fusion, const Target &target, const Stream &stream,
         Pick pick)
      : fusion(fusion), target(target), stream(stream), pick(pick) {}

  void deal(MapScheduleAttr s);
  void deal(RowScheduleAttr s);
  void deal(ColumnScheduleAttr s);

  int64_t measure(ArrayRef<AxisId> axes) const {
    return pick(fusion.space.getSize(axes));
  }
  int spread(int count, ArrayRef<AxisId> axes, int64_t step = 1);
  int64_t dealRows(ArrayRef<AxisId> axes, int rows, int together, int idle);
  template <typename Schedule>
  void sweep(Schedule s, int64_t tiles, int64_t steps, int teams);

  const Fusion &fusion;
  const Target &target;
  const Stream &stream;
  Pick pick;
};
} // namespace

/// Deals `count` lanes out along `axes`, last first, and returns the rest.
int Dealer::spread(int count, ArrayRef<AxisId> axes, int64_t step) {
  for (AxisId axis : llvm::reverse(axes)) {
    int taken = atMost(ceilDiv(measure(axis), step), count);
    lanes.push_back({axis, taken, std::exchange(step, 1)});
    count = llvm::divideCeil(count, taken);
  }
  return count;
}

/// Gives a thread `rows` along the last of `axes`, `together` at a time, and
/// the `idle` lanes other such tiles. Returns how many tiles there are.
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

/// A block has `teams` of the `tiles`, which count no columns yet.
template <typename Schedule>
void Dealer::sweep(Schedule s, int64_t tiles, int64_t steps, int teams) {
  if (stream.column) {
    own.push_back({*stream.column, s.getColumns()});
    slots *= s.getColumns();
    tiles *= ceilDiv(measure(*stream.column), s.getColumns());
  }
  int64_t chunks =
      std::max<int64_t>(ceilDiv(steps, int64_t{members} * s.getUnroll()), 1);
  int64_t each = ceilDiv(chunks, s.getSplits());
  rounds = static_cast<double>(each);
  loop = stream.reduced.back();
  divisions = s.getUnroll() * static_cast<int>(stream.reduced.size() - 1);
  splits = static_cast<int>(ceilDiv(chunks, each));
  maxSplits = s.getSplits();
  combine = s.getCombine();
  blocks = static_cast<double>(ceilDiv(tiles, teams)) * splits;
}

void Dealer::deal(MapScheduleAttr s) {
  AxisId inner = stream.parallel.back();
  ArrayRef<AxisId> outer = ArrayRef(stream.parallel).drop_back();
  own = {{inner, s.getVector()}};
  for (AxisId axis : stream.reduced)
    own.push_back({axis, measure(axis)});
  int idle = spread(target.subgroupSize, inner, s.getVector());

  int64_t width = ceilDiv(measure(inner), s.getVector());
  boundary = s.getPeel();
  if (boundary) {
    int group =
        std::max(boundary / s.getVector() / stream.lead->getElementBytes(), 1);
    width = ceilDiv(width + group - 1, group) * group;
    ends = 2.0 * s.getRows() * s.getVector() / static_cast<double>(width);
  }

  int64_t tiles = measure(outer);
  if (s.getRows() > 1 && !outer.empty()) {
    tiles = dealRows(outer, s.getRows(), s.getUnroll(), idle);
    loop = outer.back();
    rounds = 1.0 * s.getRows() / s.getUnroll();
  } else {
    spread(idle, outer);
    repeats = s.getUnroll();
    divisions = repeats * static_cast<int>(outer.size());
  }
  blocks = std::ceil(static_cast<double>(tiles) * static_cast<double>(width) /
                     threads / repeats);
}

void Dealer::deal(RowScheduleAttr s) {
  AxisId inner = stream.reduced.back();
  members = s.getLanes();
  slots = s.getRows();
  own = {{inner, s.getVector()},
         {inner, s.getUnroll(), int64_t{members} * s.getVector()}};
  if (s.getPeel()) {
    boundary = s.getVector() * stream.lead->getElementBytes();
    ends = 2.0 * s.getVector() / members;
  }

  int busy = std::min(members, target.subgroupSize);
  int idle = target.subgroupSize / busy;
  spread(busy, stream.reduced, s.getVector());
  if (stream.column)
    idle = spread(idle, *stream.column, s.getColumns());
  sweep(s, dealRows(stream.parallel, s.getRows(), s.getRows(), idle),
        measure(stream.reduced) / s.getVector(), threads / members);
}

void Dealer::deal(ColumnScheduleAttr s) {
  AxisId inner = stream.parallel.back();
  ArrayRef<AxisId> outer = ArrayRef(stream.parallel).drop_back();
  members = threads / s.getLanes();
  spacing = s.getLanes();
  slots = s.getVector();
  own = {{inner, s.getVector()},
         {stream.reduced.back(), s.getUnroll(), members}};
  int helpers = s.getPeel() ? 1 : 0;
  if (s.getPeel()) {
    boundary = s.getVector() * stream.lead->getElementBytes();
    ends = 2.0 * s.getVector() / members;
  }

  int busy = std::min(s.getLanes(), target.subgroupSize);
  int idle = spread(busy, inner, s.getVector());
  if (stream.column)
    idle = spread(idle, *stream.column, s.getColumns());
  spread(idle, outer);
  spread(target.subgroupSize / busy, stream.reduced);
  int64_t perRow = ceilDiv(measure(inner), s.getVector()) + helpers;
  sweep(s, measure(outer) * perRow - helpers,
        measure(stream.reduced) - int64_t{2} * helpers, s.getLanes() - helpers);
}

Shares Shares::of(const Fusion &fusion, const Target &target,
                  const Stream &stream, Attribute schedule, Pick pick) {
  Dealer dealer(fusion, target, stream, pick);
  TypeSwitch<Attribute>(schedule)
      .Case<MapScheduleAttr, RowScheduleAttr, ColumnScheduleAttr>(
          [&](auto typed) {
            dealer.threads = typed.getThreads();
            dealer.deal(typed);
          });
  return std::move(dealer);
}

double Shares::countPoints(const AxisSet &axes) const {
  double points = repeats;
  for (const Along &along : own)
    if (axes[along.axis])
      points *= static_cast<double>(along.count);
  return points;
}
