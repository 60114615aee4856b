//===- Pipeline.cpp - mbarrier, cp.async.bulk and wgmma -------------------===//

#include "Target/NVVM/NVVM.h"

#include "tenon/Dialect/ElementTypes.h"
#include "tenon/Dialect/PipelineOps.h"

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/IR/PatternMatch.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace tenon;

/// For an op without operands.
template <typename From, typename To>
static LogicalResult lowerAsIs(From op, PatternRewriter &rewriter) {
  rewriter.replaceOpWithNewOp<To>(op, op->getResultTypes(), ValueRange());
  return success();
}

//===----------------------------------------------------------------------===//
// Subgroups and barriers
//===----------------------------------------------------------------------===//

static LogicalResult lowerSubgroupBarrier(SubgroupBarrierOp op,
                                          PatternRewriter &rewriter) {
  Value allLanes = LLVM::ConstantOp::create(rewriter, op.getLoc(),
                                            rewriter.getI32IntegerAttr(-1));
  rewriter.replaceOpWithNewOp<NVVM::SyncWarpOp>(op, allLanes);
  return success();
}

static LogicalResult lowerSetRegisters(SetRegistersOp op,
                                       PatternRewriter &rewriter) {
  using Action = NVVM::SetMaxRegisterAction;
  rewriter.replaceOpWithNewOp<NVVM::SetMaxRegisterOp>(
      op, op.getCount(), op.getClaim() ? Action::increase : Action::decrease);
  return success();
}

static LogicalResult lowerInit(PhaseInitOp op, PatternRewriter &rewriter) {
  rewriter.replaceOpWithNewOp<NVVM::MBarrierInitOp>(
      op, op.getBarrier(), op.getArrivals(), /*predicate=*/Value());
  return success();
}

static LogicalResult lowerArrive(PhaseArriveOp op, PatternRewriter &rewriter) {
  rewriter.replaceOpWithNewOp<NVVM::MBarrierArriveOp>(
      op, Type(), op.getBarrier(), /*count=*/Value());
  return success();
}

static LogicalResult lowerExpect(PhaseExpectOp op, PatternRewriter &rewriter) {
  rewriter.replaceOpWithNewOp<NVVM::MBarrierArriveExpectTxOp>(
      op, Type(), op.getBarrier(), op.getBytes(), NVVM::MemScopeKind::CTA,
      /*relaxed=*/false, /*predicate=*/Value());
  return success();
}

/// The instruction gives up after a while, so it goes in a loop.
static LogicalResult lowerPhaseWait(PhaseWaitOp op, PatternRewriter &rewriter) {
  Block *before = op->getBlock();
  Block *after = rewriter.splitBlock(before, op->getIterator());
  Block *loop = rewriter.createBlock(after);
  Value hasEnded = NVVM::MBarrierTryWaitOp::create(
      rewriter, op.getLoc(), rewriter.getI1Type(), op.getBarrier(),
      op.getParity(), /*ticks=*/Value());
  LLVM::CondBrOp::create(rewriter, op.getLoc(), hasEnded, after, loop);
  rewriter.setInsertionPointToEnd(before);
  LLVM::BrOp::create(rewriter, op.getLoc(), loop);
  rewriter.eraseOp(op);
  return success();
}

//===----------------------------------------------------------------------===//
// Bulk copies
//===----------------------------------------------------------------------===//

static LogicalResult lowerPrefetch(PrefetchMapOp op,
                                   PatternRewriter &rewriter) {
  rewriter.replaceOpWithNewOp<NVVM::PrefetchOp>(
      op, /*cacheLevel=*/nullptr, /*evictPriority=*/nullptr, op.getMap(),
      /*predicate=*/Value(), /*tensormap=*/true);
  return success();
}

static LogicalResult lowerBulkPrefetch(BulkPrefetchOp op,
                                       PatternRewriter &rewriter) {
  Value bytes =
      LLVM::ConstantOp::create(rewriter, op.getLoc(), op.getBytesAttr());
  rewriter.replaceOpWithNewOp<NVVM::CpAsyncBulkPrefetchOp>(
      op, op.getAddress(), bytes, /*l2CacheHint=*/Value());
  return success();
}

static LogicalResult lowerLoad(BulkLoadOp op, PatternRewriter &rewriter) {
  auto inCluster = rewriter.getType<LLVM::LLVMPointerType>(
      static_cast<unsigned>(NVVM::NVVMMemorySpace::SharedCluster));
  Value lines = LLVM::AddrSpaceCastOp::create(rewriter, op.getLoc(), inCluster,
                                              op.getLines());
  rewriter.replaceOpWithNewOp<NVVM::CpAsyncBulkTensorGlobalToSharedClusterOp>(
      op, lines, op.getMap(), op.getCorner(), op.getBarrier(),
      /*im2colOffsets=*/ValueRange(), op.getBlocks(), /*l2CacheHint=*/Value(),
      NVVM::TMALoadMode::TILE, /*isCTAOnly=*/false, /*group=*/nullptr,
      /*predicate=*/Value());
  return success();
}

static LogicalResult lowerFence(BulkFenceOp op, PatternRewriter &rewriter) {
  rewriter.replaceOpWithNewOp<NVVM::FenceProxyOp>(
      op, NVVM::ProxyKind::async_shared,
      rewriter.getAttr<NVVM::SharedSpaceAttr>(NVVM::SharedSpace::shared_cta));
  return success();
}

static LogicalResult lowerStore(BulkStoreOp op, PatternRewriter &rewriter) {
  NVVM::CpAsyncBulkTensorSharedCTAToGlobalOp::create(
      rewriter, op.getLoc(), op.getMap(), op.getLines(), op.getCorner(),
      /*l2CacheHint=*/Value(), NVVM::TMAStoreMode::TILE, /*predicate=*/Value());
  rewriter.replaceOpWithNewOp<NVVM::CpAsyncBulkCommitGroupOp>(op);
  return success();
}

static LogicalResult lowerBulkWait(BulkWaitOp op, PatternRewriter &rewriter) {
  rewriter.replaceOpWithNewOp<NVVM::CpAsyncBulkWaitGroupOp>(
      op, op.getPending(), /*read=*/rewriter.getUnitAttr());
  return success();
}

//===----------------------------------------------------------------------===//
// Products
//===----------------------------------------------------------------------===//

static StringRef getPtxName(Type type) {
  return type.isF32() ? "tf32" : isa<Float8E5M2Type>(type) ? "e5m2" : "e4m3";
}

/// The NVVM dialect has no product with a factor in registers. Nor has it one
/// that only writes its sums, as every fourth of 8-bit floats should.
static bool needsAssembly(WarpgroupMmaOp op) {
  return !op.getLhs() || isMinifloat(op.getElement());
}

static int countSteps(WarpgroupMmaOp op) {
  return 256 / static_cast<int>(op.getElement().getIntOrFloatBitWidth());
}

static LogicalResult lowerMmaToAssembly(WarpgroupMmaOp op,
                                        PatternRewriter &rewriter) {
  if (!needsAssembly(op))
    return failure();
  SmallVector<Value> operands;
  SmallVector<std::string> constraints;
  auto add = [&](std::string constraint, Value operand = {}) {
    if (operand)
      operands.push_back(operand);
    constraints.push_back(std::move(constraint));
    return "$" + std::to_string(constraints.size() - 1);
  };
  auto list = [](ArrayRef<std::string> names) {
    return "{" + llvm::join(names, ", ") + "}";
  };

  auto indices = llvm::seq(op.getN() / 2);
  std::string sums =
      list(llvm::map_to_vector(indices, [&](int) { return add("=f"); }));
  bool adds = !isa_and_present<WarpgroupZeroOp, LLVM::ZeroOp>(
      op.getSums().getDefiningOp());
  if (adds)
    for (int index : indices)
      add(std::to_string(index),
          LLVM::ExtractValueOp::create(rewriter, op.getLoc(), op.getSums(),
                                       index));
  std::string lhs =
      op.getLhs() ? add("l", op.getLhs())
                  : list(llvm::map_to_vector(op.getHeld(), [&](Value word) {
                      return add("r", word);
                    }));
  std::string text = llvm::formatv(
      "wgmma.mma_async.sync.aligned.m64n{}k{}.f32.{}.{} {}, {}, {}, {}, 1, 1;",
      op.getN(), countSteps(op), getPtxName(op.getElement()),
      getPtxName(op.getRhsElement()), sums, lhs, add("l", op.getRhs()),
      adds ? 1 : 0);
  rewriter.replaceOpWithNewOp<LLVM::InlineAsmOp>(
      op, op.getType(), operands, text, llvm::join(constraints, ","),
      /*has_side_effects=*/true, /*is_align_stack=*/false,
      LLVM::TailCallKind::None, /*asm_dialect=*/nullptr,
      /*operand_attrs=*/nullptr);
  return success();
}

static LogicalResult lowerMma(WarpgroupMmaOp op, PatternRewriter &rewriter) {
  if (needsAssembly(op))
    return failure();
  using Types = NVVM::WGMMATypes;
  using Layout = NVVM::MMALayout;
  Type element = op.getElement();
  Types factor = element.isInteger() ? Types::s8
                 : element.isF32()   ? Types::tf32
                 : element.isF16()   ? Types::f16
                                     : Types::bf16;
  auto shape =
      rewriter.getAttr<NVVM::MMAShapeAttr>(64, op.getN(), countSteps(op));
  rewriter.replaceOpWithNewOp<NVVM::WgmmaMmaAsyncOp>(
      op, op.getType(), op.getSums(), op.getLhs(), op.getRhs(), shape, factor,
      factor, element.isInteger() ? Types::s32 : Types::f32,
      NVVM::WGMMAScaleOut::one, NVVM::WGMMAScaleIn::one,
      NVVM::WGMMAScaleIn::one,
      op.getLhsTransposed() ? Layout::col : Layout::row,
      op.getRhsTransposed() ? Layout::row : Layout::col, /*satfinite=*/nullptr);
  return success();
}

static LogicalResult lowerWait(WarpgroupWaitOp op, PatternRewriter &rewriter) {
  rewriter.replaceOpWithNewOp<NVVM::WgmmaWaitGroupSyncOp>(op, op.getPending());
  return success();
}

/// LLVM does not know that the wait produced the sums. Empty assembly that
/// claims to change each one keeps its uses below.
static LogicalResult lowerRead(WarpgroupReadOp op, PatternRewriter &rewriter) {
  ImplicitLocOpBuilder b(op.getLoc(), rewriter);
  SmallVector<Value> elements;
  for (auto [index, type] : llvm::enumerate(op.getResultTypes())) {
    Value element = LLVM::ExtractValueOp::create(b, op.getSums(),
                                                 static_cast<int64_t>(index));
    elements.push_back(LLVM::InlineAsmOp::create(
                           b, type, element, "",
                           type.isInteger() ? "=r,0" : "=f,0",
                           /*has_side_effects=*/true, /*is_align_stack=*/false,
                           LLVM::TailCallKind::None, /*asm_dialect=*/nullptr,
                           /*operand_attrs=*/nullptr)
                           .getRes());
  }
  rewriter.replaceOp(op, elements);
  return success();
}

void tenon::populatePipelineToNVVMPatterns(RewritePatternSet &patterns) {
  patterns.add(lowerAsIs<SubgroupElectOp, NVVM::ElectSyncOp>)
      .add(lowerSubgroupBarrier)
      .add(lowerSetRegisters)
      .add(lowerInit)
      .add(lowerAsIs<PhasePublishOp, NVVM::FenceMbarrierInitOp>)
      .add(lowerArrive)
      .add(lowerExpect)
      .add(lowerPhaseWait)
      .add(lowerPrefetch)
      .add(lowerBulkPrefetch)
      .add(lowerLoad)
      .add(lowerFence)
      .add(lowerStore)
      .add(lowerBulkWait)
      .add(lowerAsIs<WarpgroupZeroOp, LLVM::ZeroOp>)
      .add(lowerAsIs<WarpgroupFenceOp, NVVM::WgmmaFenceAlignedOp>)
      .add(lowerMmaToAssembly)
      .add(lowerMma)
      .add(lowerAsIs<WarpgroupCommitOp, NVVM::WgmmaGroupSyncAlignedOp>)
      .add(lowerWait)
      .add(lowerRead);
}
