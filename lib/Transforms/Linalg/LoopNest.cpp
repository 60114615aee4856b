//===- LoopNest.cpp - A linalg op, as whole tensors -----------------------===//

#include "LoopNest.h"

#include "../Rewriting.h"
#include "Refusals.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;
using namespace tenon;

bool tenon::isScalarArithmetic(Operation *op) {
  auto isScalar = [](Type type) { return type.isIntOrIndexOrFloat(); };
  return isa_and_present<arith::ArithDialect, math::MathDialect>(
             op->getDialect()) &&
         llvm::all_of(op->getOperandTypes(), isScalar) &&
         llvm::all_of(op->getResultTypes(), isScalar);
}

/// The axis of an operand that says most about the size of `loop`.
static Axis findAxis(const StructuredOp &source, unsigned loop) {
  Axis found;
  for (const auto &operand :
       llvm::concat<const StructuredOp::Operand>(source.inputs, source.outputs))
    for (auto [index, expr] : llvm::enumerate(operand.map.getResults())) {
      if (expr != getAffineDimExpr(loop, expr.getContext()))
        continue;
      Axis axis = {operand.value, static_cast<int64_t>(index)};
      if (ShapedType::isStatic(axis.getDeclaredSize()))
        return axis;
      if (!found.tensor)
        found = axis;
    }
  return found;
}

LoopNest::LoopNest(StructuredOp described, ImportState &state)
    : ImplicitLocOpBuilder(described.op->getLoc(), described.op),
      source(std::move(described)), sizes(state.sizes), boxes(state.boxes) {
  for (unsigned loop : llvm::seq(source.numLoops)) {
    Formula size = sizes.of(::findAxis(source, loop));
    // An index is a constant only where it is sure to be taken.
    int64_t most = sizes.getRange(size).getSignedMax().getSExtValue();
    int64_t last =
        sizes.getConstant(size) == 1 ? 0 : std::max<int64_t>(most, 2) - 1;
    nest.push_back({size, sizes.addVariable(0, last)});
  }
  for (auto [index, loop] : source.indices)
    sizes.define(index, nest[loop].counter);
}

//===----------------------------------------------------------------------===//
// Loops
//===----------------------------------------------------------------------===//

unsigned LoopNest::addLoop(Formula size) {
  nest.push_back({size});
  return nest.size() - 1;
}

Loops LoopNest::getLoops(AffineMap map) {
  Loops loops;
  for (AffineExpr expr : map.getResults()) {
    auto dim = dyn_cast<AffineDimExpr>(expr);
    loops.push_back(dim ? dim.getPosition() : addUnitLoop());
  }
  return loops;
}

Loops LoopNest::getMissingLoops(AffineMap map) const {
  Loops loops;
  for (unsigned loop = 0; loop < source.numLoops; ++loop)
    if (!map.isFunctionOfDim(loop))
      loops.push_back(loop);
  return loops;
}

SmallVector<int64_t> LoopNest::getShape(ArrayRef<unsigned> loops) const {
  return llvm::map_to_vector(loops, [&](unsigned loop) {
    int64_t size = sizes.getConstant(getSize(loop)).value_or(-1);
    return size < 0 ? ShapedType::kDynamic : size;
  });
}

RankedTensorType LoopNest::getTensorOf(ArrayRef<unsigned> loops,
                                       Type element) const {
  return RankedTensorType::get(getShape(loops), element);
}

SmallVector<Value> LoopNest::getDynamicSizes(ArrayRef<unsigned> loops) {
  SmallVector<Value> dynamic;
  for (auto [loop, size] : llvm::zip_equal(loops, getShape(loops)))
    if (ShapedType::isDynamic(size))
      dynamic.push_back(sizes.materialize(getSize(loop)));
  return dynamic;
}

//===----------------------------------------------------------------------===//
// Axes
//===----------------------------------------------------------------------===//

Lifted LoopNest::dropUnitLoop(Lifted lifted, unsigned loop) {
  auto *position = llvm::find(lifted.loops, loop);
  lifted.value = dropUnitAxis(*this, getLoc(), lifted.value,
                              position - lifted.loops.begin());
  lifted.loops.erase(position);
  return lifted;
}

Value LoopNest::arrange(Lifted lifted, ArrayRef<unsigned> loops) {
  if (lifted.value.getType().isIndex())
    lifted.value =
        arith::IndexCastOp::create(*this, getI64Type(), lifted.value);
  Type element = getElementTypeOrSelf(lifted.value);
  if (!isa<TensorType>(lifted.value.getType()))
    return tensor::SplatOp::create(*this, lifted.value,
                                   getTensorOf(loops, element),
                                   getDynamicSizes(loops));

  for (unsigned loop : Loops(lifted.loops))
    if (!llvm::is_contained(loops, loop))
      lifted = dropUnitLoop(lifted, loop);

  Loops kept, added;
  SmallVector<int64_t> permutation, axes;
  for (auto [axis, loop] : llvm::enumerate(loops)) {
    auto *position = llvm::find(lifted.loops, loop);
    if (position == lifted.loops.end()) {
      added.push_back(loop);
      continue;
    }
    kept.push_back(loop);
    permutation.push_back(position - lifted.loops.begin());
    axes.push_back(static_cast<int64_t>(axis));
  }
  Value tensor = lifted.value;
  if (!isIdentityPermutation(permutation))
    tensor = TransposeOp::create(*this, getTensorOf(kept, element), tensor,
                                 permutation);
  if (!added.empty())
    tensor = BroadcastOp::create(*this, getTensorOf(loops, element), tensor,
                                 axes, getDynamicSizes(added));
  return tensor;
}

Value LoopNest::fill(TypedAttr element, ArrayRef<unsigned> loops) {
  return arrange({arith::ConstantOp::create(*this, element)}, loops);
}

Lifted LoopNest::count(unsigned loop) {
  return {IotaOp::create(*this, getTensorOf(loop, getI64Type()), 0,
                         getDynamicSizes(loop)),
          {loop}};
}

//===----------------------------------------------------------------------===//
// The body
//===----------------------------------------------------------------------===//

LogicalResult LoopNest::liftLeaf(Value scalar) {
  auto gives = [&](const StructuredOp::Operand &operand) {
    return operand.element == scalar;
  };
  const auto *input = llvm::find_if(source.inputs, gives);
  const auto *output = llvm::find_if(source.outputs, gives);
  if (source.indices.contains(scalar))
    known[scalar] = count(source.indices.at(scalar));
  else if (input != source.inputs.end())
    known[scalar] = read(*input);
  else if (output == source.outputs.end())
    known[scalar] = {boxes.lookup_or(scalar, scalar)};
  else if (getMissingLoops(output->map).empty())
    known[scalar] = read(*output);
  else
    return refuse(source.op)
           << "it uses a partial result other than to accumulate";
  return success();
}

/// Tensors cannot hold an index, so they hold an i64.
void LoopNest::liftElementwise(Operation *op) {
  Loops loops;
  bool isUniform = true;
  for (Value operand : op->getOperands()) {
    llvm::append_range(loops, known[operand].loops);
    isUniform &= !isa<TensorType>(known[operand].value.getType());
  }
  llvm::sort(loops);
  loops.erase(llvm::unique(loops), loops.end());

  SmallVector<Value> operands;
  for (Value operand : op->getOperands())
    operands.push_back(isUniform ? known[operand].value
                                 : arrange(known[operand], loops));
  auto liftType = [&](Type type) -> Type {
    return isUniform ? type
                     : getTensorOf(loops, type.isIndex() ? getI64Type() : type);
  };

  if (!isUniform && isa<arith::IndexCastOp, arith::IndexCastUIOp>(op)) {
    Value value = operands[0];
    Type type = liftType(op->getResultTypes()[0]);
    Type element = getElementTypeOrSelf(type);
    if (getTensorType(value).getElementTypeBitWidth() >=
        element.getIntOrFloatBitWidth())
      value = convertElements(*this, getLoc(), value, element);
    else if (isa<arith::IndexCastOp>(op))
      value = arith::ExtSIOp::create(*this, type, value);
    else
      value = arith::ExtUIOp::create(*this, type, value);
    known[op->getResult(0)] = {value, loops};
    return;
  }

  Operation *copy = clone(*op);
  copy->setOperands(operands);
  for (auto [from, to] :
       llvm::zip_equal(op->getResults(), copy->getResults())) {
    to.setType(liftType(to.getType()));
    known[from] = {to, loops};
  }
}

LogicalResult LoopNest::liftOp(Operation *op) {
  Value result = op->getResult(0);
  auto extract = dyn_cast<tensor::ExtractOp>(op);
  Lifted lifted;
  if (!extract) {
    liftElementwise(op);
    return success();
  }
  if (isSupportedTensorType(extract.getTensor().getType())) {
    lifted = readAt(extract);
  } else if (result.getType().isIndex() &&
             sizes.isKnownAtLaunch(sizes.of(result))) {
    lifted = {sizes.materialize(sizes.of(result))}; // It reads a shape.
  } else {
    return refuse(source.op) << "it reads a " << extract.getTensor().getType();
  }
  known[result] = lifted;
  return success();
}

FailureOr<Lifted> LoopNest::lift(Value scalar) {
  llvm::SetVector<Value> needed;
  needed.insert(scalar);
  SmallVector<Operation *> ops;
  for (size_t next = 0; next < needed.size(); ++next) {
    Value value = needed[next];
    if (known.contains(value))
      continue;
    if (Operation *op = match(value); op && !source.indices.contains(value)) {
      ops.push_back(op);
      needed.insert_range(
          op->getOperands().drop_front(isa<tensor::ExtractOp>(op) ? 1 : 0));
    } else if (failed(liftLeaf(value))) {
      return failure();
    }
  }

  llvm::sort(ops, [](Operation *lhs, Operation *rhs) {
    return lhs->isBeforeInBlock(rhs);
  });
  for (Operation *op : ops)
    if (!known.contains(op->getResult(0)) && failed(liftOp(op)))
      return failure();
  return known.at(scalar);
}

FailureOr<Lifted> LoopNest::liftWith(Value scalar,
                                     DenseMap<Value, Lifted> given) {
  llvm::SaveAndRestore scope(known, std::move(given));
  return lift(scalar);
}
