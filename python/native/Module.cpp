//===- Module.cpp - The C API as Python objects ---------------------------===//
//
// One class for each handle, and no policy: that is in the Python package. The
// interface is written out in tenon/_native.pyi.
//
//===----------------------------------------------------------------------===//

#include "Graphs.h"
#include "Handles.h"
#include "Library.h"
#include "Tensor.h"
#include "WarmCalls.h"
#include "XlaCalls.h"

#include "tenon_internal.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <exception>
#include <memory>

namespace nb = nanobind;
using namespace nb::literals;
using namespace tenon::python;

namespace {

struct Freer {
  tenon_device *device;
  void operator()(void *memory) const { tenon_internal_free(device, memory); }
};

struct Buffer {
  std::unique_ptr<void, Freer> memory;
};

using Tensors = std::vector<const Tensor *>;

} // namespace

/// Lives as long as the process.
static PyObject *notCachedError;

static PyObject *getExceptionType(tenon_error_code code) {
  switch (code) {
  case TENON_ERROR_INVALID_PROGRAM:
  case TENON_ERROR_INVALID_ARGUMENT:
    return PyExc_ValueError;
  case TENON_ERROR_UNSUPPORTED:
    return PyExc_NotImplementedError;
  case TENON_ERROR_OUT_OF_MEMORY:
    return PyExc_MemoryError;
  case TENON_ERROR_NOT_CACHED:
    return notCachedError;
  default:
    return PyExc_RuntimeError;
  }
}

void tenon::python::raiseError(const Error &error) {
  if (PyErr_Occurred())
    throw nb::python_error();
  tenon_error_code code = tenon_error_get_code(error.get());
  nb::handle type = getExceptionType(code);
  nb::object exception =
      enterPython(type, tenon_error_get_message(error.get()));
  if (const char *reproducer = tenon_error_get_reproducer(error.get())) {
    exception.attr("reproducer") = reproducer;
    if (code == TENON_ERROR_INTERNAL)
      exception.attr("add_note")(
          "This is a fault in Tenon. To report it, include this exception's "
          "`reproducer`, which is MLIR text.");
  }
  PyErr_SetObject(type.ptr(), exception.ptr());
  throw nb::python_error();
}

static std::vector<tenon_tensor> getViews(const Tensors &tensors) {
  std::vector<tenon_tensor> views;
  views.reserve(tensors.size());
  for (const Tensor *tensor : tensors)
    views.push_back(tensor->view());
  return views;
}

//===----------------------------------------------------------------------===//
// Devices
//===----------------------------------------------------------------------===//

template <auto open, auto... options>
static Device openDevice(const char *name) {
  tenon_device *device = nullptr;
  call(open, name, options..., &device);
  return Device(device);
}

static Location getLocation(const Device &device) {
  tenon_location location = tenon_device_get_location(device);
  return {location.type, location.id};
}

static nb::dict queryCache(const Device &device) {
  tenon_cache_stats stats{.struct_size = sizeof stats};
  call(tenon_device_query_cache, device, &stats);
  nb::dict counters;
  counters["memory_hits"] = stats.memory_hits;
  counters["disk_hits"] = stats.disk_hits;
  counters["misses"] = stats.misses;
  counters["kernels_compiled"] = stats.kernels_compiled;
  counters["evictions"] = stats.evictions;
  counters["memory_bytes"] = stats.memory_bytes;
  counters["disk_faults"] = stats.disk_faults;
  return counters;
}

static nb::object getFirstDiskFault(const Device &device) {
  tenon_cache_stats stats{.struct_size = sizeof stats};
  call(tenon_device_query_cache, device, &stats);
  if (!stats.first_disk_fault)
    return nb::none();
  // It names a file, which need not be UTF-8.
  return nb::steal(PyUnicode_DecodeFSDefault(stats.first_disk_fault));
}

static Buffer allocate(const Device &device, size_t bytes) {
  void *memory = nullptr;
  call(tenon_internal_allocate, device, bytes, &memory);
  return {{memory, Freer{device}}};
}

static void copy(const Device &device, uintptr_t to, uintptr_t from,
                 size_t bytes) {
  call(tenon_internal_copy, device, reinterpret_cast<void *>(to),
       reinterpret_cast<void *>(from), bytes);
}

static double timeGraph(const Device &device, const nb::callable &enqueue) {
  // An exception must not pass through the library, so it waits here.
  struct Context {
    nb::handle enqueue;
    std::exception_ptr raised;
  } context{enqueue, nullptr};

  auto callback = [](void *opaque, void *stream) -> tenon_error * {
    auto *context = static_cast<Context *>(opaque);
    Relocked locked;
    try {
      enterPython(context->enqueue, reinterpret_cast<uintptr_t>(stream));
    } catch (...) {
      context->raised = std::current_exception();
    }
    return nullptr;
  };
  double seconds = 0;
  call(tenon_internal_time, device, callback, &context, &seconds);
  if (context.raised)
    std::rethrow_exception(context.raised);
  return seconds;
}

static void bindDevice(nb::module_ &module) {
  nb::class_<Buffer>(module, "Buffer")
      .def_prop_ro("address", [](const Buffer &buffer) {
        return reinterpret_cast<uintptr_t>(buffer.memory.get());
      });

  nb::class_<Device>(module, "Device")
      .def_static("open", openDevice<tenon_device_open, nullptr>)
      .def_static("open_checked", openDevice<tenon_internal_open_checked>)
      .def_static("open_target", openDevice<tenon_internal_open_target>)
      .def_prop_ro(
          "name",
          [](const Device &device) { return tenon_device_get_name(device); })
      .def_prop_ro(
          "arch",
          [](const Device &device) { return tenon_internal_get_arch(device); })
      .def_prop_ro("location", getLocation)
      .def_prop_ro("compile_count",
                   [](const Device &device) {
                     return nb::object(queryCache(device)["kernels_compiled"]);
                   })
      .def_prop_ro("cache_counters", queryCache)
      .def_prop_ro("first_disk_fault", getFirstDiskFault)
      .def("check_cache_folder",
           [](const Device &device) {
             call(tenon_internal_check_cache_folder, device);
           })
      .def("allow_compiles",
           [](const Device &device, bool allow) {
             tenon_device_allow_compiles(device, allow);
           })
      .def("allocate", allocate, nb::keep_alive<0, 1>())
      .def("copy", copy)
      .def("keep_with_graph", keepWithGraph)
      .def("time", timeGraph);
}

//===----------------------------------------------------------------------===//
// Programs
//===----------------------------------------------------------------------===//

static Program parse(const nb::bytes &source, int32_t precision,
                     std::optional<const char *> entry,
                     const std::vector<size_t> &settled, bool batchInvariant) {
  tenon_program_options options{.struct_size = sizeof options,
                                .source_name = "<program>",
                                .precision = precision,
                                .entry = entry.value_or(nullptr),
                                .settled_inputs = settled.data(),
                                .settled_input_count = settled.size(),
                                .batch_invariant = batchInvariant};
  tenon_program *program = nullptr;
  call(tenon_program_parse, source.data(), source.size(), &options, &program);
  return Program(program);
}

static Program overrideChoices(const Program &program, const char *schedule,
                               bool wideIndex, uint8_t earlyLoads) {
  tenon_program *overridden = nullptr;
  call(tenon_internal_override, program, schedule, wideIndex, earlyLoads,
       &overridden);
  return Program(overridden);
}

static nb::list getScalarTypes(const Program &program) {
  nb::list types;
  for (size_t i = 0; const auto *input = tenon_program_get_input(program, i);
       ++i) {
    if (input->kind == TENON_PARAMETER_TENSOR)
      types.append(nb::none());
    else
      types.append(DType(input->dtype.code, input->dtype.bits));
  }
  return types;
}

static void evaluate(const Program &program, const Tensors &inputs,
                     const Tensors &outputs) {
  call(tenon_internal_evaluate, program, getViews(inputs).data(), inputs.size(),
       getViews(outputs).data(), outputs.size());
}

static nb::tuple check(const Program &program, const Tensors &inputs,
                       const Tensors &outputs) {
  tenon_internal_comparison outcome = {};
  call(tenon_internal_check, program, getViews(inputs).data(), inputs.size(),
       getViews(outputs).data(), outputs.size(), &outcome);
  std::string blindness =
      outcome.blindness ? tenon_error_get_message(outcome.blindness) : "";
  tenon_error_release(outcome.blindness);
  return nb::make_tuple(outcome.max_error, outcome.undetermined, blindness);
}

static nb::tuple estimate(const Program &program, const Device &device,
                          const Tensors &inputs, const Tensors &outputs) {
  tenon_estimate cost{.struct_size = sizeof cost};
  call(tenon_program_estimate, device, program, getViews(inputs).data(),
       inputs.size(), getViews(outputs).data(), outputs.size(), &cost);
  return nb::make_tuple(cost.kernel_count, cost.bytes_moved, cost.flops,
                        cost.microseconds);
}

static std::string survey(const Program &program, const Device &device,
                          const Tensors &inputs, const std::string &schedules,
                          int units, int cacheBytes, int gigabytesPerSecond) {
  std::string json;
  const int card[] = {units, cacheBytes, gigabytesPerSecond};
  auto take = [](void *context, const char *text) {
    *static_cast<std::string *>(context) = text;
  };
  call(tenon_internal_survey, device, program, getViews(inputs).data(),
       inputs.size(), schedules.c_str(), card, take, &json);
  return json;
}

static std::vector<ptrdiff_t> getReplacedInputs(const Program &program) {
  std::vector<ptrdiff_t> inputs(tenon_program_get_output_count(program));
  for (size_t i = 0; i < inputs.size(); ++i)
    inputs[i] = tenon_program_get_replaced_input(program, i);
  return inputs;
}

static void bindProgram(nb::module_ &module) {
  nb::class_<Program>(module, "Program", nb::dynamic_attr())
      .def_static("parse", parse, "source"_a, "precision"_a,
                  "entry"_a = nb::none(), "settled"_a = std::vector<size_t>(),
                  "batch_invariant"_a = false)
      .def("override", overrideChoices, "schedule"_a, "wide_index"_a,
           "early_loads"_a)
      .def_prop_ro("scalar_types", getScalarTypes)
      .def_prop_ro("output_count",
                   [](const Program &program) {
                     return tenon_program_get_output_count(program);
                   })
      .def_prop_ro("replaced_inputs", getReplacedInputs)
      .def("estimate", estimate)
      .def("survey", survey)
      .def("evaluate", evaluate)
      .def("check", check);
}

//===----------------------------------------------------------------------===//
// Plans
//===----------------------------------------------------------------------===//

/// Null for a tensor that has no elements or no memory.
static const void *getStart(const tenon_tensor &tensor) {
  const int64_t *end = tensor.shape + tensor.ndim;
  return std::find(tensor.shape, end, 0) == end ? tensor.data : nullptr;
}

static bool isUninterrupted(void *, const tenon_tuning_progress *) {
  return !isInterrupted();
}

tenon_error *tenon::python::createPlan(tenon_device *device,
                                       const tenon_program *program,
                                       Views inputs, Views outputs, bool tune,
                                       tenon_plan **plan) {
  std::vector<tenon_in_place> inPlace;
  for (size_t output = 0; output < outputs.size(); ++output)
    if (const void *start = getStart(outputs[output]))
      for (size_t input = 0; input < inputs.size(); ++input)
        if (getStart(inputs[input]) == start)
          inPlace.push_back({output, input});
  tenon_plan_options options{sizeof options, inPlace.data(), inPlace.size(),
                             tune, isUninterrupted};
  return tenon_plan_create(device, program, inputs.data(), inputs.size(),
                           outputs.data(), outputs.size(), &options, plan);
}

static Plan makePlan(const Device &device, const Program &program,
                     const Tensors &inputs, const Tensors &outputs, bool tune) {
  tenon_plan *created = nullptr;
  Error error = tryCall(createPlan, device, program, getViews(inputs),
                        getViews(outputs), tune, &created);
  Plan plan(created);
  if (error || PyErr_Occurred())
    raiseError(error);
  return plan;
}

static nb::list getOutputs(const Plan &plan) {
  nb::list outputs;
  for (size_t i = 0; const auto *output = tenon_plan_get_output(plan, i); ++i)
    outputs.append(
        nb::make_tuple(std::vector(output->shape, output->shape + output->ndim),
                       DType(output->dtype.code, output->dtype.bits)));
  return outputs;
}

static nb::list getKernels(const Plan &plan) {
  nb::list kernels;
  for (size_t i = 0; i < tenon_internal_get_kernel_count(plan); ++i) {
    tenon_internal_kernel kernel = tenon_internal_get_kernel(plan, i);
    kernels.append(nb::make_tuple(
        kernel.schedule, kernel.grid[0] * kernel.grid[1], kernel.bytes_moved,
        nb::bytes(kernel.image, kernel.image_size)));
  }
  return kernels;
}

static void launch(const Plan &plan, const Tensors &inputs,
                   const Tensors &outputs, uintptr_t stream,
                   uintptr_t workspace, bool overlap) {
  tenon_launch_options options{.struct_size = sizeof options,
                               .stream = reinterpret_cast<void *>(stream),
                               .workspace = reinterpret_cast<void *>(workspace),
                               .workspace_size =
                                   tenon_plan_get_workspace_size(plan),
                               .overlap_previous = overlap};
  call(tenon_internal_launch, plan, getViews(inputs).data(), inputs.size(),
       getViews(outputs).data(), outputs.size(), &options, isInterrupted);
}

static void bindPlan(nb::module_ &module) {
  nb::class_<Plan>(module, "Plan")
      .def_static("create", makePlan, "device"_a, "program"_a, "inputs"_a,
                  "outputs"_a, "tune"_a = false)
      .def_prop_ro("outputs", getOutputs)
      .def_prop_ro("kernels", getKernels)
      .def_prop_ro(
          "workspace_size",
          [](const Plan &plan) { return tenon_plan_get_workspace_size(plan); })
      .def_prop_ro(
          "explanation",
          [](const Plan &plan) { return tenon_plan_get_explanation(plan); })
      .def("launch", launch, "inputs"_a, "outputs"_a, "stream"_a, "workspace"_a,
           "overlap"_a);
}

NB_MODULE(_native, module) {
  // Cached devices live until exit, which nanobind would report as leaks.
  nb::set_leak_warnings(false);

  notCachedError =
      PyErr_NewExceptionWithDoc("tenon.NotCachedError",
                                "A call needs a new kernel, but "
                                "`tenon.allow_compiles` has forbidden that.",
                                PyExc_RuntimeError, nullptr);
  module.attr("NotCachedError") = nb::handle(notCachedError);
  module.attr("version") = tenon_internal_get_version();
  module.def("add_package_folder", [](const nb::bytes &folder) {
    call(tenon_internal_add_package_folder, folder.c_str());
  });

  bindTensor(module);
  bindDevice(module);
  bindProgram(module);
  bindPlan(module);
  bindLibrary(module);
  bindWarmCalls(module);
  bindXlaCalls(module);
}
