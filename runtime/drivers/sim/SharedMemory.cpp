//===- SharedMemory.cpp - A block's memory, and who is using it -----------===//

#include "SharedMemory.h"

#include "Misuse.h"

using namespace tenon;
using namespace tenon::sim;
using llvm::Error;

constexpr uint32_t barrierBytes = 8;
/// Of a barrier's arrivals, and of its bytes.
constexpr int maxCount = (1 << 20) - 1;

//===----------------------------------------------------------------------===//
// Phased barriers
//===----------------------------------------------------------------------===//

Error PhasedBarrier::count(int arrived, int64_t bytes) {
  if (arrived > lackedArrivals)
    return misuse("arrives once too often in {0}", describeLack());
  lackedArrivals -= arrived;
  lackedBytes += bytes;
  if (lackedArrivals == 0 && lackedBytes < 0)
    return misuse("leaves {0} with {1} bytes more than it expects",
                  describe(phase), -lackedBytes);
  if (std::abs(lackedBytes) > maxCount)
    return misuse("overflows the count of {0}", describeLack());
  if (lackedArrivals == 0 && lackedBytes == 0) {
    ++phase;
    lackedArrivals = arrivals;
  }
  return Error::success();
}

bool PhasedBarrier::tryWait(int subgroup, uint32_t parity) {
  if (phase % 2 == parity)
    return false;
  seen[subgroup] = phase;
  return true;
}

bool PhasedBarrier::hasSeen(uint64_t nth, std::optional<int> subgroup) const {
  return nth < (subgroup ? seen[*subgroup] : *std::ranges::max_element(seen));
}

std::string PhasedBarrier::describe(uint64_t nth) const {
  return llvm::formatv("phase {0} of the barrier at offset {1}", nth, offset);
}

std::string PhasedBarrier::describeLack() const {
  return llvm::formatv("{0}, which lacks {1} arrivals and {2} bytes",
                       describe(phase), lackedArrivals, lackedBytes);
}

Error SharedMemory::initialize(uint32_t barrier, int arrivals) {
  if (barrier % barrierBytes != 0 || barrier < start ||
      barrier - start + barrierBytes > bytes.size())
    return complain("puts a barrier", barrier, "which has no 8 aligned bytes");
  if (arrivals < 1 || arrivals > maxCount)
    return misuse("starts a barrier of {0} arrivals", arrivals);
  if (!barriers.try_emplace(barrier, barrier - start, arrivals).second)
    return complain("puts a barrier", barrier, "which has one");
  return Error::success();
}

void SharedMemory::publishBarriers() {
  for (PhasedBarrier &barrier : llvm::make_second_range(barriers))
    barrier.isPublished = true;
}

llvm::Expected<PhasedBarrier &> SharedMemory::findBarrier(uint32_t address,
                                                          bool isOutsider) {
  auto found = barriers.find(address);
  if (found == barriers.end())
    return complain("uses a barrier", address, "which is not initialised");
  if (isOutsider && !found->second.isPublished)
    return complain("uses a barrier", address, "which is not published");
  return found->second;
}

void SharedMemory::synchronize() {
  for (PhasedBarrier &barrier : llvm::make_second_range(barriers))
    barrier.shareSights();
}

//===----------------------------------------------------------------------===//
// Lines
//===----------------------------------------------------------------------===//

SharedMemory::SharedMemory(Region bytes)
    : bytes(bytes), start(toLocal(bytes.data())),
      lines(llvm::divideCeil(start + bytes.size(), lineBytes)) {}

void SharedMemory::reset(std::byte poison) {
  std::ranges::fill(bytes, poison);
  std::ranges::fill(lines, Line());
  barriers.clear();
}

Error SharedMemory::complain(const char *verb, uint32_t address,
                             const llvm::Twine &why) const {
  return misuse("{0} at offset {1} of shared memory, {2}", verb,
                int64_t{address} - start, why.str());
}

Error SharedMemory::checkFilled(const char *verb, uint32_t address,
                                std::optional<int> subgroup) const {
  const Line &line = lines[address / lineBytes];
  if (!line.barrier || line.barrier->hasSeen(line.phase, subgroup))
    return Error::success();
  return complain(verb, address,
                  "without a wait for the bulk load in " +
                      line.barrier->describe(line.phase));
}

Error SharedMemory::checkUnread(const char *verb, uint32_t address) const {
  auto [products, bulkStores] = lines[address / lineBytes].readers;
  if (products + bulkStores == 0)
    return Error::success();
  return complain(verb, address,
                  products != 0 ? "which a product still reads"
                                : "which a bulk store still reads");
}

Error SharedMemory::checkForEngine(const char *verb, uint32_t address) const {
  if (address < start || address - start + lineBytes > bytes.size())
    return complain(verb, address,
                    llvm::formatv("outside its bytes [0, {0})", bytes.size()));
  if (address % lineBytes != 0)
    return complain(verb, address, "where no line starts");
  if (lines[address / lineBytes].unfencedThreads != 0)
    return complain(verb, address, "where a thread has stored without a fence");
  return Error::success();
}

Error SharedMemory::load(uint32_t address, int subgroup) const {
  return checkFilled("loads", address, subgroup);
}

Error SharedMemory::store(uint32_t address, int subgroup,
                          llvm::BitVector &unfenced) {
  if (Error error = checkFilled("stores", address, subgroup))
    return error;
  if (Error error = checkUnread("stores", address))
    return error;
  uint32_t line = address / lineBytes;
  if (unfenced.empty())
    unfenced.resize(lines.size());
  lines[line].unfencedThreads += unfenced.test(line) ? 0 : 1;
  unfenced.set(line);
  return Error::success();
}

void SharedMemory::fence(llvm::BitVector &unfenced) {
  for (unsigned line : unfenced.set_bits())
    --lines[line].unfencedThreads;
  unfenced.reset();
}

Error SharedMemory::fill(uint32_t address, const PhasedBarrier &barrier) {
  const char *verb = "starts a bulk load";
  if (Error error = checkForEngine(verb, address))
    return error;
  if (Error error = checkFilled(verb, address, std::nullopt))
    return error;
  if (Error error = checkUnread(verb, address))
    return error;
  lines[address / lineBytes] = {&barrier, barrier.getPhase()};
  return Error::success();
}

Error SharedMemory::hold(uint32_t address, Reader reader, int first,
                         int count) {
  const char *verb =
      reader == Reader::Product ? "starts a product" : "starts a bulk store";
  if (Error error = checkForEngine(verb, address))
    return error;
  for (int subgroup : llvm::seq(first, first + count))
    if (Error error = checkFilled(verb, address, subgroup))
      return error;
  ++lines[address / lineBytes].readers[llvm::to_underlying(reader)];
  return Error::success();
}

void SharedMemory::release(llvm::ArrayRef<uint32_t> addresses, Reader reader) {
  for (uint32_t address : addresses)
    --lines[address / lineBytes].readers[llvm::to_underlying(reader)];
}

Error SharedMemory::checkIdle() const {
  const char *verb = "exits, and gives up the line";
  for (uint32_t line : llvm::seq(lines.size())) {
    if (Error error = checkFilled(verb, line * lineBytes, std::nullopt))
      return error;
    if (Error error = checkUnread(verb, line * lineBytes))
      return error;
  }
  return Error::success();
}
