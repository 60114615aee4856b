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
    if (type == NVVM::MMATypes::f64)
      return LLVM::BitcastOp::create(b, b.getF64Type(), word);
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
  case ElementType::F64:
    return NVVM::MMATypes::f64;
  default:
    return NVVM::MMATypes::s8;
  }
}

static Value multiply(ImplicitLocOpBuilder &b, const MatrixInstruction &mma,
                      MmaOp op) {
  std::array types = {getPtxType(mma.lhs.type), getPtxType(mma.rhs.type)};
  SmallVector<Value> lhs = toFactor(b, op.getLhs(), types[0]);
  SmallVector<Value> rhs = toFactor(b, op.getRhs(), types[1]);
  SmallVector<Value> sum = toRegisters(b, op.getSum());
  Type result = getRegistersType(op.getType());
  // MLIR's op lacks Hopper's shapes for f64, and the 8-bit floats.
  if (mma.isDouble() || mma.isFloat8()) {
    auto [shape, elements] = mma.name.split('.').second.split('.');
    StringAttr name =
        b.getStringAttr("llvm.nvvm.mma." + shape + ".row.col." + elements);
    return LLVM::CallIntrinsicOp::create(
               b, result, name,
               llvm::to_vector(llvm::concat<Value>(lhs, rhs, sum)))
        .getResults();
  }
  std::optional<NVVM::MMAIntOverflow> overflow;
  if (!isFloat(mma.sum.type))
    overflow = NVVM::MMAIntOverflow::wrapped;
  return NVVM::MmaOp::create(
      b, result, lhs, rhs, sum, {mma.m, mma.n, mma.k}, /*b1Op=*/std::nullopt,
      overflow, types, std::array{NVVM::MMALayout::row, NVVM::MMALayout::col});
}

static LogicalResult lowerMma(MmaOp op, PatternRewriter &rewriter) {
  ImplicitLocOpBuilder b(op.getLoc(), rewriter);
  Value sum = multiply(b, *findMatrixInstruction(op.getInstruction()), op);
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
