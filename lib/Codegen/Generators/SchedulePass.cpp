//===- SchedulePass.cpp - Gives each kernel a schedule --------------------===//

#include "Generators/Search.h"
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

  LogicalResult schedule(KernelOp kernel) {
    FailureOr<Fusion> fusion = Fusion::analyze(kernel);
    if (failed(fusion))
      return failure();
    Attribute schedule = kernel.getScheduleAttr();
    if (!schedule && !forced.empty())
      schedule = parseAttribute(forced, &getContext());
    else if (!schedule)
      schedule = chooseSchedule(kernel, *fusion, target, given ? *given : own);
    if (!schedule && forced.empty())
      return kernel.emitError("no generator can run this kernel");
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

  Choices own, *given = nullptr;
};
} // namespace

std::unique_ptr<Pass> tenon::createSchedulePass(const Target &target,
                                                SchedulePassOptions options,
                                                Choices *choices) {
  auto pass = std::make_unique<SchedulePass>(target, std::move(options));
  pass->given = choices;
  return pass;
}
