//===- Candidates.cpp - Schedules for Map ---------------------------------===//

#include "Generators/Map/Map.h"

#include <numeric>

using namespace mlir;
using namespace tenon;
using namespace tenon::model;

constexpr int mapThreads = 128;

/// L1 serves a line in a cycle. It falls behind memory if a load uses less than
/// a quarter of each line that it touches.
int MapGenerator::limitSpread(AxisId axis, int vector, bool peel) const {
  const Access *load = findLargestLoad(fusion, fusion.getReducedNodes());
  const Access &store = *stream.lead;
  if (!load || length == 1 ||
      fusion.getFootprint(*load).max() <= fusion.getFootprint(store).max())
    return vector;
  int64_t distance = getDistance(fusion, *load, axis);
  if (distance > length)
    return vector;

  // Where neighbours can load neighbouring elements, nothing is faster.
  if (distance == 1)
    return getAlignedWidth(fusion, *load, axis, vector);

  int64_t aligned = load->alignment / load->getElementBytes();
  auto getSpread = [&](int width) {
    return distance * width / std::gcd(aligned, distance * (peel ? 1 : width));
  };
  while (getSpread(vector) > std::max<int64_t>(getSpread(1), 4))
    vector /= 2;
  return vector;
}

/// A thread takes enough rows to spread the loads that they share, if there are
/// rows and threads to spare, and a row fills a sector by itself.
MapScheduleAttr MapGenerator::chooseMapOfRows(int vector, bool peel) const {
  int elementBytes = stream.lead->getElementBytes();
  Size row = space.getSize(stream.parallel.back());
  if (stream.parallel.size() == 1 || fusion.isChained() ||
      row.min() < 32 / elementBytes)
    return {};
  AxisId axis = stream.parallel.end()[-2];

  int rows = length > 4 || vector * elementBytes < 4 ? 8 : 4, unroll = 4;
  // A longer reduction has so many operands that registers are the limit.
  if (length > shortReduction) {
    rows = unroll = 2;
    vector = peel ? vector : std::min(vector, 4);
  } else if (row.max() * elementBytes < target.cacheLineBytes / 2 &&
             vector * elementBytes >= 4) {
    // A thread's short rows lie between its neighbours', and would spread each
    // access over many cache lines.
    rows = 2;
    unroll = 1;
  }

  // Sharing the loads of a product is worth leaving most of the chip empty.
  bool sharesMuch = length > 1 && getBytesSharedAlong(axis) > 0;
  int64_t threads = outputs / vector;
  if (sharesMuch && threads / rows < busyThreads / 2)
    rows = std::min(rows, 4);
  if (threads / rows < busyThreads / (sharesMuch ? 16 : 2))
    return {};

  // A tile may stick out, but only by a small part of the whole.
  int boundary = peel ? target.cacheLineBytes : 0;
  int64_t period =
      rows *
      (peel ? getAlignmentPeriod(fusion, *stream.lead, axis, boundary) : 1);
  Size size = space.getSize(axis);
  if (!size.isMultipleOf(period) &&
      size.min() < (sharesMuch && !peel ? 1 : 4) * period)
    return {};
  return MapScheduleAttr::get(context, mapThreads, vector, rows, unroll,
                              boundary);
}

MapScheduleAttr MapGenerator::followRules() const {
  AxisId inner = stream.parallel.back();
  auto [vector, peel] = chooseVector(inner);
  if (int limit = limitSpread(inner, vector, peel); limit < vector) {
    vector = limit;
    peel =
        peel && getAlignedWidth(fusion, *stream.lead, inner, vector) < vector;
  }
  if (Schedule schedule = chooseMapOfRows(vector, peel))
    return schedule;
  // Peeled rows lie far apart. Where they are too few, sharing a product's
  // loads saves more than wide stores do.
  if (peel && length > 1 && isLoneProduct(fusion))
    if (Schedule schedule = chooseMapOfRows(
            getAlignedWidth(fusion, *stream.lead, inner, vector),
            /*peel=*/false))
      return schedule;

  // Otherwise it takes several narrow vectors, to have more in flight.
  bool isNarrow =
      !peel && 2 * vector * stream.lead->getElementBytes() < target.vectorBytes;
  int64_t loadedBytes =
      vector * std::max<int64_t>(length, 1) * getBytesPerElement();
  int vectors = 1;
  if (isNarrow && outputs / vector >= 4 * busyThreads)
    vectors = length > 1 ? roundUp(target.vectorBytes / loadedBytes, 2, 8) : 2;
  return MapScheduleAttr::get(context, 2 * mapThreads, vector, 1, vectors,
                              peel ? target.cacheLineBytes : 0);
}

void MapGenerator::listCandidates(Search &search) const {
  if (!rules.prefersMap() || !offerRuled(search, followRules()))
    return;
  constexpr std::pair<int, int> shares[] = {{1, 1}, {1, 2}, {1, 4},  {2, 2},
                                            {4, 4}, {8, 4}, {16, 4}, {32, 4}};
  for (auto [vector, peel] : listWidths(stream.parallel.back(),
                                        target.vectorBytes, minPeeledVectors)) {
    SmallVector<int> boundaries = {0};
    if (peel)
      boundaries = {vector * stream.lead->getElementBytes(), 32,
                    target.cacheLineBytes};
    for (auto [rows, unroll] : shares) {
      bool fits = rows > 1 ? stream.parallel.size() > 1 : unroll == 1 || !peel;
      if (!fits || length * vector * unroll > maxPoints)
        continue;
      for (int threads : {rows > 2 ? 128 : 256, 512})
        for (int boundary : boundaries)
          search.offer(MapScheduleAttr::get(context, threads, vector, rows,
                                            unroll, boundary));
    }
  }
}
