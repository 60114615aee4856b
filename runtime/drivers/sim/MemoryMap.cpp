//===- MemoryMap.cpp - What a checked kernel may touch --------------------===//

#include "MemoryMap.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/FormatVariadic.h"

using namespace tenon;
using namespace tenon::sim;

MemoryMap::MemoryMap(const Call &call, const Dispatch &dispatch,
                     llvm::ArrayRef<Region> shared) {
  unsigned launch = &dispatch - call.dispatches.data();
  Rival previous = launch == 0 ? Rival::EarlierCall : Rival::EarlierKernel;
  for (auto [index, input] : llvm::enumerate(call.inputs)) {
    bool isUpdated = llvm::any_of(call.outputs, [&](const TensorView &output) {
      return output.isUpdate && output.data == input.data;
    });
    bool isSettled = launch == 0 ? input.isSettled : !isUpdated;
    add("tensor input " + std::to_string(index), input, /*isWritable=*/false,
        isSettled ? Rival::None : previous);
  }
  for (Region region : shared)
    add("shared memory", region, Rival::None);
  for (auto [index, output] : llvm::enumerate(call.outputs))
    add("output " + std::to_string(index), output, /*isWritable=*/true,
        previous);
  // A dead buffer may start where a live one does, and be longer.
  for (auto [index, buffer] : llvm::enumerate(call.buffers))
    if (buffer.lifetime.first <= launch && launch <= buffer.lifetime.last)
      add("workspace buffer " + std::to_string(index), buffer.bytes, previous);
  add("the mailbox", dispatch.mailbox, previous);
}

void MemoryMap::add(std::string name, Region region, Rival rival) {
  auto begin = reinterpret_cast<uintptr_t>(region.data());
  buffers.push_back({std::move(name), begin, begin, begin + region.size(),
                     /*isWritable=*/true, rival});
}

void MemoryMap::add(std::string name, const TensorView &tensor, bool isWritable,
                    Rival rival) {
  auto origin = reinterpret_cast<uintptr_t>(tensor.data);
  Buffer buffer{std::move(name), origin, origin, origin, isWritable, rival};
  if (!llvm::is_contained(tensor.sizes, 0)) {
    buffer.end += tensor.elementBytes;
    for (auto [size, stride] : llvm::zip_equal(tensor.sizes, tensor.strides))
      (stride < 0 ? buffer.begin : buffer.end) +=
          (size - 1) * stride * tensor.elementBytes;
  }
  buffers.push_back(std::move(buffer));
}

static bool isAligned(const Access &access) {
  return (access.address & (access.alignment - 1)) == 0;
}

static bool liesIn(const Access &access, uintptr_t begin, uintptr_t end) {
  return begin <= access.address && access.address <= end &&
         access.bytes <= end - access.address;
}

static bool fits(const Access &access, const auto &buffer) {
  return (access.origin == buffer.origin || access.origin == 0) &&
         liesIn(access, buffer.begin, buffer.end) &&
         (buffer.isWritable || !access.isStore);
}

const MemoryMap::Buffer *MemoryMap::find(const Access &access) const {
  auto found = llvm::find_if(
      buffers, [&](const Buffer &buffer) { return fits(access, buffer); });
  return found == buffers.end() ? nullptr : &*found;
}

bool MemoryMap::allows(const Access &access) const {
  if (!isAligned(access))
    return false;
  if (access.bytes == 0)
    return true;
  if (access.constantBytes != 0)
    return !access.isStore &&
           liesIn(access, access.origin, access.origin + access.constantBytes);
  return find(access) != nullptr;
}

/// One tensor may be passed for two inputs, and be declared settled as one.
bool MemoryMap::allowsEarly(const Access &access) const {
  return access.bytes == 0 || access.constantBytes != 0 ||
         llvm::any_of(buffers, [&](const Buffer &buffer) {
           return buffer.rival == Rival::None && fits(access, buffer);
         });
}

static std::string describe(const Access &access) {
  return llvm::formatv("{0} {1} bytes", access.isStore ? "stores" : "loads",
                       access.bytes);
}

std::string MemoryMap::describeEarly(const Access &access) const {
  const Buffer &buffer = *find(access);
  return llvm::formatv("{0} of {1} before it waits, while {2} may still use it",
                       describe(access), buffer.name,
                       buffer.rival == Rival::EarlierCall
                           ? "the work before the call"
                           : "an earlier kernel");
}

std::string MemoryMap::describeFault(const Access &access) const {
  std::string action = describe(access);

  Buffer buffer{"a constant", access.origin, access.origin,
                access.origin + access.constantBytes, /*isWritable=*/false};
  if (access.constantBytes == 0) {
    auto found = llvm::find_if(buffers, [&](const Buffer &candidate) {
      return access.origin != 0
                 ? access.origin == candidate.origin
                 : liesIn(access, candidate.begin, candidate.end);
    });
    if (found == buffers.end())
      return action + " outside every buffer";
    buffer = *found;
  }

  auto getOffset = [&](uintptr_t address) {
    return static_cast<int64_t>(address - buffer.origin);
  };
  action += llvm::formatv(" at offset {0} of {1}", getOffset(access.address),
                          buffer.name);
  if (!liesIn(access, buffer.begin, buffer.end))
    return llvm::formatv("{0}, outside its bytes [{1}, {2})", action,
                         getOffset(buffer.begin), getOffset(buffer.end));
  if (!isAligned(access))
    return llvm::formatv("{0}, which is not aligned to {1}", action,
                         access.alignment);
  return action + ", which is read-only";
}
