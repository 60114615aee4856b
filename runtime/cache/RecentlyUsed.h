//===- RecentlyUsed.h - Keeps the latest values alive -----------*- C++ -*-===//

#ifndef TENON_RUNTIME_CACHE_RECENTLYUSED_H
#define TENON_RUNTIME_CACHE_RECENTLYUSED_H

#include "tenon/Plan/Forks.h"

#include "llvm/ADT/DenseMap.h"

#include <list>
#include <memory>

namespace tenon::cache {

/// Holds a reference to each value that was used, until later ones crowd it
/// out. Thread-safe.
class RecentlyUsed {
public:
  /// Makes `value`, which takes up `bytes`, the latest.
  void use(std::shared_ptr<const void> value, uint64_t bytes) {
    std::lock_guard lock(mutex);
    if (auto known = places.find(value.get()); known != places.end()) {
      items.splice(items.end(), items, known->second);
      return;
    }
    const void *address = value.get();
    auto place = items.insert(items.end(), {std::move(value), bytes});
    places[address] = place;
    totalBytes += bytes;
  }

  /// Lets go of the oldest until the rest fit, but never of the latest. Returns
  /// how many.
  size_t trim(uint64_t capacityBytes) {
    std::list<Item> evicted; // Their destructors run outside the lock.
    std::lock_guard lock(mutex);
    while (totalBytes > capacityBytes && items.size() > 1) {
      totalBytes -= items.front().bytes;
      places.erase(items.front().value.get());
      evicted.splice(evicted.end(), items, items.begin());
    }
    return evicted.size();
  }

  uint64_t getBytes() const {
    std::lock_guard lock(mutex);
    return totalBytes;
  }

private:
  struct Item {
    std::shared_ptr<const void> value;
    uint64_t bytes;
  };

  mutable Mutex mutex;
  std::list<Item> items; ///< Oldest first.
  llvm::DenseMap<const void *, std::list<Item>::iterator> places;
  uint64_t totalBytes = 0;
};

} // namespace tenon::cache

#endif // TENON_RUNTIME_CACHE_RECENTLYUSED_H
