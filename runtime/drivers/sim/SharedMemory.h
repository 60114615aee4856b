//===- SharedMemory.h - A block's memory, and who is using it ---*- C++ -*-===//
//
// Bulk copies and warpgroup products move their data the moment they start, and
// hold their lines until a thread has waited for them. So every phase ends as
// early as on any device, and every use of a line that a device might find
// unfinished is a fault.
//
//===----------------------------------------------------------------------===//

#ifndef TENON_RUNTIME_DRIVERS_SIM_SHAREDMEMORY_H
#define TENON_RUNTIME_DRIVERS_SIM_SHAREDMEMORY_H

#include "Driver.h"

#include "llvm/ADT/BitVector.h"
#include "llvm/ADT/Sequence.h"

#include <map>

namespace tenon::sim {

/// A block's addresses count from a multiple of this, as a device's do from 0.
constexpr uint32_t windowBytes = 1 << 18;
constexpr uint32_t lineBytes = 128, pieceBytes = 16;

/// The address in its block's window.
inline uint32_t toLocal(uintptr_t address) { return address % windowBytes; }
inline uint32_t toLocal(const void *address) {
  return toLocal(reinterpret_cast<uintptr_t>(address));
}

/// Where the engines keep the byte that would be at `address`.
inline uint32_t swizzle(uint32_t address) {
  return address ^ (address / lineBytes % 8 * pieceBytes);
}

/// The barrier of `tenon.phase_init`.
class PhasedBarrier {
public:
  PhasedBarrier(uint32_t offset, int arrivals)
      : offset(offset), arrivals(arrivals), lackedArrivals(arrivals) {}

  uint64_t getPhase() const { return phase; }
  /// Counts arrivals, and bytes that are expected or, if negative, have come.
  llvm::Error count(int arrived, int64_t bytes);
  /// Whether a wait by `subgroup` is over.
  bool tryWait(int subgroup, uint32_t parity);
  /// Whether `subgroup`, or else any, has seen the end of phase `nth`.
  bool hasSeen(uint64_t nth, std::optional<int> subgroup) const;
  /// What one subgroup has seen, all now have.
  void shareSights() { seen.fill(*std::ranges::max_element(seen)); }

  std::string describe(uint64_t nth) const;
  /// The current phase, and what it lacks.
  std::string describeLack() const;

  bool isPublished = false;

private:
  uint32_t offset;
  int arrivals, lackedArrivals;
  int64_t lackedBytes = 0;
  uint64_t phase = 0;
  std::array<uint64_t, 32> seen{}; ///< The phases, by subgroup.
};

/// Its addresses are those of `toLocal`.
class SharedMemory {
public:
  enum class Reader : uint8_t { Product, BulkStore };

  explicit SharedMemory(Region bytes);

  Region getBytes() const { return bytes; }
  std::byte *at(uint32_t address) const { return &bytes[address - start]; }
  /// For a new block.
  void reset(std::byte poison);

  llvm::Error initialize(uint32_t barrier, int arrivals);
  void publishBarriers();
  /// Bulk copies and other blocks are outsiders.
  llvm::Expected<PhasedBarrier &> findBarrier(uint32_t address,
                                              bool isOutsider);
  /// At a barrier of the whole block.
  void synchronize();

  /// A thread's own accesses, which are known to lie inside. A store adds to
  /// its `unfenced` lines.
  llvm::Error load(uint32_t address, int subgroup) const;
  llvm::Error store(uint32_t address, int subgroup, llvm::BitVector &unfenced);
  void fence(llvm::BitVector &unfenced);

  /// A bulk load takes the line at `address` for the barrier's current phase.
  llvm::Error fill(uint32_t address, const PhasedBarrier &barrier);
  /// `reader` holds the line until it is released. It was started by `count`
  /// subgroups, from the `first`.
  llvm::Error hold(uint32_t address, Reader reader, int first, int count);
  void release(llvm::ArrayRef<uint32_t> addresses, Reader reader);

  /// Whether the block may exit.
  llvm::Error checkIdle() const;

private:
  struct Line {
    const PhasedBarrier *barrier = nullptr; ///< That of its last bulk load.
    uint64_t phase = 0;
    std::array<int, 2> readers{};
    int unfencedThreads = 0;
  };

  llvm::Error complain(const char *verb, uint32_t address,
                       const llvm::Twine &why) const;
  llvm::Error checkFilled(const char *verb, uint32_t address,
                          std::optional<int> subgroup) const;
  llvm::Error checkUnread(const char *verb, uint32_t address) const;
  llvm::Error checkForEngine(const char *verb, uint32_t address) const;

  Region bytes;
  uint32_t start;
  std::vector<Line> lines; ///< From address 0.
  std::map<uint32_t, PhasedBarrier> barriers;
};

} // namespace tenon::sim

#endif // TENON_RUNTIME_DRIVERS_SIM_SHAREDMEMORY_H
