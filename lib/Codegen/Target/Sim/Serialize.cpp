//===- Serialize.cpp - From the LLVM dialect to a host object -------------===//

#include "Target/Common.h"
#include "Target/Sim/Sim.h"
#include "Target/Sim/ThreadFunction.h"
#include "tenon/Plan/Error.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/AsmParser/Parser.h"
#include "llvm/ExecutionEngine/Orc/JITTargetMachineBuilder.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/Support/SourceMgr.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/Target/TargetMachine.h"
#include "llvm/TargetParser/Host.h"

using namespace llvm;

/// The code generator calls these to round to bf16, and libgcc has them only
/// from version 13. A double is first rounded to odd, which keeps what the
/// second rounding needs to know.
constexpr StringLiteral bfloatRoundings = R"(
define bfloat @__truncsfbf2(float %x) nounwind {
  %bits = bitcast float %x to i32
  %high = lshr i32 %bits, 16
  %odd = and i32 %high, 1
  %bias = add i32 %odd, 32767
  %biased = add i32 %bits, %bias
  %nearest = lshr i32 %biased, 16
  %quiet = or i32 %high, 64
  %nan = fcmp uno float %x, %x
  %wide = select i1 %nan, i32 %quiet, i32 %nearest
  %narrow = trunc i32 %wide to i16
  %result = bitcast i16 %narrow to bfloat
  ret bfloat %result
}

define bfloat @__truncdfbf2(double %x) nounwind {
  %nearest = fptrunc double %x to float
  %back = fpext float %nearest to double
  %x.size = call double @llvm.fabs.f64(double %x)
  %back.size = call double @llvm.fabs.f64(double %back)
  %grew = fcmp ogt double %back.size, %x.size
  %inexact = fcmp one double %back, %x
  %excess = zext i1 %grew to i32
  %sticky = zext i1 %inexact to i32
  %bits = bitcast float %nearest to i32
  %chopped = sub i32 %bits, %excess
  %odd.bits = or i32 %chopped, %sticky
  %odd = bitcast i32 %odd.bits to float
  %result = call bfloat @__truncsfbf2(float %odd)
  ret bfloat %result
}
)";

static Error addBFloatRoundings(Function &kernel) {
  auto isBFloat = [](const Value *value) {
    return value->getType()->getScalarType()->isBFloatTy();
  };
  if (none_of(instructions(kernel), [&](const Instruction &instruction) {
        return any_of(instruction.operands(), isBFloat) ||
               isBFloat(&instruction);
      }))
    return Error::success();
  SMDiagnostic error;
  if (parseAssemblyInto({bfloatRoundings, "bf16"}, kernel.getParent(), nullptr,
                        error))
    return makeError(tenon::ErrorKind::Internal, error.getMessage());
  return Error::success();
}

/// Not all that the host has: its bf16 instructions flush denormals to zero.
static std::vector<std::string> getHostFeatures() {
  static const StringMap<bool> features = sys::getHostCPUFeatures();
  std::vector<std::string> used;
  for (const char *feature : {"f16c", "fma"})
    if (features.lookup(feature))
      used.emplace_back(feature);
  return used;
}

std::string tenon::identifySimHost() { return join(getHostFeatures(), ","); }

/// A kernel runs once or twice, so compiling it costs more than running it.
static Expected<std::unique_ptr<TargetMachine>> createHostMachine() {
  static const bool isMissing =
      InitializeNativeTarget() || InitializeNativeTargetAsmPrinter();
  if (isMissing)
    return makeError(tenon::ErrorKind::Unsupported,
                     "this build cannot generate code for the host");

  orc::JITTargetMachineBuilder host{Triple(sys::getProcessTriple())};
  host.setCodeGenOptLevel(CodeGenOptLevel::None)
      .setRelocationModel(Reloc::PIC_)
      .setCodeModel(CodeModel::Small)
      .addFeatures(getHostFeatures());
  return host.createTargetMachine();
}

Expected<std::string> tenon::serializeSim(mlir::gpu::GPUModuleOp module,
                                          const Target &target) {
  auto machine = createHostMachine();
  if (!machine)
    return machine.takeError();
  LLVMContext context;
  auto translated = translateToLLVMIR(module, context);
  if (!translated)
    return translated.takeError();
  Module &hostModule = **translated;
  hostModule.setDataLayout((*machine)->createDataLayout());

  Function &kernel = *find_if(hostModule, [](const Function &function) {
    return !function.isDeclaration();
  });
  if (Error error = addBFloatRoundings(kernel))
    return error;
  sim::makeThreadFunction(kernel, target.backend == Backend::CheckedSim);
  return runBackend(hostModule, **machine, "no-op-module",
                    CodeGenFileType::ObjectFile);
}
