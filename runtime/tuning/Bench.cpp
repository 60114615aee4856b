//===- Bench.cpp - Runs and times plans on tensors of its own -------------===//

#include "tuning/Bench.h"

#include "tenon/Plan/Error.h"

#include "llvm/ADT/SmallVectorExtras.h"

using namespace tenon;
using namespace tenon::tuning;
using llvm::Error;
using llvm::Expected;

constexpr size_t allocationAlignment = 256, fullAlignment = 16;
constexpr size_t maxSets = 200, minTimedLaunches = 8;

/// Well over the last cache: 50 MB on an H100, and 256 MB on an MI300X.
static size_t getRotatedBytes(const Driver &driver) {
  bool isAmd = driver.getLocation().type == TENON_LOCATION_HIP;
  return isAmd ? 600'000'000 : 120'000'000;
}

Bench::Bench(Driver &driver, const CheckedCall &call) : driver(driver) {
  for (const PlannedOperand &input : call.inputs)
    inputs.push_back(addPlace(input));
  for (const PlannedOperand &output : call.outputs)
    outputs.push_back(addPlace(output));
  setCount =
      std::min(llvm::divideCeil(getRotatedBytes(driver), setBytes), maxSets);
}

Bench::Place Bench::addPlace(const PlannedOperand &operand) {
  if (!operand.isTensor)
    return {.operand = &operand,
            .scalar = operand.type == ElementType::Index
                          ? operand.indexValue
                          : encodeElement(operand.type, 1)};

  size_t size = getBytes(operand.type), below = 0, above = 0;
  if (!operand.footprint.isEmpty()) {
    above = size;
    for (auto [count, stride] : llvm::zip_equal(operand.sizes, operand.strides))
      (stride < 0 ? below : above) += (count - 1) * std::abs(stride) * size;
  }
  size_t origin = llvm::alignTo(setBytes + below, allocationAlignment) +
                  operand.alignment % fullAlignment;
  setBytes = llvm::alignTo(origin + above, allocationAlignment);
  return {&operand, origin - below, origin, origin + above};
}

Error Bench::reserve(Memory &memory, size_t bytes) {
  if (bytes <= memory.bytes)
    return Error::success();
  memory = {};
  Expected<void *> data = driver.allocate(bytes);
  if (!data)
    return makeError(ErrorKind::Device,
                     llvm::formatv("tuning needs {0} bytes on {1}: {2}", bytes,
                                   driver.getName(),
                                   llvm::toString(data.takeError())));
  memory.data.reset(static_cast<std::byte *>(*data),
                    [&driver = driver](void *data) { driver.free(data); });
  memory.bytes = bytes;
  return Error::success();
}

Error Bench::fillInputs(Signs signs) {
  // NOLINTNEXTLINE(bugprone-random-generator-seed): each run is to be alike.
  std::mt19937_64 random;
  for (const Place &input : inputs) {
    Bytes elements(input.end - input.begin);
    // Negative indices would all count as 0, and a scatter's would then race.
    ElementType type = input.operand->type;
    bool mayIndex = type == ElementType::I32 || type == ElementType::I64;
    fillRandomly(elements, type, mayIndex ? Signs::Positive : signs, random);
    for (size_t set = 0; set < setCount; ++set)
      if (Error error =
              driver.copy(sets.data.get() + set * setBytes + input.begin,
                          elements.data(), elements.size()))
        return error;
  }
  return Error::success();
}

Error Bench::launch(const Plan &plan, size_t set, void *stream) {
  std::byte *start = sets.data.get() + set * setBytes;
  auto describe = [&](Place &place) -> tenon_tensor {
    const PlannedOperand &operand = *place.operand;
    return {.data = operand.isTensor ? static_cast<void *>(start + place.origin)
                                     : &place.scalar,
            .location = operand.isTensor ? driver.getLocation() : host,
            .ndim = static_cast<int32_t>(operand.sizes.size()),
            .dtype = getDType(operand.type),
            .shape = operand.sizes.data(),
            .strides = operand.strides.data()};
  };
  return plan.launch({llvm::map_to_vector<8>(inputs, describe),
                      llvm::map_to_vector<8>(outputs, describe)},
                     {.stream = stream,
                      .workspace = workspace.data.get(),
                      .workspace_size = workspace.bytes});
}

Expected<std::vector<Bytes>> Bench::run(const Plan &plan) {
  if (Error error = reserve(workspace, plan.getWorkspaceSize()))
    return error;
  // An element that the plan fails to write is left as a NaN, or as -1.
  // A result in place has memory of its own here, so that runs repeat, and
  // starts as zeros, since kernels may read what they have not replaced.
  std::vector<Bytes> results;
  for (const Place &output : outputs) {
    Bytes &bytes = results.emplace_back(
        output.end - output.begin,
        output.operand->inPlace ? std::byte{0} : std::byte{0xFF});
    if (Error error = driver.copy(sets.data.get() + output.begin, bytes.data(),
                                  bytes.size()))
      return error;
  }
  if (Error error = launch(plan, /*set=*/0, /*stream=*/nullptr))
    return error;
  for (auto [output, bytes] : llvm::zip_equal(outputs, results))
    if (Error error = driver.copy(bytes.data(), sets.data.get() + output.begin,
                                  bytes.size()))
      return error;
  return results;
}

Error Bench::setUp(const Plan &plan) {
  if (Error error = reserve(sets, setCount * setBytes))
    return error;
  // A program that takes logarithms or divides needs positive inputs.
  for (Signs signs : {Signs::Mixed, Signs::Positive}) {
    if (Error error = fillInputs(signs))
      return error;
    Expected<std::vector<Bytes>> results = run(plan);
    if (!results)
      return results.takeError();
    expected.clear();
    for (auto [output, bytes] : llvm::zip_equal(outputs, *results))
      expected.emplace_back(output.operand->type, std::move(bytes));
    if (llvm::none_of(expected, std::mem_fn(&ExpectedResult::isDegenerate)))
      break;
  }
  return Error::success();
}

Expected<bool> Bench::isRight(const Plan &plan) {
  Expected<std::vector<Bytes>> results = run(plan);
  if (!results)
    return results.takeError();
  return std::ranges::equal(expected, *results, &ExpectedResult::matches);
}

Expected<double> Bench::time(const Plan &plan) {
  if (Error error = reserve(workspace, plan.getWorkspaceSize()))
    return error;
  size_t launches = llvm::alignTo(minTimedLaunches, setCount);
  Expected<double> seconds = driver.time([&](void *stream) -> Error {
    for (size_t index = 0; index < launches; ++index)
      if (Error error = launch(plan, index % setCount, stream))
        return error;
    return Error::success();
  });
  if (!seconds)
    return seconds;
  return *seconds / static_cast<double>(launches);
}
