//===- Nvrtc.cpp - Device functions through NVRTC -------------------------===//
//
// NVRTC writes nothing that LLVM reads, and NVIDIA's linkers do not inline PTX.
// So the function is compiled inside a kernel that reads its arguments from
// named registers and leaves its result in one, and the body of that kernel
// becomes inline assembly:
//
//   { .reg .b32 tenon_in0; mov.b32 tenon_in0, $1; .reg .b32 tenon_out;
//     { ...the body, with a branch to tenon_end for each ret... }
//     tenon_end: mov.b32 $0, tenon_out; }
//
// Whatever else NVRTC wrote, such as tables and functions that it did not
// inline, goes to the top of the module under new names.
//
//===----------------------------------------------------------------------===//

#include "Target/NVVM/Nvrtc.h"

#include "Target/DeviceFunction.h"
#include "Target/Rtc.h"

#include "tenon/Plan/Error.h"
#include "tenon/Plan/VendorFiles.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/IR/InlineAsm.h"
#include "llvm/IR/Instructions.h"
#include "llvm/Support/Regex.h"

using namespace llvm;
using namespace tenon;

//===----------------------------------------------------------------------===//
// From C++ to PTX
//===----------------------------------------------------------------------===//

/// NVRTC opens this library by name, which fails off the loader's path unless
/// the process has it already. If it is absent, NVRTC's log says so.
static Error loadBuiltins(const rtc::Library &nvrtc) {
  rtc::Version *getVersion = nullptr;
  if (Error error = nvrtc.find("nvrtcVersion", getVersion))
    return error;
  int major = 0, minor = 0;
  getVersion(&major, &minor);
  std::string file = formatv("libnvrtc-builtins.so.{0}.{1}", major, minor);
  consumeError(rtc::Library::open(file, nvrtc.getFolder()).takeError());
  return Error::success();
}

static Expected<std::vector<std::string>> setUp(const rtc::Library &nvrtc) {
  rtc::GetNumSupportedArchs *getCount = nullptr;
  rtc::GetSupportedArchs *getArchs = nullptr;
  if (Error error = nvrtc.find("nvrtcGetNumSupportedArchs", getCount))
    return error;
  if (Error error = nvrtc.find("nvrtcGetSupportedArchs", getArchs))
    return error;
  if (Error error = loadBuiltins(nvrtc))
    return error;

  int count = 0;
  getCount(&count);
  std::vector<int> archs(count);
  getArchs(archs.data());
  std::vector<std::string> chips;
  for (int arch : archs)
    chips.push_back("sm_" + std::to_string(arch));
  return chips;
}

static rtc::Vendor describeNvrtc() {
  return {.name = "NVRTC",
          .prefix = "nvrtc",
          .output = "PTX",
          .files = {"libnvrtc.so.13", "libnvrtc.so.12"},
          .folders = getCudaLibraryFolders(),
          .fileVariable = "TENON_NVRTC",
          .rootVariable = "CUDA_HOME",
          .setUp = setUp};
}

std::string tenon::identifyNvrtc() {
  auto nvrtc = expectedToOptional(rtc::load(describeNvrtc()));
  return nvrtc ? nvrtc->identify() : "";
}

namespace {
/// How inline assembly holds a value of some type.
struct RegisterKind {
  StringRef cppType, ptxType;
  char constraint;
};
} // namespace

static RegisterKind getRegisterKind(Type *type) {
  if (type->isFloatTy())
    return {"float", "b32", 'f'};
  if (type->isDoubleTy())
    return {"double", "b64", 'd'};
  if (type->isIntegerTy(32))
    return {"int", "b32", 'r'};
  return {"long long", "b64", 'l'};
}

constexpr StringLiteral kernelName = "tenon_inlined";

static std::string writeKernel(StringRef symbol, const FunctionType &type) {
  std::string text =
      formatv(R"(extern "C" __global__ void {0}() {{)", kernelName);
  SmallVector<std::string> arguments;
  for (auto [index, parameter] : enumerate(type.params())) {
    auto [cppType, ptxType, constraint] = getRegisterKind(parameter);
    arguments.push_back(formatv("tenon_in{0}", index));
    text +=
        formatv(R"({0} {1}; asm volatile("mov.{2} %0, {1};" : "={3}"({1}));)",
                cppType, arguments.back(), ptxType, constraint);
  }
  RegisterKind result = getRegisterKind(type.getReturnType());
  text +=
      formatv(R"(asm volatile("mov.{0} tenon_out, %0;" :: "{1}"({2}({3})));)",
              result.ptxType, result.constraint, symbol, join(arguments, ", "));
  return text + "}\n";
}

Expected<std::string> tenon::compileCudaFunction(StringRef source,
                                                 StringRef symbol,
                                                 const FunctionType &type,
                                                 StringRef arch) {
  return rtc::compile(describeNvrtc(), arch,
                      source.str() + writeKernel(symbol, type),
                      {"--gpu-architecture=compute_" + arch.substr(3).str(),
                       "--std=c++17", "--device-as-default-execution-space"});
}

//===----------------------------------------------------------------------===//
// From PTX to inline assembly
//===----------------------------------------------------------------------===//

/// Passes each name, register and opcode of `ptx` through `replace`.
static std::string replaceWords(StringRef ptx,
                                function_ref<std::string(StringRef)> replace) {
  auto isInWord = [](char c) {
    return isAlnum(c) || StringRef("_$%.").contains(c);
  };
  std::string result;
  while (!ptx.empty()) {
    StringRef word = ptx.take_while(isInWord);
    StringRef gap = ptx.substr(word.size()).take_until(isInWord);
    result.append(replace(word)).append(gap);
    ptx = ptx.substr(word.size() + gap.size());
  }
  return result;
}

/// The symbols that `ptx` defines outside functions. NVRTC declares those, and
/// nothing else, at the start of a line.
static Expected<StringSet<>> findSymbols(StringRef ptx) {
  constexpr StringLiteral systemCalls[] = {"vprintf", "malloc", "free",
                                           "__assertfail"};
  // Directives, numbers and a function's results precede the name.
  Regex declaration(
      R"(^(\.[^ ]+ +|[0-9]+ +|\([^)]*\) +)+([A-Za-z_$][A-Za-z0-9_$]*))");
  StringSet<> symbols;
  for (StringRef line : split(ptx, '\n')) {
    SmallVector<StringRef, 3> groups;
    if (!line.starts_with(".") || !declaration.match(line, &groups))
      continue;
    if (!line.starts_with(".extern"))
      symbols.insert(groups.back());
    else if (!is_contained(systemCalls, groups.back()))
      return makeUndefinedSymbolError(groups.back());
  }
  return symbols;
}

/// Keeps the symbols and labels of `ptx` apart from those of the kernel and of
/// its other device functions.
static Expected<std::string> addSuffix(StringRef ptx, StringRef suffix) {
  Expected<StringSet<>> symbols = findSymbols(ptx);
  if (!symbols)
    return symbols.takeError();
  symbols->erase(kernelName);
  return replaceWords(ptx, [&](StringRef word) {
    bool isRenamed = word.starts_with("$") || symbols->contains(word);
    return isRenamed ? (word + "_" + suffix).str() : word.str();
  });
}

static InlineAsm *createInlineAsm(const Function &function, StringRef body) {
  RegisterKind result = getRegisterKind(function.getReturnType());
  std::string text = "{\n";
  std::string constraints = {'=', result.constraint};
  for (const Argument &argument : function.args()) {
    RegisterKind kind = getRegisterKind(argument.getType());
    text += formatv("\t.reg .{0} tenon_in{1};\n\tmov.{0} tenon_in{1}, ${2};\n",
                    kind.ptxType, argument.getArgNo(), argument.getArgNo() + 1);
    constraints += {',', kind.constraint};
  }
  std::string escaped = replaceWords(body, [](StringRef word) {
    return word == "ret" ? "bra tenon_end" : join(split(word, '$'), "$$");
  });
  text += formatv("\t.reg .{0} tenon_out;\n\t{{{1}\n\t}\n"
                  "tenon_end:\n\tmov.{0} $0, tenon_out;\n\t}",
                  result.ptxType, escaped);
  return InlineAsm::get(function.getFunctionType(), text, constraints,
                        /*hasSideEffects=*/false);
}

Error tenon::inlineCudaFunction(Function &declaration, StringRef ptx) {
  StringRef contents = ptx.rtrim('\0').split(".address_size 64").second;
  Expected<std::string> renamed = addSuffix(contents, declaration.getName());
  if (!renamed)
    return renamed.takeError();

  auto [before, kernel] =
      StringRef(*renamed).split((".visible .entry " + kernelName).str());
  StringRef rest = kernel.split('{').second;
  int depth = 1;
  StringRef body = rest.take_while(
      [&](char c) { return (depth += (c == '{') - (c == '}')) > 0; });
  if (depth != 0)
    return makeError(ErrorKind::InvalidProgram,
                     "NVRTC's PTX does not hold a whole function");
  declaration.getParent()->appendModuleInlineAsm(
      (before + rest.substr(body.size() + 1)).str());

  InlineAsm *assembly = createInlineAsm(declaration, body);
  for (User *user : make_early_inc_range(declaration.users())) {
    auto *call = cast<CallInst>(user);
    call->setCalledOperand(assembly);
    call->setDoesNotAccessMemory();
  }
  declaration.eraseFromParent();
  return Error::success();
}
