//===- Extents.cpp - The size of one axis of one tensor -------------------===//

#include "tenon/Transforms/Extents.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "llvm/ADT/TypeSwitch.h"

#include <map>
#include <variant>

using namespace mlir;
using namespace tenon;

namespace {

using Factor = std::variant<Axis, OpFoldResult>;
using Factors = SmallVector<Factor, 2>;

/// A size as the product of `known` and of factors that lead no further back.
struct Extent {
  Size known = 1;
  Factors unknown;

  std::optional<Size> getSize() const {
    return unknown.empty() ? std::optional(known) : std::nullopt;
  }
  bool operator==(const Extent &) const = default;
};

/// What an ExtentMemo holds.
struct Memo {
  const Extent *find(const Factor &factor) const {
    const auto *axis = std::get_if<Axis>(&factor);
    auto entry = axis ? extents.find(axis->tensor) : extents.end();
    if (entry == extents.end() || !entry->second.contains(axis->index))
      return nullptr;
    return &entry->second.at(axis->index);
  }

  void add(const Factor &factor, const Extent &extent) {
    if (const auto *axis = std::get_if<Axis>(&factor))
      extents[axis->tensor].try_emplace(axis->index, extent);
    namesValues |= !extent.unknown.empty();
  }

  DenseMap<Value, std::map<int64_t, Extent>> extents;
  bool namesValues = false; ///< Whether an extent does, as an unknown factor.
};

} // namespace

static thread_local std::optional<Memo> memo;

ExtentMemo::ExtentMemo() { memo.emplace(); }
ExtentMemo::~ExtentMemo() { memo.reset(); }

void ExtentMemo::notifyOperationErased(Operation *op) {
  if (!memo)
    return;
  if (memo->namesValues)
    memo.emplace();
  for (Value result : op->getResults())
    memo->extents.erase(result);
}

int64_t Axis::getDeclaredSize() const {
  return cast<RankedTensorType>(tensor.getType()).getDimSize(index);
}

std::optional<Axis> tenon::findAxis(tensor::DimOp op) {
  auto type = dyn_cast<RankedTensorType>(op.getSource().getType());
  std::optional<int64_t> index = op.getConstantIndex();
  if (!type || !index || *index < 0 || *index >= type.getRank())
    return std::nullopt;
  return Axis{op.getSource(), *index};
}

SmallVector<Axis> tenon::findAxes(ContractionOpInterface op, char letter) {
  SmallVector<Axis> found;
  auto search = [&](Value tensor, StringRef letters) {
    if (size_t index = letters.find(letter); index != StringRef::npos)
      found.push_back({tensor, static_cast<int64_t>(index)});
  };
  search(op.getLhs(), op.getAxes().lhs);
  search(op.getRhs(), op.getAxes().rhs);
  search(op->getResult(0), op.getAxes().result);
  return found;
}

SmallVector<int64_t> tenon::getReducedAxes(Operation *reduction) {
  using Axes = SmallVector<int64_t>;
  return TypeSwitch<Operation *, Axes>(reduction)
      .Case([](ContractionOpInterface op) {
        return Axes{static_cast<int64_t>(op.getAxes().lhs.find('k'))};
      })
      .Case([](ArgReduceOp op) { return Axes{op.getAxis()}; })
      .Case([](SoftmaxMatmulOp op) { return Axes{op.getType().getRank() - 1}; })
      .Case<ReduceOp, AnyOp, AllOp>([](auto op) { return Axes(op.getAxes()); });
}

LayoutAttr tenon::findLayout(Value tensor) {
  auto argument = dyn_cast<BlockArgument>(tensor);
  if (!argument || !argument.getOwner()->isEntryBlock())
    return {};
  auto function = dyn_cast<func::FuncOp>(argument.getOwner()->getParentOp());
  if (!function)
    return {};
  auto layout = function.getArgAttrOfType<LayoutAttr>(argument.getArgNumber(),
                                                      LayoutAttr::key);
  auto type = dyn_cast<RankedTensorType>(tensor.getType());
  bool fits =
      layout && type && layout.getSizes().size() == type.getShape().size();
  return fits ? layout : LayoutAttr();
}

/// The axis of the source that is axis `index` once `dropped` are gone.
static int64_t findKeptAxis(ArrayRef<int64_t> dropped, int64_t index) {
  for (int64_t axis : dropped)
    if (axis <= index)
      ++index;
  return index;
}

static Factor stepBack(ContractionOpInterface op, int64_t index) {
  return findAxes(op, op.getAxes().result[index]).front();
}

static Factor stepBack(BroadcastOp op, int64_t index) {
  ArrayRef<int64_t> axes = op.getAxes();
  if (const int64_t *kept = llvm::find(axes, index); kept != axes.end())
    return Axis{op.getInput(), kept - axes.begin()};
  SmallVector<int64_t> earlier =
      dropAxes(op.getType().getShape().take_front(index), axes);
  Value size = op.getSizes()[llvm::count_if(earlier, ShapedType::isDynamic)];
  return OpFoldResult(size);
}

static Factor stepBack(tensor::ExtractSliceOp op, int64_t index) {
  // Only static sizes are dropped, so the dynamic ones keep their order.
  return OpFoldResult(op.getSizes()[op.getType().getDynamicDimIndex(index)]);
}

static Factor stepBack(GatherOp op, int64_t index) {
  auto listAxes = [](Value tensor) {
    return llvm::map_to_vector(
        llvm::seq(cast<ShapedType>(tensor.getType()).getRank()),
        [&](int64_t axis) { return Axis{tensor, axis}; });
  };
  return getSlicesShape<Axis>(listAxes(op.getInput()), op.getAxes(),
                              listAxes(op.getIndices().front()))[index];
}

static Factor stepBack(IotaOp op, int64_t index) {
  return OpFoldResult(op.getSizes()[op.getType().getDynamicDimIndex(index)]);
}

/// The factors of a dynamic axis in terms of its producer's operands; none if
/// that is not an op of the dialect.
static Factors stepBack(Axis axis) {
  Operation *producer = axis.tensor.getDefiningOp();
  if (!producer)
    return {};
  int64_t index = axis.index;
  if (isElementwise(producer) || isa<tensor::CastOp, UnpackOp>(producer)) {
    Value source = producer->getOperands().back();
    if (!isa<RankedTensorType>(source.getType()))
      return {};
    return {Axis{source, index}};
  }
  return TypeSwitch<Operation *, Factors>(producer)
      .Case<ContractionOpInterface, BroadcastOp, GatherOp, IotaOp,
            tensor::ExtractSliceOp>(
          [&](auto op) -> Factors { return {stepBack(op, index)}; })
      .Case<ScatterOp, PutOp, tensor::InsertSliceOp>(
          [&](auto op) -> Factors { return {Axis{op.getDest(), index}}; })
      .Case<ReduceOp, ArgReduceOp, AnyOp, AllOp>([&](auto op) -> Factors {
        return {Axis{op.getInput(), findKeptAxis(getReducedAxes(op), index)}};
      })
      .Case<TopKOp, ArgTopKOp>(
          [&](auto op) -> Factors { return {Axis{op.getInput(), index}}; })
      .Case([&](GroupedMatmulOp op) -> Factors {
        if (op.sumsEachGroup())
          return {std::array{Axis{op.getEnds(), 0}, Axis{op.getLhs(), 0},
                             Axis{op.getRhs(), 1}}[index]};
        return {index == 0 ? Axis{op.getLhs(), 0} : Axis{op.getRhs(), 2}};
      })
      .Case([&](SoftmaxMatmulOp op) -> Factors {
        bool isLast = index == op.getType().getRank() - 1;
        return {Axis{isLast ? op.getValues() : op.getScores(), index}};
      })
      .Case([&](TransposeOp op) -> Factors {
        return {Axis{op.getInput(), op.getPermutation()[index]}};
      })
      .Case([&](tensor::CollapseShapeOp op) {
        SmallVector<ReassociationIndices> groups = op.getReassociationIndices();
        return llvm::map_to_vector<2>(groups[index], [&](int64_t part) {
          return Factor(Axis{op.getSrc(), part});
        });
      })
      .Case([&](tensor::ExpandShapeOp op) -> Factors {
        return {op.getMixedOutputShape()[index]};
      })
      .Case<tensor::SplatOp, tensor::EmptyOp>([&](auto op) -> Factors {
        unsigned position = op.getType().getDynamicDimIndex(index);
        return {OpFoldResult(op.getDynamicSizes()[position])};
      })
      .Default(Factors());
}

static Factors stepBack(OpFoldResult size) {
  auto dim = cast<Value>(size).getDefiningOp<tensor::DimOp>();
  std::optional<Axis> axis = dim ? findAxis(dim) : std::nullopt;
  return axis ? Factors{*axis} : Factors();
}

/// The value of a factor that needs no step back.
static std::optional<Size> lookUp(Axis axis, const KnownShapes &known) {
  if (ShapedType::isStatic(axis.getDeclaredSize()))
    return axis.getDeclaredSize();
  if (auto shape = known.find(axis.tensor); shape != known.end())
    return shape->second[axis.index];
  if (LayoutAttr layout = findLayout(axis.tensor))
    return layout.getSizes()[axis.index];
  return std::nullopt;
}

static std::optional<Size> lookUp(OpFoldResult size, const KnownShapes &) {
  if (std::optional<int64_t> constant = getConstantIntValue(size))
    return *constant;
  if (auto op = cast<Value>(size).getDefiningOp<SizeOp>())
    return op.getValue().getValue();
  return std::nullopt;
}

static Extent trace(Factor start, const KnownShapes &known = KnownShapes()) {
  Extent extent;
  Factors pending = {start};
  auto resolve = [&](auto factor) {
    if (std::optional<Size> size = lookUp(factor, known)) {
      extent.known = extent.known * *size;
    } else if (const Extent *traced = memo ? memo->find(factor) : nullptr) {
      extent.known = extent.known * traced->known;
      extent.unknown.append(traced->unknown);
    } else if (Factors earlier = stepBack(factor); !earlier.empty()) {
      llvm::append_range(pending, llvm::reverse(earlier));
    } else {
      extent.unknown.push_back(factor);
    }
  };
  while (!pending.empty())
    std::visit(resolve, pending.pop_back_val());
  if (memo)
    memo->add(start, extent);
  return extent;
}

std::optional<Size> tenon::findSize(Axis axis, const KnownShapes &known) {
  return trace(axis, known).getSize();
}

std::optional<Size> tenon::findIndex(OpFoldResult index,
                                     const KnownShapes &known) {
  return trace(index, known).getSize();
}

bool tenon::haveSameSize(Axis lhs, Axis rhs) {
  return trace(lhs) == trace(rhs);
}

bool tenon::isDerived(Axis axis) {
  return lookUp(axis, KnownShapes()) || !stepBack(axis).empty();
}

Value tenon::createSize(OpBuilder &builder, Location loc, const Size &size) {
  if (size.isConstant())
    return arith::ConstantIndexOp::create(builder, loc, size.getFactor());
  return SizeOp::create(builder, loc, builder.getIndexType(),
                        builder.getAttr<SizeAttr>(size));
}

static Value materialize(OpBuilder &builder, Location loc,
                         const Factor &factor) {
  if (const auto *axis = std::get_if<Axis>(&factor))
    return tensor::DimOp::create(builder, loc, axis->tensor, axis->index);
  return cast<Value>(std::get<OpFoldResult>(factor));
}

Value tenon::createSize(OpBuilder &builder, Location loc, Axis axis) {
  Extent extent = trace(axis);
  Value size;
  if (extent.known != 1 || extent.unknown.empty())
    size = createSize(builder, loc, extent.known);
  for (const Factor &factor : extent.unknown) {
    Value next = materialize(builder, loc, factor);
    size = size ? arith::MulIOp::create(builder, loc, size, next) : next;
  }
  return size;
}
