//===- SchedulePass.cpp - Gives each kernel a schedule --------------------===//

#include "Fusion/Geometry.h"
#include "Generators/Search.h"
#include "Generators/Tuning.h"
#include "TargetPass.h"

#include "mlir/AsmParser/AsmParser.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace tenon {
#define GEN_PASS_DEF_SCHEDULEPASS
#include "tenon/Codegen/Passes.h.inc"
} // namespace tenon

using namespace mlir;
using namespace tenon;

namespace {
struct SchedulePass : TargetPass<tenon::impl::SchedulePassBase<SchedulePass>> {
  using TargetPass::TargetPass;

  /// A model has the same products in each of its layers.
  Attribute choose(KernelOp kernel, const Fusion &fusion) {
    if (!hasMatrixProducts(fusion))
      return chooseSchedule(fusion, target);
    Attribute &known = products[nameKernel(kernel)];
    return known ? known : known = chooseSchedule(fusion, target);
  }

  LogicalResult schedule(KernelOp kernel) {
    FailureOr<Fusion> fusion = Fusion::analyze(kernel);
    if (failed(fusion))
      return failure();
    Attribute schedule = kernel.getScheduleAttr();
    if (!schedule)
      schedule = forced.empty() ? choose(kernel, *fusion)
                                : parseAttribute(forced, &getContext());
    if (!schedule ||
        failed(verifySchedule(schedule, *fusion, target, kernel.getLoc())))
      return failure();
    kernel.setScheduleAttr(schedule);
    return success();
  }

  void runOnOperation() override {
    for (KernelOp kernel : getOperation().getOps<KernelOp>())
      if (failed(schedule(kernel)))
        return signalPassFailure();
  }

  llvm::StringMap<Attribute> products;
};
} // namespace

std::unique_ptr<Pass> tenon::createSchedulePass(const Target &target,
                                                SchedulePassOptions options) {
  return std::make_unique<SchedulePass>(target, std::move(options));
}
