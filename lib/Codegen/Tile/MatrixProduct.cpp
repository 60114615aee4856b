//===- MatrixProduct.cpp - A contraction for the matrix unit --------------===//

#include "Tile/MatrixProduct.h"

#include "tenon/Dialect/ElementTypes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace tenon;

static Operation *getComputation(const Node &node) {
  return node.kind == Node::Kind::Compute ? node.value.getDefiningOp()
                                          : nullptr;
}

/// Whether `op` does what a contraction does to a factor anyway.
static bool isExtension(Operation *op) {
  if (!isa_and_present<arith::ExtFOp, arith::ExtSIOp, arith::ExtUIOp>(op))
    return false;
  bool isBool = getElementTypeOrSelf(op->getOperand(0)).isInteger(1);
  return isa<arith::ExtUIOp>(op) == isBool;
}

NodeId tenon::skipExtensions(const Fusion &fusion, NodeId factor) {
  while (isExtension(getComputation(fusion.nodes[factor])))
    factor = fusion.nodes[factor].operands.front();
  return factor;
}

static Type getNarrowType(const Fusion &fusion, NodeId id) {
  return getElementTypeOrSelf(fusion.nodes[skipExtensions(fusion, id)].value);
}

static bool isByte(Type type) { return type.isInteger(8) || type.isInteger(1); }

/// Whether `factor` is a byte converted to a float. Even bf16 holds 8 bits.
static bool isConvertedByte(const Fusion &fusion, NodeId factor) {
  const Node &node = fusion.nodes[skipExtensions(fusion, factor)];
  Operation *op = getComputation(node);
  if (isa_and_present<arith::SIToFPOp>(op))
    return isByte(getNarrowType(fusion, node.operands.front()));
  return isa_and_present<arith::UIToFPOp>(op) &&
         isByte(getElementTypeOrSelf(op->getOperand(0)));
}

const MatrixInstruction *
tenon::findMatrixInstruction(const Fusion &fusion, const Reduction &reduction,
                             const Target &target) {
  if (!reduction.isContraction())
    return nullptr;
  Type accumulator = reduction.types.front();
  auto find = [&](ElementType type) {
    const MatrixInstruction *found = findMatrixInstruction(
        target, type, type, getElementType(accumulator).value());
    return found && (found->isExact() || reduction.allowsTF32) ? found
                                                               : nullptr;
  };
  auto bothAre = [&](auto isNarrow) {
    return llvm::all_of(reduction.inputs, [&](NodeId factor) {
      return isNarrow(getNarrowType(fusion, factor)) ||
             isConvertedByte(fusion, factor);
    });
  };

  if (accumulator.isF64())
    return find(ElementType::F64);
  if (accumulator.isInteger(32) && bothAre(isByte))
    return find(ElementType::I8);
  if (!accumulator.isF32())
    return nullptr;
  if (bothAre(llvm::IsaPred<BFloat16Type>))
    return find(ElementType::BF16);
  if (bothAre(llvm::IsaPred<Float16Type>))
    return find(ElementType::F16);
  return find(ElementType::F32);
}

Type tenon::getOperandType(const MatrixInstruction &instruction,
                           MLIRContext *context) {
  assert(instruction.lhs.type == instruction.rhs.type &&
         "generators give both factors one type");
  return toType(instruction.lhs.type, context);
}
