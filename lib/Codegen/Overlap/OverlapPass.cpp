//===- OverlapPass.cpp - Proves what is settled ---------------------------===//
//
// A kernel that releases before it waits lets any number of its predecessors
// run beside its successor. So the first kernel of a call waits first: once any
// other has started, all that came before the call has ended, and only the call
// itself can write anything. The last waits first too, so that what follows the
// call overlaps only that kernel.
//
//===----------------------------------------------------------------------===//

#include "Overlap/Overlap.h"
#include "TargetPass.h"

#include "tenon/Transforms/SizeAnalysis.h"

namespace tenon {
#define GEN_PASS_DEF_OVERLAPKERNELSPASS
#include "tenon/Codegen/Passes.h.inc"
} // namespace tenon

using namespace mlir;
using namespace tenon;

/// Whether `value` is an argument, or one with some of its elements replaced.
static bool isMostlyArgument(Value value) {
  while (auto kernel = value.getDefiningOp<KernelOp>()) {
    OpOperand *old =
        kernel.getOverwritten(cast<OpResult>(value).getResultNumber());
    if (!old)
      return false;
    value = old->get();
  }
  return isa<BlockArgument>(value);
}

static void markOperands(KernelOp kernel, StringRef name,
                         function_ref<bool(Value)> predicate) {
  SmallVector<int32_t> numbers;
  for (auto [number, input] : llvm::enumerate(kernel.getInputs()))
    if (isa<TensorType>(input.getType()) && predicate(input))
      numbers.push_back(static_cast<int32_t>(number));
  if (!numbers.empty())
    kernel->setAttr(name, DenseI32ArrayAttr::get(kernel.getContext(), numbers));
}

namespace {
struct OverlapKernelsPass
    : TargetPass<tenon::impl::OverlapKernelsPassBase<OverlapKernelsPass>> {
  using TargetPass::TargetPass;

  void runOnOperation() override {
    if (!target.hasDependentLaunch || earlyLoads == EarlyLoads::None)
      return;
    func::FuncOp function = getOperation();
    DenseSet<Value> declared, unwritten;
    for (BlockArgument argument : function.getArguments()) {
      unwritten.insert(argument);
      if (function.getArgAttr(argument.getArgNumber(), settledAttrName))
        declared.insert(argument);
    }
    for (unsigned result : llvm::seq(function.getNumResults()))
      if (Value replaced = getReplacedArgument(function, result))
        unwritten.erase(replaced);

    auto kernels = llvm::to_vector(function.getOps<KernelOp>());
    for (KernelOp kernel : kernels) {
      bool isFirst = kernel == kernels.front();
      auto isSettled = [&](Value input) {
        return earlyLoads == EarlyLoads::Unproven ||
               (isFirst ? declared : unwritten).contains(input);
      };
      markOperands(kernel, settledOperandsAttrName, isSettled);
      markOperands(kernel, coldOperandsAttrName, [&](Value input) {
        return isFirst ? declared.contains(input) : isMostlyArgument(input);
      });
      if (!isFirst && kernel != kernels.back())
        kernel->setAttr(releasesAttrName, UnitAttr::get(&getContext()));
    }
  }
};
} // namespace

std::unique_ptr<Pass>
tenon::createOverlapKernelsPass(const Target &target,
                                OverlapKernelsPassOptions options) {
  return std::make_unique<OverlapKernelsPass>(target, std::move(options));
}
