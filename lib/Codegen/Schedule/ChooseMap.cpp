//===- ChooseMap.cpp - Schedules for the Map generator --------------------===//

#include "Schedule/Model.h"

#include <numeric>

using namespace mlir;
using namespace tenon;
using namespace tenon::model;

/// Up to this length a reduction is cheapest unrolled in a single thread.
constexpr int64_t shortReduction = 8;
constexpr int mapThreads = 128;

/// Short reductions, and products of matrices that one thread's tile spans.
bool Model::prefersMap() const {
  if (!fusion.getReducedSize().isConstant())
    return false;
  if (length <= shortReduction)
    return true;
  if (length > 2 * shortReduction || !isLoneProduct(fusion))
    return false;
  ProductAxes axes(fusion, *fusion.getReductions().front());
  const Access *lead = findLargestLoad(fusion, axes.rhs);
  if (!lead || axes.m.empty() || axes.n.empty() ||
      space.getSize(axes.n).max() > 32 ||
      !isContiguous(fusion, *lead, axes.n.back()))
    return false;
  // Without vectors, the loads soon cost more than a tile's barriers.
  return length <= 3 * shortReduction / 2 ||
         getAlignedWidth(fusion, *lead, axes.n.back(), 2) > 1;
}

/// L1 serves a line in a cycle. It falls behind memory if a load uses less than
/// a quarter of each line that it touches.
int Model::limitSpread(AxisId axis, int vector, bool peel) const {
  const Access *load = findLargestLoad(fusion, fusion.getReducedNodes());
  const Access &store = *Stream::ofStores(fusion).lead;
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
Attribute Model::chooseMapOfRows(const Stream &stream, int vector,
                                 bool peel) const {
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

Attribute Model::chooseMap() const {
  Stream stream = Stream::ofStores(fusion);
  AxisId inner = stream.parallel.back();
  auto [vector, peel] = chooseVector(stream, inner);
  if (int limit = limitSpread(inner, vector, peel); limit < vector) {
    vector = limit;
    peel =
        peel && getAlignedWidth(fusion, *stream.lead, inner, vector) < vector;
  }
  if (Attribute schedule = chooseMapOfRows(stream, vector, peel))
    return schedule;
  // Peeled rows lie far apart. Where they are too few, sharing a product's
  // loads saves more than wide stores do.
  if (peel && length > 1 && isLoneProduct(fusion))
    if (Attribute schedule = chooseMapOfRows(
            stream, getAlignedWidth(fusion, *stream.lead, inner, vector),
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

std::optional<Proposal> Model::chooseBatchOverMap() const {
  // In tiny matrices Map seldom finds a vector. But it has no barriers, which
  // matters more until the chip is full.
  Stream stores = Stream::ofStores(fusion);
  int width = getAlignedWidth(fusion, *stores.lead, stores.parallel.back(), 4);
  bool isIdeal =
      outputs < busyThreads || (length <= shortReduction && width == 4);
  return isIdeal ? std::nullopt : proposeBatch(fusion, target);
}
