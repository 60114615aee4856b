//===- Plan.cpp - A recipe worked out for exact sizes ---------------------===//

#include "Plan.h"

#include "Workspace.h"

#include "tenon/Plan/Error.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/Support/MathExtras.h"

#include <atomic>
#include <bit>
#include <cstring>
#include <limits>

using namespace tenon;
using llvm::ArrayRef;
using llvm::Error;
using llvm::Expected;
using llvm::SmallVector;
using Kind = KernelArgument::Kind;

static_assert(std::endian::native == std::endian::little,
              "a driver reads a narrow argument from the start of its word");

constexpr size_t workspaceAlignment = 16;
constexpr int64_t int32Max = std::numeric_limits<int32_t>::max();
constexpr int64_t int64Max = std::numeric_limits<int64_t>::max();
constexpr std::array<int64_t, 2> maxGrid = {int32Max, 65535};

//===----------------------------------------------------------------------===//
// Planning
//===----------------------------------------------------------------------===//

static Error tooLarge(const llvm::Twine &what) {
  return makeError(ErrorKind::Unsupported, "the call is too large: " + what);
}

static Expected<size_t> evaluateBytes(std::optional<int64_t> bytes) {
  if (!bytes)
    return tooLarge("its workspace exceeds 2^63 bytes");
  return llvm::alignTo(*bytes, workspaceAlignment);
}

static Expected<uint64_t> evaluateWord(const KernelArgument &argument,
                                       const ExprTable::Values &values) {
  if (argument.kind != Kind::Int32 && argument.kind != Kind::Int64)
    return 0;
  std::optional<int64_t> value = values[argument.value];
  if (!value)
    return tooLarge("a kernel argument overflows");
  return *value;
}

static Expected<PlannedTensorMap>
evaluateTensorMap(const TensorMap &map, const ExprTable::Values &values) {
  bool overflows = false;
  auto evaluate = [&](Expr expr) -> uint64_t {
    overflows |= !values[expr];
    return values[expr].value_or(0);
  };
  static std::atomic<uint64_t> lastSerial = 0;
  PlannedTensorMap planned{++lastSerial, &map, evaluate(map.offsetBytes),
                           llvm::map_to_vector<5>(map.sizes, evaluate),
                           llvm::map_to_vector<5>(map.strideBytes, evaluate)};
  for (Expr extent : map.box)
    planned.box.push_back(evaluate(extent));
  if (overflows)
    return tooLarge("a tensor's stride overflows");
  return planned;
}

static Expected<Plan::Step> evaluateStep(const KernelLaunch &launch,
                                         const LoadedKernel &kernel,
                                         const ExprTable::Values &values) {
  Plan::Step step{.launch = &launch,
                  .kernel = &kernel,
                  .bytesMoved = values[launch.bytesMoved].value_or(int64Max),
                  .flops = values[launch.flops].value_or(int64Max)};
  for (auto [blocks, expr, limit] :
       llvm::zip_equal(step.grid, launch.grid, maxGrid)) {
    int64_t count = values[expr].value_or(int64Max);
    if (count > limit)
      return tooLarge("kernel " + launch.binary->entry + " needs more than " +
                      llvm::Twine(limit) + " blocks along one axis");
    blocks = count;
  }
  for (const KernelArgument &argument : launch.arguments)
    if (Error error =
            evaluateWord(argument, values).moveInto(step.words.emplace_back()))
      return error;
  for (const TensorMap &map : launch.tensorMaps)
    if (Error error = evaluateTensorMap(map, values)
                          .moveInto(step.tensorMaps.emplace_back()))
      return error;
  if (Error error = evaluateBytes(values[launch.mailboxBytes])
                        .moveInto(step.mailboxBytes))
    return error;
  return step;
}

Error Plan::evaluate(const ExprTable::Values &values) {
  WorkspacePacker packer;
  for (auto [size, lifetime] : loaded->recipe.buffers) {
    Expected<size_t> bytes = evaluateBytes(values[size]);
    if (!bytes)
      return bytes.takeError();
    buffers.push_back({packer.place(*bytes, lifetime), *bytes, lifetime});
  }
  mailboxOffset = packer.getSize();

  size_t largestMailbox = 0;
  for (auto [launch, kernel] :
       llvm::zip_equal(loaded->recipe.launches, loaded->kernels)) {
    Step &step = steps.emplace_back();
    if (Error error = evaluateStep(launch, *kernel, values).moveInto(step))
      return error;
    largestMailbox = std::max(largestMailbox, step.mailboxBytes);
  }
  workspaceSize = llvm::SaturatingAdd(mailboxOffset, largestMailbox);
  if (workspaceSize > int64Max)
    return tooLarge("its workspace exceeds 2^63 bytes");
  wholeWorkspace.footprint = Footprint(workspaceSize);
  return Error::success();
}

Expected<Plan> Plan::create(std::shared_ptr<Device> device,
                            const Source &source, Tensors tensors,
                            ArrayRef<tenon_in_place> inPlace) {
  Expected<CheckedCall> call = checkCall(source.program.signature, tensors,
                                         device->getDriver().getLocation());
  if (!call)
    return call.takeError();

  std::vector<InPlace> pairs;
  if (Error error = listInPlace(inPlace, *call).moveInto(pairs))
    return error;
  auto loaded = device->getRecipe(source, call->specialization);
  if (!loaded)
    return loaded.takeError();
  for (InPlace pair : pairs)
    if (Error error = checkInPlace(pair, *call, (*loaded)->recipe))
      return error;
  Expected<Plan> plan =
      create(std::move(device), std::move(*call), std::move(*loaded));
  if (plan)
    plan->inPlace = std::move(pairs);
  return plan;
}

Expected<Plan> Plan::create(std::shared_ptr<Device> device, CheckedCall call,
                            std::shared_ptr<const LoadedRecipe> loaded) {
  Plan plan;
  plan.device = std::move(device);
  plan.loaded = std::move(loaded);
  if (Error error =
          plan.evaluate(plan.loaded->recipe.exprs.evaluate(call.symbols)))
    return error;
  plan.inputs = std::move(call.inputs);
  plan.outputs = std::move(call.outputs);
  return plan;
}

std::string Plan::explain() const {
  std::string text = "device: " + device->getDriver().getName() + "\n";
  for (const std::string &rewrite : loaded->recipe.rewrites)
    text += "rewrite " + rewrite + "\n";
  for (const std::string &reason : loaded->recipe.declined)
    text += "not fused: " + reason + "\n";
  for (const cache::Tuning &tuning : loaded->tunings)
    if (loaded->follows(tuning))
      text += "tuned: " + tuning.schedule + "\n";
  for (auto [index, step] : llvm::enumerate(steps))
    text += llvm::formatv("kernel {0}: {1}\n"
                          "  grid: {2} x {3} blocks of {4} threads\n"
                          "  bytes moved: {5}\n",
                          index, step.launch->schedule, step.grid[0],
                          step.grid[1], step.launch->threads, step.bytesMoved);
  text += llvm::formatv("workspace: {0} bytes\n", workspaceSize);
  return text;
}

//===----------------------------------------------------------------------===//
// Launching
//===----------------------------------------------------------------------===//

namespace {
/// Where the operands of one launch are.
struct Bindings {
  Addresses inputs, outputs;
  SmallVector<BufferView, 16> buffers;
  std::byte *mailbox;
};
} // namespace

static uint64_t toWord(const void *address) {
  return std::bit_cast<uintptr_t>(address);
}

static uint64_t packInput(const PlannedOperand &input, const std::byte *data) {
  if (input.isTensor)
    return toWord(data);
  uint64_t word = 0;
  std::memcpy(&word, data, getBytes(input.type));
  return input.type == ElementType::I1 ? word != 0 : word;
}

/// Completes `words`, a copy of the step's.
static Dispatch makeDispatch(const Plan::Step &step,
                             ArrayRef<PlannedOperand> inputs,
                             const Bindings &at,
                             llvm::MutableArrayRef<uint64_t> words) {
  Dispatch dispatch{.kernel = step.kernel,
                    .grid = step.grid,
                    .threads = step.launch->threads,
                    .sharedBytes = step.launch->sharedBytes,
                    .arguments = words,
                    .tensorMaps = step.tensorMaps,
                    .mailbox = {at.mailbox, step.mailboxBytes}};
  for (auto [word, argument] : llvm::zip_equal(words, step.launch->arguments)) {
    switch (argument.kind) {
    case Kind::Input:
      word = packInput(inputs[argument.index], at.inputs[argument.index]);
      break;
    case Kind::Output:
      word = toWord(at.outputs[argument.index]);
      break;
    case Kind::Buffer:
      word = toWord(at.buffers[argument.index].bytes.data());
      break;
    case Kind::Mailbox:
      word = toWord(at.mailbox);
      dispatch.mailboxArgument = &word;
      break;
    case Kind::Int32:
    case Kind::Int64:
      break;
    }
  }
  return dispatch;
}

static SmallVector<TensorView, 16> getViews(ArrayRef<PlannedOperand> operands,
                                            const Addresses &addresses) {
  SmallVector<TensorView, 16> views;
  for (auto [operand, address] : llvm::zip_equal(operands, addresses))
    if (operand.isTensor)
      views.push_back({address, getBytes(operand.type), operand.sizes,
                       operand.strides, operand.name, operand.isSettled,
                       operand.inPlace.has_value()});
  return views;
}

Error Plan::checkWorkspace(const tenon_launch_options &options) const {
  size_t size = options.workspace ? options.workspace_size : 0;
  if (size < workspaceSize)
    return invalid("the workspace has {0} bytes, but the plan needs {1}", size,
                   workspaceSize);
  if (workspaceSize != 0 && toWord(options.workspace) % workspaceAlignment != 0)
    return invalid("the workspace is not {0}-byte aligned", workspaceAlignment);
  if (!wholeWorkspace.footprint.fitsAt(toWord(options.workspace)))
    return invalid("the workspace ends outside the address space");
  return Error::success();
}

Error Plan::launch(Tensors tensors, const tenon_launch_options &options,
                   bool (*isInterrupted)()) const {
  Driver &driver = device->getDriver();
  Bindings at;
  if (Error error =
          bindAll(inputs, tensors.inputs, driver.getLocation(), "input")
              .moveInto(at.inputs))
    return error;
  if (Error error =
          bindAll(outputs, tensors.outputs, driver.getLocation(), "output")
              .moveInto(at.outputs))
    return error;
  if (Error error = checkWorkspace(options))
    return error;
  auto *workspace = static_cast<std::byte *>(options.workspace);
  if (Error error = checkOverlaps({inputs, at.inputs}, {outputs, at.outputs},
                                  {wholeWorkspace, workspace}, inPlace))
    return error;

  for (Slice buffer : buffers)
    at.buffers.push_back(
        {{workspace + buffer.offset, buffer.bytes}, buffer.lifetime});
  at.mailbox = workspace + mailboxOffset;

  SmallVector<uint64_t, 256> words;
  for (const Step &step : steps)
    words.append(step.words);
  llvm::MutableArrayRef<uint64_t> rest = words;
  SmallVector<Dispatch, 16> dispatches;
  for (const Step &step : steps) {
    dispatches.push_back(
        makeDispatch(step, inputs, at, rest.take_front(step.words.size())));
    rest = rest.drop_front(step.words.size());
  }
  return driver.launch({.dispatches = dispatches,
                        .inputs = getViews(inputs, at.inputs),
                        .outputs = getViews(outputs, at.outputs),
                        .buffers = at.buffers,
                        .workspace = {workspace, workspaceSize},
                        .stream = options.stream,
                        .overlapPrevious = options.overlap_previous,
                        .isInterrupted = isInterrupted});
}
