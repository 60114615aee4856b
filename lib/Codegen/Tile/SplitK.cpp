//===- SplitK.cpp - Where the sums of a product go ------------------------===//
//
// The buffer has the outputs of each split in turn, in the order of the stores.
//
//===----------------------------------------------------------------------===//

#include "Tile/SplitK.h"

#include "Emit/BlockReduce.h"
#include "Fusion/Geometry.h"
#include "Tile/Chunks.h"
#include "Tile/SplitCost.h"

#include <numeric>

using namespace mlir;
using namespace tenon;

static Axes getOutputAxes(const Fusion &fusion) {
  return Stream::ofStores(fusion).parallel;
}

static AffineExpr countSums(Evaluator &values, AffineExpr splits) {
  return values.getBuilder().host(values.getFusion().countOutputs()) * splits;
}

/// A value that depends on the number of splits. A product goes through many of
/// those as a `?` grows, and they should share their kernels.
static Int passToKernel(Evaluator &values, AffineExpr value) {
  KernelBuilder &k = values.getBuilder();
  return values.getFusion().countOutputs().isConstant() ? k.param(value)
                                                        : k.argument(value);
}

static PartialArray viewSums(Evaluator &values, Value buffer,
                             AffineExpr splits) {
  KernelBuilder &k = values.getBuilder();
  ArrayRef<Stage> stages = values.getFusion().stages;
  SmallVector<Type> types = stages.back().getPartialTypes();
  // Only a second array needs to know where the first ends.
  Int capacity =
      types.size() > 1 ? k.param(countSums(values, splits)) : k.constant(0);
  return {k, types, k.lookUp(buffer), capacity};
}

Partial tenon::addPartialSums(Evaluator &values, ArrayRef<Partial> terms) {
  Reducer reducer(values);
  if (!Chunks::apply(values.getFusion()))
    return reducer.combine(Partials(terms));
  return llvm::accumulate(terms.drop_front(), terms.front(),
                          [&](const Partial &total, const Partial &term) {
                            return reducer.combine(total, term);
                          });
}

static void emitEpilogue(Evaluator &values, const Point &first,
                         const Vector &vector, ArrayRef<Partial> totals) {
  Reducer reducer(values);
  for (int lane : llvm::seq(vector.width))
    reducer.finish(totals[lane], vector.getLane(first, lane));
  values.write(values.computeWrites(first, vector));
}

//===----------------------------------------------------------------------===//
// The main launch
//===----------------------------------------------------------------------===//

ProductSink::ProductSink(Evaluator &values, Splits limits, int granule,
                         Value buffer)
    : values(values), limits(limits), granule(granule), buffer(buffer) {
  split(/*tiles=*/values.getBuilder().host(1));
}

AffineExpr ProductSink::split(AffineExpr tiles) {
  const Fusion &fusion = values.getFusion();
  granulesEach = Chunks::apply(fusion)
                     ? Chunks(fusion.getReducedSize())
                           .getLength(values.getBuilder())
                           .floorDiv(granule)
                     : countGranules().ceilDiv(limits.allow(tiles));
  return splits = isSplit() ? countGranules().ceilDiv(granulesEach)
                            : values.getBuilder().host(1);
}

AffineExpr ProductSink::countGranules() const {
  Size length = values.getFusion().getReducedSize();
  return values.getBuilder().host(length).ceilDiv(granule);
}

Int ProductSink::passSplits() const {
  return isSplit() ? passToKernel(values, splits)
                   : values.getBuilder().constant(1);
}

std::pair<Int, Int> ProductSink::getGranules(Int split) const {
  KernelBuilder &k = values.getBuilder();
  Int all = k.param(countGranules());
  if (!isSplit())
    return {k.constant(0), all};
  Int each = passToKernel(values, granulesEach);
  return {split * each, k.min(split * each + each, all)};
}

int ProductSink::getWidth(AxisId axis, int limit) const {
  const Fusion &fusion = values.getFusion();
  if (!isSplit())
    return getAlignedWidth(fusion, fusion.stores.front().access, axis, limit);
  if (axis != getOutputAxes(fusion).back())
    return 1;
  return static_cast<int>(
      std::gcd(fusion.space.getSize(axis).getFactor(), limit));
}

void ProductSink::prefetch(const Point &first, const Vector &vector) {
  if (!isSplit())
    values.prefetch(values.getFusion().getStoredNodes(Per::Output), first,
                    vector);
}

void ProductSink::put(Int split, const Point &first, const Vector &vector,
                      ValueRange sums) {
  Partials partials = Reducer(values).unflatten(sums);
  if (!isSplit())
    return emitEpilogue(values, first, vector, partials);

  KernelBuilder &k = values.getBuilder();
  const Fusion &fusion = values.getFusion();
  PartialArray array = viewSums(values, buffer, splits);
  int width = getWidth(vector.axis, vector.width);
  for (int lane = 0; lane < vector.width; lane += width) {
    Point point = vector.getLane(first, lane);
    Int index = split;
    for (AxisId axis : getOutputAxes(fusion))
      index = index * k.param(fusion.space.getSize(axis)) + point[axis];
    array.storeVector(ArrayRef(partials).slice(lane, width), index);
  }
}

//===----------------------------------------------------------------------===//
// The combining launch
//===----------------------------------------------------------------------===//

/// Adds up those splits of the vector at `first` that are this thread's.
static Partials collect(Evaluator &values, Value buffer, AffineExpr splits,
                        int loads, const Teams &teams, Int first, int width) {
  KernelBuilder &k = values.getBuilder();
  Reducer reducer(values);
  PartialArray array = viewSums(values, buffer, splits);
  Int count = passToKernel(values, splits);
  Int outputs = k.param(values.getFusion().countOutputs());

  SmallVector<std::pair<Value, Partials>, 0> loaded;
  for (int64_t nth : llvm::seq(loads)) {
    Int split = teams.getMember(k.thread()) + nth * teams.members;
    Value isReal = k.less(split, count);
    Int index = k.min(split, count - 1) * outputs + first;
    loaded.emplace_back(isReal, array.loadVector(index, width));
  }

  Partial identity = reducer.getIdentity();
  Partials sums;
  for (int lane : llvm::seq(width)) {
    Partials terms;
    for (const auto &[isReal, lanes] : loaded)
      terms.push_back(reducer.select(isReal, lanes[lane], identity));
    sums.push_back(addPartialSums(values, terms));
  }
  return sums;
}

static void emitCombining(Evaluator &values, Value buffer, AffineExpr splits,
                          int maxSplits) {
  KernelBuilder &k = values.getBuilder();
  const Fusion &fusion = values.getFusion();
  auto [threads, members, width, loads] =
      chooseCombining(fusion, k.getTarget(), maxSplits);
  Teams teams = Teams::interleaved(threads, threads / members);
  Axes axes = getOutputAxes(fusion);
  AffineExpr vectors = k.host(fusion.countOutputs()).floorDiv(width);
  k.setGrid(threads, vectors.ceilDiv(teams.count), k.host(1));

  Int own = k.block() * teams.count + teams.getTeam(k.thread());
  Int clamped = k.min(own, k.param(vectors) - 1);
  auto collectOwn = [&] {
    return collect(values, buffer, splits, loads, teams, clamped * width,
                   width);
  };

  if (members == 1) {
    Vector vector{axes.back(), width};
    Point first = values.locate(values.getOrigin(), axes, clamped, width);
    values.prefetch(fusion.getStoredNodes(Per::Output), first, vector);
    Partials totals = collectOwn();
    return k.when(k.less(own, k.param(vectors)),
                  [&] { emitEpilogue(values, first, vector, totals); });
  }

  for (const BlockTotal &total : reduceInBlock(values, teams, collectOwn())) {
    Int output = k.block() * teams.count * width + total.output;
    Value isReal = k.less(output, k.param(vectors) * width);
    k.when(k.both(total.isOwner, isReal), [&] {
      emitEpilogue(values, values.locate(values.getOrigin(), axes, output), {},
                   total.value);
    });
  }
}

void tenon::emitSplitProduct(
    Launches &launches, Splits limits, int granule,
    function_ref<void(Evaluator &, ProductSink &)> multiply) {
  if (limits.most == 1)
    return launches.storeResults("", [&](Evaluator &values) {
      ProductSink sink(values, limits, granule, /*buffer=*/nullptr);
      multiply(values, sink);
    });

  AffineExpr splits;
  Value sums = launches.fillBuffer("", [&](Evaluator &values, Value buffer) {
    ProductSink sink(values, limits, granule, buffer);
    multiply(values, sink);
    splits = sink.countSplits();
    return countSums(values, splits) *
           values.getFusion().stages.back().countPartialBytes();
  });
  launches.storeResults("combine", [&](Evaluator &values) {
    emitCombining(values, sums, splits, limits.most);
  });
}
