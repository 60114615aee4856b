//===- Pairs.cpp - A prologue at two points at once -----------------------===//

#include "Tile/Pairs.h"

#include "tenon/Dialect/ElementTypes.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/APSInt.h"

using namespace mlir;
using namespace tenon;

static Operation *getComputation(const Node &node) {
  return node.kind == Node::Kind::Compute ? node.value.getDefiningOp()
                                          : nullptr;
}

static Type getType(const Node &node) {
  return getElementTypeOrSelf(node.value);
}

static bool isSigned(Operation *cast) {
  return isa<arith::ExtSIOp, arith::SIToFPOp>(cast);
}

static bool isUnsigned(Operation *cast) {
  return isa<arith::ExtUIOp, arith::UIToFPOp>(cast);
}

/// Whether `type` has every whole number from `low` to `high`.
static bool holds(Type type, int64_t low, int64_t high) {
  if (auto real = dyn_cast<FloatType>(type))
    return std::max(-low, high) <= int64_t{1} << real.getFPMantissaWidth() &&
           !isMinifloat(type);
  return type.isInteger() && llvm::isIntN(type.getIntOrFloatBitWidth(), low) &&
         llvm::isIntN(type.getIntOrFloatBitWidth(), high);
}

static std::optional<int64_t> findWholeNumber(Value constant) {
  if (APInt integer; matchPattern(constant, m_ConstantInt(&integer)))
    return integer.getSExtValue();
  APFloat real(0.0);
  llvm::APSInt whole(32, /*isUnsigned=*/false);
  bool isExact = false;
  if (matchPattern(constant, m_ConstantFloat(&real)))
    real.convertToInteger(whole, APFloat::rmTowardZero, &isExact);
  return isExact ? std::optional(whole.getSExtValue()) : std::nullopt;
}

bool Pairs::suit(const Fusion &fusion, NodeId root, Type type) {
  // This bounds the recursion.
  constexpr size_t mostNodes = 128;
  return (type.isF16() || type.isBF16()) &&
         fusion.getNeeded(root).size() <= mostNodes;
}

Pairs::Pairs(Evaluator &values, NodeId root, FloatType type)
    : k(values.getBuilder()), values(values), fusion(values.getFusion()),
      root(root), type(type), fields(values, type),
      needed(fusion.getNeeded(root)) {
  for (NodeId id : needed)
    if (std::optional<Range> range = findRange(fusion.nodes[id]);
        range && holds(type, range->low, range->high) &&
        holds(getType(fusion.nodes[id]), range->low, range->high))
      ranges[id] = *range;
}

std::optional<Pairs::Range> Pairs::findRange(const Node &node) const {
  if (node.kind == Node::Kind::Uniform) {
    std::optional<int64_t> number = findWholeNumber(node.value);
    if (!number || !llvm::isInt<32>(*number))
      return std::nullopt;
    return Range{*number, *number};
  }
  Operation *op = getComputation(node);
  if (!op)
    return std::nullopt;
  auto find = [&](NodeId id) {
    auto found = ranges.find(id);
    return found == ranges.end() ? std::nullopt : std::optional(found->second);
  };
  std::optional<Range> a = find(node.operands.front());
  std::optional<Range> b = find(node.operands.back());

  if (isa<arith::AndIOp>(op) && b && b->low >= 0)
    return Range{0, b->high};
  if (isa<arith::AddIOp, arith::AddFOp>(op) && a && b)
    return Range{a->low + b->low, a->high + b->high};
  if (isa<arith::SubIOp, arith::SubFOp>(op) && a && b)
    return Range{a->low - b->high, a->high - b->low};
  if (a && (isSigned(op) || (isUnsigned(op) && a->low >= 0) ||
            isa<arith::TruncIOp, arith::ExtFOp, arith::TruncFOp>(op)))
    return Range{a->low, a->high, a->bias};
  if (!isSigned(op) && !isUnsigned(op))
    return std::nullopt;
  unsigned bits =
      getElementTypeOrSelf(op->getOperand(0)).getIntOrFloatBitWidth();
  if (bits == 1 || bits > 8)
    return std::nullopt;
  int64_t low = isSigned(op) ? llvm::minIntN(bits) : 0;
  return Range{low, low + (1 << bits) - 1, fields.getBias(bits, isSigned(op)),
               /*isField=*/true};
}

bool Pairs::fits(NodeId id, int64_t bias) const {
  const Range &range = ranges.at(id);
  return holds(type, range.low + bias, range.high + bias) &&
         holds(type, range.bias - bias, range.bias - bias);
}

Pairs::Identities Pairs::identify(const Point &point) {
  auto toWord = [](auto handle) {
    return reinterpret_cast<uintptr_t>(handle.getAsOpaquePointer());
  };
  Identities found;
  for (NodeId id : needed) {
    const Node &node = fusion.nodes[id];
    Key key = {id};
    if (node.kind == Node::Kind::Load || node.kind == Node::Kind::Total) {
      key.push_back(toWord(values.at(id, point)));
    } else {
      key.push_back(
          toWord(values.evaluate(node.access.offset, point).getExpr()));
      for (NodeId operand : node.operands)
        key.push_back(found[operand]);
    }
    found[id] = numbers.try_emplace(key, numbers.size()).first->second;
  }
  return found;
}

Value Pairs::at(const Point &first, const Point &second) {
  points = {first, second};
  identities = {identify(first), identify(second)};
  if (Value pair = get(root))
    return pair;
  return k.toVector(llvm::map_to_vector(
      getScalars(root), [&](Value x) { return k.convert(x, type); }));
}

Value Pairs::get(NodeId id, int64_t bias) {
  std::tuple key(identities[0][id], identities[1][id], bias);
  if (!k.canUse(known.lookup(key))) {
    Value pair = ranges.contains(id) ? emitWhole(id, bias) : emitFloat(id);
    known[key] = pair;
  }
  return known.lookup(key);
}

Value Pairs::add(Value pair, int64_t number) {
  if (number == 0)
    return pair;
  return arith::AddFOp::create(k, pair, fields.splat(number));
}

Value Pairs::emitWhole(NodeId id, int64_t bias) {
  if (!fits(id, bias))
    return {};
  const Node &node = fusion.nodes[id];
  const Range &range = ranges.at(id);
  if (range.low == range.high)
    return fields.splat(range.low + bias);
  Operation *op = getComputation(node);
  if (range.isField)
    return add(fields.extract(node.operands.front(), points, isSigned(op)),
               bias - range.bias);
  if (isa<CastOpInterface>(op))
    return get(node.operands.front(), bias);
  if (Value sum = isa<arith::AndIOp>(op) ? Value() : emitSum(node, bias))
    return sum;

  auto toFloat = [&](const Point &point) -> Value {
    Value value = values.at(id, point);
    if (value.getType().isInteger())
      value = arith::SIToFPOp::create(k, k.getF32Type(), value);
    return k.convert(value, type);
  };
  return add(k.toVector(llvm::map_to_vector(points, toFloat)), bias);
}

/// The right operand makes up for the bias that the left one comes with.
Value Pairs::emitSum(const Node &node, int64_t bias) {
  bool subtracts = isa<arith::SubIOp, arith::SubFOp>(getComputation(node));
  NodeId left = node.operands.front(), right = node.operands.back();
  if (const Range &term = ranges.at(right); term.low == term.high)
    if (Value sum = get(left, bias + (subtracts ? -term.low : term.low)))
      return sum;
  for (int64_t own : {ranges.at(left).bias, int64_t{0}}) {
    int64_t rest = subtracts ? own - bias : bias - own;
    Value a = get(left, own), b = a ? get(right, rest) : Value();
    if (b && subtracts)
      return arith::SubFOp::create(k, a, b);
    if (b)
      return arith::AddFOp::create(k, a, b);
  }
  return {};
}

/// f32 is so wide that to round a sum or a product of two pairs' floats to it
/// first changes nothing.
Value Pairs::emitArithmetic(const Node &node) {
  Operation *op = getComputation(node);
  bool isFused = isa_and_present<math::FmaOp>(op) && getType(node) == type;
  if (!isFused &&
      !isa_and_present<arith::AddFOp, arith::SubFOp, arith::MulFOp>(op))
    return {};
  Values operands =
      llvm::map_to_vector(node.operands, [&](NodeId id) { return get(id); });
  if (llvm::is_contained(operands, Value()))
    return {};
  Type pair = operands.front().getType();
  if (isFused)
    return LLVM::FMAOp::create(k, pair, operands);
  OperationState state(k.getLoc(), op->getName(), operands, pair);
  return k.OpBuilder::create(state)->getResult(0);
}

Value Pairs::emitFloat(NodeId id) {
  const Node &node = fusion.nodes[id];
  Operation *op = getComputation(node);
  Type own = getType(node);
  if (isa_and_present<arith::ExtFOp>(op))
    if (Value pair = get(node.operands.front()))
      return pair;
  if (isMinifloat(own) && (type.isBF16() || !isa<Float8E8M0FNUType>(own)))
    return fields.widen(id, points, type);
  if (own != type)
    return {};

  const Node *rounded = &node;
  if (isa_and_present<arith::TruncFOp>(op)) {
    if (Value pair = get(node.operands.front()))
      return pair;
    rounded = &fusion.nodes[node.operands.front()];
  }
  if (Value pair = emitArithmetic(*rounded))
    return pair;
  return k.toVector(getScalars(id));
}

/// Conversions are slow one at a time, so those still come from pairs.
Values Pairs::getScalars(NodeId id) {
  for (NodeId each : fusion.getNeeded(id)) {
    const Node &node = fusion.nodes[each];
    Operation *op = getComputation(node);
    if (each == id || identities[0][each] == identities[1][each])
      continue;
    Value pair;
    if (isa_and_present<arith::SIToFPOp, arith::UIToFPOp>(op) &&
        ranges.contains(each))
      pair = get(each);
    else if (isa_and_present<arith::ExtFOp>(op) &&
             isMinifloat(getElementTypeOrSelf(op->getOperand(0))))
      pair = fields.widen(node.operands.front(), points, getType(node));
    if (pair)
      for (auto [point, element] : llvm::zip_equal(points, k.toElements(pair)))
        values.supply(each, point, k.convert(element, getType(node)));
  }
  Value first = values.at(id, points[0]);
  bool areEqual = identities[0][id] == identities[1][id];
  return {first, areEqual ? first : values.at(id, points[1])};
}
