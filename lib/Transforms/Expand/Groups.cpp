//===- Groups.cpp - grouped_matmul as a batch of products -----------------===//
//
// Each group is cut into *tiles* of one height, and a tile is a matrix of an
// ordinary batch: its rows and its group's matrix are gathered, and so are read
// in place. With the ends 5, 5, 7 and tiles of 4 rows:
//
//   tile       0         1         2         3
//   group      0         0         2         idle
//   rows       0 1 2 3   4 . . .   5 6 . .
//
// A `.` is whichever row comes next, and its result is not stored. There are as
// many tiles as any ends could need, so the host waits for nothing. The idle
// ones cost little (Tile/Idle.h), and give the zeros of the rows past the last
// end. A tile that would reach past all rows starts earlier instead, so that a
// copy engine can take any tile as a box.
//
// Where each group has a sum of its own, the batch is the groups, and each
// masks the others' rows in both factors (Tile/StepRange.h).
//
//===----------------------------------------------------------------------===//

#include "Expand.h"

#include "../Rewriting.h"
#include "tenon/Dialect/KernelOps.h"
#include "tenon/Transforms/Stored.h"

#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/SetVector.h"

#include <map>

using namespace mlir;
using namespace mlir::arith;
using namespace tenon;
using enum CmpIPredicate;

/// As i64s. A size below 0, or an end past the rows, is used as the index of a
/// row.
static Value measureGroups(TensorBuilder &b, Value ends, const Size &rows) {
  Type wide = b.getI64Type();
  ends = b.convert(ends, wide);
  Value group = b.iota(getShape(ends), 0, wide);
  Value previous =
      b.gather(ends, b.apply<MaxSIOp>(b.apply<SubIOp>(group, 1), 0));
  Value sizes =
      b.apply<SubIOp>(ends, b.select(b.compare(sgt, group, 0), previous, 0));
  Value fault =
      b.select(b.compare(ugt, ends, rows), ends, b.apply<MinSIOp>(sizes, 0));
  return b.apply<AddIOp>(sizes, b.gather(b.iota({rows}, 0, wide), fault));
}

//===----------------------------------------------------------------------===//
// A sum for each group
//===----------------------------------------------------------------------===//

static Value sumEachGroup(GroupedMatmulOp op) {
  TensorBuilder b(op);
  Size rows = getShape(op.getRhs()).front();
  Shape shape = getShape(op), table = {shape.front(), rows};
  if (rows == 0)
    return b.splat(
        ConstantOp::create(b, b.getZeroAttr(getElementTypeOrSelf(op))), shape);

  Type position = b.getCountType(rows.max());
  Value sizes = b.convert(measureGroups(b, op.getEnds(), rows), position);
  Value ends = b.convert(op.getEnds(), position);
  Value row = b.iota(table, 1, position);
  Value firsts = b.broadcast(b.apply<SubIOp>(ends, sizes), 0, table);
  Value hasBegun = b.compare(sge, row, firsts);
  Value isOwn = b.apply<AndIOp>(
      hasBegun, b.compare(slt, row, b.broadcast(ends, 0, table)));
  llvm::for_each(op.getOperands(), store);

  auto mask = [&](Value factor, int64_t rowAxis) {
    // This one has no zero.
    if (isa<Float8E8M0FNUType>(getElementTypeOrSelf(factor)))
      factor = b.convert(factor, b.getBF16Type());
    Shape batch = getShape(factor);
    batch.insert(batch.begin(), shape.front());
    Value all = b.broadcast(factor, {1, 2}, batch);
    Value zeros = createZerosLike(b, b.getLoc(), all);
    return b.select(b.broadcast(isOwn, {0, rowAxis}, batch), all, zeros);
  };
  Value lhs = mask(op.getLhs(), 2);
  return BatchMatmulOp::create(b, op.getType(), lhs, mask(op.getRhs(), 1));
}

//===----------------------------------------------------------------------===//
// The tiles of one product
//===----------------------------------------------------------------------===//

namespace {
class Tiles : public TensorBuilder {
public:
  explicit Tiles(GroupedMatmulOp op);

  /// From rows x columns to tiles x height x columns, and back.
  Value enter(Value matrix) { return gather(matrix, rowOfPlace); }
  Value leave(Value tiles);
  Value multiply(Value tiles, Value matrices, Type element);
  Shape getTiledShape(const Size &columns) { return {count, height, columns}; }
  /// Whether a factor is best stored, without padding, and copied in boxes.
  bool areTall() const { return height >= 64 && rows.min() >= height; }

private:
  void placeTiles(Value sizes);
  /// From the `first` row of each tile, and the `end` of its group.
  void placeRows(Value first, Value end);

  Size rows, groups;
  int64_t height, count;
  Type position;
  Value groupOfTile, isBusy, rowOfPlace, isOwnRow;
};
} // namespace

Tiles::Tiles(GroupedMatmulOp op)
    : TensorBuilder(op), rows(getShape(op.getLhs()).front()),
      groups(getShape(op.getRhs()).front()) {
  // Most groups should fit one tile, since each tile reads its matrix. No
  // instruction has fewer rows, and no block gains by more.
  constexpr int64_t lowest = 8, highest = 128;
  int64_t most = rows.max(), twiceMean = 2 * most / groups.min();
  height = llvm::PowerOf2Ceil(
      std::min(std::clamp(twiceMean, lowest, highest), most));
  count = std::min(most, (most + groups.max() * (height - 1)) / height) + 1;
  position = getCountType(2 * count * height + groups.max() * height);
  placeTiles(convert(measureGroups(*this, op.getEnds(), rows), position));
}

void Tiles::placeTiles(Value sizes) {
  Value padding = apply<RemUIOp>(apply<AddIOp>(sizes, height - 1), height);
  padding = apply<SubIOp>(like(padding, height - 1), padding);
  Value padded = apply<AddIOp>(sizes, padding);
  Shape pairs = {groups, groups}, table = {count, groups};
  Value other = iota(pairs, 1, position);
  Value isEarlier = compare(sle, other, iota(pairs, 0, position));
  Value paddedEnds = sumWhere(isEarlier, broadcast(padded, 1, pairs));

  Value top = apply<MulIOp>(iota({count}, 0, position), height);
  Value tops = broadcast(top, 0, table), ends = broadcast(paddedEnds, 1, table);
  Value isPast = compare(sle, ends, tops);
  Value group = sumWhere(isPast, like(ends, 1));
  isBusy = compare(slt, group, groups);
  groupOfTile = select(isBusy, group, 0);

  Value first =
      apply<SubIOp>(top, sumWhere(isPast, broadcast(padding, 1, table)));
  Value starts = apply<SubIOp>(ends, broadcast(padded, 1, table));
  Value hasBegun = compare(sle, starts, tops);
  Value end = sumWhere(hasBegun, broadcast(sizes, 1, table));
  placeRows(first, select(isBusy, end, rows));
}

void Tiles::placeRows(Value first, Value end) {
  Shape places = {count, height};
  Value latest = apply<MaxSIOp>(apply<SubIOp>(like(first, rows), height), 0);
  Value row = broadcast(apply<MinUIOp>(first, latest), 0, places);
  row = apply<AddIOp>(row, iota(places, 1, position));
  Value hasBegun = compare(sge, row, broadcast(first, 0, places));
  isOwnRow =
      apply<AndIOp>(hasBegun, compare(slt, row, broadcast(end, 0, places)));
  rowOfPlace = rows.min() < height
                   ? apply<MinUIOp>(row, apply<SubIOp>(like(row, rows), 1))
                   : row;
}

Value Tiles::leave(Value tiles) {
  Shape shape = {rows, getShape(tiles).back()};
  RankedTensorType type = getTypeFor(shape, getElementTypeOrSelf(tiles));
  Value matrix = tensor::EmptyOp::create(*this, type, getDynamicSizes(shape));
  return PutOp::create(*this, type, tiles, matrix, ArrayRef<int64_t>{0},
                       rowOfPlace, isOwnRow, ValueRange(), ValueRange(),
                       /*max=*/false);
}

Value Tiles::multiply(Value tiles, Value matrices, Type element) {
  Shape shape = getTiledShape(getShape(matrices).back());
  Value product = BatchMatmulOp::create(*this, getTypeFor(shape, element),
                                        tiles, gather(matrices, groupOfTile));
  Value zeros = createZerosLike(*this, getLoc(), product);
  return select(broadcast(isBusy, 0, shape), product, zeros);
}

//===----------------------------------------------------------------------===//
// From one product to the next
//===----------------------------------------------------------------------===//

/// Whether `factor` has the type that it is multiplied in. Otherwise, to store
/// it would hide how narrow it is, and change the instruction.
static bool isBare(Value factor) {
  Operation *op = factor.getDefiningOp();
  while (op && (isView(op) || isa<GatherOp>(op)))
    op = op->getOperand(0).getDefiningOp();
  return getTensorType(factor).getElementTypeBitWidth() <= 16 &&
         !isa_and_present<ExtFOp, ExtSIOp, ExtUIOp, SIToFPOp, UIToFPOp>(op);
}

/// Whether `op` takes whole columns that are neighbours, at a fixed place.
static bool isColumnSlice(Operation *op) {
  auto slice = dyn_cast<tensor::ExtractSliceOp>(op);
  return slice && slice.getType().getRank() == 2 && slice.hasUnitStride() &&
         ShapedType::isStatic(slice.getStaticOffsets().back()) &&
         getShape(slice).front() == getShape(slice.getSource()).front();
}

/// `first` and the ops after it, if all lead only to products of its groups.
static llvm::SetVector<Operation *> findOpsBetween(GroupedMatmulOp first) {
  constexpr size_t most = 64;
  llvm::SetVector<Operation *> ops;
  ops.insert(first);
  for (size_t next = 0; next < ops.size(); ++next)
    for (Operation *user : ops[next]->getUsers()) {
      if (auto second = dyn_cast<GroupedMatmulOp>(user);
          second && !second.sumsEachGroup() &&
          second.getEnds() == first.getEnds() &&
          getShape(second).front() == getShape(first).front())
        continue;
      if (!(isElementwise(user) || isColumnSlice(user)) || ops.size() == most)
        return {};
      ops.insert(user);
    }
  return ops;
}

namespace {
/// What lies between two products stays in tiles, and so can be the epilogue of
/// the first. Columns of that product become a product each: a gate that splits
/// it in halves has them side by side.
struct Tiler {
  /// So many columns of `matrix`, from `first`, as tiles.
  Value enter(Value matrix, int64_t first, const Size &columns);
  Value repeat(Operation *op, int64_t first, const Size &columns);

  Tiles &tiles;
  const DenseSet<Operation *> &between;
  const DenseMap<Operation *, Value> &tiledFactors;
  std::map<std::tuple<void *, int64_t, int64_t>, Value> known = {};
};
} // namespace

Value Tiler::enter(Value matrix, int64_t first, const Size &columns) {
  if (!isa<TensorType>(matrix.getType()))
    return matrix;
  Operation *op = matrix.getDefiningOp();
  Shape shape = tiles.getTiledShape(columns);
  if (auto splat = dyn_cast_if_present<tensor::SplatOp>(op))
    return tiles.splat(splat.getInput(), shape);
  if (SplatElementsAttr all; matchPattern(matrix, m_Constant(&all)))
    return tiles.splat(
        ConstantOp::create(tiles, all.getSplatValue<TypedAttr>()), shape);
  if (!between.contains(op))
    return tiles.enter(tiles.slice(matrix, 1, first, columns));
  Value &tiled = known[{op, first, columns.max()}];
  if (!tiled || getShape(tiled) != shape)
    tiled = repeat(op, first, columns);
  return tiled;
}

Value Tiler::repeat(Operation *op, int64_t first, const Size &columns) {
  Type element = getElementTypeOrSelf(op->getResult(0));
  if (auto product = dyn_cast<GroupedMatmulOp>(op))
    return tiles.multiply(tiledFactors.at(op),
                          tiles.slice(product.getRhs(), 2, first, columns),
                          element);
  if (auto slice = dyn_cast<tensor::ExtractSliceOp>(op))
    return enter(slice.getSource(), first + slice.getStaticOffsets().back(),
                 columns);
  auto operands = llvm::map_to_vector(op->getOperands(), [&](Value operand) {
    return enter(operand, first, columns);
  });
  Operation *copy = tiles.clone(*op);
  copy->setOperands(operands);
  copy->getResult(0).setType(
      tiles.getTypeFor(tiles.getTiledShape(columns), element));
  return copy->getResult(0);
}

void tenon::expandGroups(Block &block) {
  DenseSet<Operation *> between;
  DenseMap<Operation *, Value> tiledFactors;
  SmallVector<std::pair<Value, Value>> replacements;
  for (GroupedMatmulOp op : block.getOps<GroupedMatmulOp>()) {
    if (op.use_empty())
      continue;
    if (op.sumsEachGroup()) {
      replacements.emplace_back(op, sumEachGroup(op));
      continue;
    }
    Tiles tiles(op);
    Tiler tiler = {tiles, between, tiledFactors};
    Value lhs = op.getLhs(), factor = tiler.enter(lhs, 0, getShape(lhs)[1]);
    if (tiles.areTall() && isBare(lhs)) {
      if (between.contains(lhs.getDefiningOp()))
        factor = tiles.enter(tiles.leave(factor));
      else
        store(lhs);
    }
    tiledFactors[op] = factor;
    replacements.emplace_back(
        op, tiles.leave(tiler.repeat(op, 0, getShape(op).back())));
    between.insert_range(findOpsBetween(op));
  }
  for (auto [from, to] : replacements)
    from.replaceAllUsesWith(to);
}
