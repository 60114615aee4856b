//===- Key.h - What an entry is stored under --------------------*- C++ -*-===//

#ifndef TENON_RUNTIME_CACHE_KEY_H
#define TENON_RUNTIME_CACHE_KEY_H

#include "tenon/Codegen/Compiler.h"

namespace tenon::cache {

/// A digest of everything that an entry's contents depend on.
using Key = std::array<uint8_t, 32>;

/// Tells programs and their options apart, within one build of Tenon.
std::string getDigest(const Program &program, const CompileOptions &options);

/// Makes the keys for compiling one program for one target, with this build of
/// Tenon and the vendor's libraries as they are now.
class Keys {
public:
  Keys(const Program &program, const Target &target);

  Key ofRecipe(const std::string &digest,
               const Specialization &specialization) const;
  /// `name` is the one that the compiler gives a BinaryCache.
  Key ofBinary(llvm::StringRef name) const;

private:
  std::string toolchain;
};

/// The same in every build. `kernel` is a name that the compiler asks about.
Key getTuningKey(const Target &target, llvm::StringRef kernel);

} // namespace tenon::cache

#endif // TENON_RUNTIME_CACHE_KEY_H
