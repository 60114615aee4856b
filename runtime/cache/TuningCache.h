//===- TuningCache.h - The schedules that timing has found ------*- C++ -*-===//
//
// A tuning takes long to find, so unlike other entries it outlasts the build.
// Its key is the hash of a line such as "tuning sm_90 132 KERNEL", and its
// contents are the text of a schedule. Neither may change.
//
//===----------------------------------------------------------------------===//

#ifndef TENON_RUNTIME_CACHE_TUNINGCACHE_H
#define TENON_RUNTIME_CACHE_TUNINGCACHE_H

#include "cache/DiskCache.h"

#include "tenon/Plan/Forks.h"

#include "llvm/ADT/StringMap.h"

namespace tenon::cache {

/// Thread-safe.
class TuningCache {
public:
  TuningCache(DiskCache &disk, const Target &target)
      : disk(disk), target(target) {}

  /// Empty if the kernel has not been tuned.
  std::string find(llvm::StringRef kernel) const {
    if (std::lock_guard lock(mutex); own.contains(kernel))
      return own.at(kernel);
    auto copy = [](llvm::StringRef text) { return std::optional(text.str()); };
    return disk.read(getTuningKey(target, kernel), copy).value_or("");
  }

  void keep(llvm::StringRef kernel, const std::string &schedule) {
    std::lock_guard lock(mutex);
    disk.write(getTuningKey(target, kernel), schedule);
    own[kernel] = schedule;
  }

private:
  DiskCache &disk;
  const Target &target;
  mutable Mutex mutex;
  llvm::StringMap<std::string> own; ///< The disk may not have taken them.
};

} // namespace tenon::cache

#endif // TENON_RUNTIME_CACHE_TUNINGCACHE_H
