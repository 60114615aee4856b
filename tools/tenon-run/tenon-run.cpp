//===- tenon-run.cpp - Runs a program from the command line ---------------===//

#include "Benchmark.h"
#include "Comparison.h"
#include "Inputs.h"
#include "KernelFiles.h"
#include "Npy.h"
#include "OutputFiles.h"
#include "Progress.h"
#include "Support.h"

#include "tenon/Plan/Limits.h"

#include "llvm/ADT/SmallString.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/FileSystem.h"

#include <fstream>
#include <iostream>

using namespace tenon::run;
using llvm::Error;
using llvm::Expected;
namespace cl = llvm::cl;

namespace {

/// For NVIDIA both are PTX, which is what its driver loads.
enum class Emit : uint8_t { Nothing, Isa, Binary };

struct Options {
  cl::OptionCategory category{"Options"};
  cl::opt<std::string> program{cl::Positional, cl::Required,
                               cl::desc("PROGRAM.mlir"), cl::cat(category)};
  cl::opt<std::string> entry{
      "entry", cl::value_desc("NAME"), cl::cat(category),
      cl::desc("The function to run, if the file has several")};
  cl::list<std::string> inputs{
      "input", cl::value_desc("a.npy|4x8xf32|0.5"), cl::cat(category),
      cl::desc("The next argument: a file, a shape to fill with random data, "
               "or a scalar")};
  cl::list<std::string> outputs{"output", cl::value_desc("y.npy"),
                                cl::desc("Where to save the next result"),
                                cl::cat(category)};
  cl::list<size_t> settled{
      "settled", cl::value_desc("N,..."), cl::CommaSeparated, cl::cat(category),
      cl::desc("The inputs, from 0, that no kernel in flight writes")};
  cl::opt<std::string> device{
      "device", cl::value_desc("auto|cuda[:N]|hip[:N]|sim[:ARCH]"),
      cl::desc("Where to run"), cl::init("auto"), cl::cat(category)};
  cl::opt<bool> check{"check", cl::desc("Compare with the reference evaluator"),
                      cl::cat(category)};
  cl::opt<std::string> against{
      "against", cl::value_desc("OTHER.mlir"), cl::cat(category),
      cl::desc("Compare the program's values with another's")};
  cl::opt<bool> explain{"explain", cl::desc("Show the rewrites and kernels"),
                        cl::cat(category)};
  cl::opt<bool> benchmark{"benchmark", cl::desc("Time the call on a GPU"),
                          cl::cat(category)};
  cl::opt<bool> tune{
      "tune", cl::cat(category),
      cl::desc(
          "Time other schedules on a GPU, and keep the best in the cache")};
  cl::opt<tenon_precision> precision{
      "precision", cl::desc("Where to round"), cl::cat(category),
      cl::values(
          clEnumValN(TENON_PRECISION_DEFAULT, "default",
                     "Once, after a sum and the arithmetic on it"),
          clEnumValN(TENON_PRECISION_EXACT, "exact",
                     "Wherever the types say so"),
          clEnumValN(
              TENON_PRECISION_TF32, "tf32",
              "Like default, and f32 factors to TF32 where that is faster"))};
  cl::opt<bool> batchInvariant{
      "batch-invariant", cl::cat(category),
      cl::desc("Give a row the same bits at any batch size")};
  cl::opt<std::string> target{"target", cl::value_desc("ARCH"),
                              cl::desc("Only compile, for a chip like sm_90"),
                              cl::cat(category)};
  cl::opt<Emit> emit{
      "emit", cl::desc("What --target writes"), cl::cat(category),
      cl::values(clEnumValN(Emit::Isa, "isa", "Assembly text"),
                 clEnumValN(Emit::Binary, "binary", "What the driver loads"))};
  cl::opt<std::string> emitPath{"o", cl::value_desc("FILE"), cl::init("-"),
                                cl::desc("Where --emit writes"),
                                cl::cat(category)};

  bool compilesOnly() const { return target.getNumOccurrences() != 0; }
};

} // namespace

static Error checkOptions(const Options &options) {
  if (options.emitPath.getNumOccurrences() != 0 &&
      options.emit == Emit::Nothing)
    return fail("-o needs --emit; results are saved with --output");
  if (options.program == "-" && options.against == "-")
    return fail("only one of the two programs can be standard input");
  if (!options.compilesOnly())
    return options.emit == Emit::Nothing ? Error::success()
                                         : fail("--emit needs --target");
  for (const cl::Option &option :
       std::initializer_list<std::reference_wrapper<const cl::Option>>{
           options.outputs, options.device, options.check, options.against,
           options.benchmark, options.tune})
    if (option.getNumOccurrences() != 0)
      return fail("--target only compiles, so it cannot go with --{0}",
                  option.ArgStr);
  return Error::success();
}

static Error checkNothingIsLost(const Options &options) {
  std::vector<std::pair<llvm::StringRef, llvm::StringRef>> sources = {
      {options.program, "the program"}, {options.against, "the other program"}};
  for (const std::string &input : options.inputs)
    if (namesFile(input))
      sources.emplace_back(input, "the input");
  bool emits = options.emit != Emit::Nothing;
  for (const std::string &output :
       emits ? llvm::ArrayRef<std::string>(options.emitPath)
             : llvm::ArrayRef<std::string>(options.outputs))
    for (auto [path, role] : sources)
      if (overwrites(output, path))
        return fail("{0} '{1}' would overwrite {2} '{3}'; name another file",
                    emits ? "-o" : "--output", output, role, path);
  return Error::success();
}

/// Stops soon after the limit of a program's size, as a pipe may never end.
static Expected<std::string> readProgram(const std::string &path) {
  std::ifstream named;
  if (path != "-")
    named.open(path, std::ios::binary);
  std::istream &file = path == "-" ? std::cin : named;
  std::string source;
  std::array<char, 1 << 14> chunk;
  while (file && source.size() <= tenon::limits::programBytes) {
    file.read(chunk.data(), chunk.size());
    source.append(chunk.data(), file.gcount());
  }
  if (!file && !file.eof())
    return fail("cannot read '{0}': {1}", path,
                llvm::errnoAsErrorCode().message());
  return source;
}

static Expected<Handle<tenon_program>> loadProgram(const std::string &path,
                                                   const Options &options) {
  Expected<std::string> source = readProgram(path);
  if (!source)
    return source.takeError();
  std::vector<size_t> settled(options.settled.begin(), options.settled.end());
  tenon_program_options parseOptions = {.struct_size = sizeof parseOptions,
                                        .source_name = path.c_str(),
                                        .precision = options.precision,
                                        .entry = options.entry.c_str(),
                                        .settled_inputs = settled.data(),
                                        .settled_input_count = settled.size(),
                                        .batch_invariant =
                                            options.batchInvariant};
  return create<tenon_program>(tenon_program_parse, source->data(),
                               source->size(), &parseOptions);
}

static Expected<Handle<tenon_device>> openDevice(const Options &options) {
  if (options.compilesOnly())
    return create<tenon_device>(options.emit == Emit::Isa
                                    ? tenon_internal_open_assembly_target
                                    : tenon_internal_open_target,
                                options.target.c_str());
  auto device =
      create<tenon_device>(tenon_device_open, options.device.c_str(), nullptr);
  if (device && options.device == "auto" &&
      tenon_device_get_location(device->get()).type == TENON_LOCATION_HOST)
    llvm::errs() << "tenon-run: no GPU found, so running on the simulator ("
                 << tenon_device_get_name(device->get())
                 << "); --device cuda or hip says why\n";
  return device;
}

/// Saves the reproducer of a fault in Tenon, and says where.
static Error saveReproducer(const tenon_error *failure) {
  if (!failure || tenon_error_get_code(failure) != TENON_ERROR_INTERNAL ||
      !tenon_error_get_reproducer(failure))
    return Error::success();
  llvm::StringRef text = tenon_error_get_reproducer(failure);
  llvm::SmallString<128> path;
  if (std::error_code code =
          llvm::sys::fs::createTemporaryFile("tenon", "mlir", path))
    return fail("cannot save a reproducer: {0}", code.message());
  if (Error error = writeFiles(OutputFile{path.str().str(), text.str()}))
    return error;
  return fail("`tenon-opt --run-reproducer` repeats this with {0}", path);
}

static Expected<Handle<tenon_plan>>
createPlan(tenon_device *device, const tenon_program *program,
           llvm::ArrayRef<Array> inputs, const tenon_plan_options &options) {
  // Tensors will be copied to aligned memory, which null data stands for.
  std::vector<tenon_tensor> views = getViews(inputs);
  for (auto [index, view] : llvm::enumerate(views))
    if (tenon_program_get_input(program, index)->kind == TENON_PARAMETER_TENSOR)
      view.data = nullptr;
  tenon_plan *plan = nullptr;
  tenon_error *failure = tenon_plan_create(
      device, program, views.data(), views.size(), nullptr, 0, &options, &plan);
  Error note = saveReproducer(failure);
  if (Error error = llvm::joinErrors(toError(failure), std::move(note)))
    return error;
  return Handle<tenon_plan>(plan);
}

static Error warnOfCacheFault(const tenon_device *device) {
  tenon_cache_stats stats = {.struct_size = sizeof stats};
  if (Error error = toError(tenon_device_query_cache(device, &stats)))
    return error;
  if (stats.first_disk_fault)
    llvm::errs() << "tenon-run: warning: " << stats.first_disk_fault << "\n";
  return Error::success();
}

static Expected<std::vector<Array>> allocateOutputs(const tenon_plan *plan) {
  std::vector<Array> arrays;
  while (const tenon_tensor *output =
             tenon_plan_get_output(plan, arrays.size())) {
    Expected<Array> array = Array::describe(
        output->dtype, {output->shape, static_cast<size_t>(output->ndim)});
    if (!array)
      return array.takeError();
    if (Error error = array->allocate())
      return error;
    arrays.push_back(std::move(*array));
  }
  return arrays;
}

static Error runOnce(const Job &job) {
  Expected<DeviceCall> call = DeviceCall::upload(job);
  if (!call)
    return call.takeError();
  if (Error error = toError(call->launch(/*stream=*/nullptr)))
    return error;
  return call->download();
}

static Error print(Expected<std::string> line, llvm::raw_ostream &report) {
  if (!line)
    return line.takeError();
  report << *line << "\n";
  return Error::success();
}

static Error execute(const Job &job, const Options &options,
                     llvm::raw_ostream &report) {
  if (Error error = runOnce(job))
    return error;
  for (auto [index, output] : llvm::enumerate(job.outputs))
    report << "output " << index << ": " << output.summarize() << "\n";
  if (options.check)
    if (Error error = print(check(job), report))
      return error;
  if (options.against.getNumOccurrences() != 0) {
    Handle<tenon_program> other;
    if (Error error = loadProgram(options.against, options).moveInto(other))
      return error;
    if (Error error = print(compare(job, other.get()), report))
      return error;
  }
  if (options.benchmark) {
    Expected<std::string> figures = benchmark(job);
    if (!figures)
      return figures.takeError();
    report << "benchmark: " << *figures << "\n";
  }

  std::vector<OutputFile> files;
  for (auto [path, output] : llvm::zip_first(options.outputs, job.outputs))
    files.push_back({path, encodeNpyHeader(output), output.getBytes()});
  return writeFiles(files);
}

/// Standard output, unless a file is written there.
static llvm::raw_ostream &getReportStream(const Options &options) {
  bool isTaken =
      llvm::any_of(options.outputs, isStandardOutput) ||
      (options.emit != Emit::Nothing && isStandardOutput(options.emitPath));
  llvm::outs().SetUnbuffered();
  return isTaken ? llvm::errs() : llvm::outs();
}

static Error run(const Options &options) {
  if (Error error = checkOptions(options))
    return error;
  if (Error error = checkNothingIsLost(options))
    return error;
  Handle<tenon_program> program;
  if (Error error = loadProgram(options.program, options).moveInto(program))
    return error;
  size_t resultCount = tenon_program_get_output_count(program.get());
  if (!options.outputs.empty() && options.outputs.size() != resultCount)
    return fail("the program has {0} result{1}, but got {2} --output",
                resultCount, resultCount == 1 ? "" : "s",
                options.outputs.size());

  std::vector<Array> inputs, outputs;
  if (Error error = readInputs(program.get(), options.inputs).moveInto(inputs))
    return error;
  Handle<tenon_device> device;
  if (Error error = openDevice(options).moveInto(device))
    return error;
  if (Error error = toError(tenon_internal_check_cache_folder(device.get())))
    llvm::errs() << "tenon-run: " << llvm::toString(std::move(error)) << '\n';
  Handle<tenon_plan> plan;
  TuningProgress progress;
  Error planning = createPlan(device.get(), program.get(), inputs,
                              {.struct_size = sizeof(tenon_plan_options),
                               .tune = options.tune,
                               .on_tuning_progress = TuningProgress::update,
                               .tuning_context = &progress})
                       .moveInto(plan);
  std::string tuningOutcome = progress.finish();
  if (planning)
    return planning;
  if (Error error = warnOfCacheFault(device.get()))
    return error;

  llvm::raw_ostream &report = getReportStream(options);
  if (options.tune)
    report << "tune: " << tuningOutcome << "\n";
  if (options.explain)
    report << tenon_plan_get_explanation(plan.get());
  if (options.compilesOnly())
    return options.emit == Emit::Nothing
               ? writeFiles({})
               : emitKernels(plan.get(), options.emitPath);

  // With no true element, no early exit can flatter a time.
  if (Error error = fillRandomly(inputs, options.benchmark ? Booleans::False
                                                           : Booleans::Random))
    return error;
  if (Error error = allocateOutputs(plan.get()).moveInto(outputs))
    return error;
  return execute({device.get(), program.get(), plan.get(), inputs, outputs},
                 options, report);
}

int main(int argc, char **argv) {
  Options options;
  cl::HideUnrelatedOptions(options.category);
  cl::SetVersionPrinter(
      [](llvm::raw_ostream &os) { os << "tenon-run " TENON_VERSION "\n"; });
  cl::ParseCommandLineOptions(argc, argv,
                              "Compiles and runs a Tenon program\n");
  llvm::ExitOnError("tenon-run: error: ")(run(options));
  return 0;
}
