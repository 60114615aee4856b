//===- Repack.cpp - Operands that bulk copies cannot address --------------===//
//
// A thread copies a patch of 8 rows. Past an edge it repeats real elements, and
// some of those land in the padding, which the tensor map does not cover.
//
//===----------------------------------------------------------------------===//

#include "Tile/Hopper/Repack.h"

#include "Fusion/Decoding.h"
#include "Tile/Decoder.h"

using namespace mlir;
using namespace tenon;
using namespace tenon::hopper;

constexpr int threads = 256, patchRows = 8;

namespace {

/// The copy of one operand.
class Repacker {
public:
  Repacker(Evaluator &values, const Product &product, const BulkFeed &feed,
           NodeId factor, Value buffer, AffineExpr offset);

  const Repacked &getPlace() const { return place; }
  AffineExpr countBlocks() const {
    return (place.batches * countDown() * countAcross()).ceilDiv(threads);
  }
  void emit(Int block);

private:
  /// With the padding, so that a warp writes whole cache lines.
  AffineExpr countAcross() const { return place.pitch.floorDiv(patchColumns); }
  AffineExpr countDown() const { return place.rows.ceilDiv(patchRows); }
  /// The rows of the patch whose corner is given.
  SmallVector<Values, patchRows> fetch(const Point &batch, Int top, Int left);

  KernelBuilder &k;
  Evaluator &values;
  const Product &product;
  NodeId factor;
  Type type;
  ArrayRef<AxisId> along, down;
  Repacked place;
  /// How the source is loaded: along the rows, unless they are transposed.
  int loadColumns = 1, loadRows = 1;
  int patchColumns;
};

} // namespace

Repacker::Repacker(Evaluator &values, const Product &product,
                   const BulkFeed &feed, NodeId factor, Value buffer,
                   AffineExpr offset)
    : k(values.getBuilder()), values(values), product(product), factor(factor),
      type(feed.type), along(product.steps), down(feed.axes) {
  const Fusion &fusion = values.getFusion();
  if (!feed.isAlongSteps)
    std::swap(along, down);
  Size length = fusion.space.getSize(along);
  // Copies are fastest from whole cache lines, which a long row can afford.
  int bytes = product.operandBytes;
  bool isLong = length.min() >= int64_t{8} * getDepth(product);
  int padding = (isLong ? lineBytes : pieceBytes) / bytes;
  place = {.buffer = buffer,
           .offset = offset,
           .length = k.host(length),
           .pitch = k.host(length).ceilDiv(padding) * padding,
           .rows = k.host(fusion.space.getSize(down)),
           .batches = k.host(product.range ? 1 : product.count)};

  if (const Access *lead = findLargestLoad(fusion, factor)) {
    loadColumns = (feed.isDecoded ? getPackedWidth : getAlignedWidth)(
        fusion, *lead, along.back(), pieceBytes / bytes);
    loadRows = getAlignedWidth(fusion, *lead, down.back(), patchRows);
  }
  if (loadColumns > 1)
    loadRows = 1;
  // Narrow loads coalesce best where neighbouring threads are a word apart.
  patchColumns = std::max(loadColumns, 4 / bytes);
}

SmallVector<Values, patchRows> Repacker::fetch(const Point &batch, Int top,
                                               Int left) {
  bool isDown = loadRows > 1;
  Vector vector{(isDown ? down : along).back(), loadRows * loadColumns};
  Decoder decoder(values, factor, type);
  SmallVector<Values, patchRows> rows(patchRows);
  for (int row = 0; row < patchRows; row += loadRows)
    for (int column = 0; column < patchColumns; column += loadColumns) {
      Point first = values.locateClamped(batch, down, top + row, loadRows);
      first = values.locateClamped(first, along, left + column, loadColumns);
      values.prefetch(factor, first, vector);
      Values lanes = decoder.decode(first, vector);
      for (auto [lane, value] : llvm::enumerate(lanes))
        rows[row + (isDown ? lane : 0)].push_back(value);
    }
  return rows;
}

void Repacker::emit(Int block) {
  Int patch = k.seal(block * threads + k.thread());
  Int across = k.param(countAcross()), strips = k.param(countDown());
  Int left = patch % across * patchColumns;
  Int top = patch / across % strips * patchRows;
  Int matrix = patch / across / strips;

  k.when(k.less(matrix, k.param(place.batches)), [&] {
    Point batch = values.locate(values.getOrigin(), product.batch, matrix);
    SmallVector<Values, patchRows> rows = fetch(batch, top, left);

    Int height = k.param(place.rows), pitch = k.param(place.pitch);
    Value start =
        k.advance(k.lookUp(place.buffer), type, k.param(place.offset));
    for (int row : llvm::seq(patchRows))
      k.when(k.less(top + row, height), [&] {
        Int index = (matrix * height + top + row) * pitch + left;
        k.storeLanes(rows[row], k.advance(start, type, index),
                     int64_t{patchColumns} * product.operandBytes);
      });
  });
}

BulkTensor Repacked::view(KernelBuilder &k, Type type,
                          const BulkTensor::Boxes &boxes) const {
  return BulkTensor(k, buffer, type, boxes, offset, {length, rows, batches},
                    {pitch, pitch * rows});
}

PerSide<SmallVector<Repacked, 2>>
hopper::repack(Launches &launches, const Product &product,
               PerSide<const BulkFeed *> feeds) {
  PerSide<SmallVector<Repacked, 2>> places;
  if (llvm::none_of(feeds, std::mem_fn(&BulkFeed::isRepacked)))
    return places;

  Value filled =
      launches.fillBuffer("repack", [&](Evaluator &values, Value buffer) {
        KernelBuilder &k = values.getBuilder();
        AffineExpr end = k.host(0), blocks = end;
        auto append = [&](const BulkFeed &feed, NodeId node) {
          int line = getDepth(product);
          Repacker repacker(values, product, feed, node, buffer,
                            end.ceilDiv(line) * line);
          Int block = k.seal(k.block() - k.param(blocks));
          Value hasBegun = k.less(k.constant(-1), block);
          Value isOwn = k.less(block, k.param(repacker.countBlocks()));
          k.when(k.both(hasBegun, isOwn), [&] { repacker.emit(block); });

          Repacked place = repacker.getPlace();
          end = place.offset + place.batches * place.rows * place.pitch;
          blocks = blocks + repacker.countBlocks();
          return place;
        };
        for (int side : {0, 1})
          if (feeds[side]->isRepacked())
            for (NodeId node : feeds[side]->nodes)
              places[side].push_back(append(*feeds[side], node));
        k.setGrid(threads, blocks, k.host(1));
        return end * product.operandBytes;
      });
  for (Repacked &place : llvm::concat<Repacked>(places[0], places[1]))
    place.buffer = filled;
  return places;
}
