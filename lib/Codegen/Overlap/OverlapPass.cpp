//===- OverlapPass.cpp - Proves what is settled ---------------------------===//
//
// A kernel waits before it releases. So once the second kernel of a call has
// started, all that came before the call has ended, and only the call itself
// can write its inputs.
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

namespace {
struct OverlapKernelsPass
    : TargetPass<tenon::impl::OverlapKernelsPassBase<OverlapKernelsPass>> {
  using TargetPass::TargetPass;

  void mark(KernelOp kernel, const DenseSet<Value> &settled) {
    SmallVector<int32_t> numbers;
    for (auto [number, input] : llvm::enumerate(kernel.getInputs()))
      if (isa<TensorType>(input.getType()) &&
          (settled.contains(input) || earlyLoads == EarlyLoads::Unproven))
        numbers.push_back(static_cast<int32_t>(number));
    if (!numbers.empty())
      kernel->setAttr(settledOperandsAttrName,
                      DenseI32ArrayAttr::get(&getContext(), numbers));
  }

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

    for (auto [index, kernel] : llvm::enumerate(function.getOps<KernelOp>()))
      mark(kernel, index == 0 ? declared : unwritten);
  }
};
} // namespace

std::unique_ptr<Pass>
tenon::createOverlapKernelsPass(const Target &target,
                                OverlapKernelsPassOptions options) {
  return std::make_unique<OverlapKernelsPass>(target, std::move(options));
}
