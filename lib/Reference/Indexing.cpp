//===- Indexing.cpp - Gather, scatter, iota and insert_slice --------------===//
//
// An op first lists the *places* that it reads or writes, each the position of
// an element in the row-major order of its tensor.
//
//===----------------------------------------------------------------------===//

#include "Semantics.h"
#include "tenon/Dialect/Ops.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace tenon::reference {

static std::vector<Element> listElements(const Tensor &tensor) {
  std::vector<Element> elements(countElements(tensor.getSizes()));
  Reader reader(tensor);
  std::ranges::generate(elements, [&] { return reader.next(); });
  return elements;
}

static Tensor number(ElementType type, ArrayRef<int64_t> sizes) {
  uint64_t next = 0;
  return {type, sizes, [&] { return wrapTo(type, next++); }};
}

/// The places of the slices along `axes` of `whole`, at the op's last operands.
/// A place is undetermined if one of its indices is.
static FailureOr<Tensor> locate(const Call &call, ArrayRef<int64_t> whole,
                                ArrayRef<int64_t> axes) {
  ArrayRef<Tensor> indices = ArrayRef(call.operands).take_back(axes.size());
  ArrayRef<int64_t> shape = indices.front().getSizes();
  std::vector<Element> starts(countElements(shape));
  Tensor first = number(ElementType::I64, whole);
  for (auto [axis, tensor] : llvm::zip_equal(axes, indices)) {
    if (tensor.getSizes() != shape)
      return call.refuse() << "has indices of sizes [" << shape << "] and ["
                           << tensor.getSizes() << "]";
    first = first.slice(axis, 0, 1, 1);
    for (auto [start, index] : llvm::zip_equal(starts, listElements(tensor))) {
      if (index.error != 0)
        start.error = unbounded;
      else if (index.integer < 0 || index.integer >= whole[axis])
        return call.refuse() << "has the index " << index.integer
                             << " for an axis of size " << whole[axis];
      else
        start.integer +=
            index.integer * countElements(whole.drop_front(axis + 1));
    }
  }

  Shape sizes = getSlicesShape(whole, axes, shape);
  if (countElements(sizes) == 0)
    return number(ElementType::I64, sizes);
  Shape own = llvm::to_vector(
      llvm::seq(axes.front(), axes.front() + std::ssize(shape)));
  Shape others = dropAxes(llvm::to_vector(llvm::seq(std::ssize(sizes))), own);
  Reader within(first.reshape(dropAxes(whole, axes)).place(others, sizes));
  Reader which(number(ElementType::I64, shape).place(own, sizes));
  return Tensor(ElementType::I64, sizes, [&] {
    Element place = starts[which.next().integer];
    place.integer += within.next().integer;
    return place;
  });
}

static FailureOr<Tensor> read(const Tensor &source,
                              const FailureOr<Tensor> &places) {
  if (failed(places))
    return failure();
  std::vector<Element> elements = listElements(source);
  Reader reader(*places);
  return Tensor(source.getType(), places->getSizes(), [&] {
    Element place = reader.next();
    return place.error == 0 ? elements[place.integer] : undetermined;
  });
}

/// The op's second operand, with its first in `places`.
static FailureOr<Tensor> write(const Call &call,
                               const FailureOr<Tensor> &places) {
  if (failed(places))
    return failure();
  const Tensor &updates = call.operands[0], &dest = call.operands[1];
  if (updates.getSizes() != places->getSizes())
    return call.refuse() << "puts [" << updates.getSizes() << "] in the place "
                         << "of [" << places->getSizes() << "]";
  std::vector<Element> elements = listElements(dest);
  bool isDetermined = true;
  Reader reader(updates);
  for (const Element &place : listElements(*places)) {
    elements[place.integer] = reader.next();
    isDetermined &= place.error == 0;
  }
  size_t next = 0;
  return Tensor(dest.getType(), dest.getSizes(),
                [&] { return isDetermined ? elements[next++] : undetermined; });
}

static FailureOr<Tensor> iota(const Call &call, IotaOp op) {
  Shape sizes = Indices(call, 0).fill(op.getType().getShape());
  if (failed(checkSizes(call, sizes)))
    return failure();
  int64_t length = countElements(sizes) == 0 ? 0 : sizes[op.getAxis()];
  return number(call.resultType, length).place(op.getAxis(), sizes);
}

FailureOr<Tensor> evaluateIndexing(const Call &call) {
  auto getSizes = [&](size_t operand) {
    return call.operands[operand].getSizes();
  };
  return TypeSwitch<Operation *, FailureOr<Tensor>>(call.op)
      .Case([&](GatherOp op) {
        return read(call.operands[0], locate(call, getSizes(0), op.getAxes()));
      })
      .Case([&](ScatterOp op) {
        return write(call, locate(call, getSizes(1), op.getAxes()));
      })
      .Case([&](tensor::InsertSliceOp) {
        return write(call,
                     getWindow(call, number(ElementType::I64, getSizes(1)), 2));
      })
      .Case([&](IotaOp op) { return iota(call, op); })
      .DefaultUnreachable("the caller passes no other op");
}

} // namespace tenon::reference
