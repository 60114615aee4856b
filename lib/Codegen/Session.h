//===- Session.h - What the compiler keeps between classes ------*- C++ -*-===//
//
// A new class of launches nearly always has the kernels of an earlier one. So a
// session outlives a job, and its context with it. That leaves a class with the
// few passes that form its kernels: the search has been done for their octave,
// and their launches have been emitted. Nothing that it keeps changes a result.
//
//===----------------------------------------------------------------------===//

#ifndef TENON_CODEGEN_SESSION_H
#define TENON_CODEGEN_SESSION_H

#include "Compilation.h"
#include "Generators/Search.h"

#include "tenon/Codegen/Compiler.h"

#include "mlir/Pass/PassManager.h"

namespace tenon {

/// What to compile.
struct Job {
  const Program &program;
  const Specialization &specialization;
  const CompileOptions &options;
  Tunings tunings;
};

/// It serves one job at a time, and none after a failure.
class Session : public Compilation {
public:
  explicit Session(const Target &target);

  llvm::Error load(const Program &program);
  /// Loads the job's program, and leaves it as scheduled kernels.
  llvm::Error schedule(const Job &job);
  llvm::Expected<Recipe> compile(const Job &job, BinaryCache cache);

  /// A context never frees an attribute, so a session must end some time.
  bool isFull() const;

  const Target &target;

private:
  using Binaries = llvm::SmallVector<std::shared_ptr<const Binary>>;

  /// The kernel, the options, and the digests of the includers.
  using EmissionKey = std::tuple<Fingerprint, CompileOptions, std::string>;

  /// What became of a kernel: a function of launches, and their binaries' keys.
  struct Emitted {
    mlir::OwningOpRef<mlir::func::FuncOp> function;
    llvm::SmallVector<std::string, 1> keys;
  };

  llvm::Error run(mlir::PassManager &passes, mlir::Operation *op,
                  ErrorKind blame);
  /// A module with a function of the kernel's launches, and their code.
  llvm::Expected<mlir::OwningOpRef<mlir::ModuleOp>> emit(KernelOp kernel,
                                                         const Job &job);
  llvm::Expected<Binary> build(mlir::ModuleOp emitted, LaunchOp launch);
  /// Replaces `kernel` by its launches, and appends their binaries.
  llvm::Error compile(KernelOp kernel, const Job &job, BinaryCache cache,
                      Binaries &binaries);

  Choices choices;
  std::map<EmissionKey, Emitted> kernels;
  size_t loadedBytes = 0;
};

} // namespace tenon

#endif // TENON_CODEGEN_SESSION_H
