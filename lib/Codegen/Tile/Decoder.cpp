//===- Decoder.cpp - From memory to an operand ----------------------------===//

#include "Tile/Decoder.h"

#include "Emit/Fetch.h"
#include "Fusion/Decoding.h"
#include "Fusion/Geometry.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace tenon;

Decoder::Decoder(Evaluator &values, NodeId factor, Type type, bool isTogether)
    : values(values), factor(factor), type(type) {
  const Fusion &fusion = values.getFusion();
  if (!isDecoded(fusion, factor)) {
    early = fusion.getLoads(factor);
    return;
  }
  for (NodeId id : fusion.getLoads(factor)) {
    const Node &load = fusion.nodes[id];
    (isLoadedLate(fusion, load) ? late : early).push_back(id);
    if (isTogether && isLoadedLate(fusion, load) &&
        countTableEntries(fusion, load) != 0)
      entries[id] = loadEntry(load);
  }
  if (Pairs::suit(fusion, factor, type))
    pairs.emplace(values, factor, cast<FloatType>(type));
}

Value Decoder::loadEntry(const Node &table) {
  KernelBuilder &k = values.getBuilder();
  const Term &term = table.access.offset.terms.front();
  Int count = k.param(values.getFusion().space.getDigits()[term.id].divisor);
  Int lane = k.thread() % k.getTarget().subgroupSize;
  return k.load(table.access.getElementType(), k.lookUp(table.access.tensor),
                lane % count * k.param(term.scale));
}

/// The field that indexes `table`, if that has an entry for each of its values.
static std::optional<NodeId> findWholeField(const Fusion &fusion,
                                            NodeId table) {
  NodeId id =
      fusion.nodes[fusion.nodes[table].operands.front()].operands.front();
  while (fusion.nodes[id].kind == Node::Kind::Compute &&
         fusion.nodes[id].value.getDefiningOp<arith::ExtUIOp>())
    id = fusion.nodes[id].operands.front();
  const Node &field = fusion.nodes[id];
  Size entries = fusion.nodes[fusion.nodes[table].operands.front()].limit;
  if (field.kind != Node::Kind::Field || field.operands.size() > 1 ||
      entries != 1 << getElementTypeOrSelf(field.value).getIntOrFloatBitWidth())
    return std::nullopt;
  return id;
}

void Decoder::lookUp(NodeId table, ArrayRef<Point> points) {
  KernelBuilder &k = values.getBuilder();
  Value entry = entries.lookup(table), word = k.toWords(entry).front();
  Value lanes = k.integer(word.getType(), k.getTarget().subgroupSize);
  Value last = k.integer(word.getType(), k.getTarget().subgroupSize - 1);
  NodeId index = values.getFusion().nodes[table].operands.front();
  // The table repeats, so a field need not be cut off from its neighbours.
  std::optional<NodeId> field = findWholeField(values.getFusion(), table);
  for (const Point &point : points) {
    Value lane = field && pairs
                     ? arith::AndIOp::create(
                           k, pairs->getFields().align(*field, point), last)
                     : k.convert(values.at(index, point), word.getType());
    Value found =
        gpu::ShuffleOp::create(k, word, lane, lanes, gpu::ShuffleMode::IDX)
            .getShuffleResult();
    values.supply(table, point, k.fromWords(found, entry.getType()));
  }
}

Values Decoder::fetch(ArrayRef<Point> points, bool isStreamed) {
  const Fusion &fusion = values.getFusion();
  const Access *lead = findLargestLoad(fusion, factor);
  Values fetched;
  for (NodeId id : early) {
    Fetch fetch(values, id, points);
    Values own = fetch.issue(isStreamed && &fusion.nodes[id].access == lead);
    fetch.supply(own);
    fetched.append(own);
  }
  return fetched;
}

ValueRange Decoder::resume(ArrayRef<Point> points, ValueRange fetched) {
  for (NodeId id : early) {
    Fetch fetch(values, id, points);
    fetch.supply(fetched.take_front(fetch.countLoads()));
    fetched = fetched.drop_front(fetch.countLoads());
  }
  return fetched;
}

Values Decoder::decode(ArrayRef<Point> points) {
  for (NodeId id : late)
    if (entries.contains(id)) {
      lookUp(id, points);
    } else {
      Fetch fetch(values, id, points);
      fetch.supply(fetch.issue());
    }

  KernelBuilder &k = values.getBuilder();
  Values elements;
  for (; pairs && points.size() >= 2; points = points.drop_front(2))
    elements.append(k.toElements(pairs->at(points[0], points[1])));
  for (const Point &point : points)
    elements.push_back(k.convert(values.at(factor, point), type));
  return elements;
}

Values Decoder::decode(const Point &first, const Vector &vector) {
  return decode(vector.getLanes(first));
}
