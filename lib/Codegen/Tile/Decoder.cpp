//===- Decoder.cpp - From memory to an operand ----------------------------===//

#include "Tile/Decoder.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace tenon;

/// Converts signed bytes to 16-bit floats, two with each instruction. Under the
/// exponent at which a float counts in ones, a byte's low seven bits and its
/// sign bit make two floats, and the byte is their difference. In bf16 the sign
/// bit lands in the exponent, where it happens to be worth 128 too.
static Values convertBytes(KernelBuilder &k, ArrayRef<Value> bytes,
                           FloatType type) {
  APFloat base(type.getFloatSemantics(), 1U << (type.getFPMantissaWidth() - 1));
  auto highByte = base.bitcastToAPInt().extractBits(8, 8);
  Value exponents = arith::ConstantOp::create(
      k, DenseElementsAttr::get(VectorType::get(4, k.getI8Type()), highByte));

  Values floats;
  for (; !bytes.empty(); bytes = bytes.drop_front(4)) {
    Value word = k.toVector(bytes.take_front(4));
    for (int first : {0, 2}) {
      Value spread = LLVM::ShuffleVectorOp::create(
          k, word, exponents, ArrayRef{first, 4, first + 1, 4});
      Value bits = LLVM::BitcastOp::create(k, k.getI32Type(), spread);
      auto keep = [&](int64_t half) -> Value {
        Value mask = k.integer(bits.getType(), half * 0x10001);
        return LLVM::BitcastOp::create(k, VectorType::get(2, type),
                                       arith::AndIOp::create(k, bits, mask));
      };
      Value low = keep(0xff7f);
      floats.append(k.toElements(arith::SubFOp::create(k, low, keep(0xff80))));
    }
  }
  return floats;
}

Decoder::Decoder(Evaluator &values, NodeId factor, Type type, int width)
    : values(values), source(factor), type(type) {
  const Node &node = values.getFusion().nodes[factor];
  auto conversion = node.value.getDefiningOp<arith::SIToFPOp>();
  isPacked = node.kind == Node::Kind::Compute && conversion &&
             getElementTypeOrSelf(conversion.getIn()).isInteger(8) &&
             getByteSize(type) == 2 && width % 4 == 0;
  if (isPacked)
    source = node.operands.front();
}

Values Decoder::read(ArrayRef<Point> points) const {
  return llvm::map_to_vector(points, [&](const Point &point) {
    Value value = values.at(source, point);
    return isPacked ? value : values.getBuilder().convert(value, type);
  });
}

Values Decoder::read(const Point &first, const Vector &vector) const {
  return read(llvm::map_to_vector(llvm::seq(vector.width), [&](int lane) {
    return vector.getLane(first, lane);
  }));
}

Values Decoder::decode(Values elements) const {
  if (!isPacked)
    return elements;
  return convertBytes(values.getBuilder(), elements, cast<FloatType>(type));
}
