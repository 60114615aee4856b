//===- SignedReads.cpp - Which inputs must not be unsigned ----------------===//
//
// Integer types have no sign, but arrays do. What views, bitwise ops and
// wrapping arithmetic make of an unsigned array is as unsigned as the array, up
// to a change of type or a value whose top bit is known to be clear:
//
//   sitofp(x + 1)     reads 200 + 1 as -55
//   sitofp(x & 15)    is the same under either reading
//
//===----------------------------------------------------------------------===//

#include "tenon/Transforms/SignedReads.h"

#include "tenon/Dialect/Ops.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace tenon;

/// 0 for a float.
static unsigned getWidth(Value value) {
  Type type = getElementTypeOrSelf(value);
  return type.isIntOrIndex() ? ConstantIntRanges::getStorageBitwidth(type) : 0;
}

namespace {
/// What the elements of each integer value can be, whatever the inputs are.
class Ranges {
public:
  explicit Ranges(Block &block) {
    for (Operation &op : block.without_terminator())
      if (op.getNumResults() == 1 && getWidth(op.getResult(0)) != 0)
        infer(&op);
  }

  bool mayHaveTopBit(Value value) const {
    return of(value).umax().isNegative();
  }

  bool isTopBit(Value value) const {
    std::optional<APInt> constant = of(value).getConstantValue();
    return constant && constant->isSignMask();
  }

private:
  void infer(Operation *op) {
    auto set = [&](Value value, const ConstantIntRanges &range) {
      known.try_emplace(value, range);
    };
    if (isView(op) || isa<tensor::SplatOp>(op))
      return set(op->getResult(0), of(op->getOperand(0)));
    // Upstream takes a constant to have an element.
    auto tensor = dyn_cast<TensorType>(op->getResult(0).getType());
    if (tensor && llvm::is_contained(tensor.getShape(), 0))
      return;
    auto inference = dyn_cast<InferIntRangeInterface>(op);
    if (inference && isa<arith::ArithDialect>(op->getDialect()))
      inference.inferResultRanges(
          llvm::map_to_vector(op->getOperands(),
                              [&](Value x) { return of(x); }),
          set);
  }

  ConstantIntRanges of(Value value) const {
    return known.lookup_or(value, ConstantIntRanges::maxRange(getWidth(value)));
  }

  DenseMap<Value, ConstantIntRanges> known;
};
} // namespace

static bool readsAsSigned(OpOperand &use) {
  using namespace arith;
  Operation *op = use.getOwner();
  auto widens = [&](auto) {
    return getWidth(op->getResult(0)) > getWidth(use.get());
  };
  return TypeSwitch<Operation *, bool>(op)
      .Case<SIToFPOp, DivSIOp, CeilDivSIOp, FloorDivSIOp, RemSIOp, MaxSIOp,
            MinSIOp, math::AbsIOp, math::FPowIOp, ArgReduceOp, TopKOp,
            ArgTopKOp, DeviceCallOp>([](auto) { return true; })
      .Case<ExtSIOp, IndexCastOp, ContractionOpInterface>(widens)
      .Case([&](GroupedMatmulOp product) {
        return &use != &product.getEndsMutable() && widens(product);
      })
      .Case([&](ReduceOp reduce) {
        return widens(reduce) || reduce.getKind() == ReductionKind::Max ||
               reduce.getKind() == ReductionKind::Min;
      })
      .Case([](CmpIOp compare) {
        using enum CmpIPredicate;
        return llvm::is_contained({slt, sle, sgt, sge}, compare.getPredicate());
      })
      .Case([&](ShRSIOp) { return use.getOperandNumber() == 0; })
      .Case([&](math::IPowIOp) { return use.getOperandNumber() == 1; })
      .Default(false);
}

/// Whether the op's result is unsigned if this operand is.
static bool passesOn(OpOperand &use, const Ranges &ranges) {
  using namespace arith;
  Operation *op = use.getOwner();
  if (op->getNumResults() != 1 ||
      getElementTypeOrSelf(op->getResult(0)) != getElementTypeOrSelf(use.get()))
    return false;
  if (isa<ShLIOp, ShRUIOp, ShRSIOp>(op) && use.getOperandNumber() == 1)
    return false;
  // An index that is in range is the same under either reading.
  if (isa<GatherOp, ScatterOp, GroupedMatmulOp>(op))
    return use.getOperandNumber() < (isa<GatherOp>(op) ? 1 : 2);

  // These ask for a signed value: x ^ 128 or x - 128, and a field that is
  // shifted to the top and back.
  if (isa<XOrIOp, AddIOp, SubIOp>(op))
    return llvm::none_of(op->getOperands(),
                         [&](Value x) { return ranges.isTopBit(x); });
  if (isa<ShLIOp>(op))
    return !llvm::all_of(op->getUsers(), llvm::IsaPred<ShRSIOp>);
  return !isa<BitcastOp, UnpackOp>(op);
}

SmallVector<Operation *> tenon::findSignedReads(func::FuncOp function) {
  Ranges ranges(function.front());
  DenseMap<Value, Operation *> readers;
  for (Operation &op : llvm::reverse(function.front()))
    for (OpOperand &use : op.getOpOperands()) {
      if (getWidth(use.get()) <= 1 || !ranges.mayHaveTopBit(use.get()))
        continue;
      if (readsAsSigned(use))
        readers[use.get()] = &op;
      else if (passesOn(use, ranges))
        if (Operation *reader = readers.lookup(op.getResult(0)))
          readers[use.get()] = reader;
    }
  return llvm::map_to_vector(function.getArguments(), [&](Value input) {
    return readers.lookup(input);
  });
}
