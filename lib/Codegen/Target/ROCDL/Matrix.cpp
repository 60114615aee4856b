//===- Matrix.cpp - MFMA and WMMA -----------------------------------------===//

#include "Target/ROCDL/ROCDL.h"

#include "tenon/Dialect/KernelOps.h"
#include "tenon/Plan/MatrixInstruction.h"

#include "mlir/IR/PatternMatch.h"

using namespace mlir;
using namespace tenon;

static bool isWmma(const MatrixInstruction &mma) {
  return mma.name.starts_with("wmma");
}

/// The type in which the intrinsic takes a factor that is packed in `words`.
static Type getFactorType(Builder &b, const MatrixInstruction &mma,
                          VectorType words) {
  int size = mma.lhs.size();
  switch (mma.lhs.type) {
  case ElementType::F16:
    return VectorType::get(size, b.getF16Type());
  case ElementType::BF16:
    // Only the latest was defined after LLVM had a type for bf16.
    return VectorType::get(size, mma.k == 32 ? Type(b.getBF16Type())
                                             : b.getI16Type());
  case ElementType::F32:
    return VectorType::get(size, b.getF32Type());
  case ElementType::F64:
    return b.getF64Type();
  default:
    return isWmma(mma) || size > 8 ? Type(words) : b.getIntegerType(8 * size);
  }
}

/// The instruction drops the low 13 bits, so adding half of that rounds. It
/// could carry a NaN over to zero.
static Value roundToTF32(ImplicitLocOpBuilder &b, Value words, Value floats) {
  auto type = cast<VectorType>(words.getType());
  Value half =
      LLVM::ConstantOp::create(b, type, DenseElementsAttr::get(type, 1 << 12));
  Value nan =
      LLVM::ConstantOp::create(b, type, DenseElementsAttr::get(type, -1));
  Value isNaN =
      LLVM::FCmpOp::create(b, LLVM::FCmpPredicate::uno, floats, floats);
  Value rounded = LLVM::SelectOp::create(b, isNaN, nan,
                                         LLVM::AddOp::create(b, words, half));
  return LLVM::BitcastOp::create(b, floats.getType(), rounded);
}

/// A WMMA reads every lane's registers, but LLVM 22 would sink it into a branch
/// that only some lanes take. A use with side effects holds it in place.
static Value pin(ImplicitLocOpBuilder &b, Value sum) {
  return LLVM::InlineAsmOp::create(
             b, sum.getType(), sum, "", "=v,0",
             /*has_side_effects=*/true,
             /*is_align_stack=*/false, LLVM::TailCallKind::None,
             /*asm_dialect=*/nullptr, /*operand_attrs=*/nullptr)
      .getRes();
}

static LogicalResult lowerMma(MmaOp op, PatternRewriter &rewriter) {
  ImplicitLocOpBuilder b(op.getLoc(), rewriter);
  const MatrixInstruction &mma = *findMatrixInstruction(op.getInstruction());
  auto toFactor = [&](TypedValue<VectorType> words) {
    Value factor = LLVM::BitcastOp::create(
        b, getFactorType(b, mma, words.getType()), words);
    return mma.roundsToTF32 ? roundToTF32(b, words, factor) : factor;
  };
  Value lhs = toFactor(op.getLhs()), rhs = toFactor(op.getRhs());

  SmallVector<Value> arguments = {lhs, rhs, op.getSum()};
  if (!isWmma(mma)) {
    // No lanes are broadcast or permuted.
    arguments.append(3, LLVM::ConstantOp::create(b, b.getI32IntegerAttr(0)));
  } else if (mma.lhs.type == ElementType::I8) {
    Value isSigned = LLVM::ConstantOp::create(b, b.getBoolAttr(true));
    Value saturates = LLVM::ConstantOp::create(b, b.getBoolAttr(false));
    arguments = {isSigned, lhs, isSigned, rhs, op.getSum(), saturates};
  }
  StringRef name = mma.name.split(".gfx").first;
  Value sum =
      LLVM::CallIntrinsicOp::create(
          b, op.getType(), b.getStringAttr("llvm.amdgcn." + name), arguments)
          .getResults();
  rewriter.replaceOp(op, isWmma(mma) ? pin(b, sum) : sum);
  return success();
}

void tenon::populateMatrixToROCDLPatterns(RewritePatternSet &patterns) {
  patterns.add(lowerMma);
}
