//===- WarmCalls.cpp - Repeats calls that Python has made once ------------===//

#include "WarmCalls.h"

#include "Handles.h"
#include "Library.h"
#include "Tensor.h"

#include "tenon_internal.h"

#include <nanobind/stl/vector.h>

#include <bit>
#include <unordered_map>
#include <utility>

namespace nb = nanobind;
using namespace nb::literals;
using namespace tenon::python;

/// Plans tell no larger alignments apart.
constexpr uintptr_t largestAlignment = 16;

/// How many calls a function remembers before it starts afresh.
constexpr size_t capacity = 1024;

namespace {

/// What one argument contributes to a launch.
struct Argument {
  enum Kind : uint8_t {
    Array,    ///< `word` is its address.
    Variable, ///< `word` holds a scalar, which may differ from call to call.
    Constant  ///< A scalar that is part of the fingerprint.
  } kind;
  uint64_t word;
};

/// The arguments of a call: its inputs, and then any outputs.
struct Reading {
  Fingerprint fingerprint;
  std::vector<Argument> arguments;
  const Library *library = nullptr;
};

/// The fields are described at `WarmCalls.remember` in tenon/_native.pyi.
struct Remembered {
  nb::object device, program;
  std::vector<Tensor> inputs, outputs;
  std::vector<nb::object> allocators;
  nb::object workspace;
  size_t workspaceSize;
  nb::object stream;
  bool overlap;
};

/// The calls of one Python function.
class WarmCalls {
public:
  explicit WarmCalls(const Program *program);

  /// The results, or None if Python must make this call.
  nb::object run(const nb::tuple &args, const nb::tuple &out) const;
  void remember(const nb::tuple &args, const nb::tuple &out, Remembered call);

private:
  /// False if the call can never be remembered.
  bool read(const nb::tuple &args, const nb::tuple &out,
            Reading &reading) const;
  bool readNumber(nb::handle number, size_t index, Reading &reading) const;

  /// For each input, its type if it is a scalar that launches may vary.
  std::vector<DType> variables;
  /// Guarded by the GIL, so a call may be forgotten during its launch.
  std::unordered_map<Fingerprint, std::shared_ptr<const Remembered>,
                     Fingerprint::Hash>
      table;
};

} // namespace

WarmCalls::WarmCalls(const Program *program) {
  if (!program)
    return;
  variables.resize(tenon_program_get_input_count(*program));
  for (size_t i = 0; const auto *input = tenon_program_get_input(*program, i);
       ++i)
    if (input->kind == TENON_PARAMETER_SCALAR)
      variables[i] = {input->dtype.code, input->dtype.bits};
}

//===----------------------------------------------------------------------===//
// Reading
//===----------------------------------------------------------------------===//

bool WarmCalls::readNumber(nb::handle number, size_t index,
                           Reading &reading) const {
  DType type = index < variables.size() ? variables[index] : DType();
  Argument argument{Argument::Constant, 0};
  if (PyFloat_CheckExact(number.ptr())) {
    double value = PyFloat_AsDouble(number.ptr());
    argument.word = std::bit_cast<uint64_t>(value);
    if (type == DType(TENON_DTYPE_FLOAT, 64))
      argument.kind = Argument::Variable;
    if (type == DType(TENON_DTYPE_FLOAT, 32))
      argument = {Argument::Variable,
                  std::bit_cast<uint32_t>(static_cast<float>(value))};
  } else if (PyLong_CheckExact(number.ptr()) || PyBool_Check(number.ptr())) {
    int overflows = 0;
    int64_t value = PyLong_AsLongLongAndOverflow(number.ptr(), &overflows);
    if (overflows)
      return false;
    argument.word = value;
    if (type == DType(TENON_DTYPE_INT, 64) ||
        (type == DType(TENON_DTYPE_INT, 32) && std::in_range<int32_t>(value)))
      argument.kind = Argument::Variable;
  } else {
    return false;
  }
  reading.fingerprint.add(argument.kind);
  if (argument.kind == Argument::Constant)
    reading.fingerprint.add(argument.word);
  reading.arguments.push_back(argument);
  return true;
}

bool WarmCalls::read(const nb::tuple &args, const nb::tuple &out,
                     Reading &reading) const try {
  Fingerprint &fingerprint = reading.fingerprint;
  fingerprint.add(args.size());
  reading.arguments.reserve(args.size() + out.size());
  for (const nb::tuple *group : {&args, &out}) {
    for (nb::handle value : *group) {
      fingerprint.add(std::bit_cast<intptr_t>(value.type().ptr()));
      const Library *library = Library::find(value);
      if (!library) {
        if (!readNumber(value, reading.arguments.size(), reading))
          return false;
        continue;
      }
      auto address =
          std::bit_cast<uintptr_t>(library->describe(value, fingerprint));
      fingerprint.add(address % largestAlignment);
      reading.arguments.push_back({Argument::Array, address});
      reading.library = library;
    }
  }
  if (reading.library)
    reading.library->describeModes(fingerprint);
  return reading.library;
} catch (nb::python_error &error) {
  // A sparse tensor, say, has no address.
  if (!error.matches(PyExc_Exception))
    throw;
  return false;
}

//===----------------------------------------------------------------------===//
// Remembering and repeating
//===----------------------------------------------------------------------===//

void WarmCalls::remember(const nb::tuple &args, const nb::tuple &out,
                         Remembered call) {
  Reading reading;
  if (!read(args, out, reading))
    return;
  // The caller's arrays must not live on in the table.
  for (size_t i = 0; i < args.size(); ++i)
    if (reading.arguments[i].kind == Argument::Array)
      call.inputs.at(i).owner.reset();
  for (Tensor &output : call.outputs)
    output.owner.reset();

  // Releasing a call may run Python code, so that waits until the end.
  decltype(table) released;
  if (table.size() == capacity)
    table.swap(released);
  auto entry = std::make_shared<const Remembered>(std::move(call));
  table[reading.fingerprint].swap(entry);
}

static bool isArgument(nb::handle allocator) {
  return PyLong_CheckExact(allocator.ptr());
}

static nb::tuple allocateAll(const std::vector<nb::object> &allocators,
                             const nb::tuple &args) {
  auto arrays = nb::steal<nb::tuple>(PyTuple_New(allocators.size()));
  if (!arrays.is_valid())
    throw nb::python_error();
  for (size_t i = 0; i < allocators.size(); ++i) {
    nb::object array = isArgument(allocators[i])
                           ? nb::object(args[nb::cast<size_t>(allocators[i])])
                           : enterPython(allocators[i]);
    PyTuple_SetItem(arrays.ptr(), i, array.release().ptr());
  }
  return arrays;
}

/// The inputs, and then the outputs. The scalars point into `reading`.
static std::vector<tenon_tensor> getTensors(const Remembered &call,
                                            Reading &reading, size_t argCount,
                                            const nb::tuple &results) {
  std::vector<tenon_tensor> tensors;
  tensors.reserve(call.inputs.size() + call.outputs.size());
  for (const Tensor &input : call.inputs)
    tensors.push_back(input.view());
  for (size_t i = 0; i < argCount; ++i) {
    Argument &argument = reading.arguments[i];
    if (argument.kind == Argument::Array)
      tensors[i].data = std::bit_cast<void *>(argument.word);
    if (argument.kind == Argument::Variable)
      tensors[i].data = &argument.word;
  }
  for (size_t i = 0; i < call.outputs.size(); ++i)
    tensors.emplace_back(call.outputs[i].view()).data =
        reading.library->getAddress(results[i]);
  return tensors;
}

static tenon_error *planAndLaunch(tenon_device *device,
                                  const tenon_program *program, Views inputs,
                                  Views outputs,
                                  const tenon_launch_options *options) {
  tenon_plan *created = nullptr;
  if (tenon_error *error = createPlan(device, program, inputs, outputs,
                                      /*tune=*/false, &created))
    return error;
  Plan plan(created);
  return tenon_internal_launch(plan, inputs.data(), inputs.size(),
                               outputs.data(), outputs.size(), options,
                               isInterrupted);
}

nb::object WarmCalls::run(const nb::tuple &args, const nb::tuple &out) const {
  Reading reading;
  if (!read(args, out, reading))
    return nb::none();
  auto found = table.find(reading.fingerprint);
  if (found == table.end())
    return nb::none();
  std::shared_ptr<const Remembered> call = found->second;
  const Library &library = *reading.library;

  nb::tuple results = out.empty() ? allocateAll(call->allocators, args) : out;
  std::vector<tenon_tensor> tensors =
      getTensors(*call, reading, args.size(), results);
  tenon_launch_options options{.struct_size = sizeof options,
                               .workspace_size = call->workspaceSize,
                               .overlap_previous = call->overlap};
  options.stream = library.exchange
                       ? library.getCurrentStream(tensors.back().location)
                       : std::bit_cast<void *>(
                             nb::cast<uintptr_t>(enterPython(call->stream)));
  nb::object workspace;
  if (call->workspaceSize != 0) {
    workspace = enterPython(call->workspace);
    options.workspace = library.getAddress(workspace);
  }

  size_t inputCount = call->inputs.size();
  if (Error error = tryCall(planAndLaunch, *nb::inst_ptr<Device>(call->device),
                            *nb::inst_ptr<Program>(call->program),
                            Views(tensors).first(inputCount),
                            Views(tensors).subspan(inputCount), &options)) {
    // Nothing was written, and Python explains in the caller's terms.
    if (tenon_error_get_code(error.get()) == TENON_ERROR_INVALID_ARGUMENT)
      return nb::none();
    raiseError(error);
  }
  if (!library.markWritten.is_none())
    for (size_t i = 0; i < results.size(); ++i)
      if (!out.empty() || isArgument(call->allocators[i]))
        enterPython(library.markWritten, nb::handle(results[i]));
  return results.size() == 1 ? nb::object(results[0]) : results;
}

void tenon::python::bindWarmCalls(nb::module_ &module) {
  nb::class_<WarmCalls>(module, "WarmCalls")
      .def(nb::init<const Program *>(), "program"_a = nb::none())
      .def("run", &WarmCalls::run)
      .def(
          "remember",
          [](WarmCalls &self, const nb::tuple &args, const nb::tuple &out,
             nb::handle_t<Device> device, nb::handle_t<Program> program,
             std::vector<Tensor> inputs, std::vector<Tensor> outputs,
             std::vector<nb::object> allocators, nb::object workspace,
             size_t workspaceSize, nb::object stream, bool overlap) {
            self.remember(args, out,
                          {nb::borrow(device), nb::borrow(program),
                           std::move(inputs), std::move(outputs),
                           std::move(allocators), std::move(workspace),
                           workspaceSize, std::move(stream), overlap});
          },
          "args"_a, "out"_a, "device"_a, "program"_a, "inputs"_a, "outputs"_a,
          "allocators"_a, "workspace"_a, "workspace_size"_a, "stream"_a,
          "overlap"_a);
}
