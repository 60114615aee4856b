//===- DeviceCall.cpp - A call with its tensors on the device -------------===//

#include "DeviceCall.h"

#include "Support.h"

using namespace tenon::run;
using llvm::Error;

void DeviceCall::Free::operator()(void *memory) const {
  tenon_internal_free(device, memory);
}

DeviceCall::DeviceCall(const Job &job)
    : job(job), inputs(getViews(job.inputs)), outputs(getViews(job.outputs)) {}

llvm::Expected<void *> DeviceCall::allocate(size_t bytes) {
  void *memory = nullptr;
  if (Error error =
          toError(tenon_internal_allocate(job.device, bytes, &memory)))
    return fail("cannot allocate {0} bytes on {1}: {2}", bytes,
                tenon_device_get_name(job.device),
                llvm::toString(std::move(error)));
  allocations.emplace_back(memory, Free{job.device});
  return memory;
}

Error DeviceCall::relocate(tenon_tensor &view, const Array &array) {
  view.location = tenon_device_get_location(job.device);
  return allocate(array.getByteCount()).moveInto(view.data);
}

llvm::Expected<DeviceCall> DeviceCall::upload(const Job &job) {
  DeviceCall call(job);
  for (auto [index, view, array] : llvm::enumerate(call.inputs, job.inputs)) {
    if (tenon_program_get_input(job.program, index)->kind !=
        TENON_PARAMETER_TENSOR)
      continue;
    if (Error error = call.relocate(view, array))
      return error;
    if (Error error = toError(tenon_internal_copy(job.device, view.data,
                                                  array.getBytes().data(),
                                                  array.getByteCount())))
      return error;
  }
  for (auto [index, view, array] : llvm::enumerate(call.outputs, job.outputs))
    if (ptrdiff_t input = tenon_program_get_replaced_input(job.program, index);
        input >= 0)
      view = call.inputs[input];
    else if (Error error = call.relocate(view, array))
      return error;
  if (Error error = call.allocate(tenon_plan_get_workspace_size(job.plan))
                        .moveInto(call.workspace))
    return error;
  return call;
}

tenon_error *DeviceCall::launch(void *stream) const {
  tenon_launch_options options = {.struct_size = sizeof options,
                                  .stream = stream,
                                  .workspace = workspace,
                                  .workspace_size =
                                      tenon_plan_get_workspace_size(job.plan)};
  return tenon_plan_launch(job.plan, inputs.data(), inputs.size(),
                           outputs.data(), outputs.size(), &options);
}

Error DeviceCall::download() const {
  for (auto [view, array] : llvm::zip_equal(outputs, job.outputs))
    if (Error error =
            toError(tenon_internal_copy(job.device, array.getBytes().data(),
                                        view.data, array.getByteCount())))
      return error;
  return Error::success();
}
