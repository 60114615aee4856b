//===- Passes.h - From kernels to binaries ----------------------*- C++ -*-===//

#ifndef TENON_CODEGEN_PASSES_H
#define TENON_CODEGEN_PASSES_H

#include "tenon/Codegen/Compiler.h"
#include "tenon/Plan/Target.h"

#include "mlir/Pass/Pass.h"

namespace tenon {

struct Choices;

#define GEN_PASS_DECL
#include "tenon/Codegen/Passes.h.inc"

/// The same passes for a record that a driver has corrected. `choices` keep
/// what the search finds, for later runs with the same target and context.
std::unique_ptr<mlir::Pass> createSettleSoftmaxPass(const Target &target);
std::unique_ptr<mlir::Pass> createMergeKernelsPass(const Target &target);
std::unique_ptr<mlir::Pass> createSchedulePass(const Target &target,
                                               SchedulePassOptions options,
                                               Choices *choices = nullptr);
std::unique_ptr<mlir::Pass> createWidenKernelsPass(const Target &target);
std::unique_ptr<mlir::Pass>
createOverlapKernelsPass(const Target &target,
                         OverlapKernelsPassOptions options);
std::unique_ptr<mlir::Pass> createEmitPass(const Target &target,
                                           EmitPassOptions options);
std::unique_ptr<mlir::Pass> createLowerPass(const Target &target);

/// Adds the stages that do not depend on a launch.
void addProgramPasses(mlir::OpPassManager &passes, const ParseOptions &options);

/// Adds the stages from `specialize`, which knows the launch, to
/// --tenon-schedule. A function that is specialised already needs none.
void addLaunchPasses(mlir::OpPassManager &passes,
                     std::unique_ptr<mlir::Pass> specialize,
                     const Target &target, const CompileOptions &options,
                     Choices *choices = nullptr);

/// Adds the stages from scheduled kernels to their binaries.
void addBinaryPasses(mlir::OpPassManager &passes, const Target &target,
                     const CompileOptions &options);

/// Makes the passes of Passes.td, and --tenon-pipeline, available to command
/// lines and pipeline text.
void registerKernelPasses();

/// Registers the dialects that those passes produce, and their translations to
/// LLVM IR.
void registerKernelDialects(mlir::DialectRegistry &registry);

} // namespace tenon

#endif // TENON_CODEGEN_PASSES_H
