//===- Matrix.cpp - mma.sync, ldmatrix and cp.async -----------------------===//

#include "Target/NVVM/NVVM.h"

#include "tenon/Dialect/KernelOps.h"
#include "tenon/Plan/MatrixInstruction.h"

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace tenon;

static SmallVector<Value> toRegisters(ImplicitLocOpBuilder &b, Value vector) {
  SmallVector<Value> registers;
  for (int64_t i : llvm::seq(cast<VectorType>(vector.getType()).getDimSize(0)))
    registers.push_back(vector::ExtractOp::create(b, vector, i));
  return registers;
}

/// NVVM returns several registers as a struct.
static Type getRegistersType(VectorType vector) {
  SmallVector<Type> types(vector.getNumElements(), vector.getElementType());
  return types.size() == 1
             ? types.front()
             : LLVM::LLVMStructType::getLiteral(vector.getContext(), types);
}

static Value fromRegisters(ImplicitLocOpBuilder &b, Value registers,
                           VectorType type) {
  if (type.getNumElements() == 1)
    return vector::FromElementsOp::create(b, type, registers);
  SmallVector<Value> elements;
  for (int64_t i : llvm::seq(type.getNumElements()))
    elements.push_back(LLVM::ExtractValueOp::create(b, registers, i));
  return vector::FromElementsOp::create(b, type, elements);
}

/// The instruction would truncate, which biases a sum. The conversion leaves a
/// NaN as it is, and one with only low bits set would then count as infinite.
static Value roundToTF32(ImplicitLocOpBuilder &b, Value word) {
  Value real = LLVM::BitcastOp::create(b, b.getF32Type(), word);
  Value rounded = NVVM::ConvertFloatToTF32Op::create(b, word.getType(), real,
                                                     NVVM::FPRoundingMode::RNA);
  Value nan = LLVM::ConstantOp::create(b, b.getI32IntegerAttr(-1));
  Value isNaN = LLVM::FCmpOp::create(b, LLVM::FCmpPredicate::uno, real, real);
  return LLVM::SelectOp::create(b, isNaN, nan, rounded);
}

static SmallVector<Value> toFactor(ImplicitLocOpBuilder &b, Value words,
                                   NVVM::MMATypes type) {
  return llvm::map_to_vector(toRegisters(b, words), [&](Value word) -> Value {
    if (type == NVVM::MMATypes::f16)
      return LLVM::BitcastOp::create(b, VectorType::get(2, b.getF16Type()),
                                     word);
    return type == NVVM::MMATypes::tf32 ? roundToTF32(b, word) : word;
  });
}

static NVVM::MMATypes getPtxType(ElementType type) {
  switch (type) {
  case ElementType::F16:
    return NVVM::MMATypes::f16;
  case ElementType::BF16:
    return NVVM::MMATypes::bf16;
  case ElementType::F32:
    return NVVM::MMATypes::tf32;
  default:
    return NVVM::MMATypes::s8;
  }
}

static LogicalResult lowerMma(MmaOp op, PatternRewriter &rewriter) {
  ImplicitLocOpBuilder b(op.getLoc(), rewriter);
  const MatrixInstruction &mma = *findMatrixInstruction(op.getInstruction());
  NVVM::MMATypes type = getPtxType(mma.operand);
  SmallVector<Value> operands[] = {toFactor(b, op.getLhs(), type),
                                   toFactor(b, op.getRhs(), type),
                                   toRegisters(b, op.getSum())};
  std::optional<NVVM::MMAIntOverflow> overflow;
  if (type == NVVM::MMATypes::s8)
    overflow = NVVM::MMAIntOverflow::wrapped;
  Value sum = NVVM::MmaOp::create(
      b, getRegistersType(op.getType()), operands[0], operands[1], operands[2],
      {mma.m, mma.n, mma.k}, /*b1Op=*/std::nullopt, overflow,
      std::array{type, type},
      std::array{NVVM::MMALayout::row, NVVM::MMALayout::col});
  rewriter.replaceOp(op, fromRegisters(b, sum, op.getType()));
  return success();
}

static LogicalResult lowerLoadMatrices(LoadMatricesOp op,
                                       PatternRewriter &rewriter) {
  ImplicitLocOpBuilder b(op.getLoc(), rewriter);
  auto type = cast<VectorType>(op.getType());
  Value words = NVVM::LdMatrixOp::create(
      b, getRegistersType(type), op.getRow(), type.getNumElements(),
      op.getTransposed() ? NVVM::MMALayout::col : NVVM::MMALayout::row,
      b.getAttr<NVVM::LdStMatrixShapeAttr>(8, 8), NVVM::LdStMatrixEltType::B16);
  rewriter.replaceOp(op, fromRegisters(b, words, type));
  return success();
}

/// Only a copy of 16 bytes can skip the L1 cache.
static LogicalResult lowerCopy(AsyncCopyOp op, PatternRewriter &rewriter) {
  rewriter.replaceOpWithNewOp<NVVM::CpAsyncOp>(
      op, op.getDestination(), op.getSource(), op.getBytes(),
      op.getBytes() == 16 && !op.getReused() ? NVVM::LoadCacheModifierKind::CG
                                             : NVVM::LoadCacheModifierKind::CA,
      op.getValid());
  return success();
}

static LogicalResult lowerCommit(AsyncCommitOp op, PatternRewriter &rewriter) {
  rewriter.replaceOpWithNewOp<NVVM::CpAsyncCommitGroupOp>(op);
  return success();
}

static LogicalResult lowerWait(AsyncWaitOp op, PatternRewriter &rewriter) {
  rewriter.replaceOpWithNewOp<NVVM::CpAsyncWaitGroupOp>(op, op.getPending());
  return success();
}

void tenon::populateMatrixToNVVMPatterns(RewritePatternSet &patterns) {
  patterns.add(lowerMma)
      .add(lowerLoadMatrices)
      .add(lowerCopy)
      .add(lowerCommit)
      .add(lowerWait);
}
