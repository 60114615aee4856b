//===- XlaCalls.cpp - Launches programs from XLA's executables ------------===//

#include "XlaCalls.h"

#include "Handles.h"
#include "Tensor.h"
#include "XlaAbi.h"

#include <nanobind/stl/vector.h>

#include <bit>
#include <cfenv>
#include <cstring>
#include <map>
#include <mutex>

namespace nb = nanobind;
using namespace tenon::python;

namespace {

/// Handles that are never released, since nothing tells when XLA has dropped
/// the last executable that names one.
template <typename Key, typename Handle>
class Registry {
public:
  void add(const Key &key, const Handle &handle) {
    std::scoped_lock lock(mutex);
    if (handles.emplace(key, &handle).second)
      nb::find(handle).inc_ref();
  }

  const Handle *find(const Key &key) {
    std::scoped_lock lock(mutex);
    auto found = handles.find(key);
    return found == handles.end() ? nullptr : found->second;
  }

  static Registry &get() {
    static auto *registry = new Registry;
    return *registry;
  }

private:
  std::mutex mutex;
  std::map<Key, const Handle *> handles;
};

using Devices = Registry<Location, Device>;
using Programs = Registry<int64_t, Program>;

/// XLA's threads flush subnormal numbers, which the simulator must not.
class DefaultFloats {
public:
  DefaultFloats() {
    std::fegetenv(&saved);
    std::fesetenv(FE_DFL_ENV);
  }
  ~DefaultFloats() { std::fesetenv(&saved); }

private:
  std::fenv_t saved;
};

} // namespace

//===----------------------------------------------------------------------===//
// The attribute
//===----------------------------------------------------------------------===//

// Its words are the program's key, `overlap`, and then for each input and
// output its type and either a scalar's value, or a rank, sizes and strides.

static bool isScalar(const tenon_program *program, size_t position) {
  const tenon_parameter *input = tenon_program_get_input(program, position);
  return input && input->kind != TENON_PARAMETER_TENSOR;
}

static std::vector<int64_t> encode(const Program &program, int64_t key,
                                   const std::vector<Tensor> &tensors,
                                   bool overlap) {
  Programs::get().add(key, program);
  std::vector<int64_t> words = {key, overlap};
  for (size_t i = 0; i < tensors.size(); ++i) {
    tenon_tensor tensor = tensors[i].view();
    words.push_back(std::bit_cast<int32_t>(tensor.dtype));
    words.push_back(tensor.ndim);
    if (isScalar(program, i))
      std::memcpy(&words.back(), tensor.data, tensor.dtype.bits / 8);
    words.insert(words.end(), tensor.shape, tensor.shape + tensor.ndim);
    words.insert(words.end(), tensor.strides, tensor.strides + tensor.ndim);
  }
  return words;
}

/// The inputs, and then the outputs. They point into `words`.
static std::vector<tenon_tensor> decode(const tenon_program *program,
                                        std::span<int64_t> words,
                                        const xla::CallFrame &frame,
                                        tenon_location location) {
  std::vector<tenon_tensor> tensors;
  size_t inputCount = tenon_program_get_input_count(program);
  xla::Buffer **arguments = frame.arguments.items;
  xla::Buffer **results = frame.results.items;
  for (size_t i = 0; !words.empty(); ++i) {
    tenon_tensor tensor = {.data = &words[1],
                           .location = {TENON_LOCATION_HOST, 0}};
    tensor.dtype = std::bit_cast<tenon_dtype>(static_cast<int32_t>(words[0]));
    if (!isScalar(program, i)) {
      tensor.data = (i < inputCount ? *arguments++ : *results++)->data;
      tensor.location = location;
      tensor.ndim = static_cast<int32_t>(words[1]);
      tensor.shape = words.data() + 2;
      tensor.strides = tensor.shape + tensor.ndim;
    }
    tensors.push_back(tensor);
    words = words.subspan(2 + 2 * tensor.ndim);
  }
  return tensors;
}

//===----------------------------------------------------------------------===//
// The handler
//===----------------------------------------------------------------------===//

static xla::Error *fail(const xla::CallFrame &frame, const char *message) {
  xla::NewError error{.message = message, .code = xla::failedPrecondition};
  return frame.api->createError(&error);
}

static xla::Error *launch(const xla::CallFrame &frame, tenon_location location,
                          void *stream) {
  const xla::Array &attribute = *frame.attributes.items[0];
  std::span words(static_cast<int64_t *>(attribute.data), attribute.count);
  const Program *program = Programs::get().find(words[0]);
  const Device *device = Devices::get().find({location.type, location.id});
  if (!program || !device)
    return fail(frame, "this call of Tenon was traced in another process; "
                       "trace it in this one too");

  std::vector<tenon_tensor> tensors =
      decode(*program, words.subspan(2), frame, location);
  size_t inputCount = tenon_program_get_input_count(*program);
  Views inputs = Views(tensors).first(inputCount),
        outputs = Views(tensors).subspan(inputCount);
  tenon_plan *created = nullptr;
  if (Error error{createPlan(*device, *program, inputs, outputs,
                             /*tune=*/false, &created)})
    return fail(frame, tenon_error_get_message(error.get()));
  Plan plan(created);

  size_t size = tenon_plan_get_workspace_size(plan);
  const xla::Buffer &workspace = *frame.results.items[outputs.size()];
  tenon_launch_options options{sizeof options, stream, workspace.data, size,
                               words[1] != 0};
  std::vector<std::byte> spare;
  if (std::cmp_less(workspace.shape[0], size)) {
    if (location.type != TENON_LOCATION_HOST)
      return fail(frame, "Tenon needs more workspace than when this call was "
                         "traced, as after tuning; call jax.clear_caches()");
    spare.resize(size); // The call was planned for the process's GPU.
    options.workspace = spare.data();
  }
  Error error(tenon_plan_launch(plan, inputs.data(), inputs.size(),
                                outputs.data(), outputs.size(), &options));
  return error ? fail(frame, tenon_error_get_message(error.get())) : nullptr;
}

template <int32_t locationType>
static xla::Error *handle(xla::CallFrame *frame) noexcept {
  if (frame->extension && frame->extension->type == xla::metadataExtension) {
    frame->extension->metadata->version = {};
    // A launch depends only on the attribute and the addresses, and never
    // allocates or waits.
    frame->extension->metadata->traits = xla::commandBufferCompatible;
    return nullptr;
  }
  if constexpr (locationType == TENON_LOCATION_HOST) {
    DefaultFloats floats;
    return launch(*frame, {locationType, 0}, nullptr);
  }
  xla::Query<int32_t> ordinal{.context = frame->context};
  if (xla::Error *error = frame->api->getOrdinal(&ordinal))
    return error;
  xla::Query<void *> stream{.context = frame->context};
  if (xla::Error *error = frame->api->getStream(&stream))
    return error;
  return launch(*frame, {locationType, ordinal.answer}, stream.answer);
}

static nb::capsule serve(const std::vector<const Device *> &devices) {
  tenon_location location = {};
  for (const Device *device : devices) {
    location = tenon_device_get_location(*device);
    Devices::get().add({location.type, location.id}, *device);
  }
  auto *handler =
      location.type == TENON_LOCATION_CUDA  ? handle<TENON_LOCATION_CUDA>
      : location.type == TENON_LOCATION_HIP ? handle<TENON_LOCATION_HIP>
                                            : handle<TENON_LOCATION_HOST>;
  return {reinterpret_cast<void *>(handler)};
}

void tenon::python::bindXlaCalls(nb::module_ &module) {
  module.def("xla_handler", serve);
  module.def("xla_attribute", encode);
}
