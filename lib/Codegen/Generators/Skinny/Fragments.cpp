//===- Fragments.cpp - Factors from global memory to the lanes ------------===//

#include "Generators/Skinny/Fragments.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace tenon;

Fragments::Fragments(Evaluator &values, const Product &product,
                     const SkinnySide &side, const Point &origin,
                     const Span &span, Int offset, int tiles,
                     const Vector &vector)
    : k(values.getBuilder()), values(values), side(side),
      multiplier(k, product.instruction), tiles(tiles),
      across(side.deal(values.getFusion(), k.getTarget(), tiles)),
      depth(side.layout, &Cell::column, vector.width), along(vector),
      loaded(across.getRun() > 1 ? Vector{side.axis, across.getRun()} : along) {
  for (NodeId node : side.nodes)
    decoders.emplace_back(values, node, product.operandType, loaded.width);
  FragmentLayout lanes = side.layout;
  for (Cell &step : lanes.laneBits)
    step = {across.getLane(step.row), depth.getLane(step.column)};
  Place lane = locateElement(k, lanes);
  laneInDepth = lane.column;

  int run = across.getRun(), spanned = run > 1 ? 1 : along.width;
  for (int row = 0; row < tiles * across.countEach(); row += run) {
    Int nth =
        offset / run + lane.row + int64_t{row / run} * across.countLanes();
    runs.push_back(span.locate(values, origin, nth * run, run));
    for (int column = 0; column < along.width; column += spanned)
      starts.push_back({row, column});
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

Point Fragments::getFirst(Cell start, const Step &step,
                          Accumulator::Locator locate) const {
  return along.getLane(locate(runs[start.row / across.getRun()], step.index),
                       start.column);
}

void Fragments::prefetch(ArrayRef<Step> steps, Accumulator::Locator locate) {
  for (Cell start : starts)
    for (const Step &step : steps)
      values.prefetch(side.nodes, getFirst(start, step, locate), loaded);
}

Values Fragments::fetch(ArrayRef<Step> steps, Accumulator::Locator locate,
                        bool isStreamed) {
  prefetch(steps, locate);
  if (isStreamed)
    for (Cell start : starts)
      for (const Step &step : steps)
        markStreamed(getFirst(start, step, locate));

  Values vectors;
  for (const Step &step : steps)
    for (const Decoder &decoder : decoders)
      for (Cell start : starts)
        vectors.push_back(
            k.toVector(decoder.read(getFirst(start, step, locate), loaded)));
  return vectors;
}

Fragments::Words Fragments::arrange(int contraction, ArrayRef<Step> steps,
                                    ValueRange fetched) {
  int deep = static_cast<int>(steps.size()) * depth.getRun();
  SmallVector<Values> held(runs.size() * across.getRun(), Values(deep));
  for (auto [nth, step] : llvm::enumerate(steps))
    for (auto [start, vector] : llvm::zip_first(
             starts, fetched.drop_front(nth * countVectors() +
                                        contraction * starts.size()))) {
      // Both factors are zero past the end, as either may repeat an infinity.
      Values lanes = k.toElements(
          step.isReal ? k.select(step.isReal, vector, k.zero(vector.getType()))
                      : vector);
      Cell at = start;
      for (Value lane : decoders[contraction].decode(lanes)) {
        held[at.row][nth * depth.getRun() + at.column] = lane;
        ++(loaded.axis == side.axis ? at.row : at.column);
      }
    }

  Words words(tiles);
  for (int tile : llvm::seq(tiles))
    for (int nth : llvm::seq(deep / depth.countEach())) {
      Values elements;
      for (int element : llvm::seq(side.layout.size())) {
        auto [row, column] = side.layout.locate(0, element);
        elements.push_back(
            held[across.getElement(tile, row)][depth.getElement(nth, column)]);
      }
      words[tile].push_back(multiplier.pack(elements));
    }
  return words;
}
