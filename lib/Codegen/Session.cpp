//===- Session.cpp - What the compiler keeps between classes --------------===//

#include "Session.h"

#include "Fusion/InPlace.h"
#include "Generators/KernelCopy.h"
#include "Generators/Tuning.h"
#include "Isolate.h"
#include "RecipeWriter.h"
#include "Target/Backends.h"
#include "Target/DeviceFunction.h"

#include "tenon/Codegen/Passes.h"
#include "tenon/Transforms/Passes.h"

#include "mlir/IR/IRMapping.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/BLAKE3.h"

using namespace mlir;
using namespace tenon;
using llvm::Error;
using llvm::Expected;

Session::Session(const Target &target) : target(target) {
  DialectRegistry registry;
  registerKernelDialects(registry);
  context.appendDialectRegistry(registry);
}

bool Session::isFull() const {
  // What each leaves in the context, roughly.
  constexpr size_t bytesPerOffer = 64, bytesPerSchedule = 2 << 10,
                   bytesPerKernel = 32 << 10;
  constexpr size_t capacity = size_t{64} << 20;
  return loadedBytes + choices.offers * bytesPerOffer +
             choices.schedules.size() * bytesPerSchedule +
             kernels.size() * bytesPerKernel >
         capacity;
}

/// Whose fault it is if a launch that passed its checks fails in a pass.
static ErrorKind getBlame(const Job &job) {
  return job.options.schedule.empty() ? ErrorKind::Internal
                                      : ErrorKind::InvalidArgument;
}

Error Session::run(PassManager &passes, Operation *op, ErrorKind blame) {
  // Tests run on the checked simulator, and LLVM's assertions may be off.
  passes.enableVerifier(target.backend == Backend::CheckedSim);
  return failed(passes.run(op)) ? fail(blame) : Error::success();
}

Error Session::load(const Program &program) {
  rewrites = program.rewrites;
  loadedBytes += program.bytecode.size();
  ParserConfig config(&context, /*verifyAfterParse=*/false);
  return failed(parse(program.bytecode, "program", config))
             ? fail(ErrorKind::Internal)
             : Error::success();
}

Error Session::schedule(const Job &job) {
  if (Error error = load(job.program))
    return error;
  PassManager passes(&context);
  addLaunchPasses(passes, createSpecializePass(job.specialization), target,
                  job.options, &choices);
  if (Error error = run(passes, *module, getBlame(job)))
    return error;
  if (job.tunings && job.options.schedule.empty())
    applyTunings(getFunction(), target, job.tunings);
  return Error::success();
}

//===----------------------------------------------------------------------===//
// One kernel
//===----------------------------------------------------------------------===//

static func::FuncOp getLaunches(ModuleOp emitted) {
  return *emitted.getOps<func::FuncOp>().begin();
}

static gpu::GPUModuleOp getCode(ModuleOp emitted, LaunchOp launch) {
  return emitted.lookupSymbol<gpu::GPUModuleOp>(
      launch.getKernel().getRootReference());
}

static std::string digestIncluders(const Program &program) {
  std::string digests;
  for (const Binary &function : program.includers)
    digests += llvm::toHex(
        llvm::BLAKE3::hash(llvm::arrayRefFromStringRef(function.image)));
  return digests;
}

/// Names the kernel in `module` by what it computes, not where it came from.
static std::string getBinaryKey(gpu::GPUModuleOp module, const Target &target) {
  std::string text;
  llvm::raw_string_ostream os(text);
  os << target.arch << ' ' << static_cast<int>(target.backend) << '\n';
  for (Operation &op : *module.getBody())
    op.print(os, OpPrintingFlags().printGenericOpForm().useLocalScope());
  return llvm::toHex(llvm::BLAKE3::hash(llvm::arrayRefFromStringRef(text)));
}

Expected<OwningOpRef<ModuleOp>> Session::emit(KernelOp kernel, const Job &job) {
  OwningOpRef<ModuleOp> alone = ModuleOp::create(kernel.getLoc());
  alone->push_back(KernelCopy(kernel).function.release());

  PassManager passes(&context);
  passes.addPass(createEmitPass(target, {.wideIndex = job.options.wideIndex}));
  if (Error error = run(passes, *alone, getBlame(job)))
    return error;
  if (!job.options.trapsOnIndices)
    alone->walk([](BadIndexOp op) { op.erase(); });
  for (auto code : alone->getOps<gpu::GPUModuleOp>())
    setDeviceCode(code, job.program.includers);
  return alone;
}

Expected<Binary> Session::build(ModuleOp emitted, LaunchOp launch) {
  gpu::GPUModuleOp code = getCode(emitted, launch);
  auto passes = PassManager::on<gpu::GPUModuleOp>(&context);
  passes.addPass(createLowerPass(target));
  if (Error error = run(passes, code, ErrorKind::Unsupported))
    return error;
  Expected<std::string> image = serializeKernel(code, target);
  if (!image)
    return image.takeError();
  return Binary{launch.getKernel().getLeafReference().str(), std::move(*image)};
}

static void replaceByBody(KernelOp kernel, func::FuncOp function) {
  IRMapping values;
  values.map(function.getArguments(), kernel.getInputs());
  OpBuilder builder(kernel);
  for (Operation &op : function.front().without_terminator())
    builder.clone(op, values);
  for (auto [result, returned] :
       llvm::zip_equal(kernel.getResults(),
                       function.front().getTerminator()->getOperands()))
    result.replaceAllUsesWith(values.lookup(returned));
  kernel.erase();
}

Error Session::compile(KernelOp kernel, const Job &job, BinaryCache cache,
                       Binaries &binaries) {
  OwningOpRef<ModuleOp> emitted;
  Emitted &known = kernels[{getFingerprint(kernel), job.options,
                            digestIncluders(job.program)}];
  if (!known.function) {
    if (Error error = emit(kernel, job).moveInto(emitted))
      return error;
    known.function = getLaunches(*emitted).clone();
    for (LaunchOp launch : known.function->getOps<LaunchOp>())
      known.keys.push_back(getBinaryKey(getCode(*emitted, launch), target));
  }

  for (auto [launch, key] :
       llvm::zip_equal(known.function->getOps<LaunchOp>(), known.keys)) {
    auto rebuild = [&]() -> Expected<Binary> {
      // The code is not kept, since only an eviction brings it back here.
      if (!emitted)
        if (Error error = emit(kernel, job).moveInto(emitted))
          return error;
      return build(*emitted, launch);
    };
    // Others may be waiting in the cache, so a fatal error must return to it.
    if (Error error = cache(key, [&] {
                        return isolate<Binary>(rebuild);
                      }).moveInto(binaries.emplace_back()))
      return error;
  }
  replaceByBody(kernel, *known.function);
  return Error::success();
}

Expected<Recipe> Session::compile(const Job &job, BinaryCache cache) {
  if (Error error = schedule(job))
    return error;
  func::FuncOp function = getFunction();
  std::vector<InPlace> inPlace = findInPlacePairs(function);

  auto passes = PassManager::on<func::FuncOp>(&context);
  passes.addPass(createWidenKernelsPass(target));
  passes.addPass(
      createOverlapKernelsPass(target, {.earlyLoads = job.options.earlyLoads}));
  if (Error error = run(passes, function, ErrorKind::Internal))
    return error;
  Binaries binaries;
  for (KernelOp kernel :
       llvm::make_early_inc_range(function.getOps<KernelOp>()))
    if (Error error = compile(kernel, job, cache, binaries))
      return error;

  RecipeWriter writer(function);
  for (auto [launch, binary] :
       llvm::zip_equal(function.getOps<LaunchOp>(), binaries))
    writer.append(launch, std::move(binary));
  Recipe recipe = writer.take();
  recipe.rewrites = rewrites;
  recipe.declined = declined;
  recipe.inPlace = std::move(inPlace);
  return recipe;
}
