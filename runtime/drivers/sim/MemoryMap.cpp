//===- MemoryMap.cpp - What a checked kernel may touch --------------------===//

#include "MemoryMap.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/FormatVariadic.h"

using namespace tenon;
using namespace tenon::sim;

MemoryMap::MemoryMap(const Call &call, const Dispatch &dispatch,
                     llvm::ArrayRef<Region> shared) {
  for (auto [index, input] : llvm::enumerate(call.inputs))
    add("tensor input " + std::to_string(index), input, /*isWritable=*/false);
  for (Region region : shared)
    add("shared memory", region);
  for (auto [index, output] : llvm::enumerate(call.outputs))
    add("output " + std::to_string(index), output, /*isWritable=*/true);
  // A dead buffer may start where a live one does, and be longer.
  unsigned launch = &dispatch - call.dispatches.data();
  for (auto [index, buffer] : llvm::enumerate(call.buffers))
    if (buffer.lifetime.first <= launch && launch <= buffer.lifetime.last)
      add("workspace buffer " + std::to_string(index), buffer.bytes);
  add("the mailbox", dispatch.mailbox);
}

void MemoryMap::add(std::string name, Region region) {
  auto begin = reinterpret_cast<uintptr_t>(region.data());
  buffers.push_back({std::move(name), begin, begin, begin + region.size(),
                     /*isWritable=*/true});
}

void MemoryMap::add(std::string name, const TensorView &tensor,
                    bool isWritable) {
  auto origin = reinterpret_cast<uintptr_t>(tensor.data);
  Buffer buffer{std::move(name), origin, origin, origin, isWritable};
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

bool MemoryMap::allows(const Access &access) const {
  if (!isAligned(access))
    return false;
  if (access.bytes == 0)
    return true;
  if (access.constantBytes != 0)
    return !access.isStore &&
           liesIn(access, access.origin, access.origin + access.constantBytes);
  return llvm::any_of(buffers, [&](const Buffer &buffer) {
    return (access.origin == buffer.origin || access.origin == 0) &&
           liesIn(access, buffer.begin, buffer.end) &&
           (buffer.isWritable || !access.isStore);
  });
}

std::string MemoryMap::describeFault(const Access &access) const {
  std::string action = llvm::formatv(
      "{0} {1} bytes", access.isStore ? "stores" : "loads", access.bytes);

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
