//===- Fragments.cpp - Factors from global memory to the lanes ------------===//

#include "Generators/Skinny/Fragments.h"

#include "tenon/Dialect/PipelineOps.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace tenon;

Fragments::Fragments(Evaluator &values, const Product &product,
                     const SkinnySide &side, const Point &origin,
                     const Span &span, Int offset, int tiles,
                     const Vector &vector, const Exchange &exchange,
                     Staging *staging)
    : k(values.getBuilder()), values(values), side(side),
      multiplier(k, product.instruction), tiles(tiles),
      across(side.deal(values.getFusion(), k.getTarget(), tiles)),
      depth(side.layout, &Cell::column, vector.width), along(vector),
      loaded(across.getRun() > 1 ? Vector{side.axis, across.getRun()} : along),
      exchange(exchange), staging(staging) {
  for (NodeId node : side.nodes)
    decoders.emplace_back(values, node, side.type,
                          /*isTogether=*/true);
  FragmentLayout lanes = side.layout;
  for (Cell &step : lanes.laneBits)
    step = {across.getLane(step.row), depth.getLane(step.column)};
  Place lane = locateElement(k, lanes);
  laneInDepth = lane.column;

  int run = across.getRun();
  for (int row = 0; row < countRows(); row += run) {
    Int nth =
        offset / run + lane.row + int64_t{row / run} * across.countLanes();
    runs.push_back(span.locate(values, origin, nth * run, run));
  }
}

/// Marks the vector loads at `first` that no other row or step shares.
void Fragments::markStreamed(const Point &first) {
  const Fusion &fusion = values.getFusion();
  for (NodeId id : fusion.getLoads(side.nodes)) {
    const AxisSet &axes = fusion.nodes[id].axes;
    auto lane = values.at(id, first).getDefiningOp<vector::ExtractOp>();
    if (lane && axes[side.axis] && axes[along.axis])
      lane.getSource().getDefiningOp<LLVM::LoadOp>().setNontemporal(true);
  }
}

Point Fragments::getFirst(int row, const Step &step,
                          Accumulator::Locator locate) const {
  Point first = locate(runs[row / across.getRun()], step.index);
  return Vector{side.axis}.getLane(std::move(first), row % across.getRun());
}

SmallVector<Point, 0> Fragments::listPoints(ArrayRef<Step> steps,
                                            Accumulator::Locator locate) const {
  SmallVector<Point, 0> points;
  for (int row : llvm::seq(countRows()))
    for (const Step &step : steps)
      points.append(along.getLanes(getFirst(row, step, locate)));
  return points;
}

Values Fragments::fetch(ArrayRef<Step> steps, Accumulator::Locator locate,
                        bool isStreamed) {
  Values fetched;
  if (staging)
    return fetched;
  if ((side.isDecoded || side.isLoadedAhead) && !along.peeledFor) {
    SmallVector<Point, 0> points = listPoints(steps, locate);
    for (Decoder &decoder : decoders)
      fetched.append(decoder.fetch(points, isStreamed));
    // Or ptxas would issue most of the loads only as it gets to their decoding.
    if (k.getTarget().hasWarpgroups)
      SubgroupBarrierOp::create(k);
    return fetched;
  }
  int spanned = across.getRun() > 1 ? 1 : along.width;
  for (int row = 0; row < countRows(); row += across.getRun())
    for (int column = 0; column < along.width; column += spanned)
      for (const Step &step : steps) {
        Point first = along.getLane(getFirst(row, step, locate), column);
        values.prefetch(side.nodes, first, loaded);
        if (isStreamed)
          markStreamed(first);
      }
  return fetched;
}

void Fragments::resume(ArrayRef<Step> steps, Accumulator::Locator locate,
                       ValueRange fetched) {
  SmallVector<Point, 0> points = listPoints(steps, locate);
  for (Decoder &decoder : decoders)
    fetched = decoder.resume(points, fetched);
}

Values Fragments::gather(int contraction, ArrayRef<Step> steps,
                         Accumulator::Locator locate) {
  Values elements;
  std::optional<NodeId> packed;
  if (staging) {
    for (int row : llvm::seq(countRows()))
      for (const Step &step : steps)
        elements.append(staging->read(getFirst(row, step, locate),
                                      step.index * along.width, along.width));
  } else {
    SmallVector<Point, 0> points = listPoints(steps, locate);
    packed = exchange.findPackedLoad(side.nodes[contraction]);
    if (packed)
      exchange.tradePacked(values, *packed, points);
    elements = decoders[contraction].decode(points);
  }

  for (size_t nth = 0; nth * along.width < elements.size(); ++nth) {
    auto own = MutableArrayRef(elements).slice(nth * along.width, along.width);
    // Both factors are zero past the end, as either may repeat an infinity.
    if (Value isReal = steps[nth % steps.size()].isReal) {
      Value vector = k.toVector(own);
      llvm::copy(
          k.toElements(k.select(isReal, vector, k.zero(vector.getType()))),
          own.begin());
    }
    if (exchange.isIdle() || (staging && staging->isExchanged()))
      continue;
    if (!packed)
      llvm::copy(exchange.trade(k, own), own.begin());
    exchange.sort(own);
  }
  return elements;
}

Fragments::Words Fragments::arrange(int contraction, ArrayRef<Step> steps,
                                    Accumulator::Locator locate) {
  Values elements = gather(contraction, steps, locate);
  int deep = static_cast<int>(steps.size()) * depth.getRun();
  Words words(tiles);
  for (int tile : llvm::seq(tiles))
    for (int nth : llvm::seq(deep / depth.countEach())) {
      Values held;
      for (int element : llvm::seq(side.layout.size())) {
        auto [row, column] = side.layout.locate(0, element);
        held.push_back(elements[across.getElement(tile, row) * deep +
                                depth.getElement(nth, column)]);
      }
      words[tile].push_back(multiplier.pack(held));
    }
  return words;
}
