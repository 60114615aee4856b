//===- Evaluator.cpp - "This value at this point" -------------------------===//

#include "Emit/Evaluator.h"

#include "Emit/Elementwise.h"
#include "Emit/Fetch.h"
#include "Fusion/Decoding.h"
#include "Fusion/Geometry.h"

#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"

#include <numeric>

using namespace mlir;
using namespace tenon;

//===----------------------------------------------------------------------===//
// Points and addresses
//===----------------------------------------------------------------------===//

Point Evaluator::getOrigin() const {
  return Point(fusion.space.getNumAxisIds(), k.constant(0));
}

Point Evaluator::locate(Point point, ArrayRef<AxisId> group, Int flat,
                        int width) const {
  for (AxisId axis : llvm::reverse(group)) {
    Int along = flat;
    if (axis != group.front()) {
      Int count = k.param(k.host(fusion.space.getSize(axis)).floorDiv(width));
      along = flat % count;
      flat = flat / count;
    }
    point[axis] = along * std::exchange(width, 1);
  }
  return point;
}

Point Evaluator::locateClamped(Point point, ArrayRef<AxisId> group,
                               Int position, int width) const {
  Int last = k.param(k.host(fusion.space.getSize(group)).floorDiv(width)) - 1;
  return locate(std::move(point), group, k.min(position / width, last), width);
}

Value Evaluator::emitDigit(const Digit &digit, const Point &point) {
  if (digit.kind == Digit::Kind::Loaded)
    return k.emit(k.toInt(at(digit.node, point)));
  // Emitted first, lest simplification divide a negative part of it.
  Value value = k.emit(evaluate(digit.dividend, point));
  if (digit.kind == Digit::Kind::Clamped)
    value = arith::MaxSIOp::create(k, value, k.zero(value.getType()));
  Int dividend = k.toInt(value), divisor = k.param(digit.divisor);
  if (digit.kind == Digit::Kind::Clamped)
    return k.emit(k.min(dividend, divisor - 1));
  return k.emit(digit.kind == Digit::Kind::Remainder ? dividend % divisor
                                                     : dividend / divisor);
}

std::optional<Int> Evaluator::findPlainVariable(const Term &term,
                                                const Point &point,
                                                int depth) const {
  constexpr int deepest = 5;
  if (term.kind == Term::Kind::Constant)
    return k.constant(1);
  if (term.kind == Term::Kind::Axis)
    return point[term.id];
  const Digit &digit = fusion.space.getDigits()[term.id];
  // A term of a coordinate may be negative, and only a shift rounds it down.
  if (digit.kind > Digit::Kind::Remainder || !digit.divisor.isConstant() ||
      !llvm::isPowerOf2_64(digit.divisor.max()) || depth == deepest)
    return std::nullopt;
  Int dividend = k.constant(0);
  for (const Term &inner : digit.dividend.terms) {
    std::optional<Int> variable = findPlainVariable(inner, point, depth + 1);
    if (!variable || inner.scale.getFactor() < 0)
      return std::nullopt;
    dividend = dividend + *variable * k.param(inner.scale);
  }
  auto [quotient, remainder] = dividend.divide(digit.divisor.max());
  return digit.kind == Digit::Kind::Quotient ? quotient : remainder;
}

Int Evaluator::getVariable(const Term &term, const Point &point) {
  if (std::optional<Int> plain = findPlainVariable(term, point))
    return *plain;

  // Digits nest as deep as views are stacked, so each is computed once, and in
  // order rather than by recursion.
  auto getDigitKey = [&](unsigned id) {
    return getKey(fusion.nodes.size() + id, point);
  };
  if (!k.canUse(known.lookup(getDigitKey(term.id))))
    for (unsigned id : fusion.space.listDigits({{term}})) {
      if (k.canUse(known.lookup(getDigitKey(id))))
        continue;
      Value value = emitDigit(fusion.space.getDigits()[id], point);
      known[getDigitKey(id)] = value;
    }
  return k.toInt(known.lookup(getDigitKey(term.id)));
}

Int Evaluator::evaluate(const LinearIndex &index, const Point &point) {
  Int sum = k.constant(0);
  for (const Term &term : index.terms) {
    auto [computed, added] = getVariable(term, point).splitConstant();
    Int scale = k.param(term.scale);
    sum = sum + computed * scale + scale * added;
  }
  return sum;
}

Evaluator::Offset Evaluator::getOffset(const Access &access,
                                       const Point &point) {
  Offset offset = {k.constant(0), k.constant(0)};
  for (const Term &term : access.offset.terms) {
    bool isReduced =
        term.kind == Term::Kind::Axis && fusion.space.isReduced(term.id);
    if (term.kind == Term::Kind::Digit)
      isReduced = llvm::any_of(fusion.space.getReducedAxes(), [&](AxisId axis) {
        return fusion.space.getDigits()[term.id].axes[axis];
      });
    Int &sum = isReduced ? offset.reduced : offset.parallel;
    auto [computed, added] = getVariable(term, point).splitConstant();
    Int scale = k.param(term.scale);
    sum = sum + computed * scale;
    if (term.scale.isConstant())
      offset.immediate += term.scale.getFactor() * added;
    else
      sum = sum + scale * added;
  }
  return offset;
}

Value Evaluator::getAddress(const Access &access, const Point &point) {
  auto [parallel, reduced, immediate] = getOffset(access, point);
  Value address = k.lookUp(access.tensor);
  for (Int step : {parallel, reduced, k.constant(immediate)})
    address = k.advance(address, access.getElementType(), step);
  return address;
}

Int Evaluator::getSkew(const Point &point, const Vector &vector) {
  int64_t bytes = vector.peeledFor->getElementBytes();
  Int low =
      k.toInt(getAddress(*vector.peeledFor, point)) % (vector.width * bytes);
  return k.seal(low / bytes);
}

int64_t Evaluator::getAlignment(const Access &access, const Point &first,
                                const Vector &vector) const {
  int64_t bytes = access.getElementBytes();
  int64_t wanted =
      std::min<int64_t>(bytes * vector.width, k.getTarget().vectorBytes);

  if (const Access *lead = vector.peeledFor) {
    bool isInPhase =
        access.offset == lead->offset && access.alignment >= wanted &&
        lead->alignment >= int64_t{vector.width} * lead->getElementBytes();
    if (&access == lead || isInPhase)
      return wanted;
  }

  // LLVM merges neighbouring loads, and rounds them up to their alignment. That
  // cannot fault, but past the grain it reads beyond the tensor's end.
  int64_t alignment =
      std::min(access.alignment, std::max(wanted, access.grain));
  // It does that along a short row, which a generator unrolls.
  auto isShortRow = [&](const Term &term) {
    if (term.kind != Term::Kind::Axis || term.scale != 1)
      return false;
    Size size = fusion.space.getSize(term.id);
    return size.isConstant() && size.max() <= maxUnrolledReduction;
  };
  if (llvm::any_of(access.offset.terms, isShortRow))
    wanted = k.getTarget().vectorBytes;

  int64_t immediate = 0;
  for (const Term &term : access.offset.terms) {
    int64_t step = term.scale.getFactor() % alignment * bytes;
    // The factor of a stride that is a parameter counts only where it widens a
    // vector. Elsewhere it would make equal kernels differ.
    if (!term.scale.isConstant())
      step = std::gcd(step, wanted);
    std::optional<Int> variable;
    if (term.kind != Term::Kind::Constant)
      variable = findPlainVariable(term, first);
    auto [computed, added] = variable ? variable->splitConstant()
                                      : std::pair(k.constant(1), int64_t{0});
    alignment = std::gcd(alignment, step * computed.getDivisor());
    if (term.scale.isConstant())
      immediate += step * added;
    else
      alignment = std::gcd(alignment, step * added);
  }
  return std::gcd(alignment, immediate);
}

//===----------------------------------------------------------------------===//
// Values
//===----------------------------------------------------------------------===//

/// Ids past the nodes are those of digits.
Evaluator::Key Evaluator::getKey(NodeId id, const Point &point) const {
  size_t numNodes = fusion.nodes.size();
  const AxisSet &axes = id < numNodes
                            ? fusion.nodes[id].axes
                            : fusion.space.getDigits()[id - numNodes].axes;
  Key key = {id};
  for (auto [axis, coordinate] : llvm::enumerate(point))
    if (axes[axis])
      key.push_back(reinterpret_cast<uintptr_t>(
          coordinate.getExpr().getAsOpaquePointer()));
  return key;
}

Value Evaluator::recall(NodeId id, const Point &point) {
  Value value = known.lookup(getKey(id, point));
  return k.canUse(value) ? value : Value();
}

Values Evaluator::load(const Access &access, const Point &first,
                       const Vector &vector) {
  return k.loadLanes(access.getElementType(), vector.width,
                     getAddress(access, first),
                     getAlignment(access, first, vector));
}

void Evaluator::prefetch(ArrayRef<NodeId> roots, const Point &first,
                         const Vector &vector) {
  for (NodeId id : fusion.getLoads(roots)) {
    const Access &access = fusion.nodes[id].access;
    if (recall(id, first))
      continue;
    if (const Node &node = fusion.nodes[id];
        countTableEntries(fusion, node) != 0 && node.axes[vector.axis] &&
        isDecoded(fusion, node.operands.front()))
      continue;
    if (!fusion.space.getStride(access.offset, vector.axis)) {
      SmallVector<Point, 0> points = vector.getLanes(first);
      Fetch fetch(*this, id, points);
      fetch.supply(fetch.issue());
      continue;
    }
    Values lanes;
    if (isContiguous(fusion, access, vector.axis))
      lanes = load(access, first, vector);
    for (int lane : llvm::seq(vector.width)) {
      Point point = vector.getLane(first, lane);
      if (lanes.empty())
        at(id, point);
      else
        known[getKey(id, point)] = lanes[lane];
    }
  }
}

Value Evaluator::emitUniform(Value value) {
  Type type = getElementTypeOrSelf(value);
  if (isa<BlockArgument>(value))
    return k.fromStorage(k.lookUp(value), type);
  if (auto size = value.getDefiningOp<SizeOp>())
    return k.convert(k.emit(k.param(size.getValue().getValue())),
                     k.getI64Type());

  Attribute constant = value.getDefiningOp<arith::ConstantOp>().getValue();
  if (auto splat = dyn_cast<SplatElementsAttr>(constant))
    constant = splat.getSplatValue<Attribute>();
  if (type.isIndex())
    return k.integer(k.getI64Type(), cast<IntegerAttr>(constant).getInt());
  return arith::ConstantOp::create(k, cast<TypedAttr>(constant));
}

static bool isF32Division(const Node &node) {
  return node.kind == Node::Kind::Compute &&
         node.value.getDefiningOp<arith::DivFOp>() &&
         getElementTypeOrSelf(node.value).isF32();
}

Value Evaluator::emitCompute(const Node &node, const Point &point) {
  Values operands = llvm::map_to_vector(
      node.operands, [&](NodeId id) { return recall(id, point); });
  if (auto shared = divisors.find(operands.back());
      isF32Division(node) && shared != divisors.end() &&
      k.canUse(shared->second.getReciprocal()))
    return shared->second.divide(k, operands.front());
  return emitElementwise(k, node.value.getDefiningOp(), operands);
}

Value Evaluator::emitChoice(const Node &node, const Point &point) {
  Value inside = recall(node.operands[0], point);
  Value outside = recall(node.operands[1], point);
  if (inside == outside)
    return inside;
  Value index = k.emit(evaluate(node.access.offset, point));
  Value limit = k.emit(k.param(node.limit));
  return k.select(
      arith::CmpIOp::create(k, arith::CmpIPredicate::ult, index, limit), inside,
      outside);
}

/// A bad index counts as 0 until the launch has ended.
Value Evaluator::emitChecked(const Node &node, const Point &point) {
  Type i64 = k.getI64Type();
  Value index = k.convert(recall(node.operands.front(), point), i64);
  if (!node.canFail)
    return index;
  Value limit = k.convert(k.emit(k.param(node.limit)), i64);
  Value isBad =
      arith::CmpIOp::create(k, arith::CmpIPredicate::uge, index, limit);
  k.when(isBad, [&] {
    BadIndexOp::create(k, index, limit, isa<PutOp>(node.value.getDefiningOp()));
  });
  return k.select(isBad, k.zero(i64), index);
}

Value Evaluator::emitField(const Node &node, const Point &point) {
  Value word = recall(node.operands.front(), point);
  Type type = getElementTypeOrSelf(node.value);
  unsigned bits = type.getIntOrFloatBitWidth();
  Value distance = k.emit(evaluate(node.access.offset, point) * bits);
  word = arith::ShRUIOp::create(k, word, k.convert(distance, word.getType()));
  return k.bitcast(k.convert(word, k.getIntegerType(bits)), type);
}

Value Evaluator::loadTotal(const Node &node, const Point &point) {
  assert(totals.contains(&node) && "the generator has not set this total");
  Int row = k.constant(0);
  for (AxisId axis : fusion.prelude.rows)
    row = row * k.param(fusion.space.getSize(axis)) + point[axis];
  return k.load(getElementTypeOrSelf(node.value), totals.lookup(&node), row);
}

Value Evaluator::emitNode(const Node &node, const Point &point) {
  switch (node.kind) {
  case Node::Kind::Load:
    return load(node.access, point, {}).front();
  case Node::Kind::Uniform:
    return emitUniform(node.value);
  case Node::Kind::Compute:
    return emitCompute(node, point);
  case Node::Kind::Index:
    return k.convert(k.emit(evaluate(node.access.offset, point)),
                     getElementTypeOrSelf(node.value));
  case Node::Kind::Choice:
    return emitChoice(node, point);
  case Node::Kind::Checked:
    return emitChecked(node, point);
  case Node::Kind::Field:
    return emitField(node, point);
  case Node::Kind::Total:
    return loadTotal(node, point);
  }
  llvm_unreachable("unknown kind of node");
}

Value Evaluator::at(NodeId root, const Point &point) {
  SmallVector<NodeId> pending = {root};
  while (!pending.empty()) {
    NodeId id = pending.back();
    if (recall(id, point)) {
      pending.pop_back();
      continue;
    }
    const Node &node = fusion.nodes[id];
    const NodeId *missing = llvm::find_if(
        node.operands, [&](NodeId operand) { return !recall(operand, point); });
    if (missing != node.operands.end()) {
      pending.push_back(*missing);
      continue;
    }
    Value value = emitNode(node, point);
    known[getKey(id, point)] = value;
  }
  return recall(root, point);
}

void Evaluator::computeRowInvariants(const Point &output) {
  auto varies = [&](const Node &node) {
    return llvm::any_of(fusion.space.getReducedAxes(),
                        [&](AxisId axis) { return node.axes[axis]; });
  };
  for (const Node &node : llvm::make_filter_range(fusion.nodes, varies))
    for (NodeId operand : node.operands) {
      if (varies(fusion.nodes[operand]))
        continue;
      Value value = at(operand, output);
      if (isF32Division(node) && operand == node.operands.back())
        divisors.try_emplace(value, k, value);
    }
}

void Evaluator::setTotal(const Reduction &reduction, const Point &point,
                         Value total) {
  known[getKey(reduction.total, point)] = total;
}

Writes Evaluator::computeWrites(const Point &first, const Vector &vector,
                                Per per) {
  prefetch(fusion.getStoredNodes(per), first, vector);
  Writes writes;
  for (const Store &store : fusion.stores) {
    if (store.per != per)
      continue;
    Values lanes;
    for (int lane : llvm::seq(vector.width)) {
      Point point = vector.getLane(first, lane);
      lanes.push_back(at(store.value, point));
      for (NodeId operand : store.operands)
        at(operand, point);
    }
    writes.push_back({&store.access, first, vector, lanes});
  }
  return writes;
}

void Evaluator::write(ArrayRef<Write> writes) {
  for (const auto &[access, first, vector, lanes] : writes) {
    std::optional<NodeId> mask = access->mask;
    bool isWhole = isContiguous(fusion, *access, vector.axis) &&
                   !access->keepsMax &&
                   !(mask && fusion.nodes[*mask].axes[vector.axis]);
    Vector piece = isWhole ? vector : Vector();
    for (int lane = 0; lane < vector.width; lane += piece.width) {
      Point point = vector.getLane(first, lane);
      Value address = getAddress(*access, point);
      k.when(mask ? at(*mask, point) : Value(), [&] {
        if (access->keepsMax)
          LLVM::AtomicRMWOp::create(k, LLVM::AtomicBinOp::max, address,
                                    lanes[lane],
                                    LLVM::AtomicOrdering::monotonic);
        else
          k.storeLanes(ArrayRef(lanes).slice(lane, piece.width), address,
                       getAlignment(*access, point, piece));
      });
    }
  }
}
