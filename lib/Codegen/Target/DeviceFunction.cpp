//===- DeviceFunction.cpp - Users' C++ functions in a kernel --------------===//

#include "Target/DeviceFunction.h"

#include "Target/Rtc.h"

#include "tenon/Plan/Error.h"

#include "mlir/IR/TypeUtilities.h"
#include "mlir/Target/LLVMIR/TypeToLLVM.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Demangle/Demangle.h"
#include "llvm/Support/BLAKE3.h"

using namespace mlir;
using namespace tenon;
using llvm::formatv;

constexpr StringLiteral calleeKey = "tenon.callee";
constexpr StringLiteral sourceKey = "tenon.source";
constexpr StringLiteral codeKey = "tenon.code";

static StringRef getCppType(Type type) {
  if (isa<FloatType>(type))
    return type.isF64() ? "double" : "float";
  switch (type.getIntOrFloatBitWidth()) {
  case 1:
    return "bool";
  case 8:
    return "signed char";
  case 16:
    return "short";
  case 32:
    return "int";
  default:
    return "long long";
  }
}

static Type getPassedType(Type type) {
  if (type.getIntOrFloatBitWidth() >= 32)
    return type;
  Builder builder(type.getContext());
  return type.isInteger() ? Type(builder.getI32Type()) : builder.getF32Type();
}

/// The user's source, then a caller with a fixed signature. Overloads, template
/// arguments and conversions are thus the C++ compiler's to work out:
///
///   extern "C" __device__ int SYMBOL(int tenon_0) {
///     bool tenon_result = is_odd((short)tenon_0);
///     return tenon_result;
///   }
static std::string wrapSource(DeviceCallOp op, StringRef symbol) {
  SmallVector<std::string> parameters, arguments;
  for (auto [index, input] : llvm::enumerate(op.getInputs())) {
    Type type = getElementTypeOrSelf(input);
    parameters.push_back(
        formatv("{0} tenon_{1}", getCppType(getPassedType(type)), index));
    arguments.push_back(formatv("({0})tenon_{1}", getCppType(type), index));
  }
  Type result = op.getType().getElementType();
  return formatv(R"(#line 1 "{0}"
{1}

#line 1 "tenon.device_call"
extern "C" __device__ {2} {3}({4}) {{
  {5} tenon_result = {0}({6});
  return tenon_result;
}
)",
                 op.getCallee(), op.getSource(),
                 getCppType(getPassedType(result)), symbol,
                 llvm::join(parameters, ", "), getCppType(result),
                 llvm::join(arguments, ", "));
}

/// Equal for two ops only if they have the same source, name and types.
static std::string getSymbol(DeviceCallOp op) {
  std::string text = wrapSource(op, /*symbol=*/"");
  return "tenon_function_" +
         llvm::toHex(llvm::BLAKE3::hash<16>(llvm::arrayRefFromStringRef(text)),
                     /*LowerCase=*/true);
}

LLVM::LLVMFuncOp tenon::declareDeviceFunction(gpu::GPUModuleOp module,
                                              DeviceCallOp op) {
  std::string symbol = getSymbol(op);
  if (auto known = module.lookupSymbol<LLVM::LLVMFuncOp>(symbol))
    return known;

  auto getType = [](Value tensor) {
    return getPassedType(getElementTypeOrSelf(tensor));
  };
  auto builder = OpBuilder::atBlockBegin(module.getBody());
  auto function = LLVM::LLVMFuncOp::create(
      builder, op.getLoc(), symbol,
      LLVM::LLVMFunctionType::get(
          getType(op), llvm::map_to_vector(op.getInputs(), getType)));
  function->setAttr(calleeKey, op.getCalleeAttr());
  function->setAttr(sourceKey, builder.getStringAttr(wrapSource(op, symbol)));
  return function;
}

bool tenon::mayIncludeFiles(DeviceCallOp op) {
  return rtc::mayIncludeFiles(op.getSource());
}

static auto getDeviceFunctions(gpu::GPUModuleOp module) {
  return llvm::make_filter_range(
      module.getOps<LLVM::LLVMFuncOp>(),
      [](LLVM::LLVMFuncOp function) { return function->hasAttr(sourceKey); });
}

static std::string describe(LLVM::LLVMFuncOp function) {
  return formatv("device function '{0}'",
                 function->getAttrOfType<StringAttr>(calleeKey).getValue());
}

static llvm::Error attribute(llvm::Error error, LLVM::LLVMFuncOp function) {
  std::string place;
  if (auto at = function.getLoc()->findInstanceOf<FileLineColLoc>())
    place = formatv("{0}:{1}:{2}: ", at.getFilename().getValue(), at.getLine(),
                    at.getColumn());
  return llvm::handleErrors(std::move(error), [&](const Failure &failure) {
    return makeError(failure.getKind(),
                     place + describe(function) + ": " + failure.message());
  });
}

llvm::Error tenon::compileDeviceFunctions(gpu::GPUModuleOp module,
                                          VendorCompiler compile) {
  for (LLVM::LLVMFuncOp function : getDeviceFunctions(module)) {
    if (function->hasAttr(codeKey))
      continue;
    llvm::LLVMContext context;
    llvm::Type *type = LLVM::TypeToLLVMIRTranslator(context).translateType(
        function.getFunctionType());
    llvm::Expected<std::string> code =
        compile(function->getAttrOfType<StringAttr>(sourceKey),
                function.getName(), *cast<llvm::FunctionType>(type));
    if (!code)
      return attribute(code.takeError(), function);
    function->setAttr(codeKey, StringAttr::get(module.getContext(), *code));
  }
  return llvm::Error::success();
}

std::vector<Binary> tenon::getDeviceCode(gpu::GPUModuleOp module) {
  std::vector<Binary> code;
  for (LLVM::LLVMFuncOp function : getDeviceFunctions(module))
    code.push_back({function.getName().str(),
                    function->getAttrOfType<StringAttr>(codeKey).str()});
  return code;
}

void tenon::setDeviceCode(gpu::GPUModuleOp module, ArrayRef<Binary> code) {
  for (LLVM::LLVMFuncOp function : getDeviceFunctions(module)) {
    const Binary *own =
        std::ranges::find(code, function.getName(), &Binary::entry);
    if (own != code.end())
      function->setAttr(codeKey,
                        StringAttr::get(module.getContext(), own->image));
  }
}

llvm::Error tenon::defineDeviceFunctions(
    gpu::GPUModuleOp module, llvm::Module &ir,
    function_ref<llvm::Error(llvm::Function &, StringRef)> define) {
  for (LLVM::LLVMFuncOp function : getDeviceFunctions(module))
    if (llvm::Error error =
            define(*ir.getFunction(function.getName()),
                   function->getAttrOfType<StringAttr>(codeKey)))
      return attribute(std::move(error), function);
  return llvm::Error::success();
}

llvm::Error tenon::makeUndefinedSymbolError(StringRef symbol) {
  return makeError(ErrorKind::InvalidProgram, "the source uses " +
                                                  llvm::demangle(symbol) +
                                                  ", but does not define it");
}

LogicalResult tenon::refuseDeviceFunctions(gpu::GPUModuleOp module) {
  auto functions = getDeviceFunctions(module);
  if (functions.empty())
    return success();
  LLVM::LLVMFuncOp first = *functions.begin();
  return emitError(first.getLoc())
         << describe(first)
         << " needs a GPU: the simulator cannot run CUDA or HIP source";
}
