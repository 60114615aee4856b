//===- Nodes.cpp - From requests to the nodes of a Fusion -----------------===//

#include "Fusion/Analysis.h"
#include "Fusion/Attention.h"

#include "tenon/Transforms/Passes.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

#include <numeric>

using namespace mlir;
using namespace tenon;
using namespace tenon::analysis;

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

/// A bound on an integer node as an unsigned number, whatever the data.
static APInt getLargest(const Fusion &fusion, NodeId id, int depth = 3) {
  const Node &node = fusion.nodes[id];
  if (APInt constant; matchPattern(node.value, m_ConstantInt(&constant)))
    return constant;
  unsigned width = getElementTypeOrSelf(node.value).getIntOrFloatBitWidth();
  Operation *op = node.kind == Node::Kind::Compute && depth > 0
                      ? node.value.getDefiningOp()
                      : nullptr;
  auto of = [&](int operand) {
    return getLargest(fusion, node.operands[operand], depth - 1);
  };
  if (isa_and_present<arith::AndIOp>(op))
    return llvm::APIntOps::umin(of(0), of(1));
  if (isa_and_present<arith::ExtUIOp>(op))
    return of(0).zext(width);
  if (isa_and_present<arith::ExtSIOp>(op))
    return of(0).sext(width);
  return APInt::getAllOnes(width);
}

static bool isAlwaysBelow(const Fusion &fusion, NodeId index,
                          const Size &limit) {
  APInt largest = getLargest(fusion, index);
  return largest.isNonNegative() && largest.slt(limit.min());
}

/// The nodes of the digits that `index` loads.
SmallVector<NodeId, 0> Analysis::addChecks(const LinearIndex &index) {
  return llvm::map_to_vector<0>(getLookups(index), [&](Lookup *lookup) {
    NodeId operand = getNode(lookup->index);
    if (!lookup->node)
      lookup->node =
          addNode({.kind = Node::Kind::Checked,
                   .value = lookup->op->getResult(0),
                   .operands = {operand},
                   .limit = lookup->limit,
                   .canFail = !isAlwaysBelow(fusion, operand, lookup->limit)});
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
  if (isNarrowFloat(type))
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
  reduction.isOrdered =
      isBatchInvariant(op) && isa<FloatType>(reduction.types.front()) &&
      llvm::is_contained({ReductionKind::Add, ReductionKind::Mul},
                         reduction.kind);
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
  SmallVector<NodeId> needed = fusion.getNeeded(element);
  for (const LinearIndex &index : request.indices)
    for (NodeId check : addChecks(index))
      if (!llvm::is_contained(needed, check))
        choice.operands.push_back(check);
  return choice.operands.size() == 2 ? element : addNode(choice);
}

/// A field of a byte that is itself a field is one of the whole word.
static Node getField(const Fusion &fusion, UnpackOp op, NodeId word,
                     LinearIndex number) {
  if (const Node &byte = fusion.nodes[word]; byte.kind == Node::Kind::Field) {
    word = byte.operands.front();
    number = fusion.space.linearize({byte.access.offset, number},
                                    {op.getNumFields(), 1});
  }
  return {Node::Kind::Field, op, {word}, {.offset = number}};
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
  if (auto unpack = dyn_cast<UnpackOp>(op))
    return addNode(getField(fusion, unpack, operands[0], request.at.back()));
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
  fusion.space.simplify(indices, fusion.isOrdered());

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
