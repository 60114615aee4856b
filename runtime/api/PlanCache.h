//===- PlanCache.h - The plans that a device was last asked for -*- C++ -*-===//
//
// Working out a plan takes microseconds even if its kernels are loaded, which
// is as long as launching it. Finding it here takes a hash and one short lock.
//
//===----------------------------------------------------------------------===//

#ifndef TENON_RUNTIME_API_PLANCACHE_H
#define TENON_RUNTIME_API_PLANCACHE_H

#include "tenon/Plan/Forks.h"

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/xxhash.h"

#include <array>
#include <vector>

namespace tenon {

/// Set-associative, like a processor's cache: a key can only be in one small
/// set, which has its own lock and drops its least recently used entry.
/// `Handle` is a shared pointer.
template <typename Handle>
class PlanCache {
public:
  using Key = llvm::ArrayRef<uint64_t>;

  /// Null if there is none. Never allocates.
  Handle find(Key key) {
    uint64_t hash = getHash(key);
    Set &set = sets[hash % sets.size()];
    std::lock_guard lock(set.mutex);
    Entry *entry = set.find(hash, key);
    if (!entry)
      return nullptr;
    entry->lastUse = ++set.clock;
    return entry->plan;
  }

  void insert(Key key, Handle plan) {
    ForkBarrier barrier;
    Entry entry{getHash(key), 0, key.vec(), std::move(plan)};
    Set &set = sets[entry.hash % sets.size()];
    std::lock_guard lock(set.mutex);
    if (set.find(entry.hash, key))
      return;
    entry.lastUse = ++set.clock;
    // The old entry dies after the lock is released.
    std::swap(entry,
              *std::ranges::min_element(set.entries, {}, &Entry::lastUse));
  }

  void clear() {
    ForkBarrier barrier;
    for (Set &set : sets) {
      Entries dropped;
      std::lock_guard lock(set.mutex);
      std::swap(dropped, set.entries);
    }
  }

private:
  struct Entry {
    uint64_t hash = 0, lastUse = 0;
    std::vector<uint64_t> key;
    Handle plan;
  };
  using Entries = std::array<Entry, 8>;

  struct Set {
    Entry *find(uint64_t hash, Key key) {
      for (Entry &entry : entries)
        if (entry.hash == hash && Key(entry.key) == key)
          return &entry;
      return nullptr;
    }

    SpinLock mutex;
    uint64_t clock = 0;
    Entries entries;
  };

  static uint64_t getHash(Key key) {
    return llvm::xxh3_64bits(
        llvm::ArrayRef(reinterpret_cast<const uint8_t *>(key.data()),
                       key.size() * sizeof(uint64_t)));
  }

  std::array<Set, 128> sets;
};

} // namespace tenon

#endif // TENON_RUNTIME_API_PLANCACHE_H
