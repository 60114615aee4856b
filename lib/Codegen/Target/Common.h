//===- Common.h - The lowering steps that all backends share ----*- C++ -*-===//

#ifndef TENON_CODEGEN_TARGET_COMMON_H
#define TENON_CODEGEN_TARGET_COMMON_H

#include "mlir/Conversion/LLVMCommon/TypeConverter.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "llvm/IR/Module.h"
#include "llvm/Support/CodeGen.h"
#include "llvm/Support/Error.h"

namespace llvm {
class TargetMachine;
} // namespace llvm

namespace tenon {

/// Converts `module` to the LLVM dialect in place. The backend's patterns cover
/// the gpu, math and tenon ops.
mlir::LogicalResult
convertToLLVM(mlir::gpu::GPUModuleOp module,
              llvm::function_ref<void(mlir::LLVMTypeConverter &,
                                      mlir::RewritePatternSet &)>
                  addTargetPatterns);

llvm::Expected<std::unique_ptr<llvm::Module>>
translateToLLVMIR(mlir::gpu::GPUModuleOp module, llvm::LLVMContext &context);

/// Runs `action`, and returns the errors that LLVM reports meanwhile. Left to
/// itself, LLVM would print them and exit.
llvm::Error captureErrors(llvm::LLVMContext &context,
                          llvm::function_ref<void()> action);

/// Runs `passPipeline` (in the syntax of `opt -passes`), then code generation.
/// Between the two, `workAround` may change each instruction that what follows
/// would get wrong.
llvm::Expected<std::string>
runBackend(llvm::Module &module, llvm::TargetMachine &machine,
           llvm::StringRef passPipeline, llvm::CodeGenFileType fileType,
           llvm::function_ref<void(llvm::Instruction &)> workAround = {});

} // namespace tenon

#endif // TENON_CODEGEN_TARGET_COMMON_H
