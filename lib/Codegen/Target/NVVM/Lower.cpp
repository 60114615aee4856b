//===- Lower.cpp - From gpu.func to NVVM ----------------------------------===//

#include "Target/Common.h"
#include "Target/GPU.h"
#include "Target/Minifloats.h"
#include "Target/NVVM/NVVM.h"

#include "tenon/Dialect/KernelOps.h"
#include "tenon/Dialect/Reinterpret.h"

#include "mlir/Conversion/GPUToNVVM/GPUToNVVMPass.h"
#include "mlir/Conversion/MathToLLVM/MathToLLVM.h"
#include "mlir/Conversion/NVVMToLLVM/NVVMToLLVM.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Transforms/WalkPatternRewriteDriver.h"

using namespace mlir;
using namespace tenon;

static LogicalResult lowerSubgroupAny(SubgroupAnyOp op,
                                      PatternRewriter &rewriter) {
  Value allLanes = LLVM::ConstantOp::create(rewriter, op.getLoc(),
                                            rewriter.getI32IntegerAttr(-1));
  rewriter.replaceOpWithNewOp<NVVM::VoteSyncOp>(
      op, op.getType(), allLanes, op.getCondition(), NVVM::VoteSyncKind::any);
  return success();
}

/// NVPTX drops the ordering of an atomic, and a fence on each side would wait
/// for memory twice.
static LogicalResult lowerFencedArrive(ArriveOp op, PatternRewriter &rewriter) {
  if (!op.getFenced())
    return failure();
  rewriter.replaceOpWithNewOp<LLVM::InlineAsmOp>(
      op, op.getType(), op->getOperands(),
      "atom.acq_rel.gpu.global.add.u32 $0, [$1], $2;", "=r,l,r,~{memory}",
      /*has_side_effects=*/true, /*is_align_stack=*/false,
      LLVM::TailCallKind::None, /*asm_dialect=*/nullptr,
      /*operand_attrs=*/nullptr);
  return success();
}

/// libdevice's takes three more instructions, to keep subnormal results.
static LogicalResult lowerApproximateExp2(math::Exp2Op op,
                                          PatternRewriter &rewriter) {
  if (op.getFastmath() != arith::FastMathFlags::afn || !op.getType().isF32())
    return failure();
  rewriter.replaceOpWithNewOp<LLVM::CallIntrinsicOp>(
      op, op.getType(), rewriter.getStringAttr("llvm.nvvm.ex2.approx.ftz"),
      op.getOperand());
  return success();
}

/// LLVM's intrinsic claims to touch no memory, so loads would sink below it.
static LogicalResult lowerWaitPrevious(WaitPreviousOp op,
                                       PatternRewriter &rewriter) {
  rewriter.replaceOpWithNewOp<LLVM::InlineAsmOp>(
      op, TypeRange(), ValueRange(), "griddepcontrol.wait;", "~{memory}",
      /*has_side_effects=*/true, /*is_align_stack=*/false,
      LLVM::TailCallKind::None, /*asm_dialect=*/nullptr,
      /*operand_attrs=*/nullptr);
  return success();
}

static LogicalResult lowerReleaseNext(ReleaseNextOp op,
                                      PatternRewriter &rewriter) {
  rewriter.replaceOpWithNewOp<NVVM::GriddepcontrolOp>(
      op, NVVM::GridDepActionKind::launch_dependents);
  return success();
}

static LogicalResult lowerPrefetch(PrefetchOp op, PatternRewriter &rewriter) {
  rewriter.replaceOpWithNewOp<NVVM::PrefetchOp>(
      op,
      rewriter.getAttr<NVVM::PrefetchCacheLevelAttr>(
          op.getNear() ? NVVM::PrefetchCacheLevel::L1
                       : NVVM::PrefetchCacheLevel::L2),
      /*evictPriority=*/nullptr, op.getAddress(), /*predicate=*/Value(),
      /*tensormap=*/false);
  return success();
}

static LogicalResult lowerClusterBarrier(ClusterBarrierOp op,
                                         PatternRewriter &rewriter) {
  if (op.getRelaxed())
    NVVM::ClusterArriveRelaxedOp::create(rewriter, op.getLoc(),
                                         /*aligned=*/nullptr);
  else
    NVVM::ClusterArriveOp::create(rewriter, op.getLoc(), /*aligned=*/nullptr);
  rewriter.replaceOpWithNewOp<NVVM::ClusterWaitOp>(op, /*aligned=*/nullptr);
  return success();
}

static LogicalResult lowerClusterAddress(ClusterAddressOp op,
                                         PatternRewriter &rewriter) {
  rewriter.replaceOpWithNewOp<NVVM::MapaOp>(op, op.getType(), op.getAddress(),
                                            op.getRank());
  return success();
}

/// No instruction does this for f64, and LLVM's expansion takes 25. Of equal
/// values, only zeros differ, and `JoinSigns` picks between those.
template <typename Op, arith::CmpFPredicate beats, typename JoinSigns>
static LogicalResult lowerDoubleExtremum(Op op, PatternRewriter &rewriter) {
  if (!op.getType().isF64())
    return failure();
  ImplicitLocOpBuilder b(op.getLoc(), rewriter);
  Value lhs = op.getLhs(), rhs = op.getRhs();
  Value lhsBits = arith::BitcastOp::create(b, b.getI64Type(), lhs);
  Value rhsBits = arith::BitcastOp::create(b, b.getI64Type(), rhs);
  Value isNaN = arith::CmpFOp::create(b, arith::CmpFPredicate::UNO, lhs, lhs);
  Value wins =
      arith::OrIOp::create(b, isNaN, arith::CmpFOp::create(b, beats, lhs, rhs));
  Value ties = arith::CmpFOp::create(b, arith::CmpFPredicate::OEQ, lhs, rhs);
  Value other = arith::SelectOp::create(
      b, ties, JoinSigns::create(b, lhsBits, rhsBits), rhsBits);
  rewriter.replaceOpWithNewOp<arith::BitcastOp>(
      op, op.getType(), arith::SelectOp::create(b, wins, lhsBits, other));
  return success();
}

/// NVPTX ignores `nontemporal`. Such a load leaves L1 to what is read again,
/// and has L2 fetch 256 bytes at once, which takes sm_80. Only whole vectors do
/// so.
static void lowerNontemporal(LLVM::LoadOp load) {
  auto type = dyn_cast<VectorType>(load.getType());
  if (!load.getNontemporal() || !type ||
      type.getNumElements() * type.getElementTypeBitWidth() != 128)
    return;
  ImplicitLocOpBuilder b(load.getLoc(), load);
  Type i32 = b.getI32Type();
  auto ptx = LLVM::InlineAsmOp::create(
      b, LLVM::LLVMStructType::getLiteral(b.getContext(), {i32, i32, i32, i32}),
      load.getAddr(),
      "ld.global.L1::no_allocate.L2::256B.v4.b32 {$0, $1, $2, $3}, [$4];",
      "=r,=r,=r,=r,l", /*has_side_effects=*/true, /*is_align_stack=*/false,
      LLVM::TailCallKind::None, /*asm_dialect=*/nullptr,
      /*operand_attrs=*/nullptr);
  Value words = LLVM::PoisonOp::create(b, VectorType::get(4, i32));
  for (int64_t nth : llvm::seq(4)) {
    Value word = LLVM::ExtractValueOp::create(b, ptx.getRes(), nth);
    words = LLVM::InsertElementOp::create(
        b, words, word, LLVM::ConstantOp::create(b, i32, nth));
  }
  load.replaceAllUsesWith(LLVM::BitcastOp::create(b, type, words).getRes());
  load.erase();
}

/// The instruction takes only the low bits of a lane's number, but ptxas keeps
/// the mask.
static void dropLaneMask(gpu::ShuffleOp shuffle) {
  constexpr int lastLane = 31;
  auto mask = shuffle.getOffset().getDefiningOp<arith::AndIOp>();
  if (mask && shuffle.getMode() == gpu::ShuffleMode::IDX &&
      getConstantIntValue(mask.getRhs()) == lastLane)
    shuffle.getOffsetMutable().assign(mask.getLhs());
}

/// LLVM has no intrinsic for some of Hopper's instructions.
static void expandToInlinePtx(gpu::GPUModuleOp module) {
  RewritePatternSet patterns(module.getContext());
  populateNVVMToLLVMConversionPatterns(patterns);
  walkAndApplyPatterns(module, std::move(patterns));
}

static Type getFloat8Type(Builder &b, bool isE5M2) {
  if (isE5M2)
    return b.getType<Float8E5M2Type>();
  return b.getType<Float8E4M3FNType>();
}

static Value widenFloat8(ImplicitLocOpBuilder &b, Value codes, bool isE5M2) {
  return NVVM::ConvertF8x2ToF16x2Op::create(
      b, VectorType::get(2, b.getF16Type()),
      reinterpret(b, codes, VectorType::get(2, b.getI8Type())), /*relu=*/false,
      getFloat8Type(b, isE5M2));
}

static Value narrowToFloat8(ImplicitLocOpBuilder &b, Value real, bool isE5M2) {
  return NVVM::ConvertF32x2ToF8x2Op::create(
      b, b.getI16Type(), real, real, NVVM::FPRoundingMode::RN,
      NVVM::SaturationMode::SATFINITE, /*relu=*/false,
      getFloat8Type(b, isE5M2));
}

LogicalResult tenon::lowerToNVVM(gpu::GPUModuleOp module,
                                 const Target &target) {
  // Left to itself, ptxas saves registers by issuing loads one after another,
  // when the schedule meant them to be in flight together.
  for (auto kernel : module.getOps<gpu::GPUFuncOp>()) {
    Attribute blocks = kernel->removeAttr(occupancyAttrName);
    kernel->setAttr(NVVM::NVVMDialect::getMinctasmAttrName(),
                    blocks ? blocks : Builder(kernel).getI32IntegerAttr(1));
  }

  module.walk(lowerNontemporal);
  module.walk(dropLaneMask);
  expandMinifloatConversions(
      module, {target.float8, widenFloat8, narrowToFloat8, /*saturates=*/true});

  LogicalResult converted = convertToLLVM(
      module, [](LLVMTypeConverter &types, RewritePatternSet &patterns) {
        // libdevice goes first: NVPTX aborts on llvm.exp and its like.
        populateGpuToNVVMConversionPatterns(types, patterns, /*benefit=*/2);
        populateMathToLLVMConversionPatterns(types, patterns);
        populateMemoryPatterns(patterns, "device");
        populateMatrixToNVVMPatterns(patterns);
        populatePipelineToNVVMPatterns(patterns);
        patterns.add(lowerSubgroupAny)
            .add(lowerClusterBarrier)
            .add(lowerClusterAddress)
            .add(lowerWaitPrevious)
            .add(lowerReleaseNext)
            .add(lowerPrefetch)
            .add(lowerApproximateExp2, /*benefit=*/3)
            .add(lowerFencedArrive, /*benefit=*/2)
            .add(lowerDoubleExtremum<arith::MaximumFOp,
                                     arith::CmpFPredicate::OGT, arith::AndIOp>,
                 /*benefit=*/2)
            .add(lowerDoubleExtremum<arith::MinimumFOp,
                                     arith::CmpFPredicate::OLT, arith::OrIOp>,
                 /*benefit=*/2);
      });
  if (succeeded(converted))
    expandToInlinePtx(module);
  return converted;
}
