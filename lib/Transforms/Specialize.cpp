//===- Specialize.cpp - Writes a launch's class into a program ------------===//

#include "LaunchText.h"
#include "Supported.h"
#include "tenon/Transforms/Extents.h"
#include "tenon/Transforms/Passes.h"
#include "tenon/Transforms/SizeAnalysis.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/ADT/TypeSwitch.h"

namespace tenon {
#define GEN_PASS_DEF_SPECIALIZEPASS
#include "tenon/Transforms/Passes.h.inc"
} // namespace tenon

using namespace mlir;
using namespace tenon;

static SmallVector<int64_t> getStaticShape(ArrayRef<Size> sizes) {
  return llvm::map_to_vector(sizes, [](const Size &size) {
    return size.isConstant() ? size.getFactor() : ShapedType::kDynamic;
  });
}

static RankedTensorType refineType(Type type, ArrayRef<Size> sizes) {
  return cast<RankedTensorType>(type).clone(getStaticShape(sizes));
}

namespace {
/// Changes ops in place, so that each value still finds its sizes in `ids`.
class Specializer {
public:
  Specializer(func::FuncOp function, const SizeIds &ids,
              const Specialization &specialization)
      : function(function), ids(ids), specialization(specialization),
        builder(function.getLoc(), function.getBody()) {}

  void run();

private:
  SmallVector<Size> getSizes(Value value) const {
    return specialization.getSizes(ids.at(value));
  }
  SmallVector<Size> getIndices(ArrayRef<OpFoldResult> indices) const;
  Value materialize(const Size &index) {
    return createSize(builder, builder.getLoc(), index);
  }
  SmallVector<Value> materializeDynamic(ArrayRef<Size> sizes);
  DenseI64ArrayAttr assign(MutableOperandRange operands, ArrayRef<Size> values);

  void specializeOp(Operation *op);
  void specializeBroadcast(BroadcastOp op);
  bool isEmpty(Value tensor) const {
    return llvm::is_contained(getSizes(tensor), Size(0));
  }
  template <typename Op>
  void specializeWindow(Op op);
  void specializeSlice(tensor::ExtractSliceOp op);
  void specializeArgument(BlockArgument argument);
  void specializeResults();

  func::FuncOp function;
  const SizeIds &ids;
  const Specialization &specialization;
  ImplicitLocOpBuilder builder;
  /// Ops to replace once `ids` has served.
  SmallVector<std::pair<Operation *, Value>> replaced;
};
} // namespace

SmallVector<Size>
Specializer::getIndices(ArrayRef<OpFoldResult> indices) const {
  return llvm::map_to_vector(indices, [&](OpFoldResult index) -> Size {
    if (auto value = dyn_cast<Value>(index))
      return getSizes(value).front();
    return cast<IntegerAttr>(cast<Attribute>(index)).getInt();
  });
}

SmallVector<Value> Specializer::materializeDynamic(ArrayRef<Size> sizes) {
  SmallVector<Value> values;
  for (const Size &size : sizes)
    if (!size.isConstant())
      values.push_back(materialize(size));
  return values;
}

/// Makes `operands` the dynamic ones of `values`, and returns the static ones.
DenseI64ArrayAttr Specializer::assign(MutableOperandRange operands,
                                      ArrayRef<Size> values) {
  operands.assign(materializeDynamic(values));
  return builder.getDenseI64ArrayAttr(getStaticShape(values));
}

void Specializer::specializeBroadcast(BroadcastOp op) {
  SmallVector<Size> added = getSizes(op);
  for (int64_t axis : llvm::reverse(op.getAxes()))
    added.erase(added.begin() + axis);
  op.getSizesMutable().assign(materializeDynamic(added));
}

void Specializer::specializeSlice(tensor::ExtractSliceOp op) {
  // The verifier wants even an empty slice to start at an element.
  if (!isEmpty(op))
    return specializeWindow(op);
  Value zero = arith::ConstantOp::create(
      builder, builder.getZeroAttr(op.getType().getElementType()));
  replaced.emplace_back(
      op, tensor::SplatOp::create(builder, zero, op.getType(),
                                  materializeDynamic(getSizes(op))));
}

template <typename Op>
void Specializer::specializeWindow(Op op) {
  SmallVector<Size> offsets = getIndices(op.getMixedOffsets()),
                    sizes = getIndices(op.getMixedSizes()),
                    strides = getIndices(op.getMixedStrides());
  // A stride that is never taken may be anything, and overflow.
  for (auto [size, stride] : llvm::zip_equal(sizes, strides))
    if (size == 1)
      stride = 1;
  op.setStaticOffsetsAttr(assign(op.getOffsetsMutable(), offsets));
  op.setStaticSizesAttr(assign(op.getSizesMutable(), sizes));
  op.setStaticStridesAttr(assign(op.getStridesMutable(), strides));
}

void Specializer::specializeOp(Operation *op) {
  builder.setInsertionPoint(op);
  builder.setLoc(op->getLoc());
  Value result = op->getResult(0);
  if (isa<TensorType>(result.getType()))
    result.setType(refineType(result.getType(), getSizes(result)));

  TypeSwitch<Operation *>(op)
      .Case([&](BroadcastOp op) { specializeBroadcast(op); })
      .Case([&](tensor::ExtractSliceOp op) { specializeSlice(op); })
      .Case([&](tensor::InsertSliceOp op) {
        if (isEmpty(op.getSource()))
          replaced.emplace_back(op, op.getDest());
        else
          specializeWindow(op);
      })
      .Case([&](ScatterOp op) {
        if (isEmpty(op.getUpdates()))
          replaced.emplace_back(op, op.getDest());
      })
      .Case([&](IotaOp op) {
        op.getSizesMutable().assign(materializeDynamic(getSizes(op)));
      })
      .Case([&](tensor::ExpandShapeOp op) {
        op.setStaticOutputShapeAttr(
            assign(op.getOutputShapeMutable(), getSizes(op)));
      })
      .Case([&](tensor::SplatOp op) {
        op.getDynamicSizesMutable().assign(materializeDynamic(getSizes(op)));
      })
      .Default([&](Operation *op) {
        for (OpOperand &operand : op->getOpOperands())
          if (operand.get().getType().isIndex() && ids.contains(operand.get()))
            operand.set(materialize(getSizes(operand.get()).front()));
      });
}

/// An axis with stride 0 leaves the argument, and comes back as a broadcast:
///
///   %x: 4x5, strides [0, 1]  ->  broadcast(%x: 5, strides [1])
void Specializer::specializeArgument(BlockArgument argument) {
  SmallVector<Size> shape = getSizes(argument);
  const auto &layout = specialization.inputs[argument.getArgNumber()];

  SmallVector<Size> sizes, strides, repeats;
  SmallVector<int64_t> axes;
  for (auto [axis, size, stride] : llvm::enumerate(shape, layout.strides)) {
    if (stride == 0 && !isEmpty(argument)) {
      repeats.push_back(size);
      continue;
    }
    axes.push_back(static_cast<int64_t>(axis));
    sizes.push_back(size);
    strides.push_back(stride);
  }
  argument.setType(refineType(argument.getType(), sizes));
  function.setArgAttr(
      argument.getArgNumber(), LayoutAttr::key,
      builder.getAttr<LayoutAttr>(sizes, strides, layout.alignment));
  if (repeats.empty() || argument.use_empty())
    return;

  builder.setLoc(argument.getLoc());
  auto broadcast =
      BroadcastOp::create(builder, refineType(argument.getType(), shape),
                          argument, axes, materializeDynamic(repeats));
  argument.replaceAllUsesExcept(broadcast, broadcast);
}

void Specializer::specializeResults() {
  Operation *terminator = function.front().getTerminator();
  for (auto [index, result, layout] :
       llvm::enumerate(terminator->getOperands(), specialization.results))
    function.setResultAttr(index, LayoutAttr::key,
                           builder.getAttr<LayoutAttr>(getSizes(result),
                                                       layout.strides,
                                                       layout.alignment));
}

void Specializer::run() {
  Block &body = function.front();
  // A launch has no class unless it passes them.
  for (auto guard : llvm::make_early_inc_range(body.getOps<cf::AssertOp>()))
    guard.erase();
  for (Operation &op : body.without_terminator())
    specializeOp(&op);
  specializeResults();

  // Backwards, since one may replace another.
  for (auto [op, value] : llvm::reverse(replaced))
    op->replaceAllUsesWith(ValueRange(value));
  for (auto cast : body.getOps<tensor::CastOp>())
    cast.replaceAllUsesWith(cast.getSource());
  // Backwards, so that one sweep takes whole chains.
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(body)))
    if (isOpTriviallyDead(&op))
      op.erase();

  builder.setInsertionPointToStart(&body);
  for (BlockArgument argument : body.getArguments())
    if (isa<TensorType>(argument.getType()))
      specializeArgument(argument);
  function.setType(builder.getFunctionType(
      body.getArgumentTypes(), body.getTerminator()->getOperandTypes()));
}

namespace {
class SpecializePass : public tenon::impl::SpecializePassBase<SpecializePass> {
public:
  using Base::Base;
  explicit SpecializePass(const Specialization &given) : given(given) {}

  void runOnOperation() override {
    func::FuncOp function = getOperation();
    if (!entry.empty() && function.getName() != entry)
      return skip(function);
    if (failed(checkSupported(function)))
      return signalPassFailure();
    SizeIds ids;
    FailureOr<Signature> signature = analyzeSizes(function, &ids);
    if (failed(signature))
      return signalPassFailure();
    if (given)
      return Specializer(function, ids, *given).run();

    llvm::Expected<Classification> launch = classifyLaunchText(
        *signature, function.getFunctionType(), inputs, outputs);
    if (!launch) {
      emitError(function.getLoc(), toString(launch.takeError()));
      return signalPassFailure();
    }
    Specializer(function, ids, launch->specialization).run();
  }

private:
  /// The first function speaks for all if none is the entry.
  void skip(func::FuncOp function) {
    auto all = function->getBlock()->getOps<func::FuncOp>();
    auto isEntry = [&](func::FuncOp other) { return other.getName() == entry; };
    if (function != *all.begin() || llvm::any_of(all, isEntry))
      return markAllAnalysesPreserved();
    emitError(function->getParentOp()->getLoc())
        << "there is no function '" << entry << "' to specialize";
    signalPassFailure();
  }

  std::optional<Specialization> given;
};
} // namespace

std::unique_ptr<Pass>
tenon::createSpecializePass(const Specialization &specialization) {
  return std::make_unique<SpecializePass>(specialization);
}
