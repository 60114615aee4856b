//===- Groups.cpp - grouped_matmul as a batch of tiles --------------------===//
//
// Each group is cut into *tiles* of one height, and a tile is a matrix of an
// ordinary batch: its rows and its group's matrix are gathered, and so are read
// in place. With the ends 5, 5, 7 and tiles of 4 rows:
//
//   tile       0         1         2         3
//   group      0         0         2         idle
//   rows       0 1 2 3   4 . . .   5 6 . .
//
// A `.` is whichever row comes next, and its result is never read. There are as
// many tiles as any ends could need, so the host waits for nothing. The idle
// ones give zeros and cost little (Tile/Idle.h). The last is always idle, and
// the rows past the last end read it.
//
//===----------------------------------------------------------------------===//

#include "Expand.h"

#include "../Rewriting.h"

#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/SetVector.h"

#include <map>

using namespace mlir;
using namespace mlir::arith;
using namespace tenon;
using enum CmpIPredicate;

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

private:
  Value measureGroups(Value ends);
  void placeTiles(Value sizes, Value padding);
  void placeRows(Value ends, Value padding);

  Size rows, groups;
  int64_t height, count;
  Type position;
  Value groupOfTile, isBusy, rowOfPlace, placeOfRow;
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

  Value sizes = convert(measureGroups(op.getEnds()), position);
  Value padding =
      apply<AndIOp>(apply<SubIOp>(like(sizes, 0), sizes), height - 1);
  placeTiles(sizes, padding);
  placeRows(convert(op.getEnds(), position), padding);
}

/// A size below 0, or an end past the rows, is used as the index of a row.
Value Tiles::measureGroups(Value ends) {
  ends = convert(ends, getI64Type());
  Value group = iota({groups}, 0, getI64Type());
  Value previous = gather(ends, apply<MaxSIOp>(apply<SubIOp>(group, 1), 0));
  Value sizes =
      apply<SubIOp>(ends, select(compare(sgt, group, 0), previous, 0));
  Value fault =
      select(compare(ugt, ends, rows), ends, apply<MinSIOp>(sizes, 0));
  return apply<AddIOp>(sizes, gather(iota({rows}, 0, getI64Type()), fault));
}

void Tiles::placeTiles(Value sizes, Value padding) {
  Shape pairs = {groups, groups}, table = {count, groups};
  Value padded = broadcast(apply<AddIOp>(sizes, padding), 1, pairs);
  Value other = iota(pairs, 1, position);
  Value paddedEnds =
      sumWhere(compare(sle, other, iota(pairs, 0, position)), padded);

  Value top = apply<MulIOp>(iota({count}, 0, position), height);
  Value ends = broadcast(paddedEnds, 1, table);
  Value isPast = compare(sle, ends, broadcast(top, 0, table));
  Value group = sumWhere(isPast, like(ends, 1));
  isBusy = compare(slt, group, groups);
  groupOfTile = select(isBusy, group, 0);

  Shape places = {count, height};
  Value first =
      apply<SubIOp>(top, sumWhere(isPast, broadcast(padding, 1, table)));
  Value row = broadcast(first, 0, places);
  row = apply<AddIOp>(row, iota(places, 1, position));
  rowOfPlace = apply<MinUIOp>(row, apply<SubIOp>(like(row, rows), 1));
}

void Tiles::placeRows(Value ends, Value padding) {
  int64_t places = count * height;
  Value next = apply<AddIOp>(iota({groups}, 0, position), 1);
  padding = select(compare(slt, next, groups), padding, places);
  Shape table = {rows, groups};
  ends = broadcast(ends, 1, table);
  Value isPast = compare(sle, ends, iota(table, 0, position));
  Value skipped = sumWhere(isPast, broadcast(padding, 1, table));
  placeOfRow = apply<MinUIOp>(apply<AddIOp>(skipped, iota({rows}, 0, position)),
                              places - 1);
}

Value Tiles::leave(Value tiles) {
  const ReassociationIndices merged[] = {{0, 1}, {2}};
  return gather(tensor::CollapseShapeOp::create(*this, tiles, merged),
                placeOfRow);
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
          second && second.getEnds() == first.getEnds() &&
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
    Tiles tiles(op);
    Tiler tiler = {tiles, between, tiledFactors};
    tiledFactors[op] = tiler.enter(op.getLhs(), 0, getShape(op.getLhs())[1]);
    replacements.emplace_back(
        op, tiles.leave(tiler.repeat(op, 0, getShape(op).back())));
    between.insert_range(findOpsBetween(op));
  }
  for (auto [from, to] : replacements)
    from.replaceAllUsesWith(to);
}
