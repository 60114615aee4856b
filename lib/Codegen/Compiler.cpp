//===- Compiler.cpp - The compiler as the runtime sees it -----------------===//

#include "tenon/Codegen/Compiler.h"

#include "Fusion/InPlace.h"
#include "Generators/Estimate.h"
#include "Generators/Tuning.h"
#include "Input/Read.h"
#include "Isolate.h"
#include "RecipeWriter.h"
#include "Target/Backends.h"
#include "Target/DeviceFunction.h"

#include "tenon/Codegen/CompileFailure.h"
#include "tenon/Codegen/Passes.h"
#include "tenon/Transforms/DescribeOp.h"
#include "tenon/Transforms/Passes.h"
#include "tenon/Transforms/SignedReads.h"
#include "tenon/Transforms/SizeAnalysis.h"

#include "mlir/Bytecode/BytecodeWriter.h"
#include "mlir/Pass/PassManager.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/BLAKE3.h"

using namespace mlir;
using namespace tenon;

//===----------------------------------------------------------------------===//
// Once per program
//===----------------------------------------------------------------------===//

static llvm::Expected<Program> prepare(StringRef source,
                                       const ParseOptions &options) {
  Compilation compilation;
  if (llvm::Error error = readSource(compilation, source, options.sourceName))
    return error;
  if (llvm::Error error =
          selectEntry(*compilation.module, options.entry, options.sourceName))
    return error;

  PassManager passes(&compilation.context);
  addProgramPasses(passes, options.precision);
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

//===----------------------------------------------------------------------===//
// Once per class of launches
//===----------------------------------------------------------------------===//

namespace {
/// What to compile.
struct Job {
  const Program &program;
  const Specialization &specialization;
  const Target &target;
  const CompileOptions &options;
  Tunings tunings;
};
} // namespace

/// Names the kernel in `module` by what it computes, not where it came from.
static std::string getKernelKey(gpu::GPUModuleOp module, const Target &target) {
  std::string text;
  llvm::raw_string_ostream os(text);
  os << target.arch << ' ' << static_cast<int>(target.backend) << '\n';
  for (Operation &op : *module.getBody())
    op.print(os, OpPrintingFlags().printGenericOpForm().useLocalScope());
  return llvm::toHex(llvm::BLAKE3::hash(llvm::arrayRefFromStringRef(text)));
}

/// Tests run on the checked simulator, and LLVM's assertions may be off.
static bool shouldVerify(const Target &target) {
  return target.backend == Backend::CheckedSim;
}

/// Whose fault it is if a launch that passed its checks fails in a pass.
static ErrorKind getBlame(const CompileOptions &options) {
  return options.schedule.empty() ? ErrorKind::Internal
                                  : ErrorKind::InvalidArgument;
}

static llvm::Error load(Compilation &compilation, const Program &program) {
  DialectRegistry registry;
  registerKernelDialects(registry);
  compilation.context.appendDialectRegistry(registry);
  compilation.rewrites = program.rewrites;
  ParserConfig config(&compilation.context, /*verifyAfterParse=*/false);
  if (failed(compilation.parse(program.bytecode, "program", config)))
    return compilation.fail(ErrorKind::Internal);
  return llvm::Error::success();
}

llvm::Expected<std::vector<Binary>>
tenon::compileIncluders(const Program &program, const Target &target) {
  using Binaries = std::vector<Binary>;
  return isolate<Binaries>([&]() -> llvm::Expected<Binaries> {
    Compilation compilation;
    if (llvm::Error error = load(compilation, program))
      return error;
    compilation.context.loadDialect<gpu::GPUDialect, LLVM::LLVMDialect>();
    func::FuncOp function = compilation.getFunction();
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

/// Leaves the job's program in `compilation` as scheduled kernels.
static llvm::Error schedule(Compilation &compilation, const Job &job) {
  if (llvm::Error error = load(compilation, job.program))
    return error;
  PassManager passes(&compilation.context);
  passes.enableVerifier(shouldVerify(job.target));
  addLaunchPasses(passes, createSpecializePass(job.specialization), job.target,
                  job.options);
  if (failed(passes.run(*compilation.module)))
    return compilation.fail(getBlame(job.options));
  if (job.tunings && job.options.schedule.empty())
    applyTunings(compilation.getFunction(), job.target, job.tunings);
  return llvm::Error::success();
}

static llvm::Expected<Estimate> addUpCosts(const Job &job,
                                           ArrayRef<int64_t> symbols) {
  Compilation compilation;
  if (llvm::Error error = schedule(compilation, job))
    return error;

  Estimate total;
  for (KernelOp kernel : compilation.getFunction().getOps<KernelOp>()) {
    FailureOr<Fusion> fusion = Fusion::analyze(kernel);
    if (failed(fusion))
      return compilation.fail(ErrorKind::Internal);
    addKernelCost(total, *fusion, kernel.getScheduleAttr(), job.target,
                  symbols);
  }
  return total;
}

static llvm::Expected<Recipe> writeRecipe(const Job &job, BinaryCache cache) {
  const Target &target = job.target;
  Compilation compilation;
  if (llvm::Error error = schedule(compilation, job))
    return error;

  std::vector<InPlace> inPlace = findInPlacePairs(compilation.getFunction());

  MLIRContext &context = compilation.context;
  bool verify = shouldVerify(target);
  PassManager emission(&context);
  emission.enableVerifier(verify);
  emission.addPass(
      createEmitPass(target, {.wideIndex = job.options.wideIndex}));
  if (failed(emission.run(*compilation.module)))
    return compilation.fail(getBlame(job.options));

  auto lowering = PassManager::on<gpu::GPUModuleOp>(&context);
  lowering.enableVerifier(verify);
  lowering.addPass(createLowerPass(target));

  SymbolTable symbols(*compilation.module);
  RecipeWriter writer(compilation.getFunction());
  for (LaunchOp launch : compilation.getFunction().getOps<LaunchOp>()) {
    SymbolRefAttr kernel = launch.getKernel();
    auto module = symbols.lookup<gpu::GPUModuleOp>(kernel.getRootReference());
    setDeviceCode(module, job.program.includers);
    auto build = [&]() -> llvm::Expected<Binary> {
      if (failed(lowering.run(module)))
        return compilation.fail(ErrorKind::Unsupported);
      llvm::Expected<std::string> image = serializeKernel(module, target);
      if (!image)
        return image.takeError();
      return Binary{kernel.getLeafReference().str(), std::move(*image)};
    };
    // Others may be waiting in the cache, so a fatal error must return to it.
    auto binary = cache(getKernelKey(module, target),
                        [&] { return isolate<Binary>(build); });
    if (!binary)
      return binary.takeError();
    writer.append(launch, std::move(*binary));
  }
  Recipe recipe = writer.take();
  recipe.rewrites = compilation.rewrites;
  recipe.declined = compilation.declined;
  recipe.inPlace = std::move(inPlace);
  return recipe;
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
static llvm::Expected<std::string> reproduceFromSchedules(const Job &job) {
  Compilation compilation;
  if (llvm::Error error = schedule(compilation, job))
    return error;
  auto rest = PassManager::on<ModuleOp>(&compilation.context);
  addBinaryPasses(rest, job.target, job.options);
  return printReproducer(*compilation.module, rest);
}

static llvm::Expected<std::string> reproduceFromLayouts(const Job &job) {
  Compilation compilation;
  if (llvm::Error error = load(compilation, job.program))
    return error;
  PassManager specialize(&compilation.context);
  specialize.enableVerifier(false);
  specialize.addNestedPass<func::FuncOp>(
      createSpecializePass(job.specialization));
  if (failed(specialize.run(*compilation.module)))
    return compilation.fail(ErrorKind::Internal);
  auto rest = PassManager::on<ModuleOp>(&compilation.context);
  addLaunchPasses(rest, /*specialize=*/nullptr, job.target, job.options);
  addBinaryPasses(rest, job.target, job.options);
  return printReproducer(*compilation.module, rest);
}

/// Starts again, so that a compilation that succeeds keeps no copies.
static std::string reproduce(const Job &job) {
  for (auto attempt : {reproduceFromSchedules, reproduceFromLayouts})
    if (std::optional<std::string> text = llvm::expectedToOptional(
            isolate<std::string>([&] { return attempt(job); })))
      return std::move(*text);
  return "";
}

template <typename T>
static llvm::Expected<T> run(const Job &job,
                             function_ref<llvm::Expected<T>()> work) {
  llvm::Expected<T> result = isolate<T>(work);
  if (result)
    return result;
  return llvm::handleErrors(result.takeError(), [&](const Failure &failure) {
    return llvm::make_error<CompileFailure>(failure, reproduce(job));
  });
}

llvm::Expected<Estimate> tenon::estimate(const Program &program,
                                         const Specialization &specialization,
                                         ArrayRef<int64_t> symbols,
                                         const Target &target,
                                         const CompileOptions &options) {
  Job job = {program, specialization, target, options};
  return run<Estimate>(job, [&] { return addUpCosts(job, symbols); });
}

llvm::Expected<std::string> tenon::survey(const Program &program,
                                          const Specialization &specialization,
                                          ArrayRef<int64_t> symbols,
                                          const Target &target,
                                          StringRef schedules) {
  CompileOptions options;
  Job job = {program, specialization, target, options};
  return run<std::string>(job, [&]() -> llvm::Expected<std::string> {
    Compilation compilation;
    if (llvm::Error error = schedule(compilation, job))
      return error;
    auto kernels = compilation.getFunction().getOps<KernelOp>();
    if (!llvm::hasSingleElement(kernels))
      return makeError(ErrorKind::Unsupported, "a survey is of one kernel");
    KernelOp kernel = *kernels.begin();
    llvm::Expected<Fusion> fusion = Fusion::tryAnalyze(kernel);
    if (!fusion)
      return fusion.takeError();
    return surveyKernel(*fusion, kernel.getScheduleAttr(), schedules, target,
                        symbols);
  });
}

llvm::Expected<Recipe> tenon::compile(const Program &program,
                                      const Specialization &specialization,
                                      const Target &target,
                                      const CompileOptions &options,
                                      Tunings tunings, BinaryCache cache) {
  Job job = {program, specialization, target, options, tunings};
  return run<Recipe>(job, [&] { return writeRecipe(job, cache); });
}

llvm::Expected<std::vector<std::string>>
tenon::listSchedules(const Program &program,
                     const Specialization &specialization, const Target &target,
                     const CompileOptions &options, Tunings tunings,
                     StringRef kernel) {
  using Schedules = std::vector<std::string>;
  Job job = {program, specialization, target, options, tunings};
  return run<Schedules>(job, [&]() -> llvm::Expected<Schedules> {
    Compilation compilation;
    if (llvm::Error error = schedule(compilation, job))
      return error;
    return listSchedulesNear(compilation.getFunction(), target, kernel);
  });
}
