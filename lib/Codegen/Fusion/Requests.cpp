//===- Requests.cpp - Where each value is needed --------------------------===//

#include "Fusion/Analysis.h"
#include "Fusion/Attention.h"
#include "Fusion/Decoding.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace tenon;
using namespace tenon::analysis;

//===----------------------------------------------------------------------===//
// From a result's coordinates to an operand's
//===----------------------------------------------------------------------===//

Coordinates Analysis::place(const Shape &shape, ArrayRef<AxisId> axes) const {
  return llvm::map_to_vector<4>(shape, [&](const Size &size) {
    return size == 1 ? LinearIndex()
                     : fusion.space.getCoordinate(axes.consume_front());
  });
}

Coordinates Analysis::getSummed(Operation *reduction) const {
  return place(shapes.getReducedSizes(reduction),
               reduction == scoring ? ArrayRef(depth) : ArrayRef(reduced));
}

Coordinates Analysis::intoReduction(Operation *op, unsigned operand,
                                    const Coordinates &at) const {
  Coordinates summed = getSummed(op);
  if (auto contraction = dyn_cast<ContractionOpInterface>(op)) {
    ContractionAxes axes = contraction.getAxes();
    return llvm::map_to_vector<4>(
        operand ? axes.rhs : axes.lhs, [&](char axis) {
          return axis == 'k' ? summed.front() : at[axes.result.find(axis)];
        });
  }
  Coordinates source = at;
  if (isa<SoftmaxMatmulOp>(op)) {
    // The keys are the rows of the values, and the columns of the others.
    source.end()[operand == 1 ? -2 : -1] = summed.front();
    return source;
  }
  for (auto [axis, index] : llvm::zip(getReducedAxes(op), summed))
    source.insert(source.begin() + axis, index);
  return source;
}

/// The element `at` of `indices`, if that is an iota which stays below `limit`.
std::optional<LinearIndex> Analysis::findIota(Value indices, Coordinates at,
                                              const Size &limit) {
  SmallVector<Operation *> views;
  for (Operation *op; (op = indices.getDefiningOp()) && isView(op);)
    indices = views.emplace_back(op)->getOperand(0);
  auto iota = indices.getDefiningOp<IotaOp>();
  if (!iota)
    return std::nullopt;
  Size size = shapes.of(iota)[iota.getAxis()];
  if ((size != limit && size.max() > limit.min()) ||
      !llvm::isIntN(iota.getType().getElementTypeBitWidth(), size.max()))
    return std::nullopt;
  for (Operation *view : views)
    at = lookThroughView(view, at, shapes, fusion.space);
  return at[iota.getAxis()];
}

LinearIndex Analysis::lookUp(Operation *op, Value indices,
                             const Coordinates &at, const Size &limit) {
  RequestId index = request(indices, at);
  auto *known = llvm::find_if(lookups, [&](const auto &entry) {
    return entry.second.index == index && entry.second.limit == limit;
  });
  if (known == lookups.end()) {
    AxisSet axes;
    for (const LinearIndex &coordinate : at)
      axes |= fusion.space.getAxes(coordinate);
    unsigned digit = fusion.space.addLoadedDigit(limit, axes);
    known = lookups.insert({digit, {op, index, limit}}).first;
  }
  return {{Term{Term::Kind::Digit, known->first, 1}}};
}

/// The coordinates of the indices that the element `at` of some slices has.
template <typename Op>
static Coordinates intoIndices(Op op, const Coordinates &at) {
  auto type = cast<ShapedType>(op.getIndices().front().getType());
  return Coordinates(ArrayRef(at).slice(op.getAxes().front(), type.getRank()));
}

/// Where in `whole` the element `at` of the slices of a gather or put lies.
template <typename Op>
Coordinates Analysis::followIndices(Op op, Value whole, const Coordinates &at) {
  Coordinates which = intoIndices(op, at), found = at;
  auto *first = found.begin() + op.getAxes().front();
  found.erase(first, first + which.size());
  // A generator that stores by itself must find a digit where there is a mask.
  auto put = dyn_cast<PutOp>(*op);
  bool needsDigit = put && put.getMask();
  Shape sizes = shapes.of(whole);
  for (auto [axis, indices] : llvm::zip_equal(op.getAxes(), op.getIndices())) {
    std::optional<LinearIndex> linear;
    if (!std::exchange(needsDigit, false))
      linear = findIota(indices, which, sizes[axis]);
    found.insert(found.begin() + axis,
                 linear ? *linear : lookUp(op, indices, which, sizes[axis]));
  }
  return found;
}

/// Gives the pinned axes the values that they have in `part`.
Coordinates Analysis::pin(Coordinates at, int64_t part) const {
  for (AxisId axis : pinned) {
    int64_t size = fusion.space.getSize(axis).max();
    for (LinearIndex &index : at)
      for (const Term &term : std::exchange(index.terms, {}))
        if (term.is(Term::Kind::Axis, axis))
          index.add(term.scale * (part % size));
        else
          index.add(term);
    part /= size;
  }
  return at;
}

//===----------------------------------------------------------------------===//
// The backward sweep
//===----------------------------------------------------------------------===//

RequestId Analysis::request(Value value, Coordinates at) {
  if (!isa<TensorType>(value.getType()))
    at.clear();
  SmallVector<Request, 1> &known = requests[value];
  unsigned index =
      llvm::find_if(known, [&](const Request &r) { return r.at == at; }) -
      known.begin();
  if (index == known.size())
    known.push_back({std::move(at)});
  return {value, index};
}

void Analysis::requestOperands(Operation *op, Request &r) {
  if (isView(op)) {
    r.operands = {request(op->getOperand(0),
                          lookThroughView(op, r.at, shapes, fusion.space))};
  } else if (auto unpack = dyn_cast<UnpackOp>(op)) {
    r.operands = {
        request(unpack.getInput(), Coordinates(ArrayRef(r.at).drop_back()))};
  } else if (auto splat = dyn_cast<tensor::SplatOp>(op)) {
    r.operands = {request(splat.getInput(), {})};
  } else if (auto gather = dyn_cast<GatherOp>(op)) {
    Coordinates source = followIndices(gather, gather.getInput(), r.at);
    for (int64_t axis : gather.getAxes())
      r.indices.push_back(source[axis]);
    r.operands = {request(gather.getInput(), source)};
  } else if (auto insert = dyn_cast<tensor::InsertSliceOp>(op)) {
    if (auto inside = lookIntoInsertion(insert, r.at, shapes, fusion.space)) {
      r.operands = {request(insert.getSource(), inside->at)};
      r.conditions = inside->conditions;
    }
    if (r.operands.empty() || !r.conditions.empty())
      r.operands.push_back(request(insert.getDest(), r.at));
  } else if (!isa<tensor::EmptyOp, IotaOp, PutOp>(op)) {
    for (auto [index, operand] : llvm::enumerate(op->getOperands()))
      r.operands.push_back(request(
          operand, isReduction(op) ? intoReduction(op, index, r.at) : r.at));
  }
}

void Analysis::requestOutput(unsigned result, const Coordinates &at) {
  PutOp put = getPut(result);
  Value stored = put ? put.getUpdates() : body.back().getOperand(result);
  Output output{result, request(stored, at), at};
  if (put && !put.getIndices().empty())
    output.target = followIndices(put, put.getDest(), at);
  if (put && put.getMask())
    output.mask = request(put.getMask(), intoIndices(put, at));
  if (put)
    for (auto [index, offset, stride] :
         llvm::zip(output.target, put.getOffsets(), put.getStrides())) {
      index.add(std::exchange(index, {}), shapes.getIndex(stride));
      index.add(shapes.getIndex(offset));
    }
  outputs.push_back(std::move(output));
}

/// The number of a point's element of `result`, in row-major order.
LinearIndex Analysis::placeFold(unsigned result, int fold, int part) const {
  Shape strides = denseStrides(largest);
  for (Size &stride : MutableArrayRef(strides).take_front(unfolded))
    stride = stride * folds[result];
  LinearIndex flat =
      fusion.space.linearize(pin(place(largest, ofLargest), part), strides);
  flat.add(product(ArrayRef(largest).drop_front(unfolded)) * fold);
  return flat;
}

void Analysis::requestResult(unsigned result) {
  for (int part : llvm::seq(pinnedParts)) {
    if (folds.empty()) {
      if (std::optional<Coordinates> at = placeResult(result))
        requestOutput(result, pin(*at, part));
      continue;
    }
    for (int fold : llvm::seq(folds[result]))
      requestOutput(result, delinearize(placeFold(result, fold, part),
                                        getStoredShape(result), fusion.space));
  }
}

void Analysis::sweepBackward() {
  DenseSet<Operation *> decoding;
  for (Operation *op : reductions)
    if (isa<ContractionOpInterface>(op) && !scoring)
      for (OpOperand &factor : op->getOpOperands())
        decoding.insert_range(findDecodingOps(factor));
  do {
    requests.clear();
    lookups.clear();
    outputs.clear();
    for (unsigned result : placed)
      requestResult(result);
    for (Operation &op : llvm::reverse(body.without_terminator())) {
      // Moved out, since requesting operands grows the map.
      SmallVector<Request, 1> own = std::move(requests[op.getResult(0)]);
      fusion.space.allowSplits(!decoding.contains(&op));
      for (Request &r : own)
        requestOperands(&op, r);
      requests[op.getResult(0)] = std::move(own);
    }
    fusion.space.allowSplits(true);
  } while (fusion.space.takeSplit());
  for (unsigned result : asides)
    if (Value value = body.back().getOperand(result); !requests[value].empty())
      outputs.push_back({result, {value, 0}, requests[value].front().at});
}
