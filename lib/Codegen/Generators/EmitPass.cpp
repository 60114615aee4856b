//===- EmitPass.cpp - Replaces kernels by launches of gpu.funcs -----------===//

#include "Emit/Launches.h"
#include "Generators/Generator.h"
#include "Generators/IndexWidth.h"
#include "Generators/Search.h"
#include "Overlap/Overlap.h"
#include "TargetPass.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace tenon {
#define GEN_PASS_DEF_EMITPASS
#include "tenon/Codegen/Passes.h.inc"
} // namespace tenon

using namespace mlir;
using namespace tenon;

namespace {
struct EmitPass : TargetPass<tenon::impl::EmitPassBase<EmitPass>> {
  using TargetPass::TargetPass;

  LogicalResult emit(KernelOp kernel, SymbolTable &symbols) {
    Attribute schedule = kernel.getScheduleAttr();
    if (!schedule)
      return kernel.emitOpError("has no schedule; run --tenon-schedule first");
    FailureOr<Fusion> fusion = Fusion::analyze(kernel);
    if (failed(fusion) ||
        failed(verifySchedule(schedule, *fusion, target, kernel.getLoc())))
      return failure();

    std::unique_ptr<Generator> generator =
        makeGenerator(schedule, *fusion, target);
    bool isNarrow = !wideIndex &&
                    fitsIn32Bits(*fusion, generator->getLargestIndex(schedule));
    Launches launches(kernel, *fusion, target, isNarrow ? 32 : 64, symbols);
    generator->emit(launches, schedule);

    // Only now is it known what combining the splits adds.
    for (LaunchOp launch : launches.getOps())
      if (std::cmp_greater(launch.getSharedBytes(), target.sharedBytes))
        return emitError(kernel.getLoc())
               << "illegal schedule " << schedule << ": the kernel needs "
               << launch.getSharedBytes() << " bytes of shared memory, but "
               << target.arch << " has " << target.sharedBytes;

    for (LaunchOp launch : launches.getOps())
      startEarly(kernel, *fusion, launch, symbols, target);
    kernel->replaceAllUsesWith(launches.getOps().back());
    kernel.erase();
    return success();
  }

  void runOnOperation() override {
    SymbolTable symbols(getOperation());
    SmallVector<KernelOp> kernels;
    getOperation().walk([&](KernelOp kernel) { kernels.push_back(kernel); });
    for (KernelOp kernel : kernels)
      if (failed(emit(kernel, symbols)))
        return signalPassFailure();
  }
};
} // namespace

std::unique_ptr<Pass> tenon::createEmitPass(const Target &target,
                                            EmitPassOptions options) {
  return std::make_unique<EmitPass>(target, std::move(options));
}
