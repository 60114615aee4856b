//===- Simulate.cpp - Runs a call on the host -----------------------------===//

#include "Simulate.h"

#include "Grid.h"
#include "Loader.h"
#include "tenon/Plan/Error.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

using namespace tenon;
using namespace tenon::sim;
using llvm::ArrayRef;
using llvm::Error;

// The two poisons differ in every bit, and the first is a NaN of each type.
constexpr Conditions forwards{
    .isReversed = false, .poison = std::byte{0xff}, .sharedStart = 16};
constexpr Conditions backwards{
    .isReversed = true, .poison = std::byte{0}, .sharedStart = 1024};

/// Visits the elements in row-major order, and none of the gaps between them.
template <typename Visitor>
static void forEachElement(const TensorView &tensor, Visitor visit) {
  if (llvm::is_contained(tensor.sizes, 0))
    return;
  llvm::SmallVector<int64_t> index(tensor.sizes.size());
  int64_t offset = 0;
  while (true) {
    visit(Region(tensor.data + offset * tensor.elementBytes,
                 tensor.elementBytes));
    size_t axis = index.size();
    for (; axis > 0 && index[axis - 1] + 1 == tensor.sizes[axis - 1]; --axis)
      offset -= std::exchange(index[axis - 1], 0) * tensor.strides[axis - 1];
    if (axis == 0)
      return;
    ++index[axis - 1];
    offset += tensor.strides[axis - 1];
  }
}

static std::vector<std::byte> gather(const TensorView &tensor) {
  std::vector<std::byte> bytes;
  forEachElement(tensor,
                 [&](Region element) { llvm::append_range(bytes, element); });
  return bytes;
}

static void scatter(ArrayRef<std::byte> bytes, const TensorView &tensor) {
  forEachElement(tensor, [&](Region element) {
    llvm::copy(bytes.take_front(element.size()), element.begin());
    bytes = bytes.drop_front(element.size());
  });
}

static bool isInPlace(const Call &call, const TensorView &output) {
  return llvm::any_of(call.inputs, [&](const TensorView &input) {
    return input.data == output.data && input.sizes == output.sizes;
  });
}

static bool isFilledWith(ArrayRef<std::byte> bytes, std::byte value) {
  return llvm::all_of(bytes, [&](std::byte byte) { return byte == value; });
}

static const std::string &getKernelName(const Dispatch &dispatch) {
  return static_cast<const Kernel &>(*dispatch.kernel).name;
}

static Error runKernel(const Call &call, const Dispatch &dispatch,
                       int subgroupSize, Conditions conditions) {
  std::ranges::fill(dispatch.mailbox, std::byte{0});
  if (Error error = runGrid(call, dispatch, subgroupSize, conditions))
    return error;
  if (!isFilledWith(dispatch.mailbox, std::byte{0}))
    return makeError(ErrorKind::Internal,
                     "kernel " + getKernelName(dispatch) +
                         " does not leave its mailbox zero");
  return Error::success();
}

static Error runUnchecked(const Call &call, int subgroupSize) {
  for (const Dispatch &dispatch : call.dispatches)
    if (Error error = runKernel(call, dispatch, subgroupSize, forwards))
      return error;
  return Error::success();
}

static Error runPoisoned(const Call &call, int subgroupSize,
                         Conditions conditions) {
  auto poison = [&](Region bytes) {
    std::ranges::fill(bytes, conditions.poison);
  };
  for (const TensorView &output : call.outputs)
    if (!isInPlace(call, output))
      forEachElement(output, poison);
  for (auto [launch, dispatch] : llvm::enumerate(call.dispatches)) {
    // Until now a new buffer's bytes may have belonged to another.
    for (const BufferView &buffer : call.buffers)
      if (buffer.lifetime.first == launch)
        poison(buffer.bytes);
    if (Error error = runKernel(call, dispatch, subgroupSize, conditions))
      return error;
  }
  return Error::success();
}

/// Compares what output `index` holds now with what the first run left there.
static Error compareRuns(const Call &call, size_t index,
                         ArrayRef<std::byte> first) {
  std::vector<std::byte> second = gather(call.outputs[index]);
  size_t differsAt = std::ranges::mismatch(first, second).in1 - first.begin();
  if (differsAt == first.size())
    return Error::success();

  size_t bytes = call.outputs[index].elementBytes;
  size_t element = differsAt / bytes;
  bool isPoison =
      isFilledWith(first.slice(element * bytes, bytes), forwards.poison) &&
      isFilledWith(ArrayRef(second).slice(element * bytes, bytes),
                   backwards.poison);
  return makeError(
      ErrorKind::Internal,
      llvm::formatv(
          "after kernel {0}, element {1} of output {2} {3}",
          llvm::join(llvm::map_range(call.dispatches, getKernelName), ", "),
          element, index,
          isPoison ? "is unwritten, or a copy of unwritten memory"
                   : "depends on the order of threads and blocks, or on "
                     "unwritten memory"));
}

Error sim::simulate(const Call &call, const Target &target) {
  if (target.backend != Backend::CheckedSim)
    return runUnchecked(call, target.subgroupSize);

  auto replaced =
      llvm::filter_to_vector(call.outputs, [&](const TensorView &out) {
        return isInPlace(call, out);
      });
  auto originals = llvm::map_to_vector(replaced, gather);
  if (Error error = runPoisoned(call, target.subgroupSize, forwards))
    return error;
  auto firstOutputs = llvm::map_to_vector(call.outputs, gather);
  for (auto [original, output] : llvm::zip_equal(originals, replaced))
    scatter(original, output);
  if (Error error = runPoisoned(call, target.subgroupSize, backwards))
    return error;
  for (auto [index, first] : llvm::enumerate(firstOutputs))
    if (Error error = compareRuns(call, index, first))
      return error;
  return Error::success();
}
