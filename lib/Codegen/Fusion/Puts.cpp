//===- Puts.cpp - Updates that write only their slices --------------------===//
//
// Threads store in no order, so among equal indices only the last may store at
// all. Ordinary ops find that one, once for all scatters at the same indices.
//
//===----------------------------------------------------------------------===//

#include "Fusion/Puts.h"

#include "Fusion/Partition.h"

#include "tenon/Transforms/SizeAnalysis.h"
#include "tenon/Transforms/TensorBuilder.h"

#include "mlir/Dialect/Utils/StaticValueUtils.h"

using namespace mlir;
using namespace tenon;

static SmallVector<int64_t> listAxes(size_t rank) {
  return llvm::to_vector(llvm::seq<int64_t>(rank));
}

namespace {
/// Builds the mask of the indices of a scatter that no later ones equal.
class MaskBuilder : TensorBuilder {
public:
  MaskBuilder(ScatterOp op, const Shapes &shapes)
      : TensorBuilder(op), op(op), shapes(shapes),
        count(shapes.countElements(op.getIndices().front())),
        position(getCountType(count.max())) {}

  Value build();

private:
  /// The sizes of the axes that are indexed.
  Shape getLimits();
  bool arePairsQuicker();
  Value comparePairs(ValueRange indices);
  Value compareThroughTable(ValueRange indices);

  ScatterOp op;
  const Shapes &shapes;
  Size count;
  Type position;
};
} // namespace

Shape MaskBuilder::getLimits() {
  Shape whole = shapes.of(op.getDest());
  return llvm::map_to_vector(op.getAxes(),
                             [&](int64_t at) { return whole[at]; });
}

/// A table takes a launch more, and each of its entries has to be zeroed.
bool MaskBuilder::arePairsQuicker() {
  constexpr int64_t pairsPerLaunch = int64_t{2048} * 2048, pairsPerEntry = 4;
  int64_t morePairs = (count * count).max() - pairsPerLaunch;
  return morePairs / pairsPerEntry < product(getLimits()).max();
}

/// mask[i] = all over j of (j <= i or indices[j] != indices[i])
Value MaskBuilder::comparePairs(ValueRange indices) {
  Shape square = {count, count};
  Value own = iota(square, 0, position), other = iota(square, 1, position);
  Value allows = arith::CmpIOp::create(*this, Predicate::sle, other, own);
  for (Value list : indices) {
    own = broadcast(list, 0, square);
    other = broadcast(list, 1, square);
    allows = arith::OrIOp::create(
        *this, allows, arith::CmpIOp::create(*this, Predicate::ne, own, other));
  }
  auto type = cast<ShapedType>(indices.front().getType()).clone(getI1Type());
  return ReduceOp::create(*this, type, ReductionKind::And, allows,
                          ArrayRef<int64_t>{1});
}

/// table[indices[i]] = max(table[indices[i]], i);  mask[i] = table[...] == i
Value MaskBuilder::compareThroughTable(ValueRange indices) {
  SmallVector<int64_t> axes = listAxes(indices.size());
  Value zero = arith::ConstantOp::create(*this, getZeroAttr(position));
  Value table = splat(zero, getLimits());
  Value own = iota({count}, 0, position);
  table = PutOp::create(*this, table.getType(), own, table, axes, indices,
                        Value(), ValueRange(), ValueRange(), /*max=*/true);
  Value last = GatherOp::create(*this, own.getType(), table, axes, indices);
  return arith::CmpIOp::create(*this, Predicate::eq, last, own);
}

Value MaskBuilder::build() {
  Shape shape = shapes.of(op.getIndices().front());
  SmallVector<ReassociationIndices> all = {listAxes(shape.size())};
  SmallVector<Value> lists = op.getIndices();
  if (shape.size() > 1)
    for (Value &list : lists)
      list = tensor::CollapseShapeOp::create(*this, list, all);
  Value mask =
      arePairsQuicker() ? comparePairs(lists) : compareThroughTable(lists);
  if (shape.size() == 1)
    return mask;
  RankedTensorType type = getTypeFor(shape, getI1Type());
  return tensor::ExpandShapeOp::create(
      *this, type, mask, all,
      getMixedValues(type.getShape(), getDynamicSizes(shape), getContext()));
}

/// The axis along which `indices` counts up, if it is an iota or its broadcast.
static std::optional<int64_t> findCountedAxis(Value indices) {
  auto broadcast = indices.getDefiningOp<BroadcastOp>();
  Value source = broadcast ? broadcast.getInput() : indices;
  auto iota = source.getDefiningOp<IotaOp>();
  if (!iota)
    return std::nullopt;
  return broadcast ? broadcast.getAxes()[iota.getAxis()] : iota.getAxis();
}

static bool mayRepeatIndices(ScatterOp op, const Shapes &shapes) {
  Shape shape = shapes.of(op.getIndices().front());
  for (Value indices : op.getIndices())
    if (std::optional<int64_t> axis = findCountedAxis(indices))
      shape[*axis] = 1;
  return product(shape) != 1;
}

/// Both kinds of update have their destination as operand 1.
static bool isUpdate(Operation *op) {
  return isa_and_present<ScatterOp, tensor::InsertSliceOp>(op);
}

static DenseSet<Operation *> findUpdatesInPlace(func::FuncOp function) {
  DenseSet<Operation *> found;
  for (OpOperand &result : function.front().back().getOpOperands()) {
    SmallVector<Operation *> chain;
    Value value = result.get();
    while (isUpdate(value.getDefiningOp()))
      value = chain.emplace_back(value.getDefiningOp())->getOperand(1);
    if (value == getReplacedArgument(function, result.getOperandNumber()))
      found.insert_range(chain);
  }
  return found;
}

static PutOp createPut(tensor::InsertSliceOp op, const Shapes &shapes) {
  ImplicitLocOpBuilder b(op.getLoc(), op);
  auto materialize = [&](OpFoldResult index) {
    return createSize(b, op.getLoc(), shapes.getIndex(index));
  };
  auto offsets = llvm::map_to_vector(op.getMixedOffsets(), materialize);
  auto strides = llvm::map_to_vector(op.getMixedStrides(), materialize);
  return PutOp::create(b, op.getType(), op.getSource(), op.getDest(),
                       ArrayRef<int64_t>(), ValueRange(), Value(), offsets,
                       strides, /*max=*/false);
}

/// A view of the destination is a value that can be stored apart from it.
static void separateFromDest(PutOp put) {
  ImplicitLocOpBuilder b(put.getLoc(), put);
  Value dest = put.getDest();
  for (OpOperand &use : put->getOpOperands())
    if (use.get() == dest && &use != &put.getDestMutable())
      use.set(tensor::CastOp::create(b, dest.getType(), dest));
}

bool tenon::fills(Operation *op) {
  auto put = dyn_cast<PutOp>(op);
  return put && put.getDest().getDefiningOp<tensor::EmptyOp>();
}

bool tenon::createPuts(func::FuncOp function, const Shapes &shapes) {
  Block &block = function.front();
  DenseSet<Operation *> inPlace = findUpdatesInPlace(function);
  SmallVector<std::pair<Operation *, PutOp>> replacements;
  SmallVector<std::pair<ScatterOp, Value>> masks;
  auto getMask = [&](ScatterOp op) -> Value {
    if (!mayRepeatIndices(op, shapes))
      return {};
    for (auto [earlier, mask] : masks)
      if (llvm::equal(earlier.getIndices(), op.getIndices()))
        return mask;
    return masks.emplace_back(op, MaskBuilder(op, shapes).build()).second;
  };

  for (Operation &op : block) {
    if (auto scatter = dyn_cast<ScatterOp>(op)) {
      Value mask = getMask(scatter);
      ImplicitLocOpBuilder b(op.getLoc(), &op);
      replacements.emplace_back(
          &op, PutOp::create(b, scatter.getType(), scatter.getUpdates(),
                             scatter.getDest(), scatter.getAxes(),
                             scatter.getIndices(), mask, ValueRange(),
                             ValueRange(), /*max=*/false));
    } else if (inPlace.contains(&op)) {
      replacements.emplace_back(
          &op, createPut(cast<tensor::InsertSliceOp>(op), shapes));
    }
  }
  for (auto [op, put] : replacements) {
    op->replaceAllUsesWith(put);
    op->erase();
    separateFromDest(put);
  }
  for (Value mask : llvm::make_second_range(masks))
    hoist(mask);
  return !replacements.empty();
}
