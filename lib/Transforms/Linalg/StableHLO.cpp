//===- StableHLO.cpp - What StableHLO's lowering leaves behind ------------===//
//
// --stablehlo-legalize-to-linalg does not lower the ops with which JAX exports
// symbolic sizes. Tenon has no StableHLO, so they arrive unregistered, and no
// verifier has seen them.
//
//===----------------------------------------------------------------------===//

#include "../Rewriting.h"
#include "Normalize.h"
#include "Refusals.h"
#include "tenon/Transforms/FrontEnds.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/IR/Verifier.h"
#include "llvm/ADT/SmallVectorExtras.h"

using namespace mlir;
using namespace mlir::arith;
using namespace tenon;
using Axes = SmallVector<int64_t>;

static int64_t getRank(Value tensor) { return getTensorType(tensor).getRank(); }

static bool areAxesOf(ArrayRef<int64_t> axes, Value tensor) {
  return llvm::all_of(
      axes, [&](int64_t axis) { return axis >= 0 && axis < getRank(tensor); });
}

/// Whether `shape` has an integer for each axis of `tensor`.
static bool isShapeOf(Value shape, Value tensor) {
  return getTensorType(shape).getShape() == ArrayRef(getRank(tensor)) &&
         getElementTypeOrSelf(shape).isIntOrIndex();
}

/// The numbers after `key =` in an attribute that could not be parsed.
static Axes findNumbers(StringRef text, StringRef key) {
  StringRef value = text.split((key + " = ").str()).second;
  value = value.consume_front("[") ? value.split(']').first
                                   : value.take_while(llvm::isDigit);
  Axes numbers;
  for (StringRef digits : llvm::split(value, ','))
    if (int64_t number = 0; !digits.trim().getAsInteger(10, number))
      numbers.push_back(number);
  return numbers;
}

namespace {
/// Each lowering builds before `op`, and fails if that is malformed.
class Lowering : ImplicitLocOpBuilder {
public:
  explicit Lowering(Operation *op)
      : ImplicitLocOpBuilder(op->getLoc(), op), op(op) {}

  bool lowerShapeOf();
  bool lowerDimensionSize();
  bool lowerAssertion();
  bool lowerReshape();
  bool lowerBroadcast();
  bool lowerReverse();
  bool lowerPad();
  bool lowerUpdate();
  bool lowerGather();

private:
  Value operand(unsigned number) { return op->getOperand(number); }
  Value result() { return op->getResult(0); }
  bool replace(Value value) {
    result().replaceAllUsesWith(
        castTo(*this, getLoc(), value, result().getType()));
    return true;
  }

  Value index(int64_t value) { return ConstantIndexOp::create(*this, value); }
  Value dim(Value tensor, int64_t axis) {
    return tensor::DimOp::create(*this, tensor, axis);
  }
  SmallVector<Value> measure(Value tensor) {
    return llvm::map_to_vector(llvm::seq(getRank(tensor)),
                               [&](int64_t axis) { return dim(tensor, axis); });
  }
  Value readIndex(Value tensor, ValueRange position) {
    Value element = tensor::ExtractOp::create(*this, tensor, position);
    if (element.getType().isIndex())
      return element;
    return IndexCastOp::create(*this, getIndexType(), element);
  }
  SmallVector<Value> readShape(Value shape) {
    return llvm::map_to_vector(
        llvm::seq(getTensorType(shape).getDimSize(0)),
        [&](int64_t axis) { return readIndex(shape, index(axis)); });
  }
  /// The nearest start at which `length` elements fit that axis of operand 0.
  Value clamp(Value start, Value length, int64_t axis) {
    Value last = SubIOp::create(*this, dim(operand(0), axis), length);
    return MinSIOp::create(*this, MaxSIOp::create(*this, start, index(0)),
                           last);
  }
  /// Replaces `op` by a tensor of `sizes`, each of whose elements is operand
  /// 0's at the place that `locate` gives for its own.
  bool replaceByReads(ArrayRef<Value> sizes,
                      function_ref<SmallVector<Value>(ValueRange)> locate);

  Operation *op;
};

struct Leftover {
  StringLiteral name;
  bool (Lowering::*lower)();
  unsigned leastOperands, results;
};
} // namespace

bool Lowering::replaceByReads(
    ArrayRef<Value> sizes,
    function_ref<SmallVector<Value>(ValueRange)> locate) {
  RankedTensorType type = getTensorType(result());
  SmallVector<Value> dynamic;
  for (auto [size, declared] : llvm::zip_equal(sizes, type.getShape()))
    if (ShapedType::isDynamic(declared))
      dynamic.push_back(size);
  return replace(tensor::GenerateOp::create(
      *this, type, dynamic, [&](OpBuilder &inside, Location, ValueRange place) {
        InsertionGuard guard(*this);
        setInsertionPointToEnd(inside.getBlock());
        tensor::YieldOp::create(
            *this, tensor::ExtractOp::create(*this, operand(0), locate(place)));
      }));
}

bool Lowering::lowerShapeOf() {
  return isShapeOf(result(), operand(0)) &&
         replace(tensor::FromElementsOp::create(*this, result().getType(),
                                                measure(operand(0))));
}

bool Lowering::lowerDimensionSize() {
  auto axis = op->getAttrOfType<IntegerAttr>("dimension");
  if (!axis || !axis.getType().isSignlessInteger(64) || getRank(result()) != 0)
    return false;
  Value size = IndexCastOp::create(*this, getElementTypeOrSelf(result()),
                                   dim(operand(0), axis.getInt()));
  return replace(
      tensor::FromElementsOp::create(*this, result().getType(), size));
}

bool Lowering::lowerAssertion() {
  auto message = op->getAttrOfType<StringAttr>("error_message");
  if (!message || getRank(operand(0)) != 0)
    return false;
  // The rest of JAX's message has blanks for the sizes.
  cf::AssertOp::create(
      *this, tensor::ExtractOp::create(*this, operand(0), ValueRange()),
      message.strref().split(" Obtained dimension variables").first);
  return true;
}

bool Lowering::lowerReshape() {
  return isShapeOf(operand(1), result()) &&
         replace(tensor::ReshapeOp::create(*this, result().getType(),
                                           operand(0), operand(1)));
}

bool Lowering::lowerBroadcast() {
  auto axes = op->getAttrOfType<DenseI64ArrayAttr>("broadcast_dimensions");
  if (!axes || axes.size() != getRank(operand(0)) ||
      !areAxesOf(axes, result()) || !isShapeOf(operand(1), result()))
    return false;
  return replaceByReads(readShape(operand(1)), [&](ValueRange place) {
    SmallVector<Value> from;
    for (int64_t axis : llvm::seq(axes.size())) {
      Value size = dim(operand(0), axis);
      Value isOne = CmpIOp::create(*this, CmpIPredicate::eq, size, index(1));
      from.push_back(
          SelectOp::create(*this, isOne, index(0), place[axes[axis]]));
    }
    return from;
  });
}

bool Lowering::lowerReverse() {
  auto axes = op->getAttrOfType<DenseI64ArrayAttr>("dimensions");
  if (!axes || !areAxesOf(axes, result()) ||
      getRank(operand(0)) != getRank(result()))
    return false;
  SmallVector<Value> sizes = measure(operand(0));
  return replaceByReads(sizes, [&](ValueRange place) {
    SmallVector<Value> from = place;
    for (int64_t axis : axes.asArrayRef())
      from[axis] = SubIOp::create(
          *this, SubIOp::create(*this, sizes[axis], index(1)), place[axis]);
    return from;
  });
}

bool Lowering::lowerPad() {
  auto isShape = [&](Value shape) { return isShapeOf(shape, operand(0)); };
  if (getRank(operand(1)) != 0 ||
      !llvm::all_of(op->getOperands().drop_front(2), isShape))
    return false;
  for (Value gap : readShape(operand(4)))
    cf::AssertOp::create(
        *this, CmpIOp::create(*this, CmpIPredicate::sle, gap, index(0)),
        "a tensor of symbolic size can only be padded at its edges");
  auto low = getAsOpFoldResult(readShape(operand(2))),
       high = getAsOpFoldResult(readShape(operand(3)));
  Value filler = tensor::ExtractOp::create(*this, operand(1), ValueRange());
  return replace(tensor::PadOp::create(*this, result().getType(), operand(0),
                                       low, high, filler));
}

bool Lowering::lowerUpdate() {
  OperandRange starts = op->getOperands().drop_front(2);
  if (std::ssize(starts) != getRank(operand(0)) ||
      std::ssize(starts) != getRank(operand(1)))
    return false;
  auto sizes = tensor::getMixedSizes(*this, getLoc(), operand(1));
  SmallVector<OpFoldResult> offsets, strides(starts.size(), getIndexAttr(1));
  for (int64_t axis : llvm::seq(std::ssize(starts))) {
    Value start = readIndex(starts[axis], {});
    offsets.push_back(clamp(start, dim(operand(1), axis), axis));
  }
  return replace(tensor::InsertSliceOp::create(*this, operand(1), operand(0),
                                               offsets, sizes, strides));
}

/// The result's "offset" axes run along a slice of the input, and its others
/// along the tensor that says where each slice starts.
bool Lowering::lowerGather() {
  Value input = operand(0), starts = operand(1);
  auto numbers = op->getAttrOfType<OpaqueAttr>("dimension_numbers");
  auto find = [&](StringRef key) {
    return findNumbers(numbers ? numbers.getAttrData() : "", key);
  };
  Axes offsetAxes = find("offset_dims"), startAxes = find("start_index_map"),
       batchAxes = find("operand_batching_dims"),
       batchStarts = find("start_indices_batching_dims"),
       vectorAxis = find("index_vector_dim");
  vectorAxis.resize(1);
  auto others = [](Value tensor, ArrayRef<int64_t> axes) {
    return llvm::filter_to_vector(
        llvm::seq(getRank(tensor)),
        [&](int64_t axis) { return !llvm::is_contained(axes, axis); });
  };
  Axes dropped = find("collapsed_slice_dims");
  dropped.append(batchAxes);
  Axes sliced = others(input, dropped), listAxes = others(starts, vectorAxis),
       outerAxes = others(result(), offsetAxes);
  if (!isShapeOf(operand(2), input) || !areAxesOf(offsetAxes, result()) ||
      !areAxesOf(startAxes, input) || !areAxesOf(batchAxes, input) ||
      !areAxesOf(batchStarts, starts) || sliced.size() != offsetAxes.size() ||
      listAxes.size() != outerAxes.size() ||
      batchAxes.size() != batchStarts.size())
    return false;

  SmallVector<Value> slice = readShape(operand(2)), sizes(getRank(result()));
  for (auto [to, from] : llvm::zip_equal(offsetAxes, sliced))
    sizes[to] = slice[from];
  for (auto [to, from] : llvm::zip_equal(outerAxes, listAxes))
    sizes[to] = dim(starts, from);

  return replaceByReads(sizes, [&](ValueRange place) {
    Value zero = index(0);
    SmallVector<Value> entry(getRank(starts), zero), from(getRank(input), zero);
    for (auto [outer, axis] : llvm::zip_equal(outerAxes, listAxes))
      entry[axis] = place[outer];
    for (auto [axis, other] : llvm::zip_equal(batchAxes, batchStarts))
      from[axis] = entry[other];
    for (auto [number, axis] : llvm::enumerate(startAxes)) {
      if (areAxesOf(vectorAxis, starts))
        entry[vectorAxis[0]] = index(static_cast<int64_t>(number));
      from[axis] = clamp(readIndex(starts, entry), slice[axis], axis);
    }
    for (auto [offset, axis] : llvm::zip_equal(offsetAxes, sliced))
      from[axis] = from[axis] == zero
                       ? place[offset]
                       : AddIOp::create(*this, from[axis], place[offset]);
    return from;
  });
}

static const Leftover *findLeftover(StringRef name) {
  static constexpr std::array<Leftover, 9> all = {{
      {"shape.shape_of", &Lowering::lowerShapeOf, 1, 1},
      {"stablehlo.custom_call", &Lowering::lowerAssertion, 1, 0},
      {"stablehlo.dynamic_broadcast_in_dim", &Lowering::lowerBroadcast, 2, 1},
      {"stablehlo.dynamic_gather", &Lowering::lowerGather, 3, 1},
      {"stablehlo.dynamic_pad", &Lowering::lowerPad, 5, 1},
      {"stablehlo.dynamic_reshape", &Lowering::lowerReshape, 2, 1},
      {"stablehlo.dynamic_update_slice", &Lowering::lowerUpdate, 2, 1},
      {"stablehlo.get_dimension_size", &Lowering::lowerDimensionSize, 1, 1},
      {"stablehlo.reverse", &Lowering::lowerReverse, 1, 1},
  }};
  const auto *found = llvm::find_if(
      all, [&](const Leftover &leftover) { return leftover.name == name; });
  return found == all.end() ? nullptr : found;
}

bool tenon::isLeftByStableHLO(StringRef name) { return findLeftover(name); }

LogicalResult tenon::finishStableHLO(func::FuncOp function) {
  bool changed = false;
  for (Operation &op : llvm::make_early_inc_range(function.front())) {
    const Leftover *leftover = findLeftover(op.getName().getStringRef());
    if (!leftover)
      continue;
    if (auto callee = op.getAttrOfType<StringAttr>("call_target_name");
        callee && callee != "shape_assertion")
      return refuse(&op) << "it calls " << callee
                         << ", which must stay with the framework";
    auto isTensor = llvm::IsaPred<RankedTensorType>;
    if (op.getNumOperands() < leftover->leastOperands ||
        op.getNumResults() != leftover->results ||
        !llvm::all_of(op.getOperandTypes(), isTensor) ||
        !llvm::all_of(op.getResultTypes(), isTensor) ||
        !std::invoke(leftover->lower, Lowering(&op)))
      return refuse(&op) << "its types and attributes do not fit together";
    op.erase();
    changed = true;
  }
  return changed ? verify(function) : success();
}
