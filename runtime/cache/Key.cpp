//===- Key.cpp - What an entry is stored under ----------------------------===//

#include "cache/Key.h"

#include "cache/Encoding.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/BLAKE3.h"
#include "llvm/Support/FormatVariadic.h"

#include <bit>
#include <link.h>

using namespace tenon;
using namespace tenon::cache;

template <typename... Parts>
static Key hash(const Parts &...parts) {
  return llvm::BLAKE3::hash(
      llvm::arrayRefFromStringRef(Writer::encode(parts...)));
}

/// Appends the ELF notes of `object` to `*notes`, if this function is in it.
static int readOwnNotes(dl_phdr_info *object, size_t, void *notes) {
  llvm::ArrayRef segments(object->dlpi_phdr, object->dlpi_phnum);
  auto here = reinterpret_cast<uintptr_t>(&readOwnNotes) - object->dlpi_addr;
  if (llvm::none_of(segments, [&](const auto &segment) {
        return here - segment.p_vaddr < segment.p_memsz;
      }))
    return 0;
  for (const auto &segment : segments)
    if (segment.p_type == PT_NOTE)
      static_cast<std::string *>(notes)->append(
          std::bit_cast<const char *>(object->dlpi_addr + segment.p_vaddr),
          segment.p_memsz);
  return 1;
}

/// One note is the build id, the linker's hash of all of Tenon and its LLVM. It
/// is read from memory, since an upgrade may have replaced the file.
static std::string identifyBuild() {
  std::string notes;
  dl_iterate_phdr(readOwnNotes, &notes);
  return notes;
}

std::string cache::getDigest(const Program &program,
                             const CompileOptions &options) {
  return llvm::toHex(
      hash(program.bytecode, program.rewrites, program.includers, options));
}

Keys::Keys(const Program &program, const Target &target)
    : toolchain(Writer::encode(identifyBuild(), target,
                               identifyLibraries(program, target))) {}

Key Keys::ofRecipe(const std::string &digest,
                   const Specialization &specialization) const {
  return hash(llvm::StringRef("recipe"), toolchain, digest, specialization);
}

Key Keys::ofBinary(llvm::StringRef name) const {
  return hash(llvm::StringRef("binary"), toolchain, name);
}

Key cache::getTuningKey(const Target &target, llvm::StringRef kernel) {
  std::string line = llvm::formatv("tuning {0} {1} {2}", target.getFamilyName(),
                                   target.computeUnits, kernel);
  return llvm::BLAKE3::hash(llvm::arrayRefFromStringRef(line));
}
