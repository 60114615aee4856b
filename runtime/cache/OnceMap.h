//===- OnceMap.h - Builds each value once -----------------------*- C++ -*-===//

#ifndef TENON_RUNTIME_CACHE_ONCEMAP_H
#define TENON_RUNTIME_CACHE_ONCEMAP_H

#include "tenon/Plan/Forks.h"

#include "llvm/ADT/Hashing.h"
#include "llvm/ADT/STLFunctionalExtras.h"
#include "llvm/Support/Error.h"

#include <memory>
#include <unordered_map>

namespace tenon::cache {

/// Finds a value for as long as someone else holds it. Threads that ask for one
/// key wait for a single build, while other keys proceed. A failure or a null
/// is not remembered.
template <typename Key, typename Value>
class OnceMap {
public:
  using Result = llvm::Expected<std::shared_ptr<const Value>>;

  Result get(const Key &key, llvm::function_ref<Result()> build) {
    std::shared_ptr<Slot> slot = getSlot(key);
    std::lock_guard lock(slot->mutex);
    std::shared_ptr<const Value> value = slot->value.lock();
    if (!value)
      if (llvm::Error error = build().moveInto(value))
        return error;
    slot->value = value;
    return value;
  }

  /// Makes the next `get` build again.
  void forget(const Key &key) {
    std::lock_guard lock(mutex);
    slots.erase(key);
  }

private:
  struct Slot {
    Mutex mutex;
    std::weak_ptr<const Value> value;
  };

  struct Hash {
    size_t operator()(const Key &key) const { return llvm::hash_combine(key); }
  };

  static bool isAbandoned(const std::shared_ptr<Slot> &slot) {
    if (slot.use_count() > 1)
      return false;
    std::lock_guard lock(slot->mutex); // Nobody else can have it.
    return slot->value.expired();
  }

  std::shared_ptr<Slot> getSlot(const Key &key) {
    std::lock_guard lock(mutex);
    if (auto known = slots.find(key); known != slots.end())
      return known->second;
    // Sweeping whenever the map has doubled takes constant time for each key.
    if (slots.size() >= 2 * slotsAfterSweep) {
      std::erase_if(slots, [](auto &item) { return isAbandoned(item.second); });
      slotsAfterSweep = slots.size();
    }
    return slots.emplace(key, std::make_shared<Slot>()).first->second;
  }

  Mutex mutex;
  std::unordered_map<Key, std::shared_ptr<Slot>, Hash> slots;
  size_t slotsAfterSweep = 0;
};

} // namespace tenon::cache

#endif // TENON_RUNTIME_CACHE_ONCEMAP_H
