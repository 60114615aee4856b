//===- Shaping.cpp - Views, splat and dim ---------------------------------===//

#include "Semantics.h"
#include "tenon/Dialect/Ops.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/CheckedArithmetic.h"

using namespace mlir;

namespace tenon::reference {

Shape Indices::fill(ArrayRef<int64_t> declared) {
  Shape values;
  for (int64_t value : declared)
    values.push_back(ShapedType::isDynamic(value) ? next() : value);
  return values;
}

LogicalResult checkSizes(const Call &call, ArrayRef<int64_t> sizes) {
  if (llvm::any_of(sizes, [](int64_t size) { return size < 0; }))
    return call.refuse() << "has a negative size in [" << sizes << "]";
  return success();
}

/// A splat is the broadcast of a scalar.
static FailureOr<Tensor> broadcast(const Call &call, RankedTensorType type,
                                   ArrayRef<int64_t> axes) {
  const Tensor &source = call.operands.front();
  Shape declared(type.getShape());
  for (auto [axis, size] : llvm::zip_equal(axes, source.getSizes()))
    declared[axis] = size;
  Shape sizes = Indices(call).fill(declared);
  if (failed(checkSizes(call, sizes)))
    return failure();
  return source.place(axes, sizes);
}

static FailureOr<Tensor> reshape(const Call &call, ArrayRef<int64_t> sizes) {
  const Tensor &source = call.operands.front();
  if (failed(checkSizes(call, sizes)))
    return failure();
  if (countElements(sizes) != countElements(source.getSizes()))
    return call.refuse() << "cannot reshape [" << source.getSizes() << "] to ["
                         << sizes << "]";
  return source.reshape(sizes);
}

static FailureOr<Tensor> collapse(const Call &call,
                                  tensor::CollapseShapeOp op) {
  ArrayRef<int64_t> from = call.operands.front().getSizes();
  Shape sizes;
  for (const ReassociationIndices &group : op.getReassociationIndices())
    sizes.push_back(countElements(from.slice(group.front(), group.size())));
  return reshape(call, sizes);
}

FailureOr<Tensor> getWindow(const Call &call, Tensor whole, size_t skipped) {
  auto op = cast<OffsetSizeAndStrideOpInterface>(call.op);
  Indices indices(call, skipped);
  Shape offsets = indices.fill(op.getStaticOffsets());
  Shape sizes = indices.fill(op.getStaticSizes());
  Shape steps = indices.fill(op.getStaticStrides());
  if (failed(checkSizes(call, sizes)))
    return failure();

  for (auto [axis, first, size, step] :
       llvm::enumerate(offsets, sizes, steps)) {
    int64_t limit = whole.getSizes()[axis];
    int64_t last = llvm::checkedMulAdd(size - 1, step, first).value_or(-1);
    if (size > 0 &&
        (std::min(first, last) < 0 || std::max(first, last) >= limit))
      return call.refuse() << "runs past the " << limit << " elements of axis "
                           << axis;
    whole = whole.slice(axis, first, size, step);
  }
  return whole;
}

static FailureOr<Tensor> slice(const Call &call, tensor::ExtractSliceOp op) {
  FailureOr<Tensor> view = getWindow(call, call.operands.front(), 1);
  llvm::SmallBitVector dropped = op.getDroppedDims();
  if (failed(view) || dropped.none())
    return view;
  return view->reshape(dropAxes(
      view->getSizes(), llvm::to_vector_of<int64_t>(dropped.set_bits())));
}

static Tensor unpack(const Call &call, UnpackOp op) {
  const Tensor &words = call.operands.front();
  Shape sizes(words.getSizes());
  sizes.push_back(op.getNumFields());
  Reader reader(words);
  Element word;
  int64_t position = 0;
  return {call.resultType, sizes, [&] {
            int64_t number = position++ % op.getNumFields();
            if (number == 0)
              word = reader.next();
            Element field = fromBits(
                call.resultType,
                toBits(words.getType(), word)
                    .extractBitsAsZExtValue(op.getFieldBits(),
                                            number * op.getFieldBits()));
            field.error = word.error;
            return field;
          }};
}

static FailureOr<Tensor> measure(const Call &call) {
  ArrayRef<int64_t> sizes = call.operands.front().getSizes();
  int64_t axis = Indices(call).next();
  if (axis < 0 || axis >= std::ssize(sizes))
    return call.refuse() << "has no axis " << axis;
  return Tensor(ElementType::Index, {},
                [&] { return Element{.integer = sizes[axis]}; });
}

FailureOr<Tensor> evaluateShaping(const Call &call) {
  const Tensor &source = call.operands.front();
  return TypeSwitch<Operation *, FailureOr<Tensor>>(call.op)
      .Case(
          [&](TransposeOp op) { return source.transpose(op.getPermutation()); })
      .Case([&](BroadcastOp op) {
        return broadcast(call, op.getType(), op.getAxes());
      })
      .Case(
          [&](tensor::SplatOp op) { return broadcast(call, op.getType(), {}); })
      .Case([&](tensor::CollapseShapeOp op) { return collapse(call, op); })
      .Case([&](tensor::ExpandShapeOp op) {
        return reshape(call, Indices(call).fill(op.getStaticOutputShape()));
      })
      .Case([&](tensor::ExtractSliceOp op) { return slice(call, op); })
      .Case([&](UnpackOp op) { return unpack(call, op); })
      .Case([&](tensor::CastOp) { return source; })
      .Case([&](tensor::DimOp) { return measure(call); })
      .DefaultUnreachable("the caller passes no other op");
}

} // namespace tenon::reference
