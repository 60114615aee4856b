//===- Compiler.h - The compiler as the runtime sees it ---------*- C++ -*-===//
//
// No MLIR type crosses this interface. Each call has a context to itself, so
// any number may run at once.
//
//===----------------------------------------------------------------------===//

#ifndef TENON_CODEGEN_COMPILER_H
#define TENON_CODEGEN_COMPILER_H

#include "tenon/Plan/Forks.h"
#include "tenon/Plan/Recipe.h"
#include "tenon/Plan/Signature.h"
#include "tenon/Plan/Specialization.h"
#include "tenon/Plan/Target.h"

#include "llvm/ADT/STLFunctionalExtras.h"

namespace tenon {

/// A program after the stages that do not depend on a launch.
struct Program {
  Signature signature;
  std::string bytecode;
  std::vector<std::string> rewrites; ///< Those that fired so far.
  bool hasDeviceFunctions = false;
  bool includesFiles = false; ///< Whether one of those may.
  /// What `compileIncluders` gave, if it has been asked.
  std::vector<Binary> includers;
};

enum class Precision : uint8_t {
  Default, ///< Round once, after a sum and the arithmetic on it.
  Exact,   ///< Round wherever the types say so.
  TF32,    ///< Like Default, but f32 factors may be rounded to TF32.
};

struct ParseOptions {
  std::string sourceName; ///< What diagnostics call the source.
  std::string entry; ///< The function; empty if the source leaves no doubt.
  Precision precision = Precision::Default;
  bool batchInvariant = false;
  /// Inputs that are settled, besides those that the source says are.
  llvm::ArrayRef<size_t> settled;
};

/// Parses MLIR text or bytecode, and checks one of its functions.
llvm::Expected<Program> parseProgram(llvm::StringRef source,
                                     const ParseOptions &options);

/// Compiles the device functions that may include files. Only the vendor's
/// compiler knows which, so its output stands for them: in the keys of a
/// program that holds it, and in the kernels.
llvm::Expected<std::vector<Binary>> compileIncluders(const Program &program,
                                                     const Target &target);

/// What a kernel loads before it waits for the one before it.
enum class EarlyLoads : uint8_t {
  Proven,   ///< What nothing in flight can write.
  None,     ///< Nor does it prefetch, or release its successor early.
  Unproven, ///< Whatever it can, which is wrong.
};

/// What tests and tuning may override.
struct CompileOptions {
  /// Attribute text such as `#tenon.row<threads = 64, lanes = 8>` to use for
  /// every kernel; empty to let the model choose.
  std::string schedule;
  bool wideIndex = false; ///< Index with 64 bits even where 32 suffice.
  /// If not, an index that is out of range counts as 0: for made-up inputs.
  bool trapsOnIndices = true;
  EarlyLoads earlyLoads = EarlyLoads::Proven;

  auto operator<=>(const CompileOptions &) const = default;
};

/// Lets equal kernels share a binary. Returns the binary known for `key`, or
/// else the result of `build`.
using BinaryCache =
    llvm::function_ref<llvm::Expected<std::shared_ptr<const Binary>>(
        llvm::StringRef key,
        llvm::function_ref<llvm::Expected<Binary>()> build)>;

/// The schedule that timing has found for the kernel of that name. If it is
/// empty or illegal, the model chooses.
using Tunings = llvm::function_ref<std::string(llvm::StringRef kernel)>;

/// Bytes that change with whatever `compile` takes from the host: the vendor's
/// math library and run-time compiler or, for a simulator, the processor.
std::string identifyLibraries(const Program &program, const Target &target);

/// Sums over the kernels of one launch. The counts saturate.
struct Estimate {
  size_t kernels = 0;
  uint64_t bytesMoved = 0;
  uint64_t flops = 0;
  double microseconds = 0;
};

struct Job;
class Session;

/// Compiles for one target. It keeps a bounded memory of its work, which makes
/// it quick at a class that resembles an earlier one, and changes no result.
class Compiler {
public:
  explicit Compiler(Target target);
  ~Compiler();

  llvm::Expected<Recipe> compile(const Program &program,
                                 const Specialization &specialization,
                                 const CompileOptions &options, Tunings tunings,
                                 BinaryCache cache);

  /// The schedule that `compile` gives a kernel that it asks `tunings` about,
  /// then legal ones that are a step from it.
  llvm::Expected<std::vector<std::string>>
  listSchedules(const Program &program, const Specialization &specialization,
                const CompileOptions &options, Tunings tunings,
                llvm::StringRef kernel);

  /// Forms and schedules the kernels that `compile` would, but generates
  /// nothing. `symbols` are the launch's values of the specialisation's
  /// symbols.
  llvm::Expected<Estimate> estimate(const Program &program,
                                    const Specialization &specialization,
                                    llvm::ArrayRef<int64_t> symbols,
                                    const CompileOptions &options);

  /// For a program of one kernel, the time model's view as JSON: the resources
  /// of `schedules`, a line each, or without any the time of every candidate.
  /// benchmarks/fit reads it.
  llvm::Expected<std::string> survey(const Program &program,
                                     const Specialization &specialization,
                                     llvm::ArrayRef<int64_t> symbols,
                                     llvm::StringRef schedules);

private:
  /// Runs `work` in isolation, and adds a reproducer to its failure.
  template <typename T>
  llvm::Expected<T> run(const Job &job,
                        llvm::function_ref<llvm::Expected<T>(Session &)> work);
  std::unique_ptr<Session> takeSession();
  void keepSession(std::unique_ptr<Session> session);

  Target target;
  Mutex mutex;
  llvm::SmallVector<std::unique_ptr<Session>>
      idle; ///< The last used comes last.
};

} // namespace tenon

#endif // TENON_CODEGEN_COMPILER_H
