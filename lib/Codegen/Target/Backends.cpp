//===- Backends.cpp - From an emitted kernel to its binary ----------------===//

#include "Target/Backends.h"

#include "Target/DeviceFunction.h"
#include "Target/NVVM/NVVM.h"
#include "Target/NVVM/Nvrtc.h"
#include "Target/ROCDL/Hiprtc.h"
#include "Target/ROCDL/ROCDL.h"
#include "Target/Sim/Sim.h"
#include "TargetPass.h"

#include "tenon/Codegen/Compiler.h"
#include "tenon/Dialect/PipelineOps.h"
#include "tenon/Plan/MatrixInstruction.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/LLVMIR/ROCDLDialect.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace tenon {
#define GEN_PASS_DEF_LOWERPASS
#define GEN_PASS_DEF_SERIALIZEPASS
#include "tenon/Codegen/Passes.h.inc"
} // namespace tenon

using namespace mlir;
using namespace tenon;

static bool canRun(const Target &target, Operation *op) {
  if (auto mma = dyn_cast<MmaOp>(op))
    return findMatrixInstruction(mma.getInstruction())->isUsedOn(target);
  if (isa<AsyncCopyOp, AsyncCommitOp, AsyncWaitOp>(op))
    return target.hasAsyncCopy;
  if (op->hasTrait<NeedsWarpgroups>())
    return target.hasWarpgroups;
  if (isa<ClusterBarrierOp, ClusterAddressOp>(op))
    return target.maxClusterBlocks > 1;
  return !isa<LoadMatricesOp>(op) || target.hasMatrixLoads;
}

/// LLVM aborts on an instruction that the chip lacks.
static LogicalResult checkInstructions(gpu::GPUModuleOp module,
                                       const Target &target) {
  WalkResult result = module.walk([&](Operation *op) -> WalkResult {
    if (canRun(target, op))
      return success();
    return op->emitOpError("is not an instruction of ") << target.arch;
  });
  return failure(result.wasInterrupted());
}

static LogicalResult lowerKernel(gpu::GPUModuleOp module,
                                 const Target &target) {
  if (failed(checkInstructions(module, target)))
    return failure();
  switch (target.backend) {
  case Backend::NVVM:
    return lowerToNVVM(module, target);
  case Backend::Sim:
  case Backend::CheckedSim:
    if (failed(refuseDeviceFunctions(module)))
      return failure();
    return lowerToSim(module, target);
  case Backend::ROCDL:
    return lowerToROCDL(module, target);
  }
  llvm_unreachable("unknown backend");
}

llvm::Error tenon::compileDeviceFunctions(gpu::GPUModuleOp module,
                                          const Target &target) {
  return compileDeviceFunctions(module, [&](StringRef source, StringRef symbol,
                                            const llvm::FunctionType &type) {
    return target.backend == Backend::ROCDL
               ? compileHipFunction(source, symbol, target.getChip())
               : compileCudaFunction(source, symbol, type, target.arch);
  });
}

llvm::Expected<std::string> tenon::serializeKernel(gpu::GPUModuleOp module,
                                                   const Target &target) {
  if (llvm::Error error = compileDeviceFunctions(module, target))
    return error;
  switch (target.backend) {
  case Backend::NVVM:
    return serializeNVVM(module, target);
  case Backend::Sim:
  case Backend::CheckedSim:
    return serializeSim(module, target);
  case Backend::ROCDL:
    return serializeROCDL(module, target);
  }
  llvm_unreachable("unknown backend");
}

std::string tenon::identifyLibraries(const Program &program,
                                     const Target &target) {
  switch (target.backend) {
  case Backend::NVVM:
    return identifyNVVMLibraries(program.hasDeviceFunctions);
  case Backend::Sim:
  case Backend::CheckedSim:
    return identifySimHost();
  case Backend::ROCDL:
    return identifyROCDLLibraries(program.hasDeviceFunctions);
  }
  llvm_unreachable("unknown backend");
}

namespace {

struct LowerPass : TargetPass<tenon::impl::LowerPassBase<LowerPass>> {
  using TargetPass::TargetPass;

  void getDependentDialects(DialectRegistry &registry) const override {
    TargetPass::getDependentDialects(registry);
    registry.insert<vector::VectorDialect>();
    // ROCDL is slow to load. A `target` option has not been parsed yet.
    if (target.arch.empty() || target.backend == Backend::ROCDL)
      registry.insert<ROCDL::ROCDLDialect>();
  }

  void runOnOperation() override {
    if (failed(lowerKernel(getOperation(), target)))
      signalPassFailure();
  }
};

struct SerializePass
    : TargetPass<tenon::impl::SerializePassBase<SerializePass>> {
  using TargetPass::TargetPass;

  void runOnOperation() override {
    gpu::GPUModuleOp module = getOperation();
    llvm::Expected<std::string> image = serializeKernel(module, target);
    if (!image) {
      emitError(module.getLoc(), llvm::toString(image.takeError()));
      return signalPassFailure();
    }
    module.getBody()->clear();
    module->setAttr("tenon.binary", StringAttr::get(&getContext(), *image));
  }
};

} // namespace

std::unique_ptr<Pass> tenon::createLowerPass(const Target &target) {
  return std::make_unique<LowerPass>(target, LowerPassOptions());
}
