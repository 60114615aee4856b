//===- Entry.h - The bytes of an entry on disk ------------------*- C++ -*-===//
//
//   "tenon", format version   8 bytes
//   checksum                  32 bytes, over the entry's key and its contents
//   contents                  a recipe, a binary or a tuning
//
// Later releases read the tunings of earlier ones, so they must go on accepting
// this format. The functions that read take any bytes.
//
//===----------------------------------------------------------------------===//

#ifndef TENON_RUNTIME_CACHE_ENTRY_H
#define TENON_RUNTIME_CACHE_ENTRY_H

#include "cache/Key.h"

namespace tenon::cache {

std::string seal(const Key &key, llvm::StringRef contents);

/// The contents of `entry`, if it is as it was sealed for `key`.
llvm::Expected<llvm::StringRef> unseal(const Key &key, llvm::StringRef entry);

/// What the cache had for a kernel when a recipe was compiled.
struct Tuning {
  std::string kernel;
  std::string schedule; ///< Empty if it had none.
};

/// A recipe that names its binaries instead of holding them.
struct StoredRecipe {
  Recipe recipe;
  std::vector<Key> binaries; ///< By launch.
  std::vector<Tuning> tunings;
};

std::string encodeRecipe(const Recipe &recipe, llvm::ArrayRef<Key> binaries,
                         llvm::ArrayRef<Tuning> tunings);

/// Refuses a recipe that refers to anything which a launch of `specialization`
/// does not have.
std::optional<StoredRecipe> decodeRecipe(llvm::StringRef contents,
                                         const Specialization &specialization);

std::string encodeBinary(const Binary &binary);
std::optional<Binary> decodeBinary(llvm::StringRef contents);

} // namespace tenon::cache

#endif // TENON_RUNTIME_CACHE_ENTRY_H
