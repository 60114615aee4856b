//===- DeviceFunction.h - Users' C++ functions in a kernel ------*- C++ -*-===//
//
// A kernel declares each function that it calls as an llvm.func that carries
// its C++ source, so whatever identifies the kernel covers that source. The
// vendor's compiler adds its code, which a backend inlines. A source that
// includes files does not decide its code, so it gets that before it is named.
//
//===----------------------------------------------------------------------===//

#ifndef TENON_CODEGEN_TARGET_DEVICEFUNCTION_H
#define TENON_CODEGEN_TARGET_DEVICEFUNCTION_H

#include "tenon/Dialect/Ops.h"
#include "tenon/Plan/Recipe.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "llvm/IR/Module.h"

namespace tenon {

/// The function in `module` that applies `op` to one element. It takes and
/// returns only i32, i64, f32 and f64, whose calling convention is beyond
/// doubt; narrower values are extended.
mlir::LLVM::LLVMFuncOp declareDeviceFunction(mlir::gpu::GPUModuleOp module,
                                             DeviceCallOp op);

bool mayIncludeFiles(DeviceCallOp op);

/// Takes a source that defines `symbol` as `extern "C"`.
using VendorCompiler = llvm::function_ref<llvm::Expected<std::string>(
    llvm::StringRef source, llvm::StringRef symbol,
    const llvm::FunctionType &)>;

/// Gives its code to each device function in `module` that has none. Errors,
/// here and below, gain the function's name and location.
llvm::Error compileDeviceFunctions(mlir::gpu::GPUModuleOp module,
                                   VendorCompiler compile);

/// The symbol and the code of each.
std::vector<Binary> getDeviceCode(mlir::gpu::GPUModuleOp module);
void setDeviceCode(mlir::gpu::GPUModuleOp module, llvm::ArrayRef<Binary> code);

/// Has `define` provide each, given its declaration in `ir` and its code.
llvm::Error defineDeviceFunctions(
    mlir::gpu::GPUModuleOp module, llvm::Module &ir,
    llvm::function_ref<llvm::Error(llvm::Function &, llvm::StringRef code)>
        define);

/// The error for a source that uses `symbol` but only declares it.
llvm::Error makeUndefinedSymbolError(llvm::StringRef symbol);

/// For the simulator: reports an error if `module` has a device function.
mlir::LogicalResult refuseDeviceFunctions(mlir::gpu::GPUModuleOp module);

} // namespace tenon

#endif // TENON_CODEGEN_TARGET_DEVICEFUNCTION_H
