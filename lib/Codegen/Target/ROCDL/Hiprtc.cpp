//===- Hiprtc.cpp - Device functions through hipRTC -----------------------===//

#include "Target/ROCDL/Hiprtc.h"

#include "Target/DeviceFunction.h"
#include "Target/GPU.h"
#include "Target/Rtc.h"

#include "tenon/Plan/Error.h"
#include "tenon/Plan/VendorFiles.h"

#include "llvm/Bitcode/BitcodeReader.h"
#include "llvm/Bitcode/BitcodeWriter.h"

using namespace llvm;
using namespace tenon;

static Expected<rtc::Library> openComgr(const rtc::Library &hiprtc) {
  std::string file = hiprtc.getFolder() + "/libamd_comgr.so";
  return rtc::Library::open({file + ".3", file + ".2", file}, {});
}

/// hipRTC cannot say which chips it knows, but the library that it compiles
/// with can.
static Expected<std::vector<std::string>> setUp(const rtc::Library &hiprtc) {
  Expected<rtc::Library> comgr = openComgr(hiprtc);
  if (!comgr)
    return makeError(ErrorKind::Unsupported,
                     "hipRTC needs libamd_comgr beside it; " +
                         toString(comgr.takeError()));
  rtc::GetIsaCount *getCount = nullptr;
  rtc::GetIsaName *getName = nullptr;
  if (Error error = comgr->find("amd_comgr_get_isa_count", getCount))
    return error;
  if (Error error = comgr->find("amd_comgr_get_isa_name", getName))
    return error;

  size_t count = 0;
  getCount(&count);
  std::vector<std::string> chips;
  for (size_t index : seq(count))
    if (const char *name = nullptr; getName(index, &name) == rtc::success)
      chips.emplace_back(StringRef(name).split("amdgcn-amd-amdhsa--").second);
  return chips;
}

static rtc::Vendor describeHiprtc() {
  return {.name = "hipRTC",
          .prefix = "hiprtc",
          .output = "Bitcode",
          .files = {"libhiprtc.so.7", "libhiprtc.so.6"},
          .folders = getRocmLibraryFolders(),
          .fileVariable = "TENON_HIPRTC",
          .rootVariable = "ROCM_PATH",
          .setUp = setUp};
}

std::string tenon::identifyHiprtc() {
  auto hiprtc = expectedToOptional(rtc::load(describeHiprtc()));
  auto comgr = hiprtc ? expectedToOptional(openComgr(*hiprtc)) : std::nullopt;
  return comgr ? hiprtc->identify() + comgr->identify() : "";
}

static Expected<std::string> compile(StringRef source, StringRef chip) {
  // As with NVRTC, a function need not be marked __device__.
  std::string text = formatv("#pragma clang force_cuda_host_device begin\n{0}"
                             "#pragma clang force_cuda_host_device end\n",
                             source);
  return rtc::compile(describeHiprtc(), chip, text,
                      {"--offload-arch=" + chip.str(), "-std=c++17", "-O3",
                       "-fgpu-rdc", "-mcode-object-version=5"});
}

/// Leaves `entry` the only symbol that others see, so that what two sources
/// both define does not merge.
static Error isolate(Module &library, StringRef entry) {
  for (StringRef keepsAlive : {"llvm.used", "llvm.compiler.used"})
    if (GlobalVariable *list = library.getNamedGlobal(keepsAlive))
      list->eraseFromParent();
  for (GlobalValue &value : library.global_values()) {
    if (value.getName() == entry || value.getName().starts_with("llvm."))
      continue;
    if (value.isDeclaration() && !value.use_empty())
      return makeUndefinedSymbolError(value.getName());
    if (!value.isDeclaration())
      value.setLinkage(GlobalValue::InternalLinkage);
  }
  for (GlobalObject &object : library.global_objects())
    object.setComdat(nullptr);
  // No host code can reach a variable of the source.
  for (GlobalVariable &variable : library.globals())
    variable.setExternallyInitialized(false);
  return Error::success();
}

/// Each compile has a file and an id of its own, and would thus be a new key.
static void anonymize(Module &library) {
  library.setSourceFileName("");
  for (GlobalVariable &variable : make_early_inc_range(library.globals()))
    if (variable.getName().starts_with("__hip_cuid_")) {
      variable.removeDeadConstantUsers();
      if (variable.use_empty())
        variable.eraseFromParent();
    }
}

static Expected<std::unique_ptr<Module>> read(StringRef bitcode,
                                              LLVMContext &context) {
  auto library = parseBitcodeFile(MemoryBufferRef(bitcode, "hipRTC"), context);
  if (!library)
    return makeError(ErrorKind::Unsupported, "cannot read hipRTC's bitcode: " +
                                                 toString(library.takeError()));
  return library;
}

Expected<std::string>
tenon::compileHipFunction(StringRef source, StringRef symbol, StringRef chip) {
  Expected<std::string> bitcode = compile(source, chip);
  if (!bitcode)
    return bitcode.takeError();
  LLVMContext context;
  Expected<std::unique_ptr<Module>> library = read(*bitcode, context);
  if (!library)
    return library.takeError();
  if (Error error = isolate(**library, symbol))
    return error;
  anonymize(**library);

  // Another LLVM's features may be unknown here, and would prevent inlining.
  for (Function &function : **library) {
    function.removeFnAttr("target-cpu");
    function.removeFnAttr("target-features");
  }
  std::string code;
  raw_string_ostream os(code);
  WriteBitcodeToFile(**library, os);
  return code;
}

Error tenon::linkHipFunction(Function &declaration, StringRef bitcode) {
  auto library = read(bitcode, declaration.getContext());
  if (!library)
    return library.takeError();
  return linkBitcode(*declaration.getParent(), std::move(*library));
}
