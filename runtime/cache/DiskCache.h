//===- DiskCache.h - Recipes and binaries kept in files ---------*- C++ -*-===//

#ifndef TENON_RUNTIME_CACHE_DISKCACHE_H
#define TENON_RUNTIME_CACHE_DISKCACHE_H

#include "cache/Folder.h"

#include <atomic>
#include <mutex>

namespace tenon::cache {

/// A folder, if there is one, that never fails: a fault is noted, and is then
/// a miss or an entry not kept. Thread-safe.
class DiskCache {
public:
  explicit DiskCache(std::optional<Folder> folder)
      : folder(std::move(folder)) {}

  /// What `decode` makes of the entry for `key`. It returns an optional.
  template <typename Decode>
  auto read(const Key &key, Decode decode) -> decltype(decode("")) {
    if (!folder)
      return std::nullopt;
    std::optional<std::string> contents;
    check("read", key, folder->read(key).moveInto(contents));
    if (!contents)
      return std::nullopt;
    auto value = decode(*contents);
    if (!value)
      check("read", key, llvm::createStringError("its contents are invalid"));
    return value;
  }

  void write(const Key &key, llvm::StringRef contents) {
    if (folder)
      check("write", key, folder->write(key, contents));
  }

  /// Whether the entry for `key` should be there, but is not.
  bool lacks(const Key &key) const { return folder && !folder->touch(key); }

  llvm::Error checkFolder() const {
    return folder ? folder->check() : llvm::Error::success();
  }

  /// Notes `error`, if it is one, of an attempt to `verb` an entry.
  void check(llvm::StringRef verb, const Key &key, llvm::Error error) {
    if (!error)
      return;
    std::string reason = llvm::toString(std::move(error));
    std::call_once(hasFault, [&] {
      firstFault =
          ("cannot " + verb + " " + folder->getPath(key) + ": " + reason).str();
    });
    ++faults;
  }

  uint64_t getFaultCount() const { return faults; }
  /// Null if there was none. It lives as long as the cache.
  const char *getFirstFault() const {
    return faults == 0 ? nullptr : firstFault.c_str();
  }

private:
  std::optional<Folder> folder;
  std::atomic<uint64_t> faults = 0;
  std::once_flag hasFault;
  std::string firstFault;
};

} // namespace tenon::cache

#endif // TENON_RUNTIME_CACHE_DISKCACHE_H
