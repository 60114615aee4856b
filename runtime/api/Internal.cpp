//===- Internal.cpp - The functions of tenon_internal.h -------------------===//

#include "tenon_internal.h"

#include "Handles.h"
#include "tuning/RiggedDriver.h"

#include "tenon/Plan/Error.h"
#include "tenon/Plan/VendorFiles.h"
#include "tenon/Reference/Evaluator.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/FormatVariadic.h"

using namespace tenon;
using llvm::Error;
using llvm::Expected;

const char *tenon_internal_get_version() { return TENON_VERSION; }

tenon_error *tenon_internal_add_package_folder(const char *folder) {
  return guard([&]() -> Error {
    addPackageFolder(folder);
    return Error::success();
  });
}

//===----------------------------------------------------------------------===//
// Devices
//===----------------------------------------------------------------------===//

tenon_error *tenon_internal_open_checked(const char *name,
                                         tenon_device **device) {
  return guard(
      [&] { return wrapDriver(openDriver(name, /*checked=*/true), device); });
}

tenon_error *tenon_internal_open_target(const char *arch,
                                        tenon_device **device) {
  return guard([&] {
    return wrapDriver(openOfflineDriver(arch, /*assembly=*/false), device);
  });
}

tenon_error *tenon_internal_open_assembly_target(const char *arch,
                                                 tenon_device **device) {
  return guard([&] {
    return wrapDriver(openOfflineDriver(arch, /*assembly=*/true), device);
  });
}

tenon_error *tenon_internal_open_rigged(tenon_internal_rig rig,
                                        tenon_device **device) {
  return guard([&]() -> Error {
    auto simulator = openDriver("sim", /*checked=*/false);
    if (!simulator)
      return simulator.takeError();
    return wrapDriver(
        std::make_unique<tuning::RiggedDriver>(std::move(*simulator), rig),
        device);
  });
}

const char *tenon_internal_get_arch(const tenon_device *device) {
  return device->device->getDriver().getTarget().arch.c_str();
}

tenon_error *tenon_internal_check_cache_folder(const tenon_device *device) {
  return guard([&] { return device->device->getDisk().checkFolder(); });
}

tenon_error *tenon_internal_allocate(tenon_device *device, size_t bytes,
                                     void **memory) {
  return guard([&] {
    return device->device->getDriver().allocate(bytes).moveInto(*memory);
  });
}

void tenon_internal_free(tenon_device *device, void *memory) {
  device->device->getDriver().free(memory);
}

tenon_error *tenon_internal_copy(tenon_device *device, void *to,
                                 const void *from, size_t bytes) {
  return guard(
      [&] { return device->device->getDriver().copy(to, from, bytes); });
}

tenon_error *tenon_internal_keep_with_graph(tenon_device *device, void *stream,
                                            void *object,
                                            void (*release)(void *)) {
  return guard([&] {
    return device->device->getDriver().keepWithGraph(
        stream, std::shared_ptr<void>(object, release));
  });
}

tenon_error *tenon_internal_time(tenon_device *device,
                                 tenon_error *(*enqueue)(void *, void *),
                                 void *context, double *seconds) {
  tenon_error *enqueueError = nullptr;
  auto forward = [&](void *stream) -> Error {
    enqueueError = enqueue(context, stream);
    return enqueueError ? makeError(ErrorKind::Device, enqueueError->message)
                        : Error::success();
  };
  tenon_error *error = guard([&] {
    return device->device->getDriver().time(forward).moveInto(*seconds);
  });
  tenon_error_release(enqueueError);
  return error;
}

//===----------------------------------------------------------------------===//
// Programs
//===----------------------------------------------------------------------===//

tenon_error *tenon_internal_override(const tenon_program *program,
                                     const char *schedule, bool wideIndex,
                                     uint8_t earlyLoads,
                                     tenon_program **overridden) {
  return guard([&] {
    *overridden = new tenon_program(
        {program->source.program,
         {.schedule = schedule ? schedule : "",
          .wideIndex = wideIndex,
          .earlyLoads = static_cast<EarlyLoads>(earlyLoads)}});
    return Error::success();
  });
}

static Expected<std::vector<reference::HostView>>
getHostViews(llvm::ArrayRef<PlannedOperand> operands,
             llvm::ArrayRef<tenon_tensor> tensors, llvm::StringRef role) {
  Expected<Addresses> addresses = bindAll(operands, tensors, host, role);
  if (!addresses)
    return addresses.takeError();
  std::vector<reference::HostView> views;
  for (auto [operand, address] : llvm::zip_equal(operands, *addresses))
    views.push_back({address, operand.sizes, operand.strides});
  return views;
}

static Expected<std::vector<reference::HostTensor>>
evaluate(const Program &program, const CheckedCall &call, Tensors tensors,
         reference::Freedom freedom = reference::Freedom::Kernel) {
  auto inputs = getHostViews(call.inputs, tensors.inputs, "input");
  if (!inputs)
    return inputs.takeError();
  return reference::evaluate(program.bytecode, *inputs, freedom);
}

tenon_error *tenon_internal_evaluate(const tenon_program *program,
                                     const tenon_tensor *inputs,
                                     size_t inputCount,
                                     const tenon_tensor *outputs,
                                     size_t outputCount) {
  return guard([&]() -> Error {
    const Program &parsed = program->source.program;
    Tensors tensors{.inputs = {inputs, inputCount}};
    Expected<CheckedCall> call = checkCall(parsed.signature, tensors, host);
    if (!call)
      return call.takeError();
    Expected<Addresses> addresses =
        bindAll(call->outputs, {outputs, outputCount}, host, "output");
    if (!addresses)
      return addresses.takeError();
    auto results = evaluate(parsed, *call, tensors);
    if (!results)
      return results.takeError();
    for (auto [result, address] : llvm::zip_equal(*results, *addresses))
      llvm::copy(result.bytes, address);
    return Error::success();
  });
}

/// Adds the comparison of one output to `total`, if it passed.
static Error add(reference::Comparison &total,
                 const reference::Comparison &comparison,
                 const llvm::Twine &output, llvm::StringRef differs) {
  if (!comparison.passed())
    return makeError(ErrorKind::Internal,
                     llvm::formatv("{0} {1} in {2} element(s), first {3}",
                                   output, differs, comparison.mismatches,
                                   comparison.firstMismatch));
  total.maxError = std::max(total.maxError, comparison.maxError);
  total.undetermined += comparison.undetermined;
  if (total.blindness.empty() && !comparison.blindness.empty())
    total.blindness = llvm::formatv("nothing can be said of {0}: {1}", output,
                                    comparison.blindness);
  return Error::success();
}

static Error report(Expected<reference::Comparison> total,
                    tenon_internal_comparison *outcome) {
  if (!total)
    return total.takeError();
  *outcome = {total->maxError, total->undetermined};
  if (!total->blindness.empty())
    outcome->blindness =
        guard([&] { return invalid("{0}", total->blindness); });
  return Error::success();
}

/// The comparison over all outputs, if each is within tolerance.
static Expected<reference::Comparison> check(const Program &program,
                                             Tensors tensors) {
  Expected<CheckedCall> call = checkCall(program.signature, tensors, host);
  if (!call)
    return call.takeError();
  auto outputs = getHostViews(call->outputs, tensors.outputs, "output");
  if (!outputs)
    return outputs.takeError();
  auto expected = evaluate(program, *call, tensors);
  if (!expected)
    return expected.takeError();

  reference::Comparison total;
  for (auto [output, want, got] :
       llvm::zip_equal(call->outputs, *expected, *outputs))
    if (Error error = add(total, reference::compare(want, got), output.name,
                          "differs from the reference"))
      return error;
  return total;
}

tenon_error *tenon_internal_check(const tenon_program *program,
                                  const tenon_tensor *inputs, size_t inputCount,
                                  const tenon_tensor *outputs,
                                  size_t outputCount,
                                  tenon_internal_comparison *outcome) {
  return guard([&] {
    return report(check(program->source.program,
                        {{inputs, inputCount}, {outputs, outputCount}}),
                  outcome);
  });
}

/// "2x3xf32".
static std::string describeType(const reference::HostTensor &tensor) {
  std::string text;
  for (int64_t size : tensor.sizes)
    text += std::to_string(size) + "x";
  return text + getName(tensor.type).str();
}

static Expected<reference::Comparison> compare(const Program &program,
                                               const Program &other,
                                               Tensors tensors, bool edges) {
  using enum reference::Freedom;
  using Results = std::vector<reference::HostTensor>;
  auto run = [&](const Program &either) -> Expected<Results> {
    Expected<CheckedCall> call = checkCall(either.signature, tensors, host);
    if (!call)
      return call.takeError();
    return evaluate(either, *call, tensors, edges ? Rewrite : Kernel);
  };
  Results expected, actual;
  if (Error error = run(other).moveInto(expected))
    return error;
  if (Error error = run(program).moveInto(actual))
    return error;
  if (actual.size() != expected.size())
    return invalid("the program has {0} result(s), but the other has {1}",
                   actual.size(), expected.size());

  reference::Comparison total;
  for (auto [index, want, got] : llvm::enumerate(expected, actual)) {
    if (got.type != want.type || got.sizes != want.sizes)
      return invalid("output {0} is {1}, but the other program's is {2}", index,
                     describeType(got), describeType(want));
    if (Error error =
            add(total, reference::compare(std::move(want), got, edges),
                "output " + llvm::Twine(index), "differs"))
      return error;
  }
  return total;
}

tenon_error *tenon_internal_compare(const tenon_program *program,
                                    const tenon_program *other,
                                    const tenon_tensor *inputs,
                                    size_t inputCount, bool edges,
                                    tenon_internal_comparison *outcome) {
  return guard([&] {
    return report(compare(program->source.program, other->source.program,
                          {.inputs = {inputs, inputCount}}, edges),
                  outcome);
  });
}

//===----------------------------------------------------------------------===//
// Plans
//===----------------------------------------------------------------------===//

size_t tenon_internal_get_kernel_count(const tenon_plan *plan) {
  return plan->plan.getSteps().size();
}

tenon_internal_kernel tenon_internal_get_kernel(const tenon_plan *plan,
                                                size_t index) {
  const Plan::Step &step = plan->plan.getSteps()[index];
  const Binary &binary = *step.launch->binary;
  return {.name = binary.entry.c_str(),
          .schedule = step.launch->schedule.c_str(),
          .grid = {step.grid[0], step.grid[1]},
          .threads = step.launch->threads,
          .bytes_moved = step.bytesMoved,
          .flops = step.flops,
          .image = binary.image.data(),
          .image_size = binary.image.size()};
}
