//===- Repack.cpp - Operands that bulk copies cannot address --------------===//
//
// A thread copies a patch of 8 rows. Past an edge it repeats real elements, and
// some of those land in the padding, which the tensor map does not cover.
//
//===----------------------------------------------------------------------===//

#include "Generators/Warpgroup/Repack.h"

using namespace mlir;
using namespace tenon;
using namespace tenon::hopper;

constexpr int threads = 256, patchRows = 8;

namespace {

/// The copy of one operand.
class Repacker {
public:
  Repacker(Evaluator &values, const BulkProduct &product,
           const BulkOperand &operand, Value buffer, AffineExpr offset);

  const Repacked &getPlace() const { return place; }
  AffineExpr countBlocks() const {
    return (place.batches * countDown() * countAcross()).ceilDiv(threads);
  }
  void emit(Int block);

private:
  /// With the padding, so that a warp writes whole cache lines.
  AffineExpr countAcross() const { return place.pitch.floorDiv(patchColumns); }
  AffineExpr countDown() const { return place.rows.ceilDiv(patchRows); }
  /// The element at `row` and `column` of the patch whose corner is given.
  Value fetch(const Point &batch, Int top, Int left, int row, int column);

  KernelBuilder &k;
  Evaluator &values;
  const BulkProduct &product;
  NodeId factor;
  ArrayRef<AxisId> along, down;
  Repacked place;
  /// How the source is loaded: along the rows, unless they are transposed.
  int loadColumns = 1, loadRows = 1;
  int patchColumns;
};

} // namespace

Repacker::Repacker(Evaluator &values, const BulkProduct &product,
                   const BulkOperand &operand, Value buffer, AffineExpr offset)
    : k(values.getBuilder()), values(values), product(product),
      factor(operand.factor), along(product.axes.k), down(operand.side) {
  const Fusion &fusion = values.getFusion();
  if (!operand.isAlongSteps)
    std::swap(along, down);
  Size length = fusion.space.getSize(along);
  int padding = product.getPadding(length);
  place = {.buffer = buffer,
           .offset = offset,
           .length = k.host(length),
           .pitch = k.host(length).ceilDiv(padding) * padding,
           .rows = k.host(fusion.space.getSize(down)),
           .batches = k.host(fusion.space.getSize(product.axes.batch))};

  int bytes = getByteSize(product.type);
  if (const Access *lead = findLargestLoad(fusion, factor)) {
    loadColumns =
        getAlignedWidth(fusion, *lead, along.back(), pieceBytes / bytes);
    loadRows = getAlignedWidth(fusion, *lead, down.back(), patchRows);
  }
  if (loadColumns > 1)
    loadRows = 1;
  // Narrow loads coalesce best where neighbouring threads are a word apart.
  patchColumns = std::max(loadColumns, 4 / bytes);
}

/// To nearest, ties away from zero. A NaN becomes one that TF32 holds.
static Value roundToTF32(KernelBuilder &k, Value value) {
  constexpr int lastPlace = 1 << 13;
  Type word = k.getI32Type();
  Value bits = k.toWords(value).front();
  bits = arith::AddIOp::create(k, bits, k.integer(word, lastPlace / 2));
  bits = arith::AndIOp::create(k, bits, k.integer(word, -lastPlace));
  Value isNaN =
      arith::CmpFOp::create(k, arith::CmpFPredicate::UNO, value, value);
  return k.fromWords(k.select(isNaN, k.integer(word, -1), bits),
                     value.getType());
}

Value Repacker::fetch(const Point &batch, Int top, Int left, int row,
                      int column) {
  Point first = values.locateClamped(batch, down, top + row, loadRows);
  first = values.locateClamped(first, along, left + column, loadColumns);
  bool isDown = loadRows > 1;
  Vector vector{(isDown ? down : along).back(), loadRows * loadColumns};
  values.prefetch(factor, first, vector);
  int lane = (isDown ? row : column) % vector.width;
  Value value =
      k.convert(values.at(factor, vector.getLane(first, lane)), product.type);
  return product.type.isF32() ? roundToTF32(k, value) : value;
}

void Repacker::emit(Int block) {
  Int patch = k.toInt(k.emit(block * threads + k.thread()));
  Int across = k.param(countAcross()), strips = k.param(countDown());
  Int left = patch % across * patchColumns;
  Int top = patch / across % strips * patchRows;
  Int matrix = patch / across / strips;

  k.when(k.less(matrix, k.param(place.batches)), [&] {
    Point batch = values.locate(values.getOrigin(), product.axes.batch, matrix);
    SmallVector<Values, patchRows> rows(patchRows);
    for (int row : llvm::seq(patchRows))
      for (int column : llvm::seq(patchColumns))
        rows[row].push_back(fetch(batch, top, left, row, column));

    Int height = k.param(place.rows), pitch = k.param(place.pitch);
    Value start =
        k.advance(k.lookUp(place.buffer), product.type, k.param(place.offset));
    for (int row : llvm::seq(patchRows))
      k.when(k.less(top + row, height), [&] {
        Int index = (matrix * height + top + row) * pitch + left;
        k.storeLanes(rows[row], k.advance(start, product.type, index),
                     int64_t{patchColumns} * getByteSize(product.type));
      });
  });
}

BulkTensor Repacked::view(KernelBuilder &k, Type type,
                          AffineExpr boxLines) const {
  return {k,
          buffer,
          type,
          boxLines,
          offset,
          {length, rows, batches},
          {pitch, pitch * rows}};
}

SmallVector<Repacked, 2>
hopper::repack(Launches &launches, const BulkProduct &product,
               ArrayRef<const BulkOperand *> operands) {
  SmallVector<Repacked, 2> places;
  if (operands.empty())
    return places;

  Value filled =
      launches.fillBuffer("repack", [&](Evaluator &values, Value buffer) {
        KernelBuilder &k = values.getBuilder();
        AffineExpr end = k.host(0), blocks = end;
        for (const BulkOperand *operand : operands) {
          int line = product.getDepth();
          Repacker repacker(values, product, *operand, buffer,
                            end.ceilDiv(line) * line);
          Int block = k.toInt(k.emit(k.block() - k.param(blocks)));
          Value hasBegun = k.less(k.constant(-1), block);
          Value isOwn = k.less(block, k.param(repacker.countBlocks()));
          k.when(k.both(hasBegun, isOwn), [&] { repacker.emit(block); });

          const Repacked &place = places.emplace_back(repacker.getPlace());
          end = place.offset + place.batches * place.rows * place.pitch;
          blocks = blocks + repacker.countBlocks();
        }
        k.setGrid(threads, blocks, k.host(1));
        return end * getByteSize(product.type);
      });
  for (Repacked &place : places)
    place.buffer = filled;
  return places;
}
