//===- Serialize.cpp - From NVVM to PTX -----------------------------------===//

#include "Target/Common.h"
#include "Target/DeviceFunction.h"
#include "Target/GPU.h"
#include "Target/NVVM/NVVM.h"
#include "Target/NVVM/Nvrtc.h"

#include "tenon/Plan/VendorFiles.h"

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "llvm/ADT/StringSwitch.h"
#include "llvm/Analysis/ValueTracking.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/Target/TargetMachine.h"

#include <mutex>

using namespace llvm;
using namespace tenon;

/// PTX 8.0 lacks mma on 8-bit floats, and their conversions on sm_89.
static bool needsLaterPtx(const Module &module, StringRef arch) {
  return any_of(module, [&](const Function &function) {
    StringRef name = function.getName();
    return name.starts_with("llvm.nvvm.mma.m16n8k32.row.col.f32") ||
           (arch == "sm_89" &&
            (name.contains(".e4m3x2.") || name.contains(".e5m2x2.")));
  });
}

static std::unique_ptr<TargetMachine> createMachine(StringRef arch,
                                                    const Module &module) {
  static std::once_flag initialized;
  std::call_once(initialized, [] {
    LLVMInitializeNVPTXTargetInfo();
    LLVMInitializeNVPTXTarget();
    LLVMInitializeNVPTXTargetMC();
    LLVMInitializeNVPTXAsmPrinter();
  });
  // The oldest PTX that has the chip and its instructions loads on the most
  // drivers.
  StringRef version =
      StringSwitch<StringRef>(arch)
          .Cases({"sm_100", "sm_120"}, "+ptx87")
          .Cases({"sm_103", "sm_121"}, "+ptx88")
          .Case("sm_110", "+ptx90")
          .Default(needsLaterPtx(module, arch) ? "+ptx84" : "+ptx80");
  TargetOptions options;
  options.AllowFPOpFusion = FPOpFusion::Strict;
  Triple triple("nvptx64-nvidia-cuda");
  std::string error;
  return std::unique_ptr<TargetMachine>(
      TargetRegistry::lookupTarget(triple, error)
          ->createTargetMachine(triple, arch, version, options, std::nullopt));
}

/// Warpgroup products exist only in the variant of sm_90 that no later chip
/// runs, so other kernels do without it.
static std::string getVariant(mlir::gpu::GPUModuleOp module, StringRef arch) {
  mlir::WalkResult search = module.walk([](mlir::NVVM::WgmmaFenceAlignedOp) {
    return mlir::WalkResult::interrupt();
  });
  return arch.str() + (search.wasInterrupted() ? "a" : "");
}

/// A kernel's generic pointers are its tensor maps. The launch passes each by
/// value, and the copy engine reads it where it lies.
static void passTensorMapsByValue(Module &module) {
  constexpr int bytes = 128, alignment = 64;
  LLVMContext &context = module.getContext();
  AttrBuilder byValue(context);
  byValue.addByValAttr(ArrayType::get(Type::getInt8Ty(context), bytes))
      .addAlignmentAttr(alignment)
      .addAttribute("nvvm.grid_constant");
  for (Function &function : module)
    for (Argument &parameter : function.args())
      if (function.getCallingConv() == CallingConv::PTX_Kernel &&
          parameter.getType() == PointerType::getUnqual(context))
        parameter.addAttrs(byValue);
}

/// Where `bfe.s32` takes 8 or 16 bits from a word and they are then converted
/// as unsigned, ptxas 13.0 converts the field itself, as signed. It does so
/// through an extension to u64 too, but not if that is converted as an s64.
static void widenUnsignedConversion(Instruction &op) {
  if (!isa<UIToFPInst>(op))
    return;
  Value *word = op.getOperand(0);
  const DataLayout &layout = op.getDataLayout();
  unsigned bits = word->getType()->getScalarSizeInBits();
  bool mayBeField = isKnownNonNegative(word, layout)
                        ? bits == 64
                        : bits == 32 && ComputeNumSignBits(word, layout) > 16;
  if (!mayBeField)
    return;
  IRBuilder<> b(&op);
  Value *wide = b.CreateZExt(word, word->getType()->getWithNewBitWidth(64));
  op.replaceAllUsesWith(b.CreateSIToFP(wide, op.getType()));
  op.eraseFromParent();
}

Expected<std::string> tenon::serializeNVVM(mlir::gpu::GPUModuleOp module,
                                           const tenon::Target &target) {
  LLVMContext context;
  Expected<std::unique_ptr<Module>> ir = translateToLLVMIR(module, context);
  if (!ir)
    return ir.takeError();
  passTensorMapsByValue(**ir);
  if (Error error = defineDeviceFunctions(module, **ir, inlineCudaFunction))
    return error;

  StringRef passes =
      findUndefinedFunction(**ir) ? inliningPasses : cleanUpPasses;
  if (Error error = linkMathLibrary(
          **ir, {"NVIDIA", "libdevice", "__nv_", findLibdevice(),
                 "install the Python package nvidia-nvvm, or set CUDA_HOME to "
                 "a CUDA toolkit, or TENON_LIBDEVICE to its libdevice.10.bc"}))
    return error;
  return runBackend(**ir, *createMachine(getVariant(module, target.arch), **ir),
                    passes, CodeGenFileType::AssemblyFile,
                    widenUnsignedConversion);
}

std::string tenon::identifyNVVMLibraries(bool withNvrtc) {
  return identifyMathLibrary(findLibdevice()) +
         (withNvrtc ? identifyNvrtc() : "");
}
