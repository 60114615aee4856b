//===- Plans.cpp - The C API's plans and estimates ------------------------===//

#include "tenon_internal.h"

#include "Handles.h"
#include "Parameters.h"
#include "tuning/Tune.h"

using namespace tenon;
using llvm::ArrayRef;
using llvm::Error;
using llvm::Expected;

static Expected<Estimate> estimateCall(Device &device, const Source &source,
                                       Tensors tensors) {
  Expected<CheckedCall> call = checkCall(source.program.signature, tensors,
                                         device.getDriver().getLocation());
  if (!call)
    return call.takeError();
  return device.getCompiler().estimate(source.program, call->specialization,
                                       call->symbols, source.options);
}

tenon_error *
tenon_program_estimate(const tenon_device *device, const tenon_program *program,
                       const tenon_tensor *inputs, size_t inputCount,
                       const tenon_tensor *outputs, size_t outputCount,
                       tenon_estimate *estimate) {
  return guard([&]() -> Error {
    if (Error error = require(
            {{"device", device}, {"program", program}, {"estimate", estimate}}))
      return error;
    if (Error error = checkStructSize(*estimate, "the estimate has"))
      return error;
    Expected<Tensors> tensors =
        readTensors(inputs, inputCount, outputs, outputCount);
    if (!tensors)
      return tensors.takeError();
    Expected<Estimate> cost =
        estimateCall(*device->device, program->source, *tensors);
    if (!cost)
      return cost.takeError();
    *estimate = {sizeof *estimate, cost->kernels, cost->bytesMoved, cost->flops,
                 cost->microseconds};
    return Error::success();
  });
}

tenon_error *
tenon_internal_survey(const tenon_device *device, const tenon_program *program,
                      const tenon_tensor *inputs, size_t inputCount,
                      const char *schedules, const int card[3],
                      void (*take)(void *, const char *), void *context) {
  return guard([&]() -> Error {
    const Driver &driver = device->device->getDriver();
    const Program &parsed = program->source.program;
    Expected<CheckedCall> call =
        checkCall(parsed.signature, {ArrayRef(inputs, inputCount), {}},
                  driver.getLocation());
    if (!call)
      return call.takeError();
    Target target = driver.getTarget();
    target.fitTo(
        {card[0] ? card[0] : target.computeUnits, card[1], 1.0 * card[2]});
    Expected<std::string> json = Compiler(target).survey(
        parsed, call->specialization, call->symbols, schedules);
    if (!json)
      return json.takeError();
    take(context, json->c_str());
    return Error::success();
  });
}

tenon_plan::tenon_plan(Plan created, tenon_location location)
    : plan(std::move(created)), explanation(plan.explain()) {
  for (const PlannedOperand &output : plan.getOutputs())
    outputs.push_back({.location = location,
                       .ndim = static_cast<int32_t>(output.sizes.size()),
                       .dtype = getDType(output.type),
                       .shape = output.sizes.data(),
                       .strides = output.strides.data()});
}

/// Returns whether the caller let it finish.
static Expected<bool> tune(tenon_device &device, const Source &source,
                           Tensors tensors, const tenon_plan_options &options) {
  bool goesOn = true;
  Expected<bool> hasChanged = tuning::tune(
      device.device, source, tensors, [&](const tenon_tuning_progress &now) {
        if (options.on_tuning_progress)
          goesOn = options.on_tuning_progress(options.tuning_context, &now);
        return goesOn;
      });
  if (!hasChanged)
    return hasChanged;
  if (*hasChanged)
    device.plans.clear();
  return goesOn;
}

static Expected<PlanHandle>
findOrCreatePlan(tenon_device &device, const tenon_program &program,
                 Tensors tensors, const tenon_plan_options &options) {
  ArrayRef inPlace(options.in_place, options.in_place_count);
  CallKey key = {program.serial, options.tune};
  bool hasKey = appendKey(key, program.source.program.signature, tensors);
  for (tenon_in_place pair : inPlace)
    key.append({pair.output, pair.input});
  if (PlanHandle known = hasKey ? device.plans.find(key) : nullptr) {
    device.device->countMemoryHit();
    return known;
  }

  Expected<const Source &> source =
      program.getSourceFor(device.device->getDriver().getTarget());
  if (!source)
    return source.takeError();
  uint64_t evictions = device.device->getEvictionCount();
  bool isFinal = true;
  if (options.tune)
    if (Error error = tune(device, *source, tensors, options).moveInto(isFinal))
      return error;
  Expected<Plan> created =
      Plan::create(device.device, *source, tensors, inPlace);
  // Plans would keep evicted kernels in memory, and are quick to make again.
  if (device.device->getEvictionCount() != evictions)
    device.plans.clear();
  if (!created)
    return created.takeError();
  auto plan = llvm::makeIntrusiveRefCnt<tenon_plan>(
      std::move(*created), tenon_device_get_location(&device));
  if (isFinal)
    device.plans.insert(key, plan);
  return plan;
}

tenon_error *tenon_plan_create(tenon_device *device,
                               const tenon_program *program,
                               const tenon_tensor *inputs, size_t inputCount,
                               const tenon_tensor *outputs, size_t outputCount,
                               const tenon_plan_options *options,
                               tenon_plan **plan) {
  return guard([&]() -> Error {
    if (Error error =
            require({{"device", device}, {"program", program}, {"plan", plan}}))
      return error;
    Expected<Tensors> tensors =
        readTensors(inputs, inputCount, outputs, outputCount);
    if (!tensors)
      return tensors.takeError();
    Expected<tenon_plan_options> given = readOptions(options);
    if (!given)
      return given.takeError();
    if (Error error = require(
            {{"in_place", given->in_place || given->in_place_count == 0}}))
      return error;
    Expected<PlanHandle> found =
        findOrCreatePlan(*device, *program, *tensors, *given);
    if (!found)
      return found.takeError();
    *plan = found->get();
    found->resetWithoutRelease(); // The caller takes this reference.
    return Error::success();
  });
}

const tenon_tensor *tenon_plan_get_output(const tenon_plan *plan,
                                          size_t index) {
  return index < plan->outputs.size() ? &plan->outputs[index] : nullptr;
}

size_t tenon_plan_get_workspace_size(const tenon_plan *plan) {
  return plan->plan.getWorkspaceSize();
}

const char *tenon_plan_get_explanation(const tenon_plan *plan) {
  return plan->explanation.c_str();
}

tenon_error *tenon_plan_launch(const tenon_plan *plan,
                               const tenon_tensor *inputs, size_t inputCount,
                               const tenon_tensor *outputs, size_t outputCount,
                               const tenon_launch_options *options) {
  return tenon_internal_launch(plan, inputs, inputCount, outputs, outputCount,
                               options, nullptr);
}

tenon_error *
tenon_internal_launch(const tenon_plan *plan, const tenon_tensor *inputs,
                      size_t inputCount, const tenon_tensor *outputs,
                      size_t outputCount, const tenon_launch_options *options,
                      bool (*isInterrupted)()) {
  return guard([&]() -> Error {
    if (Error error = require({{"plan", plan}}))
      return error;
    Expected<Tensors> tensors =
        readTensors(inputs, inputCount, outputs, outputCount);
    if (!tensors)
      return tensors.takeError();
    Expected<tenon_launch_options> given = readOptions(options);
    if (!given)
      return given.takeError();
    return plan->plan.launch(*tensors, *given, isInterrupted);
  });
}

void tenon_plan_release(tenon_plan *plan) {
  if (plan)
    plan->Release();
}
