//===- KnownPages.h - Pages that a GPU was seen to reach --------*- C++ -*-===//

#ifndef TENON_RUNTIME_DRIVERS_GPU_KNOWNPAGES_H
#define TENON_RUNTIME_DRIVERS_GPU_KNOWNPAGES_H

#include <array>
#include <atomic>
#include <bit>
#include <cstdint>

namespace tenon::gpu {

/// Spreads keys that differ by multiples of large powers of two, as addresses
/// do, over a table whose size is a power of two.
constexpr size_t scatter(uint64_t key, size_t tableSize) {
  constexpr uint64_t goldenRatio = 0x9e3779b97f4a7c15;
  return key * goldenRatio >> (64 - std::countr_zero(tableSize));
}

/// Saves asking the vendor about each address of each launch. It may forget a
/// page at any time, and does not learn that one was freed. Lock-free.
class KnownPages {
public:
  bool contains(const void *address) {
    uintptr_t page = getPage(address);
    return getSlot(page).load(std::memory_order_relaxed) == page;
  }

  void insert(const void *address) {
    uintptr_t page = getPage(address);
    getSlot(page).store(page, std::memory_order_relaxed);
  }

private:
  /// Its last byte, so that no page looks like an empty slot.
  static uintptr_t getPage(const void *address) {
    return std::bit_cast<uintptr_t>(address) | 4095;
  }

  std::atomic<uintptr_t> &getSlot(uintptr_t page) {
    return slots[scatter(page >> 12, slots.size())];
  }

  std::array<std::atomic<uintptr_t>, 8192> slots{};
};

} // namespace tenon::gpu

#endif // TENON_RUNTIME_DRIVERS_GPU_KNOWNPAGES_H
