//===- Reading.cpp - A lane's part of a factor, from memory ---------------===//

#include "Generators/Attention/Reading.h"

#include "Tile/Decoder.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace tenon;
using namespace tenon::attention;

Reading::Reading(const Station &at, NodeId node, ArrayRef<Point> lines,
                 const Positions &along)
    : values(at.values), problem(at.share.problem), node(node), lines(lines),
      along(along), span{problem.depth.axes, at.k.constant(0),
                         problem.depth.size == at.share.tile.paddedDepth},
      vector(makeVector(problem.depth, problem.depth.getVector(along.run))) {}

Reading Reading::ofQueries(const Station &at, ArrayRef<Point> rows) {
  return {at, at.share.problem.queries, rows, at.share.tile.depth};
}

Reading Reading::ofKeys(const Station &at, const Span &keys, const Part &part) {
  return {at, at.share.problem.keys, at.locate(at.origin, keys, part.lines),
          part.along};
}

Reading Reading::ofValues(const Station &at, const Span &keys,
                          const Part &part) {
  const Group &columns = at.share.problem.columns;
  Reading reading(at, at.share.problem.values,
                  at.locate(at.origin, keys, part.lines), part.along);
  reading.span = at.columns;
  reading.vector = makeVector(columns, columns.getVector(part.along.run));
  reading.isAlongDepth = false;
  return reading;
}

void Reading::forEachVector(
    function_ref<void(size_t, const Point &, Int)> visit) const {
  Int lane = along.locate(values.getBuilder());
  for (auto [index, line] : llvm::enumerate(lines))
    for (int nth = 0; nth < along.size(); nth += vector.width) {
      Int offset = lane + along.offsets[nth];
      visit(index, span.locate(values, line, offset, vector.width), offset);
    }
}

void Reading::announce() const {
  for (NodeId id : problem.fusion.getLoads(node))
    if (const Node &load = problem.fusion.nodes[id]; load.operands.empty())
      forEachVector([&](size_t, const Point &first, Int) {
        PrefetchOp::create(values.getBuilder(),
                           values.getAddress(load.access, first));
      });
}

void Reading::fetch(bool isStreamed) const {
  forEachVector([&](size_t, const Point &first, Int) {
    values.prefetch(node, first, vector);
    if (!isStreamed)
      return;
    for (NodeId id : problem.fusion.getLoads(node))
      if (auto lane = values.at(id, first).getDefiningOp<vector::ExtractOp>();
          lane && problem.varies(id, problem.length))
        lane.getSource().getDefiningOp<LLVM::LoadOp>().setNontemporal(true);
  });
}

Held Reading::take(ArrayRef<Value> areLive) const {
  KernelBuilder &k = values.getBuilder();
  Decoder decoder(values, node, problem.type);
  Held held(lines.size());
  forEachVector([&](size_t line, const Point &first, Int offset) {
    Value isReal = areLive.empty() ? Value() : areLive[line];
    if (isAlongDepth)
      isReal = k.both(isReal, span.contains(values, offset));
    held[line].append(keepIf(k, isReal, decoder.decode(first, vector)));
  });
  return held;
}

/// A vector is selected as a whole, which leaves narrow elements packed.
Values attention::keepIf(KernelBuilder &k, Value isReal, ValueRange elements) {
  Value whole = k.toVector(elements);
  if (isReal)
    whole = k.select(isReal, whole, k.zero(whole.getType()));
  return k.toElements(whole);
}

void DirectFeed::open(const Span &keys) {
  span = keys;
  readKeys(keys).fetch(at.share.schedule.getStream());
  readValues(keys).fetch(at.share.schedule.getStream());
}

void DirectFeed::announce(const Span &keys) const {
  readKeys(keys).announce();
  readValues(keys).announce();
}
