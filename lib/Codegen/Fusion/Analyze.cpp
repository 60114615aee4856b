//===- Analyze.cpp - Builds the Fusion of a kernel ------------------------===//
//
// A backward sweep asks of each value "at which coordinates is it needed?",
// starting from the results, with each view rewriting the question. A forward
// sweep then makes one node for each answer.
//
// The largest result gives the axes. Those of them that the reductions do not
// depend on, if they have the reduced sizes, *are* the reduced axes: that is
// how a softmax comes to have one space.
//
// A rotation, cat(-y[32:], y[:32]) + y, needs the product y at three indices.
// But the concatenation has split off an axis of size 2, and if a point takes
// both of its values there are two products, side by side, and no choice left.
//
// Products of one input with matrices of different widths fit no space as they
// are. But the narrowest can give the axes, and the others be *folded*: one
// that is four times as wide is then four products, side by side.
//
// A result that is also on the way to a factor, as a norm's is, can be set
// *aside*. It has no say in the axes, and lies where the product needs it.
//
// Attention alone reduces across the results of another reduction. The product
// that gives its scores has a reduced axis of its own, the *depth*.
//
//===----------------------------------------------------------------------===//

#include "Fusion/Attention.h"
#include "Fusion/Prelude.h"
#include "Fusion/Views.h"

#include "tenon/Plan/Error.h"
#include "tenon/Transforms/Passes.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/SmallBitVector.h"
#include "llvm/ADT/TypeSwitch.h"

#include <numeric>

using namespace mlir;
using namespace tenon;

namespace {

/// Names a Request.
using RequestId = std::pair<Value, unsigned>;

/// One value at one position.
struct Request {
  Coordinates at;
  SmallVector<RequestId, 2> operands;
  /// Of an insert_slice: when it is its first operand, and not its second.
  SmallVector<Condition, 0> conditions;
  /// Of a gather: its indices.
  SmallVector<LinearIndex, 0> indices;
  std::optional<NodeId> node;
};

/// What a loaded digit stands for.
struct Lookup {
  Operation *op;
  RequestId index;
  Size limit;
  std::optional<NodeId> node;
};

/// One part of a result.
struct Output {
  unsigned result;
  RequestId value;
  Coordinates target;
  std::optional<RequestId> mask;
};

class Analysis {
public:
  Analysis(KernelOp kernel, const Shapes &shapes)
      : kernel(kernel), body(kernel.getBody().front()), shapes(shapes),
        reductions(llvm::filter_to_vector(llvm::make_pointer_range(body),
                                          isReduction)),
        placed(llvm::to_vector(llvm::seq(kernel.getNumResults()))) {}

  llvm::Expected<Fusion> run();
  /// Makes `run` set results aside, if there are any for that.
  bool chooseAsides();
  /// Makes `run` fold the results, if this is a kernel for that.
  bool chooseFolds();

private:
  /// Deals `axes` to the dimensions of `shape` that are not unit ones.
  Coordinates place(const Shape &shape, ArrayRef<AxisId> axes) const;
  Coordinates getSummed(Operation *reduction) const;
  Coordinates intoReduction(Operation *op, unsigned operand,
                            const Coordinates &at) const;

  std::optional<LinearIndex> findIota(Value indices, Coordinates at,
                                      const Size &limit);
  LinearIndex lookUp(Operation *op, Value indices, const Coordinates &at,
                     const Size &limit);
  template <typename Op>
  Coordinates followIndices(Op op, Value whole, const Coordinates &at);
  Coordinates pin(Coordinates at, int64_t part) const;

  RequestId request(Value value, Coordinates at);
  void requestOperands(Operation *op, Request &r);
  void requestOutput(unsigned result, const Coordinates &at);
  LinearIndex placeFold(unsigned result, int fold, int part) const;
  void requestResult(unsigned result);
  void sweepBackward();

  PutOp getPut(unsigned result) const {
    return body.back().getOperand(result).getDefiningOp<PutOp>();
  }
  Shape getStoredShape(unsigned result) const;
  void createAxes(const llvm::SmallBitVector &isReduced);
  std::optional<Coordinates> placeResult(unsigned index) const;
  AxisSet getRequestedAxes(Operation *reduction);
  llvm::SmallBitVector findReducedResultAxes();
  void chooseParts();
  llvm::Error checkRequests();
  bool areFoldsEven() const;

  bool isAnswered(RequestId id) {
    return requests[id.first][id.second].node.has_value();
  }
  NodeId getNode(RequestId id) {
    return requests[id.first][id.second].node.value_or(0);
  }
  SmallVector<Lookup *> getLookups(const LinearIndex &index);
  bool isReady(const Request &request);
  SmallVector<NodeId, 0> addChecks(const LinearIndex &index);
  NodeId addNode(Node node);
  NodeId addLoad(Value tensor, const Request &request, ArrayRef<Size> strides,
                 int64_t alignment);
  NodeId addReduction(Operation *op, ArrayRef<NodeId> inputs);
  NodeId addGather(Value value, const Request &request, NodeId element);
  NodeId makeNode(Value value, const Request &request);
  void addStore(const Output &output);
  void sweepForward();
  void simplifySpace();

  KernelOp kernel;
  Block &body;
  const Shapes &shapes;
  Fusion fusion;
  SmallVector<Operation *> reductions;
  SmallVector<unsigned> placed, asides; ///< The results.
  /// Without unit sizes: the largest result's shape, and what is reduced.
  Shape largest, reducedSizes;
  Axes ofLargest, parallel, reduced;
  Operation *scoring = nullptr; ///< Attention's first product.
  AxisId depth = 0;
  /// Those of which a point takes every value, one for each part of the
  /// results.
  Axes pinned;
  int pinnedParts = 1;
  /// If not empty: how many times each result is as large as the space.
  SmallVector<int> folds;
  /// The dimensions of `largest` that all results begin with, and do not fold.
  size_t unfolded = 0;
  /// For each node, how many stages must have run before it is known.
  SmallVector<size_t> stagesBefore;
  DenseMap<Value, SmallVector<Request, 1>> requests;
  llvm::MapVector<unsigned, Lookup> lookups; ///< By digit.
  SmallVector<Output, 1> outputs;
};

} // namespace

//===----------------------------------------------------------------------===//
// From a result's coordinates to an operand's
//===----------------------------------------------------------------------===//

static Shape dropUnits(Shape shape) {
  llvm::erase(shape, 1);
  return shape;
}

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
  do {
    requests.clear();
    lookups.clear();
    outputs.clear();
    for (unsigned result : placed)
      requestResult(result);
    for (Operation &op : llvm::reverse(body.without_terminator())) {
      // Moved out, since requesting operands grows the map.
      SmallVector<Request, 1> own = std::move(requests[op.getResult(0)]);
      for (Request &r : own)
        requestOperands(&op, r);
      requests[op.getResult(0)] = std::move(own);
    }
  } while (fusion.space.takeSplit());
  for (unsigned result : asides)
    if (Value value = body.back().getOperand(result); !requests[value].empty())
      outputs.push_back({result, {value, 0}, requests[value].front().at});
}

//===----------------------------------------------------------------------===//
// One space for all results and reductions
//===----------------------------------------------------------------------===//

/// Starts the space afresh. `isReduced` marks the dimensions of the largest
/// result that run along the reduced axes.
void Analysis::createAxes(const llvm::SmallBitVector &isReduced) {
  IndexSpace &space = fusion.space = IndexSpace();
  parallel.clear();
  for (auto [dimension, size] : llvm::enumerate(largest))
    if (!isReduced[dimension])
      parallel.push_back(space.addAxis(size, /*reduced=*/false));
  reduced = llvm::map_to_vector(reducedSizes, [&](const Size &size) {
    return space.addAxis(size, /*reduced=*/true);
  });
  if (scoring)
    depth = space.addAxis(shapes.getReducedSizes(scoring).front(), true);

  ArrayRef<AxisId> rest[] = {parallel, reduced};
  ofLargest =
      llvm::map_to_vector(llvm::seq(largest.size()), [&](size_t dimension) {
        return rest[isReduced[dimension]].consume_front();
      });
}

Shape Analysis::getStoredShape(unsigned result) const {
  if (PutOp put = getPut(result))
    return shapes.of(put.getUpdates());
  return KernelOp(kernel).getResultLayout(result).getSizes();
}

std::optional<Coordinates> Analysis::placeResult(unsigned index) const {
  Shape shape = getStoredShape(index);
  auto getSize = [&](AxisId axis) { return fusion.space.getSize(axis); };
  for (ArrayRef<AxisId> axes : {ArrayRef(ofLargest), ArrayRef(parallel)})
    if (llvm::equal(dropUnits(shape), llvm::map_range(axes, getSize)))
      return place(shape, axes);
  return std::nullopt;
}

AxisSet Analysis::getRequestedAxes(Operation *reduction) {
  AxisSet axes;
  for (const Request &request : requests[reduction->getResult(0)])
    for (const LinearIndex &index : request.at)
      axes |= fusion.space.getAxes(index);
  return axes;
}

/// After a sweep with only parallel axes: the dimensions of the largest result
/// that should be the reduced axes instead, if any.
llvm::SmallBitVector Analysis::findReducedResultAxes() {
  llvm::SmallBitVector found(largest.size());
  Operation *first = reductions.front();
  if (llvm::any_of(reductions, [&](Operation *op) {
        return !requests[op->getResult(0)].empty();
      })) {
    AxisSet used;
    for (Operation *op : reductions)
      used |= getRequestedAxes(op);
    const IndexSpace &space = fusion.space;
    for (auto [dimension, axis] : llvm::enumerate(ofLargest))
      found[dimension] =
          (space.getAxes(space.getCoordinate(axis)) & used).none();
  } else if (Shape input = shapes.of(first->getOperand(0));
             dropUnits(input) == largest) {
    // The result needs no total, but has the shape of what is reduced.
    for (int64_t axis : getReducedAxes(first))
      if (input[axis] != 1)
        found.set(axis - llvm::count(ArrayRef(input).take_front(axis), 1));
  }

  auto getSize = [&](unsigned dimension) { return largest[dimension]; };
  if (!llvm::equal(llvm::map_range(found.set_bits(), getSize), reducedSizes))
    found.reset();
  return found;
}

/// Pins the short axes along which a concatenation chooses between totals.
void Analysis::chooseParts() {
  constexpr int maxParts = 4;
  AxisSet choosing;
  for (auto insert : body.getOps<tensor::InsertSliceOp>())
    for (const Request &request : requests[insert])
      for (const Condition &condition : request.conditions)
        choosing |= fusion.space.getAxes(condition.index);
  // One that is read once along an axis would only be cut up by pinning it.
  if (llvm::all_of(reductions, [&](Operation *op) {
        return requests[op->getResult(0)].size() == 1;
      }))
    for (Operation *op : reductions)
      choosing &= ~getRequestedAxes(op);

  for (AxisId axis : llvm::seq(fusion.space.getNumAxisIds()))
    if (Size size = fusion.space.getSize(axis);
        choosing[axis] && !fusion.space.isReduced(axis) && size.isConstant() &&
        size.max() <= maxParts / pinnedParts) {
      pinned.push_back(axis);
      pinnedParts *= static_cast<int>(size.max());
    }
}

bool Analysis::chooseAsides() {
  DenseSet<Value> feeding;
  bool isFedByReduction = false;
  for (Operation &op : llvm::reverse(body.without_terminator())) {
    bool feeds = feeding.contains(op.getResult(0));
    if (feeds || isa<ContractionOpInterface>(op))
      feeding.insert_range(op.getOperands());
    isFedByReduction |= feeds && isReduction(&op);
  }
  for (unsigned result : std::exchange(placed, {}))
    (feeding.contains(body.back().getOperand(result)) ? asides : placed)
        .push_back(result);
  return isFedByReduction && !asides.empty() && !placed.empty();
}

bool Analysis::chooseFolds() {
  constexpr int maxFolds = 8;
  if (reductions.size() < 2 &&
      llvm::none_of(reductions, llvm::IsaPred<ContractionOpInterface>))
    return false;
  auto results = llvm::map_to_vector(
      placed, [&](unsigned at) { return dropUnits(getStoredShape(at)); });
  largest = std::ranges::min(
      results, {}, [](const Shape &shape) { return product(shape).max(); });
  if (largest.empty() || product(largest) == 0)
    return false;
  unfolded = largest.size() - 1;
  int64_t common = 0;
  for (const Shape &shape : results) {
    unfolded = std::min<size_t>(
        unfolded, std::ranges::mismatch(shape, largest).in1 - shape.begin());
    common = std::gcd(common, product(shape).getFactor());
  }
  // Widths of 768 and 512 are three and two folds of 256.
  std::optional<Size> width =
      largest[unfolded].divide(product(largest).getFactor() / common);
  if (!width || *width == 1)
    return false;
  largest[unfolded] = *width;

  folds.resize(kernel.getNumResults());
  for (auto [result, shape] : llvm::zip_equal(placed, results)) {
    std::optional<Size> ratio = product(shape).divide(product(largest));
    if (!ratio || !ratio->isConstant() || ratio->max() > maxFolds)
      return false;
    folds[result] = static_cast<int>(ratio->max());
  }
  fusion.parts = *llvm::max_element(folds);
  return true;
}

/// Whether the folds are products side by side, or else rows side by side, and
/// compute nothing twice.
bool Analysis::areFoldsEven() const {
  bool areProducts = !fusion.isChained();
  return fusion.parts > 1 &&
         llvm::all_of(fusion.getReductions(), [&](const Reduction *reduction) {
           return !reduction->isRepeated &&
                  reduction->isContraction() == areProducts;
         });
}

static llvm::Error doesNotFit(const Twine &reason) {
  return makeError(ErrorKind::Unsupported, reason);
}

llvm::Error Analysis::checkRequests() {
  auto isPlaced = [&](unsigned at) {
    return !folds.empty() || placeResult(at);
  };
  auto isRequested = [&](unsigned at) {
    return !requests[body.back().getOperand(at)].empty();
  };
  if (!llvm::all_of(placed, isPlaced) || !llvm::all_of(asides, isRequested))
    return doesNotFit("the results do not share their axes");
  AxisSet summed;
  for (AxisId axis : reduced)
    summed |= fusion.space.getAxes(fusion.space.getCoordinate(axis));
  for (PutOp put : body.getOps<PutOp>())
    if (!isa<BlockArgument>(put.getDest()) || !requests[put].empty())
      return doesNotFit("an update would run beside another use of its tensor");
  bool hasPieces =
      !folds.empty() || !body.getOps<tensor::InsertSliceOp>().empty();
  for (Operation *op : reductions) {
    if (size_t reads = requests[op->getResult(0)].size();
        reads == 0 || (reads > 1 && !hasPieces))
      return doesNotFit("a reduction is not read at exactly one index");
    if (op != scoring && (getRequestedAxes(op) & summed).any())
      return doesNotFit("one reduction runs across the results of another");
  }
  return llvm::Error::success();
}

//===----------------------------------------------------------------------===//
// The forward sweep
//===----------------------------------------------------------------------===//

SmallVector<Lookup *> Analysis::getLookups(const LinearIndex &index) {
  SmallVector<Lookup *> found;
  if (!lookups.empty())
    for (unsigned digit : fusion.space.listDigits(index))
      if (auto *entry = lookups.find(digit); entry != lookups.end())
        found.push_back(&entry->second);
  return found;
}

bool Analysis::isReady(const Request &request) {
  for (const LinearIndex &index : request.at)
    for (Lookup *lookup : getLookups(index))
      if (!isAnswered(lookup->index))
        return false;
  return llvm::all_of(request.operands,
                      [&](RequestId id) { return isAnswered(id); });
}

/// The nodes of the digits that `index` loads.
SmallVector<NodeId, 0> Analysis::addChecks(const LinearIndex &index) {
  return llvm::map_to_vector<0>(getLookups(index), [&](Lookup *lookup) {
    if (!lookup->node)
      lookup->node = addNode({.kind = Node::Kind::Checked,
                              .value = lookup->op->getResult(0),
                              .operands = {getNode(lookup->index)},
                              .limit = lookup->limit});
    return *lookup->node;
  });
}

NodeId Analysis::addNode(Node node) {
  node.operands.append(addChecks(node.access.offset));
  size_t &stages = stagesBefore.emplace_back();
  for (NodeId operand : node.operands)
    stages = std::max(stages, stagesBefore[operand]);
  fusion.nodes.push_back(std::move(node));
  return fusion.nodes.size() - 1;
}

/// The common divisor of `alignment` and of where, in bytes, the contiguous
/// runs of a tensor start and end.
static int64_t getGrain(ArrayRef<Size> sizes, ArrayRef<Size> strides,
                        int64_t elementBytes, int64_t alignment) {
  Size run = 1;
  SmallVector<Size> gaps(strides);
  for (size_t merged = 0; merged < sizes.size(); ++merged)
    for (auto [size, stride] : llvm::zip_equal(sizes, gaps))
      if (stride == run || size == 1)
        std::tie(run, stride) = std::pair(run * size, 0);
  gaps.push_back(run);
  int64_t elements = alignment / elementBytes;
  for (const Size &gap : gaps)
    elements = std::gcd(elements, gap.getFactor());
  return elements * elementBytes;
}

NodeId Analysis::addLoad(Value tensor, const Request &request,
                         ArrayRef<Size> strides, int64_t alignment) {
  Access access{tensor, fusion.space.linearize(request.at, strides), alignment};
  access.grain =
      getGrain(shapes.of(tensor), strides, access.getElementBytes(), alignment);
  return addNode({.kind = Node::Kind::Load, .value = tensor, .access = access});
}

static SmallVector<Type, 2> getPartialTypes(Operation *op, const Size &length) {
  Builder builder(op->getContext());
  if (isa<AnyOp, AllOp>(op))
    return {builder.getI1Type()};
  Type type = isa<ArgReduceOp>(op) ? getElementTypeOrSelf(op->getOperand(0))
                                   : getAccumulatorType(op);
  // Comparing in f32 is exact, and every chip has instructions for it.
  if (type.isF16() || type.isBF16())
    type = builder.getF32Type();
  if (!isa<ArgReduceOp>(op))
    return {type};
  return {type,
          builder.getIntegerType(llvm::isInt<32>(length.max()) ? 32 : 64)};
}

NodeId Analysis::addReduction(Operation *op, ArrayRef<NodeId> inputs) {
  Reduction reduction{
      .op = op,
      .kind =
          TypeSwitch<Operation *, ReductionKind>(op)
              .Case<ReduceOp, ArgReduceOp>([](auto op) { return op.getKind(); })
              .Case([](AnyOp) { return ReductionKind::Or; })
              .Case([](AllOp) { return ReductionKind::And; })
              .Default(ReductionKind::Add),
      .inputs = llvm::to_vector<2>(inputs),
      .total = addNode({Node::Kind::Total, op->getResult(0)}),
      .types = getPartialTypes(op, product(reducedSizes)),
      .allowsTF32 = allowsTF32(op)};
  if (isa<ArgReduceOp>(op) || op == scoring)
    reduction.position = getSummed(op).front();
  AxisSet used = getRequestedAxes(op);
  for (AxisId axis : pinned)
    used.set(axis);
  auto isUnused = [&](AxisId axis) {
    return (fusion.space.getAxes(fusion.space.getCoordinate(axis)) & ~used)
        .any();
  };
  // After a reshape that divides, a broadcast result depends on every axis.
  Size reads =
      fusion.space.getSize(parallel) * std::ssize(requests[op->getResult(0)]);
  reduction.isRepeated =
      llvm::any_of(parallel, isUnused) ||
      reads.max() / pinnedParts > shapes.countElements(op->getResult(0)).max();

  size_t stage = 0;
  for (NodeId input : inputs)
    stage = std::max(stage, stagesBefore[input]);
  stagesBefore[reduction.total] = stage + 1;
  if (stage == fusion.stages.size())
    fusion.stages.emplace_back();
  return fusion.stages[stage].reductions.emplace_back(reduction).total;
}

/// Indices are checked even if `element` is the same for all of them.
NodeId Analysis::addGather(Value value, const Request &request,
                           NodeId element) {
  Node choice{.kind = Node::Kind::Choice,
              .value = value,
              .operands = {element, element},
              .limit = 1};
  for (const LinearIndex &index : request.indices)
    for (NodeId check : addChecks(index))
      if (!llvm::is_contained(fusion.nodes[element].operands, check))
        choice.operands.push_back(check);
  return choice.operands.size() == 2 ? element : addNode(choice);
}

NodeId Analysis::makeNode(Value value, const Request &request) {
  bool isTensor = isa<TensorType>(value.getType());
  if (auto argument = dyn_cast<BlockArgument>(value); argument && isTensor) {
    LayoutAttr layout = kernel.getInputLayout(argument.getArgNumber());
    return addLoad(value, request, layout.getStrides(), layout.getAlignment());
  }
  if (DenseElementsAttr data;
      matchPattern(value, m_Constant(&data)) && !data.isSplat())
    return addLoad(value, request, denseStrides(shapes.of(value)),
                   getByteSize(data.getElementType()));
  if (auto iota = value.getDefiningOp<IotaOp>())
    return addNode({.kind = Node::Kind::Index,
                    .value = value,
                    .access = {.offset = request.at[iota.getAxis()]}});
  if (request.operands.empty())
    return addNode({Node::Kind::Uniform, value});

  Operation *op = value.getDefiningOp();
  auto operands = llvm::map_to_vector<2>(
      request.operands, [&](RequestId id) { return getNode(id); });
  for (const auto &[index, limit] : request.conditions)
    operands.front() = addNode({.kind = Node::Kind::Choice,
                                .value = value,
                                .operands = operands,
                                .access = {.offset = index},
                                .limit = limit});
  if (isView(op) || isa<tensor::SplatOp, tensor::InsertSliceOp>(op))
    return operands.front();
  if (isa<GatherOp>(op))
    return addGather(value, request, operands.front());
  if (isReduction(op))
    return addReduction(op, operands);
  return addNode({Node::Kind::Compute, value, operands});
}

void Analysis::addStore(const Output &output) {
  LayoutAttr layout = kernel.getResultLayout(output.result);
  Shape shape =
      folds.empty() ? dropUnits(getStoredShape(output.result)) : largest;
  Per per = llvm::is_contained(asides, output.result) ? Per::Prelude
            : shape.size() == parallel.size()         ? Per::Output
                                                      : Per::Element;
  Store store{getNode(output.value),
              {kernel.getResult(output.result),
               fusion.space.linearize(output.target, layout.getStrides()),
               layout.getAlignment()},
              per};
  store.operands = addChecks(store.access.offset);
  if (output.mask)
    store.access.mask = store.operands.emplace_back(getNode(*output.mask));
  if (PutOp put = getPut(output.result))
    store.access.keepsMax = put.getMax();
  fusion.stores.push_back(std::move(store));
}

/// What a gather reads must wait for its indices, and so for another round.
void Analysis::sweepForward() {
  for (bool waits = true; std::exchange(waits, false);) {
    auto answer = [&](Value value) {
      for (Request &request : requests[value])
        if (!request.node && isReady(request))
          request.node = makeNode(value, request);
        else if (!request.node)
          waits = true;
    };
    llvm::for_each(body.getArguments(), answer);
    for (Operation &op : body.without_terminator())
      answer(op.getResult(0));
  }
  for (const Output &output : outputs)
    addStore(output);
}

void Analysis::simplifySpace() {
  SmallVector<LinearIndex *> indices;
  for (Node &node : fusion.nodes)
    indices.push_back(&node.access.offset);
  for (Store &store : fusion.stores)
    indices.push_back(&store.access.offset);
  for (Stage &stage : fusion.stages)
    for (Reduction &reduction : stage.reductions)
      if (reduction.position)
        indices.push_back(&*reduction.position);
  for (AxisId axis : pinned)
    fusion.space.resize(axis, 1);
  fusion.space.simplify(indices);

  for (auto [id, node] : llvm::enumerate(fusion.nodes)) {
    node.axes = fusion.space.getAxes(node.access.offset);
    for (NodeId operand : node.operands)
      node.axes |= fusion.nodes[operand].axes;
    if (node.kind == Node::Kind::Total && node.value.getDefiningOp() == scoring)
      node.axes = attention::getAxesOfScores(fusion);
    else if (node.kind == Node::Kind::Total)
      for (AxisId axis : fusion.space.getParallelAxes())
        node.axes.set(axis);
    if (node.kind == Node::Kind::Checked)
      for (const auto &[digit, lookup] : lookups)
        if (lookup.node == id)
          fusion.space.bind(digit, id, node.axes);
  }
}

llvm::Expected<Fusion> Analysis::run() {
  for (unsigned index : placed) {
    Shape shape = dropUnits(getStoredShape(index));
    if (product(shape) == 0)
      return doesNotFit("a result is empty");
    if (folds.empty() && shape.size() > largest.size())
      largest = shape;
  }
  if (auto all = body.getOps<SoftmaxMatmulOp>(); !all.empty()) {
    if (reductions.size() != 2 || (*all.begin()).getOtherwise() ||
        !isa<ContractionOpInterface>(reductions.front()))
      return doesNotFit("run --tenon-settle-softmax first");
    scoring = reductions.front();
  }
  for (Operation *op : reductions) {
    Shape sizes = dropUnits(shapes.getReducedSizes(op));
    if (op != reductions.front() && sizes != reducedSizes && !scoring)
      return doesNotFit("the reductions run over different sizes");
    reducedSizes = sizes;
  }

  createAxes(llvm::SmallBitVector(largest.size()));
  sweepBackward();
  if (!reductions.empty() && !scoring) {
    if (llvm::SmallBitVector isReduced = findReducedResultAxes();
        isReduced.any()) {
      createAxes(isReduced);
      sweepBackward();
    }
    chooseParts();
    fusion.parts *= pinnedParts;
    if (pinnedParts > 1)
      sweepBackward();
  }
  if (llvm::Error error = checkRequests())
    return error;
  sweepForward();
  // Generators load an epilogue's tensors before they have the totals.
  for (auto [node, stages] : llvm::zip_equal(fusion.nodes, stagesBefore))
    if (node.kind == Node::Kind::Checked && stages != 0)
      return doesNotFit("an index comes from a reduction");
  simplifySpace();
  if (!scoring && !extractPrelude(fusion) && !asides.empty())
    return doesNotFit("the results do not share their axes");
  if (!folds.empty() && !areFoldsEven())
    return doesNotFit("the results do not fold evenly");
  return std::move(fusion);
}

llvm::Expected<Fusion> Fusion::tryAnalyze(KernelOp kernel) {
  auto layouts = llvm::to_vector(kernel.getLayouts().getAsRange<LayoutAttr>());
  FailureOr<Shapes> shapes = Shapes::infer(kernel.getBody().front(), layouts);
  if (failed(shapes))
    return doesNotFit("sizes are unknown");
  auto attempt = [&](bool setsAside, bool folds) -> std::optional<Fusion> {
    Analysis analysis(kernel, *shapes);
    if ((setsAside && !analysis.chooseAsides()) ||
        (folds && !analysis.chooseFolds()))
      return std::nullopt;
    return llvm::expectedToOptional(analysis.run());
  };
  // Asides come first, since a square product's would fit its outputs too.
  for (bool folds : {false, true})
    if (std::optional<Fusion> fusion = attempt(/*setsAside=*/true, folds))
      return std::move(*fusion);
  llvm::Expected<Fusion> plain = Analysis(kernel, *shapes).run();
  if (plain)
    return plain;
  std::optional<Fusion> folded = attempt(/*setsAside=*/false, /*folds=*/true);
  if (!folded)
    return plain;
  llvm::consumeError(plain.takeError());
  return std::move(*folded);
}

FailureOr<Fusion> Fusion::analyze(KernelOp kernel) {
  llvm::Expected<Fusion> fusion = tryAnalyze(kernel);
  if (!fusion)
    return kernel.emitOpError("does not have one iteration space: ")
           << llvm::toString(fusion.takeError());
  return std::move(*fusion);
}
