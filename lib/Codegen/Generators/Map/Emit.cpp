//===- Emit.cpp - Kernels in which no thread needs another ----------------===//
//
// A thread computes one vector of each of `rows` rows, with any reduction
// unrolled. What does not depend on the row, such as B in a product with a tiny
// K, is loaded once for all of them.
//
//===----------------------------------------------------------------------===//

#include "Emit/Launches.h"
#include "Emit/OutputTiling.h"
#include "Emit/PeeledRow.h"
#include "Emit/Reducer.h"
#include "Fusion/Geometry.h"
#include "Generators/Map/Map.h"

using namespace mlir;
using namespace tenon;

constexpr int subgroupsOfLongRow = 16;

/// The points that are reduced into the output at `point`.
static SmallVector<Point> getSteps(Evaluator &values, const Stream &stream,
                                   const Point &point) {
  int64_t length = values.getFusion().getReducedSize().max();
  return llvm::map_to_vector(llvm::seq(length), [&](int64_t step) {
    return values.locate(point, stream.reduced,
                         values.getBuilder().constant(step));
  });
}

/// What there is to write for the outputs on `vector`.
static Writes compute(Evaluator &values, const Stream &stream,
                      const Point &first, const Vector &vector) {
  SmallVector<Point> steps = getSteps(values, stream, first);
  for (const Stage &stage : values.getFusion().stages) {
    Reducer reducer(values, stage);
    Partials sums(vector.width, reducer.getIdentity());
    size_t together = reducer.addsPairwise() ? steps.size() : 1;
    for (ArrayRef<Point> rest = steps; !rest.empty();
         rest = rest.drop_front(together)) {
      for (const Point &point : rest.take_front(together))
        values.prefetch(stage.getInputs(), point, vector);
      for (int lane : llvm::seq(vector.width)) {
        SmallVector<Reducer::Piece> pieces;
        for (const Point &point : rest.take_front(together))
          pieces.push_back({vector.getLane(point, lane)});
        sums[lane] = reducer.add(sums[lane], pieces);
      }
    }
    for (int lane : llvm::seq(vector.width))
      reducer.finish(sums[lane], vector.getLane(first, lane));
  }
  Writes writes = values.computeWrites(first, vector);
  for (const Point &point : steps)
    writes.append(values.computeWrites(point, vector, Per::Element));
  return writes;
}

/// Loads what is the same all along `rowAxis`.
static void prefetchInvariants(Evaluator &values, const Stream &stream,
                               AxisId rowAxis, const Point &first,
                               const Vector &vector) {
  const Fusion &fusion = values.getFusion();
  auto getInvariantLoads = [&](ArrayRef<NodeId> roots) {
    return llvm::filter_to_vector(fusion.getLoads(roots), [&](NodeId load) {
      return !fusion.nodes[load].axes[rowAxis];
    });
  };
  for (const Point &point : getSteps(values, stream, first))
    values.prefetch(getInvariantLoads(fusion.getReducedNodes()), point, vector);
  values.prefetch(getInvariantLoads(fusion.getStoredNodes(Per::Output)), first,
                  vector);
}

/// Writes the vector at `column` in each row of `tile`, `unroll` at a time.
static void emitVectors(Evaluator &values, const Stream &stream,
                        const OutputTiling &rows, int unroll, Int tile,
                        Int column, const Vector &vector) {
  KernelBuilder &k = values.getBuilder();
  auto locate = [&](Int row) {
    Point point = rows.locate(tile, row);
    point[vector.axis] = column;
    return point;
  };
  auto emitRows = [&](Int first) {
    SmallVector<Writes> results;
    for (int nth : llvm::seq(unroll))
      results.push_back(compute(values, stream, locate(first + nth), vector));
    for (int nth : llvm::seq(unroll))
      k.when(rows.contains(tile, first + nth),
             [&] { values.write(results[nth]); });
  };

  Int zero = k.constant(0);
  if (rows.getNumSlots() <= unroll)
    return emitRows(zero);
  prefetchInvariants(values, stream, stream.parallel.end()[-2], locate(zero),
                     vector);
  k.loop(zero, k.constant(rows.getNumSlots()), k.constant(unroll), emitRows);
}

/// `width` threads of `tile` share the heads and tails of its rows.
static void emitScalars(Evaluator &values, const Stream &stream,
                        const OutputTiling &rows, const PeeledRow &peeled,
                        Int tile, Int place, Int width) {
  KernelBuilder &k = values.getBuilder();
  int64_t perRow = peeled.getMaxScalars();
  k.loop(place, k.constant(rows.getNumSlots() * perRow), width, [&](Int index) {
    Int row = index / perRow, scalar = index % perRow;
    Value isReal = k.less(scalar, peeled.getNumScalars());
    k.when(k.both(isReal, rows.contains(tile, row)), [&] {
      Point point = rows.locate(tile, row);
      point[stream.parallel.back()] = peeled.locateScalar(scalar);
      values.write(compute(values, stream, point, {}));
    });
  });
}

/// Without rows or peeling, the outputs are one list of vectors, of which a
/// thread takes `unroll`, a block's width apart.
static void emitFlat(Evaluator &values, const Stream &stream, int threads,
                     int unroll, const Vector &vector) {
  KernelBuilder &k = values.getBuilder();
  AffineExpr count =
      k.host(values.getFusion().countOutputs()).floorDiv(vector.width);
  int64_t perBlock = int64_t{threads} * unroll;
  k.setGrid(threads, count.ceilDiv(perBlock), k.host(1));

  Int first = k.block() * perBlock + k.thread(), end = k.param(count);
  SmallVector<Writes> results;
  for (int64_t nth : llvm::seq(unroll)) {
    Point point =
        values.locate(values.getOrigin(), stream.parallel,
                      k.min(first + nth * threads, end - 1), vector.width);
    results.push_back(compute(values, stream, point, vector));
  }
  for (int64_t nth : llvm::seq(unroll))
    k.when(k.less(first + nth * threads, end),
           [&] { values.write(results[nth]); });
}

static void emitKernel(Evaluator &values, MapScheduleAttr schedule) {
  KernelBuilder &k = values.getBuilder();
  const Fusion &fusion = values.getFusion();
  Stream stream = Stream::ofStores(fusion);
  Vector vector{stream.parallel.back(), schedule.getVector()};
  if (schedule.getRows() == 1 && !schedule.getPeel())
    return emitFlat(values, stream, schedule.getThreads(), schedule.getUnroll(),
                    vector);

  ArrayRef<AxisId> outer = ArrayRef(stream.parallel).drop_back();
  int boundary = schedule.getPeel();
  int unroll = outer.empty() ? 1 : schedule.getUnroll();

  OutputTiling rows(values, outer);
  if (!outer.empty())
    rows.tile(outer.back(), schedule.getRows(),
              boundary ? getAlignmentPeriod(fusion, *stream.lead, outer.back(),
                                            boundary)
                       : 1);

  // Peeled rows get spare threads, so that the vectors can be shifted until
  // each group of threads writes from a boundary.
  AffineExpr width =
      k.host(fusion.space.getSize(vector.axis)).floorDiv(vector.width);
  if (boundary) {
    int group = boundary / (vector.width * stream.lead->getElementBytes());
    width = (width + (group - 1)).ceilDiv(group) * group;
    vector.peeledFor = stream.lead;
  }
  // A thread with a vector and a scalar waits for memory twice. Long rows can
  // afford subgroups that have only the scalars.
  AffineExpr firstScalar = k.host(0);
  int subgroup = k.getTarget().subgroupSize;
  if (boundary && fusion.space.getSize(vector.axis).min() / vector.width >=
                      int64_t{subgroupsOfLongRow} * subgroup) {
    int scalars = 2 * vector.width * rows.getNumSlots();
    firstScalar = width.ceilDiv(subgroup) * subgroup;
    width = firstScalar + llvm::alignTo(scalars, subgroup);
  }
  AffineExpr threads = rows.getNumTiles() * width;
  k.setGrid(schedule.getThreads(), threads.ceilDiv(schedule.getThreads()),
            k.host(1));

  Int id = k.block() * schedule.getThreads() + k.thread();
  k.when(k.less(id, k.param(threads)), [&] {
    Int tile = outer.empty() ? k.constant(0) : id / k.param(width);
    Int place = outer.empty() ? id : id % k.param(width);
    if (!boundary)
      return emitVectors(values, stream, rows, unroll, tile,
                         place * vector.width, vector);

    PeeledRow row(values, rows.locate(tile, k.constant(0)), vector);
    Int index = place - row.getSkew(boundary);
    Value hasStarted = k.less(k.constant(-1), index);
    k.when(k.both(hasStarted, k.less(index, row.getNumVectors())), [&] {
      emitVectors(values, stream, rows, unroll, tile, row.locateVector(index),
                  vector);
    });
    Int own = place - k.param(firstScalar);
    k.when(firstScalar == 0 ? Value() : k.less(k.constant(-1), own), [&] {
      emitScalars(values, stream, rows, row, tile, own,
                  k.param(width - firstScalar));
    });
  });
}

void MapGenerator::emit(Launches &launches, Schedule s) const {
  launches.storeResults("", [&](Evaluator &values) { emitKernel(values, s); });
}
