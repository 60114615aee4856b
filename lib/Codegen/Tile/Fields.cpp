//===- Fields.cpp - From narrow elements to pairs of floats ---------------===//

#include "Tile/Fields.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace tenon;

constexpr int wordBits = 32, halfBits = 16, byteBits = 8;

static int64_t countBits(Value value) {
  return getElementTypeOrSelf(value).getIntOrFloatBitWidth();
}

int64_t Fields::getBase() const {
  return int64_t{1} << (FloatType(type).getFPMantissaWidth() - 1);
}

int64_t Fields::getBias(unsigned bits, bool isSigned) const {
  int64_t half = int64_t{1} << (bits - 1);
  if (2 * half > getBase())
    return isSigned ? 0 : -half;
  return getBase() + (isSigned ? half : 0);
}

Value Fields::splat(int64_t number) const {
  Attribute element = k.getFloatAttr(type, static_cast<double>(number));
  return arith::ConstantOp::create(
      k, DenseElementsAttr::get(VectorType::get(2, type), element));
}

Value Fields::shift(Value word, Int bits) {
  if (bits.getConstant() == 0)
    return word;
  Value &result = shifted[{word, bits.getExpr()}];
  if (!k.canUse(result))
    result = arith::ShRUIOp::create(k, word,
                                    k.convert(k.emit(bits), word.getType()));
  return result;
}

Fields::Bit Fields::locate(NodeId id, const Point &point) {
  const Node &node = values.getFusion().nodes[id];
  bool isField = node.kind == Node::Kind::Field;
  Value source = values.at(isField ? node.operands.front() : id, point);
  if (auto cast = source.getDefiningOp<arith::BitcastOp>())
    source = cast.getIn();
  source = k.bitcast(source, k.getIntegerType(countBits(source)));
  int64_t number = 0;
  if (isField) {
    auto [computed, added] =
        values.evaluate(node.access.offset, point).splitConstant();
    // Where the fields run backwards, only the whole number is not negative.
    bool isBackward =
        llvm::any_of(node.access.offset.terms, [](const Term &term) {
          return term.scale.getFactor() < 0;
        });
    if (added < 0 || (isBackward && computed.getConstant() != 0))
      computed = computed + std::exchange(added, 0);
    source = shift(source, computed * countBits(node.value));
    number = added * countBits(node.value);
  }

  // Bytes that were loaded together need not be taken apart first.
  if (auto lane = source.getDefiningOp<vector::ExtractOp>();
      lane && lane.getSourceVectorType().getNumElements() * countBits(source) >=
                  wordBits) {
    number += lane.getStaticPosition().front() * countBits(source);
    source = lane.getSource();
  }
  Values &all = words[source];
  if (all.empty() || !k.canUse(all.front())) {
    auto vector = dyn_cast<VectorType>(source.getType());
    all = vector ? k.toElements(k.bitcast(
                       source, VectorType::get(vector.getNumElements() *
                                                   countBits(source) / wordBits,
                                               k.getI32Type())))
                 : k.toWords(source);
  }
  return {all[number / wordBits], number % wordBits};
}

Value Fields::spread(Bit low, Bit high) {
  if (low.word == high.word && high.number == low.number + halfBits)
    return shift(low.word, k.constant(low.number));
  auto toBytes = [&](Bit bit) {
    return k.bitcast(shift(bit.word, k.constant(bit.number % byteBits)),
                     VectorType::get(4, k.getI8Type()));
  };
  Value bytes[] = {toBytes(low), toBytes(high)};
  auto first = static_cast<int32_t>(low.number / byteBits);
  auto second = static_cast<int32_t>(high.number / byteBits + 4);
  return k.bitcast(
      LLVM::ShuffleVectorOp::create(k, bytes[0], bytes[1],
                                    ArrayRef{first, first, second, second}),
      k.getI32Type());
}

Value Fields::align(NodeId id, const Point &point) {
  Bit bit = locate(id, point);
  return shift(bit.word, k.constant(bit.number));
}

/// Whole words are cheapest, and what is not needed of them is dead code.
Value Fields::widen(NodeId id, ArrayRef<Point> points, Type wide) {
  Value node = values.getFusion().nodes[id].value;
  int64_t count = wordBits / countBits(node);
  Type narrow = VectorType::get(count, getElementTypeOrSelf(node));
  Type whole = VectorType::get(count, wide);
  return k.toVector(llvm::map_to_vector(points, [&](const Point &point) {
    Bit bit = locate(id, point);
    Values &all = widened[{bit.word, whole}];
    if (all.empty() || !k.canUse(all.front()))
      all = k.toElements(k.convert(k.bitcast(bit.word, narrow), whole));
    return all[bit.number / countBits(node)];
  }));
}

Value Fields::extract(NodeId id, ArrayRef<Point> points, bool isSigned) {
  Bit low = locate(id, points.front());
  Value word = spread(low, locate(id, points.back()));
  APFloat base(type.getFloatSemantics(), getBase());
  int64_t exponent = base.bitcastToAPInt().getSExtValue();
  auto toFloats = [&](int64_t kept, int64_t flipped) {
    auto twice = [](int64_t half) { return half << halfBits | half; };
    // One instruction does both, but not with two constants.
    Value mask =
        k.convert(k.emit(k.argument(k.host(twice(kept)))), word.getType());
    Value field = arith::AndIOp::create(k, word, mask);
    Value flip = k.integer(word.getType(), twice(exponent ^ flipped));
    return k.bitcast(arith::XOrIOp::create(k, field, flip),
                     VectorType::get(2, type));
  };

  int64_t top =
      int64_t{1} << (countBits(values.getFusion().nodes[id].value) - 1);
  if (2 * top <= getBase())
    return toFloats(2 * top - 1, isSigned ? top : 0);
  // bf16 has room for seven bits. The eighth lands in the exponent, where it
  // happens to be worth 128 too.
  Value rest = toFloats(top - 1, 0);
  return arith::SubFOp::create(k, rest, toFloats(top, isSigned ? 0 : top));
}
