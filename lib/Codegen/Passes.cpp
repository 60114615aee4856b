//===- Passes.cpp - The order of the passes, and their registration -------===//

#include "tenon/Codegen/Passes.h"

#include "TargetPass.h"

#include "tenon/Transforms/Passes.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Target/LLVMIR/Dialect/GPU/GPUToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/NVVM/NVVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/ROCDL/ROCDLToLLVMIRTranslation.h"
#include "mlir/Transforms/Passes.h"

using namespace mlir;
using namespace tenon;

namespace tenon {
namespace {
#define GEN_PASS_REGISTRATION
#include "tenon/Codegen/Passes.h.inc"
} // namespace
} // namespace tenon

llvm::Expected<Target> tenon::parseTargetOption(StringRef name) {
  bool isSimulated = name.consume_front("sim:");
  llvm::Expected<Target> target = lookUpTarget(name);
  if (target && isSimulated)
    target->backend = Backend::Sim;
  return target;
}

void tenon::addProgramPasses(OpPassManager &passes,
                             const ParseOptions &options) {
  passes.addNestedPass<func::FuncOp>(createImportLinalgPass());
  passes.addPass(createPreparePass());
  if (options.batchInvariant)
    passes.addNestedPass<func::FuncOp>(createBatchInvariantPass());
  if (options.precision != Precision::Exact) {
    passes.addNestedPass<func::FuncOp>(createKeepAccumulatorPrecisionPass());
    passes.addNestedPass<func::FuncOp>(createOnlineSoftmaxPass());
  }
  if (options.precision == Precision::TF32)
    passes.addNestedPass<func::FuncOp>(createAllowTF32Pass());
}

void tenon::addLaunchPasses(OpPassManager &passes,
                            std::unique_ptr<Pass> specialize,
                            const Target &target, const CompileOptions &options,
                            Choices *choices) {
  OpPassManager &onFunction = passes.nest<func::FuncOp>();
  if (specialize)
    onFunction.addPass(std::move(specialize));
  onFunction.addPass(createSimplifyPass());
  onFunction.addPass(createCSEPass());
  onFunction.addPass(createShiftsToUnpackPass());
  onFunction.addPass(createGatherToGroupedPass());
  onFunction.addPass(createExpandOpsPass());
  onFunction.addPass(createSettleSoftmaxPass(target));
  onFunction.addPass(createFormKernelsPass());
  onFunction.addPass(createMergeKernelsPass(target));
  onFunction.addPass(createPlaceUpdatesPass());
  onFunction.addPass(
      createSchedulePass(target, {.forced = options.schedule}, choices));
}

void tenon::addBinaryPasses(OpPassManager &passes, const Target &target,
                            const CompileOptions &options) {
  passes.addNestedPass<func::FuncOp>(createWidenKernelsPass(target));
  passes.addNestedPass<func::FuncOp>(
      createOverlapKernelsPass(target, {.earlyLoads = options.earlyLoads}));
  passes.addPass(createEmitPass(target, {.wideIndex = options.wideIndex}));
  OpPassManager &onKernel = passes.nest<gpu::GPUModuleOp>();
  onKernel.addPass(createLowerPass(target));
  onKernel.addPass(createSerializePass({.targetName = target.getName()}));
}

namespace {
struct PipelineOptions : PassPipelineOptions<PipelineOptions> {
  ListOption<std::string> inputs{
      *this, "inputs",
      llvm::cl::desc("The launch's inputs, as for --tenon-specialize")};
  Option<std::string> target{
      *this, "target", llvm::cl::init("sm_90"),
      llvm::cl::desc("A chip, or sim:CHIP for the simulator")};
  Option<bool> exact{*this, "exact",
                     llvm::cl::desc("Round wherever the types say so")};
  Option<bool> tf32{*this, "tf32",
                    llvm::cl::desc("Let f32 factors be rounded to TF32")};
  Option<bool> batchInvariant{
      *this, "batch-invariant",
      llvm::cl::desc("Give each sum one order at any batch size")};
};
} // namespace

static LogicalResult
addPipeline(OpPassManager &passes, StringRef optionsText,
            function_ref<LogicalResult(const Twine &)> reportError) {
  PipelineOptions options;
  if (failed(options.parseFromString(optionsText)))
    return failure();
  llvm::Expected<Target> target = parseTargetOption(options.target);
  if (!target)
    return reportError(llvm::toString(target.takeError()));
  if (options.exact && options.tf32)
    return reportError("exact and tf32 exclude each other");

  Precision inexact = options.tf32 ? Precision::TF32 : Precision::Default;
  addProgramPasses(passes,
                   {.precision = options.exact ? Precision::Exact : inexact,
                    .batchInvariant = options.batchInvariant});
  addLaunchPasses(passes,
                  createSpecializePass(SpecializePassOptions{
                      .inputs = llvm::to_vector(options.inputs)}),
                  *target, CompileOptions());
  addBinaryPasses(passes, *target, CompileOptions());
  return success();
}

void tenon::registerKernelPasses() {
  registerCodegenPasses();
  registerPassPipeline(
      "tenon-pipeline", "Runs every stage, from a program to its binaries",
      addPipeline, [](auto describe) { describe(PipelineOptions()); });
}

void tenon::registerKernelDialects(DialectRegistry &registry) {
  registry.insert<scf::SCFDialect, vector::VectorDialect>();
  registerGPUDialectTranslation(registry);
  registerLLVMDialectTranslation(registry);
  registerNVVMDialectTranslation(registry);
  registerROCDLDialectTranslation(registry);
}
