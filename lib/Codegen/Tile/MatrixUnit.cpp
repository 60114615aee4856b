//===- MatrixUnit.cpp - Feeds and drives a matrix instruction -------------===//

#include "Tile/MatrixUnit.h"

#include "tenon/Dialect/ElementTypes.h"

#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace tenon;

Multiplier::Multiplier(KernelBuilder &k, const MatrixInstruction &instruction)
    : k(k), instruction(instruction),
      operandType(toType(instruction.lhs.type, k.getContext())) {}

Values Multiplier::pack(ValueRange elements) const {
  Values operands = llvm::map_to_vector(elements, [&](Value element) {
    return instruction.isFloat8() ? element : k.convert(element, operandType);
  });
  size_t perWord = instruction.lhs.countPerWord();
  Type type = k.getIntegerType(instruction.lhs.getWordBits());
  Values words;
  for (size_t first = 0; first < operands.size(); first += perWord) {
    Value word = k.toVector(ArrayRef(operands).slice(first, perWord));
    words.push_back(k.bitcast(word, type));
  }
  return words;
}

Value Multiplier::getZero() const {
  Type type = toType(instruction.sum.type, k.getContext());
  return k.zero(VectorType::get(instruction.sum.size(), type));
}

Value Multiplier::multiply(ValueRange lhs, ValueRange rhs, Value sum) const {
  Value factors[] = {k.toVector(lhs), k.toVector(rhs)};
  bool promotes =
      instruction.hasNarrowSum && !matchPattern(sum, m_AnyZeroFloat());
  Value result = MmaOp::create(k, sum.getType(), instruction.name, factors[0],
                               factors[1], promotes ? getZero() : sum);
  return promotes ? arith::AddFOp::create(k, sum, result) : result;
}

Values Multiplier::unpack(Value sum) const { return k.toElements(sum); }

Values tenon::loadMatrices(KernelBuilder &k, Value row, int count,
                           bool isTransposed) {
  auto words = VectorType::get(count, k.getI32Type());
  return k.toElements(LoadMatricesOp::create(k, words, row, isTransposed));
}

void tenon::copyAsync(KernelBuilder &k, Value source, Value destination,
                      int bytes, std::optional<Int> validBytes, bool isReused) {
  Value valid;
  if (validBytes && validBytes->getConstant() != bytes)
    valid = k.convert(k.emit(*validBytes), k.getI32Type());
  AsyncCopyOp::create(k, source, destination, bytes, valid, isReused);
}

void tenon::commitCopies(KernelBuilder &k) { AsyncCommitOp::create(k); }

void tenon::awaitCopies(KernelBuilder &k, int pendingGroups) {
  AsyncWaitOp::create(k, pendingGroups);
}
