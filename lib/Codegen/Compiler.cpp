//===- Compiler.cpp - The compiler as the runtime sees it -----------------===//

#include "tenon/Codegen/Compiler.h"

#include "Generators/Estimate.h"
#include "Generators/Tuning.h"
#include "Input/Read.h"
#include "Isolate.h"
#include "Session.h"
#include "Target/Backends.h"
#include "Target/DeviceFunction.h"

#include "tenon/Codegen/CompileFailure.h"
#include "tenon/Codegen/Passes.h"
#include "tenon/Transforms/DescribeOp.h"
#include "tenon/Transforms/Passes.h"
#include "tenon/Transforms/SignedReads.h"
#include "tenon/Transforms/SizeAnalysis.h"

#include "mlir/Bytecode/BytecodeWriter.h"

using namespace mlir;
using namespace tenon;

//===----------------------------------------------------------------------===//
// Once per program
//===----------------------------------------------------------------------===//

static llvm::Error declareSettled(ModuleOp module, ArrayRef<size_t> inputs) {
  for (auto function : module.getOps<func::FuncOp>())
    for (size_t input : inputs) {
      if (input >= function.getNumArguments())
        return invalid("input {0} is declared settled, but the program has {1} "
                       "input(s)",
                       input, function.getNumArguments());
      function.setArgAttr(input, settledAttrName,
                          UnitAttr::get(module.getContext()));
    }
  return llvm::Error::success();
}

static llvm::Expected<Program> prepare(StringRef source,
                                       const ParseOptions &options) {
  Compilation compilation;
  if (llvm::Error error = readSource(compilation, source, options.sourceName))
    return error;
  if (llvm::Error error =
          selectEntry(*compilation.module, options.entry, options.sourceName))
    return error;
  if (llvm::Error error = declareSettled(*compilation.module, options.settled))
    return error;

  PassManager passes(&compilation.context);
  addProgramPasses(passes, options);
  if (failed(passes.run(*compilation.module)))
    return compilation.fail(ErrorKind::Unsupported);

  nameArguments(compilation.getFunction(), compilation.sources);
  FailureOr<Signature> signature = analyzeSizes(compilation.getFunction());
  if (failed(signature))
    return compilation.fail(ErrorKind::InvalidProgram);

  for (auto [input, reader] : llvm::zip_equal(
           signature->inputs, findSignedReads(compilation.getFunction())))
    if (reader)
      input.signedRead = describeOp(reader);

  Program program{std::move(*signature), {}, compilation.rewrites};
  compilation.module->walk([&](DeviceCallOp op) {
    program.hasDeviceFunctions = true;
    program.includesFiles |= mayIncludeFiles(op);
  });
  llvm::raw_string_ostream os(program.bytecode);
  if (failed(writeBytecodeToFile(*compilation.module, os)))
    return compilation.fail(ErrorKind::Internal);
  return program;
}

llvm::Expected<Program> tenon::parseProgram(StringRef source,
                                            const ParseOptions &options) {
  return isolate<Program>([&] { return prepare(source, options); });
}

llvm::Expected<std::vector<Binary>>
tenon::compileIncluders(const Program &program, const Target &target) {
  using Binaries = std::vector<Binary>;
  return isolate<Binaries>([&]() -> llvm::Expected<Binaries> {
    Session session(target);
    if (llvm::Error error = session.load(program))
      return error;
    session.context.loadDialect<gpu::GPUDialect, LLVM::LLVMDialect>();
    func::FuncOp function = session.getFunction();
    OpBuilder builder(function);
    auto module = gpu::GPUModuleOp::create(builder, function.getLoc(), "");
    for (DeviceCallOp op : function.getOps<DeviceCallOp>())
      if (mayIncludeFiles(op))
        declareDeviceFunction(module, op);
    if (llvm::Error error = compileDeviceFunctions(module, target))
      return error;
    return getDeviceCode(module);
  });
}

//===----------------------------------------------------------------------===//
// Reproducers
//===----------------------------------------------------------------------===//

/// The text of `module`, with `passes` in the place where MLIR's tools look.
static std::string printReproducer(ModuleOp module, const PassManager &passes) {
  std::string pipeline;
  llvm::raw_string_ostream pipelineStream(pipeline);
  passes.printAsTextualPipeline(pipelineStream);

  AsmState state(module, OpPrintingFlags().enableDebugInfo());
  state.attachResourcePrinter("mlir_reproducer",
                              [&](Operation *, AsmResourceBuilder &builder) {
                                builder.buildString("pipeline", pipeline);
                                builder.buildBool("disable_threading", true);
                                builder.buildBool("verify_each", true);
                              });
  std::string text = "// tenon-opt --run-reproducer FILE\n";
  llvm::raw_string_ostream os(text);
  module->print(os, state);
  return text;
}

/// Schedules depend on what the driver said of its chip, which no pass option
/// holds. So a reproducer starts from them, if the job gets that far.
static llvm::Expected<std::string>
reproduceFromSchedules(const Job &job, const Target &target) {
  Session session(target);
  if (llvm::Error error = session.schedule(job))
    return error;
  auto rest = PassManager::on<ModuleOp>(&session.context);
  addBinaryPasses(rest, target, job.options);
  return printReproducer(*session.module, rest);
}

static llvm::Expected<std::string> reproduceFromLayouts(const Job &job,
                                                        const Target &target) {
  Session session(target);
  if (llvm::Error error = session.load(job.program))
    return error;
  PassManager specialize(&session.context);
  specialize.enableVerifier(false);
  specialize.addNestedPass<func::FuncOp>(
      createSpecializePass(job.specialization));
  if (failed(specialize.run(*session.module)))
    return session.fail(ErrorKind::Internal);
  auto rest = PassManager::on<ModuleOp>(&session.context);
  addLaunchPasses(rest, /*specialize=*/nullptr, target, job.options);
  addBinaryPasses(rest, target, job.options);
  return printReproducer(*session.module, rest);
}

/// Starts again, so that a compilation that succeeds keeps no copies.
static std::string reproduce(const Job &job, const Target &target) {
  for (auto attempt : {reproduceFromSchedules, reproduceFromLayouts})
    if (std::optional<std::string> text = llvm::expectedToOptional(
            isolate<std::string>([&] { return attempt(job, target); })))
      return std::move(*text);
  return "";
}

//===----------------------------------------------------------------------===//
// Once per class of launches
//===----------------------------------------------------------------------===//

Compiler::Compiler(Target target) : target(std::move(target)) {}

Compiler::~Compiler() = default;

std::unique_ptr<Session> Compiler::takeSession() {
  if (std::lock_guard lock(mutex); !idle.empty())
    return idle.pop_back_val();
  return std::make_unique<Session>(target);
}

void Compiler::keepSession(std::unique_ptr<Session> session) {
  constexpr size_t maxIdle = 2;
  session->clear();
  if (std::lock_guard lock(mutex); idle.size() < maxIdle && !session->isFull())
    idle.push_back(std::move(session));
}

template <typename T>
llvm::Expected<T>
Compiler::run(const Job &job, function_ref<llvm::Expected<T>(Session &)> work) {
  llvm::Expected<T> result = isolate<T>([&] {
    std::unique_ptr<Session> session = takeSession();
    llvm::Expected<T> done = work(*session);
    if (done)
      keepSession(std::move(session));
    return done;
  });
  if (result)
    return result;
  return llvm::handleErrors(result.takeError(), [&](const Failure &failure) {
    return llvm::make_error<CompileFailure>(failure, reproduce(job, target));
  });
}

llvm::Expected<Recipe> Compiler::compile(const Program &program,
                                         const Specialization &specialization,
                                         const CompileOptions &options,
                                         Tunings tunings, BinaryCache cache) {
  Job job = {program, specialization, options, tunings};
  return run<Recipe>(
      job, [&](Session &session) { return session.compile(job, cache); });
}

llvm::Expected<std::vector<std::string>> Compiler::listSchedules(
    const Program &program, const Specialization &specialization,
    const CompileOptions &options, Tunings tunings, StringRef kernel) {
  using Schedules = std::vector<std::string>;
  Job job = {program, specialization, options, tunings};
  return run<Schedules>(
      job, [&](Session &session) -> llvm::Expected<Schedules> {
        if (llvm::Error error = session.schedule(job))
          return error;
        return listSchedulesNear(session.getFunction(), target, kernel);
      });
}

llvm::Expected<Estimate>
Compiler::estimate(const Program &program, const Specialization &specialization,
                   ArrayRef<int64_t> symbols, const CompileOptions &options) {
  Job job = {program, specialization, options};
  return run<Estimate>(job, [&](Session &session) -> llvm::Expected<Estimate> {
    if (llvm::Error error = session.schedule(job))
      return error;
    Estimate total;
    for (KernelOp kernel : session.getFunction().getOps<KernelOp>()) {
      FailureOr<Fusion> fusion = Fusion::analyze(kernel);
      if (failed(fusion))
        return session.fail(ErrorKind::Internal);
      addKernelCost(total, *fusion, kernel.getScheduleAttr(), target, symbols);
    }
    return total;
  });
}

llvm::Expected<std::string>
Compiler::survey(const Program &program, const Specialization &specialization,
                 ArrayRef<int64_t> symbols, StringRef schedules) {
  CompileOptions options;
  Job job = {program, specialization, options};
  return run<std::string>(
      job, [&](Session &session) -> llvm::Expected<std::string> {
        if (llvm::Error error = session.schedule(job))
          return error;
        auto kernels = session.getFunction().getOps<KernelOp>();
        if (!llvm::hasSingleElement(kernels))
          return makeError(ErrorKind::Unsupported, "a survey is of one kernel");
        KernelOp kernel = *kernels.begin();
        llvm::Expected<Fusion> fusion = Fusion::tryAnalyze(kernel);
        if (!fusion)
          return fusion.takeError();
        return surveyKernel(*fusion, kernel.getScheduleAttr(), schedules,
                            target, symbols);
      });
}
