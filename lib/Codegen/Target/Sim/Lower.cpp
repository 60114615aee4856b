//===- Lower.cpp - From gpu.func to the LLVM dialect, for the host --------===//

#include "Target/Common.h"
#include "Target/Minifloats.h"
#include "Target/Sim/Intrinsics.h"
#include "Target/Sim/Sim.h"
#include "tenon/Codegen/SimABI.h"
#include "tenon/Dialect/ElementTypes.h"
#include "tenon/Dialect/PipelineOps.h"
#include "tenon/Plan/MatrixInstruction.h"

#include "mlir/Conversion/MathToLLVM/MathToLLVM.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "mlir/IR/PatternMatch.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace tenon;
namespace intrinsic = sim::intrinsic;
using sim::Stop;

namespace {
/// Replaces the ops that upstream's conversions do not cover. An op that the
/// simulator cannot run stays, and the conversion then reports it.
class DeviceOpLowering {
public:
  DeviceOpLowering(gpu::GPUModuleOp module, const Target &target)
      : module(module), subgroupSize(target.subgroupSize),
        isChecked(target.backend == Backend::CheckedSim), rewriter(module) {}

  void lower(Operation *op);

private:
  /// Calls the external function `name`. No `result` type means void.
  Value call(Operation *op, StringRef name, Type result = {},
             ValueRange arguments = {});
  Value stop(Operation *op, Stop why, Type result = {},
             ValueRange arguments = {});
  Value getWord(Operation *op, int64_t value, unsigned bits = 32);
  void lowerId(Operation *op, StringRef name);
  void lowerShuffle(gpu::ShuffleOp op);
  void lowerSubgroupAny(SubgroupAnyOp op);
  void lowerArrive(ArriveOp op);
  void lowerMma(MmaOp op);
  void lowerLoadMatrices(LoadMatricesOp op);
  void lowerCopy(AsyncCopyOp op);
  void lowerBulkCopy(Operation *op, Stop why, Value map, ValueRange corner,
                     Value lines, Value barrier, Value blocks);
  void lowerWarpgroupMma(WarpgroupMmaOp op);
  void lowerWarpgroupRead(WarpgroupReadOp op);
  void lowerToStop(Operation *op, Stop why, ValueRange arguments = {});
  void lowerPipelineOp(Operation *op);
  void lowerToLibm(Operation *op);
  void lowerKernel(gpu::GPUFuncOp kernel);

  gpu::GPUModuleOp module;
  int subgroupSize;
  bool isChecked;
  DenseSet<Block *> released; ///< Those that have released the next kernel.
  IRRewriter rewriter;
  DenseMap<Type, size_t> overloads; ///< Numbers the signatures of stops.
};
} // namespace

Value DeviceOpLowering::call(Operation *op, StringRef name, Type result,
                             ValueRange arguments) {
  auto callee = module.lookupSymbol<LLVM::LLVMFuncOp>(name);
  if (!callee) {
    auto atTop = OpBuilder::atBlockBegin(module.getBody());
    callee = LLVM::LLVMFuncOp::create(
        atTop, module.getLoc(), name,
        LLVM::LLVMFunctionType::get(
            result ? result : rewriter.getType<LLVM::LLVMVoidType>(),
            llvm::to_vector(arguments.getTypes())));
  }
  return LLVM::CallOp::create(rewriter, op->getLoc(), callee, arguments)
      .getResult();
}

Value DeviceOpLowering::stop(Operation *op, Stop why, Type result,
                             ValueRange arguments) {
  Type signature = rewriter.getFunctionType(
      arguments, result ? TypeRange(result) : TypeRange());
  size_t overload =
      overloads.try_emplace(signature, overloads.size()).first->second;
  std::string name =
      (intrinsic::stop + Twine(static_cast<int>(why)) + "." + Twine(overload))
          .str();
  return call(op, name, result, arguments);
}

Value DeviceOpLowering::getWord(Operation *op, int64_t value, unsigned bits) {
  return arith::ConstantIntOp::create(rewriter, op->getLoc(), value, bits);
}

void DeviceOpLowering::lowerId(Operation *op, StringRef name) {
  Value id = call(op, name, rewriter.getI32Type());
  rewriter.replaceOpWithNewOp<arith::IndexCastUIOp>(op, rewriter.getIndexType(),
                                                    id);
}

void DeviceOpLowering::lowerShuffle(gpu::ShuffleOp op) {
  Type type = op.getValue().getType();
  bool isIndexed = op.getMode() == gpu::ShuffleMode::IDX;
  if ((op.getMode() != gpu::ShuffleMode::XOR && !isIndexed) ||
      !type.isInteger(32) || getConstantIntValue(op.getWidth()) != subgroupSize)
    return;
  Value mask = op.getOffset();
  if (isIndexed) {
    Value thread = call(op, intrinsic::threadId, type);
    Value lane =
        arith::RemUIOp::create(rewriter, op.getLoc(), thread, op.getWidth());
    mask = arith::XOrIOp::create(rewriter, op.getLoc(), mask, lane);
  }
  Value word = stop(op, Stop::Shuffle, type, {op.getValue(), mask});
  Value isValid = arith::ConstantIntOp::create(rewriter, op.getLoc(), 1, 1);
  rewriter.replaceOp(op, {word, isValid});
}

void DeviceOpLowering::lowerSubgroupAny(SubgroupAnyOp op) {
  ImplicitLocOpBuilder b(op.getLoc(), rewriter);
  Value word = arith::ExtUIOp::create(b, b.getI32Type(), op.getCondition());
  for (int mask = 1; mask < subgroupSize; mask *= 2) {
    Value offset = getWord(op, mask);
    Value other = stop(op, Stop::Shuffle, word.getType(), {word, offset});
    word = arith::OrIOp::create(b, word, other);
  }
  rewriter.replaceOpWithNewOp<arith::TruncIOp>(op, op.getType(), word);
}

/// One thread runs at a time, so plain accesses are atomic and ordered.
void DeviceOpLowering::lowerArrive(ArriveOp op) {
  Value old = LLVM::LoadOp::create(rewriter, op.getLoc(), op.getType(),
                                   op.getCounter());
  Value sum = LLVM::AddOp::create(rewriter, op.getLoc(), old, op.getAmount());
  LLVM::StoreOp::create(rewriter, op.getLoc(), sum, op.getCounter());
  rewriter.replaceOp(op, old);
}

void DeviceOpLowering::lowerMma(MmaOp op) {
  Value index = getWord(op, findMatrixInstruction(op.getInstruction()) -
                                getMatrixInstructions().data());
  lowerToStop(op, Stop::Multiply,
              {index, op.getLhs(), op.getRhs(), op.getSum()});
}

void DeviceOpLowering::lowerLoadMatrices(LoadMatricesOp op) {
  int64_t count = cast<VectorType>(op.getType()).getNumElements();
  lowerToStop(op, Stop::LoadMatrices,
              {op.getRow(), getWord(op, count),
               getWord(op, op.getTransposed() ? 1 : 0)});
}

void DeviceOpLowering::lowerCopy(AsyncCopyOp op) {
  Value bytes = getWord(op, op.getBytes()), valid = op.getValid();
  lowerToStop(
      op, Stop::Copy,
      {op.getSource(), op.getDestination(), bytes, valid ? valid : bytes});
}

void DeviceOpLowering::lowerBulkCopy(Operation *op, Stop why, Value map,
                                     ValueRange corner, Value lines,
                                     Value barrier, Value blocks) {
  Value mask = blocks
                   ? arith::ExtUIOp::create(rewriter, op->getLoc(),
                                            rewriter.getI32Type(), blocks)
                   : getWord(op, static_cast<int32_t>(sim::BulkCopy::ownBlock));
  SmallVector<Value> arguments = {map, lines, barrier, mask,
                                  getWord(op, std::ssize(corner))};
  llvm::append_range(arguments, corner);
  lowerToStop(op, why, arguments);
}

/// The driver keeps the sums of warpgroups, and a kernel only their number.
/// They are the only structs that it passes to and from regions.
static void numberSums(Operation *op) {
  auto retype = [](ValueRange values) {
    for (Value value : values)
      if (isa<LLVM::LLVMStructType>(value.getType()))
        value.setType(IntegerType::get(value.getContext(), 32));
  };
  for (Region &region : op->getRegions()) {
    retype(op->getResults());
    for (Block &block : region)
      retype(block.getArguments());
  }
}

void DeviceOpLowering::lowerWarpgroupMma(WarpgroupMmaOp op) {
  auto getType = [&](Type type) {
    return getWord(
        op, llvm::to_underlying(getElementType(type).value_or(ElementType())));
  };
  Value lhs = op.getLhs() ? op.getLhs() : getWord(op, 0, 64);
  SmallVector<Value> arguments = {lhs,
                                  getWord(op, op.getLhsTransposed() ? 1 : 0),
                                  getType(op.getElement()),
                                  op.getRhs(),
                                  getWord(op, op.getRhsTransposed() ? 1 : 0),
                                  getType(op.getRhsElement()),
                                  op.getSumsMutable().get(),
                                  getWord(op, op.getN()),
                                  getWord(op, op.getLhs() ? 0 : 1, 64)};
  llvm::append_range(arguments, op.getHeld());
  rewriter.replaceOp(
      op, stop(op, Stop::StartProduct, rewriter.getI32Type(), arguments));
}

void DeviceOpLowering::lowerWarpgroupRead(WarpgroupReadOp op) {
  auto type = LLVM::LLVMStructType::getLiteral(
      op.getContext(), llvm::to_vector(op.getResultTypes()));
  Value sums = stop(op, Stop::ReadSums, type, op->getOperands());
  SmallVector<Value> elements;
  for (int64_t index : llvm::seq(op.getNumResults()))
    elements.push_back(
        LLVM::ExtractValueOp::create(rewriter, op.getLoc(), sums, index));
  rewriter.replaceOp(op, elements);
}

/// The stop's result, if any, is that of the op.
void DeviceOpLowering::lowerToStop(Operation *op, Stop why,
                                   ValueRange arguments) {
  if (op->getNumResults() == 1)
    return rewriter.replaceOp(
        op, stop(op, why, op->getResultTypes().front(), arguments));
  stop(op, why, {}, arguments);
  rewriter.eraseOp(op);
}

void DeviceOpLowering::lowerPipelineOp(Operation *op) {
  auto asIs = [&](Stop why) { lowerToStop(op, why, op->getOperands()); };
  TypeSwitch<Operation *>(op)
      .Case([&](SubgroupElectOp) { asIs(Stop::Elect); })
      .Case([&](SubgroupBarrierOp) { asIs(Stop::SubgroupBarrier); })
      .Case([&](SetRegistersOp set) {
        lowerToStop(
            op, Stop::SetRegisters,
            {getWord(op, set.getCount()), getWord(op, set.getClaim() ? 1 : 0)});
      })
      .Case([&](PhaseInitOp) { asIs(Stop::InitPhases); })
      .Case([&](PhasePublishOp) { asIs(Stop::PublishPhases); })
      .Case([&](PhaseArriveOp arrive) {
        lowerToStop(op, Stop::Arrive, {arrive.getBarrier(), getWord(op, 0)});
      })
      .Case([&](PhaseExpectOp) { asIs(Stop::Arrive); })
      .Case([&](PhaseWaitOp) { asIs(Stop::WaitPhase); })
      .Case<PrefetchMapOp, BulkPrefetchOp>([&](auto) { rewriter.eraseOp(op); })
      .Case([&](BulkLoadOp load) {
        lowerBulkCopy(op, Stop::BulkLoad, load.getMap(), load.getCorner(),
                      load.getLines(), load.getBarrier(), load.getBlocks());
      })
      .Case([&](BulkFenceOp) { asIs(Stop::BulkFence); })
      .Case([&](BulkStoreOp store) {
        lowerBulkCopy(op, Stop::BulkStore, store.getMap(), store.getCorner(),
                      store.getLines(), /*barrier=*/store.getLines(), Value());
      })
      .Case([&](BulkWaitOp wait) {
        lowerToStop(op, Stop::BulkWait, getWord(op, wait.getPending()));
      })
      .Case([&](WarpgroupZeroOp) { rewriter.replaceOp(op, getWord(op, 0)); })
      .Case([&](WarpgroupFenceOp) { asIs(Stop::FenceProducts); })
      .Case([&](WarpgroupMmaOp mma) { lowerWarpgroupMma(mma); })
      .Case([&](WarpgroupCommitOp) { asIs(Stop::CommitProducts); })
      .Case([&](WarpgroupWaitOp wait) {
        lowerToStop(op, Stop::WaitProducts, getWord(op, wait.getPending()));
      })
      .Case([&](WarpgroupReadOp read) { lowerWarpgroupRead(read); });
}

/// math.erf on f32  ->  erff
void DeviceOpLowering::lowerToLibm(Operation *op) {
  Type type = op->getResultTypes().front();
  if (!type.isF32() && !type.isF64())
    return;
  std::string name = op->getName().stripDialect().str();
  rewriter.replaceOp(
      op, call(op, type.isF32() ? name + 'f' : name, type, op->getOperands()));
}

void DeviceOpLowering::lowerKernel(gpu::GPUFuncOp kernel) {
  SmallVector<int32_t, 2> cluster = {1, 1};
  if (auto size = kernel.getKnownClusterSize())
    cluster.assign(size->begin(), size->begin() + 2);
  LLVM::GlobalOp::create(rewriter, kernel.getLoc(),
                         LLVM::LLVMArrayType::get(rewriter.getI32Type(), 2),
                         /*isConstant=*/true, LLVM::Linkage::External,
                         sim::clusterSymbol,
                         rewriter.getI32TensorAttr(cluster));

  auto function = LLVM::LLVMFuncOp::create(
      rewriter, kernel.getLoc(), kernel.getName(),
      LLVM::LLVMFunctionType::get(rewriter.getType<LLVM::LLVMVoidType>(),
                                  kernel.getArgumentTypes()));
  function.getBody().takeBody(kernel.getBody());
  rewriter.eraseOp(kernel);
}

void DeviceOpLowering::lower(Operation *op) {
  rewriter.setInsertionPoint(op);
  if (op->hasTrait<NeedsWarpgroups>())
    return lowerPipelineOp(op);
  TypeSwitch<Operation *>(op)
      .Case([&](gpu::ThreadIdOp id) {
        if (id.getDimension() == gpu::Dimension::x)
          lowerId(op, intrinsic::threadId);
      })
      .Case([&](gpu::BlockIdOp id) {
        if (id.getDimension() == gpu::Dimension::x)
          lowerId(op, intrinsic::blockX);
        else if (id.getDimension() == gpu::Dimension::y)
          lowerId(op, intrinsic::blockY);
      })
      .Case([&](gpu::BarrierOp) { lowerToStop(op, Stop::Barrier); })
      .Case([&](ClusterBarrierOp) { lowerToStop(op, Stop::ClusterBarrier); })
      .Case([&](ClusterAddressOp) {
        lowerToStop(op, Stop::MapAddress, op->getOperands());
      })
      .Case([&](gpu::ShuffleOp shuffle) { lowerShuffle(shuffle); })
      .Case([&](gpu::ReturnOp) {
        rewriter.replaceOpWithNewOp<LLVM::ReturnOp>(op, ValueRange());
      })
      .Case([&](gpu::GPUFuncOp kernel) { lowerKernel(kernel); })
      .Case([&](SharedMemoryOp shared) {
        rewriter.replaceOp(op, call(op, intrinsic::shared, shared.getType()));
      })
      .Case([&](SubgroupAnyOp any) { lowerSubgroupAny(any); })
      .Case([&](ArriveOp arrive) { lowerArrive(arrive); })
      .Case([&](PostOp post) {
        rewriter.replaceOpWithNewOp<LLVM::StoreOp>(
            op, post.getWord(), post.getAddress(), sizeof(uint64_t));
      })
      .Case([&](PeekOp peek) {
        stop(op, Stop::Poll);
        rewriter.replaceOpWithNewOp<LLVM::LoadOp>(
            op, peek.getType(), peek.getAddress(), sizeof(uint64_t));
      })
      .Case([&](BadIndexOp bad) {
        lowerToStop(op, Stop::BadIndex,
                    {bad.getIndex(), bad.getSize(),
                     getWord(op, bad.getScatter() ? 1 : 0)});
      })
      .Case([&](MmaOp mma) { lowerMma(mma); })
      .Case([&](LoadMatricesOp load) { lowerLoadMatrices(load); })
      .Case([&](AsyncCopyOp copy) { lowerCopy(copy); })
      .Case([&](AsyncCommitOp) { lowerToStop(op, Stop::Commit); })
      .Case([&](AsyncWaitOp wait) {
        lowerToStop(op, Stop::Wait, getWord(op, wait.getPending()));
      })
      .Case([&](PrefetchOp) { rewriter.eraseOp(op); })
      .Case([&](ReleaseNextOp) {
        released.insert(op->getBlock());
        rewriter.eraseOp(op);
      })
      .Case([&](WaitPreviousOp) {
        if (isChecked)
          stop(op, Stop::WaitPrevious, {},
               getWord(op, released.contains(op->getBlock()) ? 1 : 0));
        rewriter.eraseOp(op);
      })
      // LLVM has no intrinsic for these.
      .Case<math::AcoshOp, math::AsinhOp, math::AtanhOp, math::CbrtOp,
            math::ErfOp, math::ErfcOp, math::ExpM1Op, math::Log1pOp>(
          [&](auto) { lowerToLibm(op); });
}

LogicalResult tenon::lowerToSim(gpu::GPUModuleOp module, const Target &target) {
  DeviceOpLowering lowering(module, target);
  expandMinifloatConversions(module);
  module.walk(numberSums);
  module.getBody()->walk([&](Operation *op) { lowering.lower(op); });
  return convertToLLVM(
      module, [](LLVMTypeConverter &types, RewritePatternSet &patterns) {
        populateMathToLLVMConversionPatterns(types, patterns);
      });
}
