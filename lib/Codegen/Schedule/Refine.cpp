//===- Refine.cpp - Variants of a Map, Row or Column schedule -------------===//
//
// The rules are at their best on long, aligned rows, where they pick among
// schedules that no estimate tells apart. Elsewhere some variant may be much
// faster, and the estimate finds it.
//
//===----------------------------------------------------------------------===//

#include "Schedule/Model.h"
#include "Schedule/StreamCost.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace tenon;
using namespace tenon::model;

namespace tenon::model {
/// Offers the variants of a schedule. Not all of them are legal.
class Variants {
public:
  Variants(const Model &model, const Stream &stream,
           function_ref<void(Attribute)> offer)
      : model(model), space(model.space), target(model.target), stream(stream),
        offer(offer),
        maxPoints(maxUnrolledNodes /
                  std::max<int64_t>(std::ssize(model.fusion.nodes), 8)) {}

  void list(MapScheduleAttr ruled) const;
  void list(RowScheduleAttr ruled) const;
  void list(ColumnScheduleAttr ruled) const;

private:
  /// Longer code is slow to compile, and misses the instruction cache.
  static constexpr int maxUnrolledNodes = 4096;

  struct Width {
    int vector;
    bool peel;
  };
  SmallVector<Width> listWidths(AxisId axis, int widest, int fewest) const;
  SmallVector<Walk> listSplits(Walk walk, int64_t blocks, int64_t chunks) const;
  void listRowWalks(Width width, int rows, int columns,
                    bool earlyExit = false) const;
  void listColumnWalks(Width width, int threads, int columns) const;

  const Model &model;
  const IndexSpace &space;
  const Target &target;
  const Stream &stream;
  function_ref<void(Attribute)> offer;
  int64_t maxPoints; ///< That a thread may unroll.
};
} // namespace tenon::model

/// Row may peel shorter rows than Map, whose stores to a row's ends fill
/// sectors in part. In still fewer loads, the ends would be most of the work.
constexpr int minPeeledLoads = 8;

/// The three widest that are aligned, and the two widest peeled if a row holds
/// `fewest` of them.
SmallVector<Variants::Width> Variants::listWidths(AxisId axis, int widest,
                                                  int fewest) const {
  widest =
      std::min(target.vectorBytes / stream.lead->getElementBytes(), widest);
  int aligned = getAlignedWidth(model.fusion, *stream.lead, axis, widest);
  SmallVector<Width> widths;
  for (int vector : {widest, widest / 2})
    if (vector > aligned && space.getSize(axis).min() / vector >= fewest)
      widths.push_back({vector, true});
  for (int vector : {aligned, aligned / 2, aligned / 4})
    if (vector > 0)
      widths.push_back({vector, false});
  return widths;
}

/// `walk` whole, and split for half a block on each unit, or one, or more.
SmallVector<Walk> Variants::listSplits(Walk walk, int64_t blocks,
                                       int64_t chunks) const {
  SmallVector<Walk> walks = {walk};
  for (int64_t halves : {1, 2, 4, 8, 16}) {
    walk.splits = atMost(halves * target.computeUnits / 2 / blocks, chunks);
    if (walk.splits > walks.back().splits &&
        halves * walk.threads / 2 <= target.threadsPerUnit)
      walks.push_back(walk);
  }
  return walks;
}

void Variants::list(MapScheduleAttr) const {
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
      if (!fits || model.length * vector * unroll > maxPoints)
        continue;
      for (int threads : {rows > 2 ? 128 : 256, 512})
        for (int boundary : boundaries)
          offer(MapScheduleAttr::get(model.context, threads, vector, rows,
                                     unroll, boundary));
    }
  }
}

void Variants::listRowWalks(Width width, int rows, int columns,
                            bool earlyExit) const {
  auto [vector, peel] = width;
  for (int unroll : {1, 2, 4, 8})
    for (int lanes = 512; lanes >= 1; lanes /= 2) {
      int64_t chunk = int64_t{lanes} * unroll;
      int64_t chunks = ceilDiv(model.length / vector, chunk);
      bool isMostlyIdle = 2 * model.length <= chunk * vector;
      // Memory is slow to deliver many short pieces of long rows.
      int64_t fewestLanes =
          std::clamp<int64_t>(2 * chunks, 8, target.subgroupSize);
      bool isSparse = chunks > 1 && (unroll == 1 || lanes < fewestLanes);
      if (isMostlyIdle || isSparse ||
          int64_t{rows} * columns * vector * unroll > maxPoints)
        continue;

      // Many short rows need larger blocks, which can only start so fast.
      bool areMany = lanes < 8 && model.outputs * lanes > 4 * model.busyThreads;
      int threads = std::max(lanes, areMany ? 256 : 128);
      int outputs = threads / lanes * rows * columns;
      for (Walk walk : listSplits({threads, lanes, unroll},
                                  ceilDiv(model.outputs, outputs), chunks))
        offer(RowScheduleAttr::get(model.context, threads, lanes, vector,
                                   unroll, rows, columns, peel, walk.splits,
                                   model.chooseCombine(walk, outputs),
                                   earlyExit, /*occupancy=*/1));
    }
}

void Variants::list(RowScheduleAttr ruled) const {
  // What leaving early saves depends on the data, so no variant gives that up.
  // Only narrow loads need more threads than the rules give them.
  if (ruled.getEarlyExit()) {
    int vector = ruled.getVector();
    if (vector * stream.lead->getElementBytes() < target.vectorBytes)
      listRowWalks({vector, ruled.getPeel()}, /*rows=*/1, /*columns=*/1,
                   /*earlyExit=*/true);
    return;
  }
  int maxRows = atMost(getTypical(space.getSize(stream.parallel.back())), 8);
  for (Width width :
       listWidths(stream.reduced.back(), target.vectorBytes, minPeeledLoads))
    for (int rows = 1; rows <= maxRows; rows *= 2) {
      listRowWalks(width, rows, ruled.getColumns());
      // A second pass may cost less than the registers of a full set.
      if (ruled.getColumns() == maxColumns)
        listRowWalks(width, rows, maxColumns / 2);
    }
}

void Variants::listColumnWalks(Width width, int threads, int columns) const {
  auto [vector, peel] = width;
  int slots = vector * columns, helpers = peel ? 1 : 0;
  int64_t row = getTypical(space.getSize(stream.parallel.back()));
  int64_t tiles =
      ceilDiv(model.outputs, row * columns) * (ceilDiv(row, vector) + helpers);
  for (int unroll : {4, 8, 16})
    for (int lanes = roundUp(tiles, 1, threads); lanes > helpers; lanes /= 2) {
      int64_t chunk = int64_t{threads} / lanes * unroll;
      if (2 * model.length <= chunk || int64_t{2} * slots * unroll > maxPoints)
        continue;
      for (Walk walk : listSplits({threads, lanes, unroll},
                                  ceilDiv(tiles - helpers, lanes - helpers),
                                  ceilDiv(model.length, chunk)))
        offer(ColumnScheduleAttr::get(
            model.context, threads, lanes, vector, unroll, columns, peel,
            walk.splits, model.chooseCombine(walk, lanes * slots)));
    }
}

void Variants::list(ColumnScheduleAttr ruled) const {
  int columns = ruled.getColumns();
  for (Width width :
       listWidths(stream.parallel.back(), columns > 1 ? 4 : 8, /*fewest=*/0))
    for (int threads = 128;
         threads <= model.countColumnThreads(width.vector * columns);
         threads *= 2)
      listColumnWalks(width, threads, columns);
}

/// Whether the kernel is empty, or too vast for an estimate's integers.
static bool defiesEstimates(const Fusion &fusion) {
  constexpr int64_t vast = int64_t{1} << 44;
  int64_t points = (fusion.countOutputs() * fusion.getReducedSize()).max();
  return points == 0 || points > vast ||
         llvm::any_of(fusion.getAccesses(), [&](const Access *access) {
           return fusion.space.getBound(access->offset) > vast;
         });
}

Proposal Model::refine(const Stream &stream, Attribute ruled) const {
  if (defiesEstimates(fusion))
    return {ruled, 0};
  auto time = [&](Attribute schedule, Pick pick) {
    return timeStream(fusion, target, stream, schedule, pick);
  };
  // A score is the product of the times in the middle and at the top of the
  // sizes' ranges. The first alone rules out most variants.
  constexpr double slack = 1.05;
  Proposal best = {ruled, time(ruled, getTypical)};
  double toBeat = best.nanoseconds * time(ruled, std::mem_fn(&Size::max)) /
                  (clearGain * clearGain);
  auto offer = [&](Attribute variant) {
    double typical = time(variant, getTypical);
    if (typical > slack * best.nanoseconds)
      return;
    double score = typical * time(variant, std::mem_fn(&Size::max));
    if (score < toBeat && isLegal(variant, fusion, target))
      std::tie(best, toBeat) = std::pair(Proposal{variant, typical}, score);
  };
  TypeSwitch<Attribute>(ruled)
      .Case<MapScheduleAttr, RowScheduleAttr, ColumnScheduleAttr>(
          [&](auto typed) { Variants(*this, stream, offer).list(typed); });
  return best;
}
