//===- GPU.h - What the backends for real GPUs share ------------*- C++ -*-===//

#ifndef TENON_CODEGEN_TARGET_GPU_H
#define TENON_CODEGEN_TARGET_GPU_H

#include "mlir/IR/PatternMatch.h"
#include "llvm/IR/Module.h"
#include "llvm/Support/Error.h"

namespace tenon {

/// Lowers tenon.shared_memory, arrive, post and peek. `deviceScope` is the back
/// end's name for the synchronisation scope of one GPU.
void populateMemoryPatterns(mlir::RewritePatternSet &patterns,
                            llvm::StringRef deviceScope);

/// Generators have unrolled and vectorised, so cleaning up is all that is left
/// to do, unless there are library functions to inline.
constexpr llvm::StringLiteral cleanUpPasses =
    "function(lower-expect,early-cse,simplifycfg,"
    "instcombine<no-verify-fixpoint>,"
    "loop-mssa(loop-rotate,licm),simplifycfg,adce)";
constexpr llvm::StringLiteral inliningPasses = "default<O2>";

/// A function named `prefix`... that `module` declares, and LLVM does not know.
const llvm::Function *findUndefinedFunction(const llvm::Module &module,
                                            llvm::StringRef prefix = "");

/// Moves what `module` needs of `library` into it, with internal linkage.
llvm::Error linkBitcode(llvm::Module &module,
                        std::unique_ptr<llvm::Module> library);

/// A vendor's math functions, as a bitcode file.
struct MathLibrary {
  llvm::StringRef vendor, name;
  llvm::StringRef prefix; ///< Of its functions.
  std::string path;
  llvm::StringRef advice; ///< How to name another path.
};

/// Links the functions of `library` that `module` calls. The file is read only
/// if there are any.
llvm::Error linkMathLibrary(llvm::Module &module, const MathLibrary &library);

/// A hash of the math library at `path`. Empty if there is none.
std::string identifyMathLibrary(const std::string &path);

} // namespace tenon

#endif // TENON_CODEGEN_TARGET_GPU_H
