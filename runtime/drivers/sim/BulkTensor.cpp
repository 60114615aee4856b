//===- BulkTensor.cpp - Copies the boxes of a tensor map ------------------===//

#include "BulkTensor.h"

#include "Misuse.h"

#include <bit>
#include <cmath>

using namespace tenon;
using namespace tenon::sim;
using llvm::Error;

Error BulkTensor::verify() const {
  if (map.sizes.empty() || map.sizes.size() > std::size(BulkCopy().corner))
    return misuse("has {0} axes", map.sizes.size());
  if ((origin + map.offsetBytes) % pieceBytes != 0)
    return misuse("starts at an address that is not aligned to 16");
  for (uint64_t size : map.sizes)
    if (size == 0 || size > uint64_t{1} << 32)
      return misuse("has a size of {0}", size);
  for (uint64_t stride : map.strideBytes)
    if (stride % pieceBytes != 0 || stride >= uint64_t{1} << 40)
      return misuse("has a stride of {0} bytes", static_cast<int64_t>(stride));
  for (uint32_t extent : map.box)
    if (extent == 0 || extent > 256)
      return misuse("has a box with a side of {0}", extent);
  if (uint32_t bytes = map.box.front() * map.map->elementBytes;
      bytes != lineBytes)
    return misuse("has a box with rows of {0} bytes", bytes);
  return Error::success();
}

uint32_t BulkTensor::countLines() const {
  return llvm::product_of(llvm::drop_begin(map.box));
}

Error BulkTensor::forEachLine(
    const BulkCopy &copy, bool isStore,
    llvm::function_ref<Error(uint32_t, Region)> visit) const {
  if (copy.rank != map.sizes.size())
    return misuse("gives {0} coordinates for a tensor map of {1} axes",
                  copy.rank, map.sizes.size());
  // A device can also load from before the start of a row, but no kernel means
  // to.
  if (int32_t least = *std::min_element(
          copy.corner, copy.corner + (isStore ? copy.rank : 1));
      least < 0)
    return misuse("copies a box from coordinate {0}", least);
  uint64_t elementBytes = map.map->elementBytes;
  uint64_t left = copy.corner[0] * elementBytes;
  if (left % pieceBytes != 0)
    return misuse("copies a box from byte {0} of a row, which is not aligned "
                  "to 16",
                  left);
  // A store does not stop inside a piece.
  uint64_t right =
      llvm::alignTo(map.sizes[0] * elementBytes, isStore ? pieceBytes : 1);
  uint32_t width = std::clamp(right, left, left + lineBytes) - left;

  for (uint32_t line : llvm::seq(countLines())) {
    Access row{.address = origin + map.offsetBytes + left,
               .origin = origin,
               .bytes = width,
               .alignment = pieceBytes,
               .isStore = isStore};
    uint32_t rest = line;
    for (size_t axis : llvm::seq<size_t>(1, copy.rank)) {
      uint64_t index = uint64_t{rest % map.box[axis]} + copy.corner[axis];
      rest /= map.box[axis];
      row.address += index * map.strideBytes[axis - 1];
      if (index >= map.sizes[axis])
        row.bytes = 0;
    }
    if (!memory.allows(row))
      return misuse("{0}", memory.describeFault(row));
    if (Error error =
            visit(toLocal(copy.lines) + line * lineBytes,
                  Region(std::bit_cast<std::byte *>(row.address), row.bytes)))
      return error;
  }
  return Error::success();
}

/// To nearest, ties to even. A NaN becomes one that TF32 holds.
static uint32_t roundToTF32(uint32_t bits) {
  constexpr uint32_t lost = 0x1fff;
  if (std::isnan(std::bit_cast<float>(bits)))
    return 0x7fffffff & ~lost;
  return (bits + lost / 2 + (bits >> 13 & 1)) & ~lost;
}

Error BulkTensor::load(const BulkCopy &copy, SharedMemory &shared,
                       const PhasedBarrier &barrier) const {
  auto loadLine = [&](uint32_t line, Region row) -> Error {
    if (Error error = shared.fill(line, barrier))
      return error;
    std::array<uint32_t, lineBytes / 4> words{};
    auto *padded = reinterpret_cast<std::byte *>(words.data());
    llvm::copy(row, padded);
    if (map.map->roundsToTF32)
      llvm::transform(words, words.begin(), roundToTF32);
    for (uint32_t byte = 0; byte < lineBytes; byte += pieceBytes)
      std::copy_n(&padded[byte], pieceBytes, shared.at(swizzle(line + byte)));
    return Error::success();
  };
  return forEachLine(copy, /*isStore=*/false, loadLine);
}

Error BulkTensor::store(const BulkCopy &copy, SharedMemory &shared,
                        int subgroup, std::vector<uint32_t> &held) const {
  auto storeLine = [&](uint32_t line, Region row) -> Error {
    if (Error error =
            shared.hold(line, SharedMemory::Reader::BulkStore, subgroup, 1))
      return error;
    held.push_back(line);
    for (uint32_t byte = 0; byte < row.size(); byte += pieceBytes)
      std::copy_n(shared.at(swizzle(line + byte)), pieceBytes, &row[byte]);
    return Error::success();
  };
  return forEachLine(copy, /*isStore=*/true, storeLine);
}
