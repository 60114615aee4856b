//===- Common.cpp - The lowering steps that all backends share ------------===//

#include "Target/Common.h"

#include "tenon/Dialect/KernelOps.h"
#include "tenon/Dialect/PipelineOps.h"
#include "tenon/Plan/Error.h"

#include "mlir/Conversion/ArithToLLVM/ArithToLLVM.h"
#include "mlir/Conversion/ControlFlowToLLVM/ControlFlowToLLVM.h"
#include "mlir/Conversion/FuncToLLVM/ConvertFuncToLLVM.h"
#include "mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h"
#include "mlir/Conversion/VectorToLLVM/ConvertVectorToLLVM.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Arith/Transforms/Passes.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/Target/LLVMIR/Export.h"
#include "mlir/Transforms/DialectConversion.h"
#include "llvm/IR/DiagnosticInfo.h"
#include "llvm/IR/DiagnosticPrinter.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/IR/OptBisect.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Target/TargetMachine.h"

using namespace mlir;
using namespace tenon;

/// Upstream's folders merge roundings, so conversions run without them.
static LogicalResult convert(Operation *op, const ConversionTarget &target,
                             RewritePatternSet patterns) {
  ConversionConfig config;
  config.foldingMode = DialectConversionFoldingMode::Never;
  return applyFullConversion(op, target, std::move(patterns), config);
}

static LogicalResult flattenControlFlow(gpu::GPUModuleOp module) {
  ConversionTarget target(*module.getContext());
  target.addIllegalDialect<scf::SCFDialect>();
  target.markUnknownOpDynamicallyLegal([](Operation *) { return true; });
  RewritePatternSet patterns(module.getContext());
  populateSCFToControlFlowConversionPatterns(patterns);
  return convert(module, target, std::move(patterns));
}

static bool hasClaimedRegisters(Operation *op) {
  for (; op->getBlock(); op = op->getParentOp())
    for (SetRegistersOp change : op->getBlock()->getOps<SetRegistersOp>())
      if (change.getClaim())
        return true;
  return false;
}

/// Given a trap, ptxas ignores the registers that a warpgroup has claimed, and
/// spills. A store to address 0 ends the launch as well.
static void createFault(ImplicitLocOpBuilder &b) {
  constexpr unsigned global = 1;
  Value null = LLVM::ZeroOp::create(
      b, LLVM::LLVMPointerType::get(b.getContext(), global));
  LLVM::StoreOp::create(b, LLVM::ZeroOp::create(b, b.getI8Type()), null,
                        /*alignment=*/1, /*isVolatile=*/true);
}

/// No load can move above a branch, so the traps come after all of a block's.
static void lowerToTraps(gpu::GPUModuleOp module) {
  SmallVector<BadIndexOp> ops;
  module.walk([&](BadIndexOp op) { ops.push_back(op); });
  for (BadIndexOp op : ops) {
    if (auto test = dyn_cast<scf::IfOp>(op->getParentOp()))
      test->moveBefore(test->getBlock()->getTerminator());
    ImplicitLocOpBuilder b(op.getLoc(), op);
    if (hasClaimedRegisters(op))
      createFault(b);
    else
      LLVM::Trap::create(b);
    op.erase();
  }
}

LogicalResult tenon::convertToLLVM(
    gpu::GPUModuleOp module,
    function_ref<void(LLVMTypeConverter &, RewritePatternSet &)>
        addTargetPatterns) {
  lowerToTraps(module);
  if (failed(flattenControlFlow(module)))
    return failure();

  MLIRContext *context = module.getContext();
  LLVMTypeConverter types(context);
  RewritePatternSet patterns(context);
  arith::populateCeilFloorDivExpandOpsPatterns(patterns);
  arith::populateArithToLLVMConversionPatterns(types, patterns);
  cf::populateControlFlowToLLVMConversionPatterns(types, patterns);
  populateFuncToLLVMConversionPatterns(types, patterns);
  populateVectorToLLVMConversionPatterns(types, patterns);
  addTargetPatterns(types, patterns);

  ConversionTarget target(*context);
  target.addIllegalDialect<TenonDialect, arith::ArithDialect,
                           cf::ControlFlowDialect, func::FuncDialect,
                           gpu::GPUDialect, math::MathDialect,
                           vector::VectorDialect>();
  target.addLegalOp<gpu::GPUModuleOp>();
  target.markUnknownOpDynamicallyLegal([](Operation *) { return true; });
  return convert(module, target, std::move(patterns));
}

llvm::Expected<std::unique_ptr<llvm::Module>>
tenon::translateToLLVMIR(gpu::GPUModuleOp module, llvm::LLVMContext &context) {
  if (auto result = translateModuleToLLVMIR(module, context, "tenon"))
    return result;
  return makeError(ErrorKind::Internal, "cannot translate a kernel to LLVM IR");
}

static llvm::Error optimize(llvm::Module &module, llvm::TargetMachine &machine,
                            StringRef passPipeline) {
  llvm::LoopAnalysisManager loops;
  llvm::FunctionAnalysisManager functions;
  llvm::CGSCCAnalysisManager callGraph;
  llvm::ModuleAnalysisManager modules;
  llvm::PassBuilder builder(&machine);
  builder.registerModuleAnalyses(modules);
  builder.registerCGSCCAnalyses(callGraph);
  builder.registerFunctionAnalyses(functions);
  builder.registerLoopAnalyses(loops);
  builder.crossRegisterProxies(loops, functions, callGraph, modules);

  llvm::ModulePassManager passes;
  if (llvm::Error error = builder.parsePassPipeline(passes, passPipeline))
    return error;
  passes.run(module, modules);
  return llvm::Error::success();
}

static void appendError(const llvm::DiagnosticInfo *info, void *errors) {
  if (info->getSeverity() != llvm::DS_Error)
    return;
  llvm::raw_string_ostream os(*static_cast<std::string *>(errors));
  llvm::DiagnosticPrinterRawOStream printer(os);
  info->print(printer);
}

llvm::Error tenon::captureErrors(llvm::LLVMContext &context,
                                 function_ref<void()> action) {
  std::string errors;
  context.setDiagnosticHandlerCallBack(appendError, &errors);
  action();
  context.setDiagnosticHandlerCallBack(nullptr);
  if (!errors.empty())
    return makeError(ErrorKind::Internal, "LLVM failed: " + errors);
  return llvm::Error::success();
}

namespace {
/// Straight-line strength reduction is meant for addresses, but compares all
/// integer sums and products in pairs. This skips it if a chain of them is far
/// longer than an address's.
class StrengthReductionGate : public llvm::OptPassGate {
public:
  explicit StrengthReductionGate(const llvm::Module &module) {
    DenseMap<const llvm::Value *, unsigned> depths;
    for (const llvm::Function &function : module)
      for (const llvm::Instruction &op : llvm::instructions(function)) {
        unsigned depth = 0;
        for (const llvm::Value *operand : op.operand_values())
          depth = std::max(depth, depths.lookup(operand));
        depth += llvm::is_contained(
            {llvm::Instruction::Add, llvm::Instruction::Mul}, op.getOpcode());
        longestChain = std::max(longestChain, depths[&op] = depth);
      }
  }

  bool isEnabled() const override { return longestChain > 300; }
  bool shouldRunPass(StringRef pass, StringRef) const override {
    return pass != "slsr";
  }

private:
  unsigned longestChain = 0;
};
} // namespace

llvm::Expected<std::string>
tenon::runBackend(llvm::Module &module, llvm::TargetMachine &machine,
                  StringRef passPipeline, llvm::CodeGenFileType fileType,
                  function_ref<void(llvm::Instruction &)> workAround) {
  module.setTargetTriple(machine.getTargetTriple());
  module.setDataLayout(machine.createDataLayout());
  if (llvm::Error error = optimize(module, machine, passPipeline))
    return error;
  if (workAround)
    for (llvm::Function &function : module)
      for (llvm::Instruction &op :
           llvm::make_early_inc_range(llvm::instructions(function)))
        workAround(op);

  StrengthReductionGate gate(module);
  module.getContext().setOptPassGate(gate); // No pass runs after these.
  llvm::SmallString<0> output;
  llvm::raw_svector_ostream os(output);
  llvm::legacy::PassManager codegen;
  if (machine.addPassesToEmitFile(codegen, os, nullptr, fileType))
    return makeError(ErrorKind::Internal, "LLVM cannot write this file type");

  if (llvm::Error error =
          captureErrors(module.getContext(), [&] { codegen.run(module); }))
    return error;
  return std::string(output);
}
