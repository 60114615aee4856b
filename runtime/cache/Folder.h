//===- Folder.h - The files of the disk cache -------------------*- C++ -*-===//
//
//   KEY.entry          one entry; it was last used at its time of modification
//   KEY.entry-RANDOM   one that is being written, or whose writer was killed
//   entries.tally      a byte for each block that the others take up
//
// Processes share a folder without locks, so none can hold up another. An entry
// is renamed into place, and the tally grows by appending.
//
//===----------------------------------------------------------------------===//

#ifndef TENON_RUNTIME_CACHE_FOLDER_H
#define TENON_RUNTIME_CACHE_FOLDER_H

#include "cache/Key.h"

namespace tenon::cache {

/// The absolute path of the user's folder, or of the one that is `named`. None
/// if the user has switched the cache off, or has no home.
std::optional<std::string> locateFolder(const char *named);

/// Thread-safe. It holds no file open, so the folder may be deleted at any
/// time.
class Folder {
public:
  Folder(std::string path, uint64_t capacityBytes)
      : path(std::move(path)), capacityBytes(capacityBytes) {}

  /// Fails if something is at the path that cannot be used, even for reading.
  llvm::Error check() const;

  /// The contents of the entry for `key`, if there is one.
  llvm::Expected<std::optional<std::string>> read(const Key &key) const;

  /// Makes the folder if need be, and room in it.
  llvm::Error write(const Key &key, llvm::StringRef contents) const;

  /// Counts as a use of the entry for `key`. Returns whether there is one.
  bool touch(const Key &key) const;

  std::string getPath(const Key &key) const;

private:
  std::string path;
  uint64_t capacityBytes;
};

} // namespace tenon::cache

#endif // TENON_RUNTIME_CACHE_FOLDER_H
