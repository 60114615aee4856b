//===- Serialize.cpp - From ROCDL to a code object ------------------------===//

#include "Target/Common.h"
#include "Target/DeviceFunction.h"
#include "Target/GPU.h"
#include "Target/ROCDL/Hiprtc.h"
#include "Target/ROCDL/Link.h"
#include "Target/ROCDL/ROCDL.h"

#include "tenon/Plan/VendorFiles.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/IR/Constants.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InlineAsm.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/Target/TargetMachine.h"
#include "llvm/TargetParser/TargetParser.h"

#include <mutex>

using namespace llvm;
using namespace tenon;

/// Version 5 of the code object format, which ROCm 6 and later load.
constexpr unsigned abiVersion = 500;

static std::unique_ptr<TargetMachine> createMachine(StringRef targetId) {
  static std::once_flag initialized;
  std::call_once(initialized, [] {
    LLVMInitializeAMDGPUTargetInfo();
    LLVMInitializeAMDGPUTarget();
    LLVMInitializeAMDGPUTargetMC();
    LLVMInitializeAMDGPUAsmPrinter();
    LLVMInitializeAMDGPUAsmParser(); // For asm in a device function.
  });
  // The suffix "xnack-" is the feature "-xnack". A feature without a suffix is
  // compiled to work either way.
  SmallVector<StringRef> parts(split(targetId, ':'));
  SmallVector<std::string> features;
  for (StringRef suffix : drop_begin(parts))
    features.push_back((suffix.take_back() + suffix.drop_back()).str());
  // Given registers of 16 bits, LLVM 22 may read the low half of a scalar
  // register in place of the high one.
  features.emplace_back("-real-true16");

  TargetOptions options;
  options.AllowFPOpFusion = FPOpFusion::Strict;
  options.MCOptions.AsmVerbose = true; // Marks loops, and counts registers.
  Triple triple("amdgcn-amd-amdhsa");
  std::string error;
  return std::unique_ptr<TargetMachine>(
      TargetRegistry::lookupTarget(triple, error)
          ->createTargetMachine(triple, parts.front(), join(features, ","),
                                options, Reloc::PIC_));
}

/// Defines the constants by which AMD's libraries choose their code. ROCm has
/// a file for each value, but none for chips newer than itself.
static void configureLibraries(Module &module, const tenon::Target &target) {
  AMDGPU::IsaVersion isa = AMDGPU::getIsaVersion(target.getChip());
  const std::pair<StringRef, unsigned> settings[] = {
      {"__oclc_ABI_version", abiVersion},
      {"__oclc_ISA_version", isa.Major * 1000 + isa.Minor * 100 + isa.Stepping},
      {"__oclc_correctly_rounded_sqrt32", 1},
      {"__oclc_daz_opt", 0},
      {"__oclc_finite_only_opt", 0},
      {"__oclc_unsafe_math_opt", 0},
      {"__oclc_wavefrontsize64", target.subgroupSize == 64}};
  for (auto [name, value] : settings)
    if (GlobalVariable *global = module.getNamedGlobal(name)) {
      global->setInitializer(ConstantInt::get(global->getValueType(), value));
      global->setLinkage(GlobalValue::InternalLinkage);
    }
}

static Error linkOcml(Module &module, const tenon::Target &target) {
  if (Error error = linkMathLibrary(
          module, {"AMD", "ocml", "__ocml_", findOcml(),
                   "set ROCM_PATH to a ROCm with its device libraries, or "
                   "TENON_OCML to their ocml.bc"}))
    return error;
  configureLibraries(module, target);
  return Error::success();
}

/// A call would need a stack, which is scratch memory.
static void inlineAllFunctions(Module &module) {
  for (Function &function : module)
    if (function.hasInternalLinkage() && !function.hasOptNone()) {
      function.removeFnAttr(Attribute::NoInline);
      function.addFnAttr(Attribute::AlwaysInline);
    }
}

/// LLVM 22 expands a trap for gfx11 late. If nothing follows it in its block,
/// that pass skips the rest of the kernel, and leaves other traps as they are.
static void padTrap(Instruction &op) {
  auto *call = dyn_cast<IntrinsicInst>(&op);
  if (!call || call->getIntrinsicID() != Intrinsic::trap)
    return;
  IRBuilder<> b(op.getNextNode());
  b.CreateCall(InlineAsm::get(call->getFunctionType(), /*AsmString=*/"",
                              /*Constraints=*/"", /*hasSideEffects=*/true));
}

Expected<std::string> tenon::serializeROCDL(mlir::gpu::GPUModuleOp module,
                                            const tenon::Target &target) {
  LLVMContext context;
  Expected<std::unique_ptr<Module>> ir = translateToLLVMIR(module, context);
  if (!ir)
    return ir.takeError();
  (*ir)->addModuleFlag(Module::Error, "amdhsa_code_object_version", abiVersion);

  // The attributor proves that the kernel needs no hidden arguments. O2 has it.
  std::string passes = findUndefinedFunction(**ir)
                           ? inliningPasses.str()
                           : cleanUpPasses.str() + ",amdgpu-attributor";
  if (Error error = defineDeviceFunctions(module, **ir, linkHipFunction))
    return error;
  if (Error error = linkOcml(**ir, target))
    return error;
  inlineAllFunctions(**ir);

  Expected<std::string> code =
      runBackend(**ir, *createMachine(target.arch), passes,
                 target.stopsAtAssembly ? CodeGenFileType::AssemblyFile
                                        : CodeGenFileType::ObjectFile,
                 padTrap);
  if (!code || target.stopsAtAssembly)
    return code;
  return linkCodeObject(*code);
}

std::string tenon::identifyROCDLLibraries(bool withHiprtc) {
  return identifyMathLibrary(findOcml()) + (withHiprtc ? identifyHiprtc() : "");
}
