//===- FormKernels.cpp - Moves a function's ops into kernels --------------===//

#include "Fusion/Kernels.h"
#include "Fusion/Partition.h"
#include "Fusion/Puts.h"

#include "tenon/Codegen/Passes.h"
#include "tenon/Transforms/SizeAnalysis.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/IRMapping.h"
#include "llvm/ADT/SetVector.h"

namespace tenon {
#define GEN_PASS_DEF_FORMKERNELSPASS
#include "tenon/Codegen/Passes.h.inc"
} // namespace tenon

using namespace mlir;
using namespace tenon;

static void eraseDeadOps(Block &block) {
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(block)))
    if (isOpTriviallyDead(&op))
      op.erase();
}

/// Nothing should be computed for the sake of its size, or to yield no element.
static void detachSizesAndEmptyTensors(Block &block, const Shapes &shapes) {
  SmallVector<std::pair<Value, Value>> replacements;
  for (Operation &op : block.without_terminator()) {
    OpBuilder builder(&op);
    Value result = op.getResult(0);
    if (isa<tensor::DimOp>(op)) {
      if (std::optional<Size> size = shapes.evaluate(result))
        replacements.emplace_back(result,
                                  createSize(builder, op.getLoc(), *size));
    } else if (shapes.countElements(result) == 0) {
      auto type = cast<RankedTensorType>(result.getType());
      SmallVector<Value> dynamic;
      for (auto [axis, size] : llvm::enumerate(shapes.of(result)))
        if (type.isDynamicDim(axis))
          dynamic.push_back(createSize(builder, op.getLoc(), size));
      replacements.emplace_back(
          result, tensor::EmptyOp::create(builder, op.getLoc(), type, dynamic));
    }
  }
  for (auto [from, to] : replacements)
    from.replaceAllUsesWith(to);
  eraseDeadOps(block);
}

namespace {

/// Builds kernels, one after another, in front of a function's return.
class KernelFormer {
public:
  KernelFormer(func::FuncOp func, ArrayRef<LayoutAttr> argumentLayouts,
               const Shapes &shapes)
      : func(func), ret(func.front().getTerminator()), builder(ret),
        shapes(shapes), written(ret->getNumOperands()) {
    for (auto [argument, layout] :
         llvm::zip(func.getArguments(), argumentLayouts))
      inMemory[argument] = {
          argument, layout ? layout : getDenseLayout(func.getContext(), {})};
  }

  /// Stores `values`: where the function returns them, or else to workspace.
  void storeAll(ArrayRef<Value> values) {
    if (auto put = values.front().getDefiningOp<PutOp>(); put && !fills(put))
      storeOperands(put);
    SmallVector<Destination> destinations;
    for (Value value : values) {
      std::optional<unsigned> &result = destinations.emplace_back(value).result;
      for (auto [index, returned] : llvm::enumerate(ret->getOperands()))
        if (returned == value && (!result || getReplacedArgument(func, index)))
          result = index;
    }
    createKernel(destinations);
  }

  /// Writes the results that no kernel has yet, one kernel for each shape.
  void writeRemainingResults() {
    auto isMissing = [&](unsigned index) {
      return !written[index] &&
             product(getResultLayout(index).getSizes()) != 0 &&
             ret->getOperand(index) != getReplacedArgument(func, index);
    };
    for (unsigned first : llvm::seq<unsigned>(written.size())) {
      if (!isMissing(first))
        continue;
      SmallVector<Destination> destinations;
      for (unsigned index : llvm::seq<unsigned>(first, written.size()))
        if (destinations.size() < maxKernelTensors && isMissing(index) &&
            getResultLayout(index).getSizes() ==
                getResultLayout(first).getSizes())
          destinations.push_back({ret->getOperand(index), index});
      createKernel(destinations);
    }
    for (auto [index, value] : llvm::enumerate(written))
      if (value)
        ret->setOperand(index, value);
  }

private:
  struct Destination {
    Value value;
    std::optional<unsigned> result; ///< Workspace if none.
  };

  struct Stored {
    Value value;
    LayoutAttr layout;
  };

  LayoutAttr getResultLayout(unsigned index) {
    return func.getResultAttrOfType<LayoutAttr>(index, LayoutAttr::key);
  }

  /// A put needs its destination in memory, and must not read what it writes.
  void storeOperands(PutOp put) {
    Value dest = put.getDest();
    if (!inMemory.contains(dest))
      storeAll(dest);
    for (Value operand : put->getOperands())
      if (operand != dest && llvm::is_contained(getSlice(operand).second, dest))
        storeAll(operand);
  }

  /// The ops that compute `roots` from values in memory, and those values.
  std::pair<SmallVector<Operation *>, SmallVector<Value>>
  getSlice(ArrayRef<Value> roots) {
    llvm::SetVector<Value> reached(roots.begin(), roots.end());
    SmallVector<Operation *> ops;
    SmallVector<Value> inputs;
    for (size_t next = 0; next < reached.size(); ++next) {
      Value value = reached[next];
      if (inMemory.contains(value)) {
        inputs.push_back(value);
      } else {
        ops.push_back(value.getDefiningOp());
        reached.insert_range(ops.back()->getOperands());
      }
    }
    llvm::sort(
        ops, [](Operation *a, Operation *b) { return a->isBeforeInBlock(b); });
    return {ops, inputs};
  }

  void createKernel(ArrayRef<Destination> destinations) {
    auto roots = llvm::map_to_vector(
        destinations, [](const Destination &d) { return d.value; });
    auto [ops, inputs] = getSlice(roots);

    SmallVector<Value> operands;
    SmallVector<Attribute> layouts;
    for (Value input : inputs) {
      operands.push_back(inMemory[input].value);
      layouts.push_back(inMemory[input].layout);
    }
    // Equal sizes may be spelt differently, and a kernel has one shape.
    Shape shape = shapes.of(roots.front());
    for (const Destination &destination : destinations) {
      LayoutAttr layout = destination.result
                              ? getResultLayout(*destination.result)
                              : getDenseLayout(func.getContext(), shape);
      layouts.push_back(LayoutAttr::get(func.getContext(), shape,
                                        layout.getStrides(),
                                        layout.getAlignment()));
    }

    Location loc = roots.front().getLoc();
    auto kernel = KernelOp::create(builder, loc, ValueRange(roots).getTypes(),
                                   operands, builder.getArrayAttr(layouts),
                                   /*schedule=*/nullptr);
    OpBuilder inside = OpBuilder::atBlockEnd(&kernel.getBody().emplaceBlock());
    IRMapping mapping;
    for (Value input : inputs)
      mapping.map(input, kernel.getBody().addArgument(input.getType(), loc));
    for (Operation *op : ops)
      inside.clone(*op, mapping);
    YieldOp::create(inside, loc, llvm::map_to_vector(roots, [&](Value root) {
                      return mapping.lookup(root);
                    }));

    for (auto [index, destination] : llvm::enumerate(destinations)) {
      Value result = kernel.getResult(index);
      inMemory.try_emplace(destination.value,
                           Stored{result, kernel.getResultLayout(index)});
      if (destination.result)
        written[*destination.result] = result;
    }
  }

  func::FuncOp func;
  Operation *ret;
  OpBuilder builder;
  const Shapes &shapes;
  DenseMap<Value, Stored> inMemory;
  SmallVector<Value> written; ///< For each result of the function.
};

struct FormKernelsPass : tenon::impl::FormKernelsPassBase<FormKernelsPass> {
  void runOnOperation() override {
    if (failed(formKernels(getOperation())))
      signalPassFailure();
  }
};

} // namespace

LogicalResult tenon::formKernels(func::FuncOp func) {
  SmallVector<LayoutAttr> layouts;
  bool isSpecialized = func.getBody().hasOneBlock();
  for (BlockArgument argument : func.getArguments()) {
    layouts.push_back(func.getArgAttrOfType<LayoutAttr>(argument.getArgNumber(),
                                                        LayoutAttr::key));
    isSpecialized &= layouts.back() || !isa<TensorType>(argument.getType());
  }
  for (unsigned index : llvm::seq(func.getNumResults()))
    isSpecialized &=
        func.getResultAttrOfType<LayoutAttr>(index, LayoutAttr::key) != nullptr;
  if (!isSpecialized)
    return func.emitOpError("has no layouts; run --tenon-specialize first");

  Block &block = func.front();
  if (!block.getOps<KernelOp>().empty())
    return success();
  FailureOr<Shapes> shapes = Shapes::infer(block, layouts);
  if (failed(shapes))
    return failure();
  detachSizesAndEmptyTensors(block, *shapes);
  shapes = Shapes::infer(block, layouts);
  if (succeeded(shapes) && createPuts(func, *shapes))
    shapes = Shapes::infer(block, layouts);
  if (failed(shapes))
    return failure();

  KernelFormer former(func, layouts, *shapes);
  for (ArrayRef<Value> values : partitionIntoKernels(block, *shapes))
    former.storeAll(values);
  former.writeRemainingResults();
  eraseDeadOps(block);
  return success();
}
