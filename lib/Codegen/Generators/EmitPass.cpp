//===- EmitPass.cpp - Replaces kernels by launches of gpu.funcs -----------===//

#include "Emit/Launches.h"
#include "Generators/Generator.h"
#include "Generators/Search.h"
#include "TargetPass.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace tenon {
#define GEN_PASS_DEF_EMITPASS
#include "tenon/Codegen/Passes.h.inc"
} // namespace tenon

using namespace mlir;
using namespace tenon;

/// Whether 32 bits hold every offset and count, with room for a generator to
/// round them up to whole tiles and chunks.
static bool fitsIn32Bits(const Fusion &fusion, uint64_t largestIndex) {
  const IndexSpace &space = fusion.space;
  auto fits = [](uint64_t bound) { return bound <= 1 << 30; };
  return fits(largestIndex) && fits(fusion.getReducedSize().max()) &&
         llvm::all_of(fusion.getAccesses(),
                      [&](const Access *access) {
                        return fits(space.getBound(access->offset));
                      }) &&
         llvm::all_of(space.getDigits(),
                      [&](const Digit &digit) {
                        return fits(space.getBound(digit.dividend)) &&
                               fits(digit.divisor.max());
                      }) &&
         llvm::all_of(fusion.nodes, [&](const Node &node) {
           auto size = node.value.getDefiningOp<SizeOp>();
           return fits(space.getBound(node.access.offset)) &&
                  fits(node.limit.max()) &&
                  (!size || fits(size.getValue().getValue().max()));
         });
}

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
