//===- Rtc.h - NVRTC and hipRTC, loaded at run time -------------*- C++ -*-===//

#ifndef TENON_CODEGEN_TARGET_RTC_H
#define TENON_CODEGEN_TARGET_RTC_H

#include "Target/RtcApi.h"

#include "llvm/ADT/ArrayRef.h"
#include "llvm/Support/Error.h"

namespace tenon::rtc {

/// A shared library. It is never unloaded.
class Library {
public:
  /// The first of `files` that loads. Each is tried as the loader finds it,
  /// which includes a copy that the process has, and then in `folders`.
  static llvm::Expected<Library> open(llvm::ArrayRef<std::string> files,
                                      llvm::ArrayRef<std::string> folders);

  template <typename Function>
  llvm::Error find(const llvm::Twine &name, Function *&function) const {
    void *address = nullptr;
    llvm::Error error = findAddress(name).moveInto(address);
    function = reinterpret_cast<Function *>(address);
    return error;
  }

  llvm::StringRef getPath() const;
  std::string getFolder() const;
  /// Its path, size and time of modification: it is too large to hash.
  std::string identify() const;

private:
  explicit Library(void *handle) : handle(handle) {}
  llvm::Expected<void *> findAddress(const llvm::Twine &name) const;

  void *handle;
};

/// How NVRTC and hipRTC differ.
struct Vendor {
  llvm::StringRef name;   ///< "NVRTC".
  llvm::StringRef prefix; ///< Of its functions: "nvrtc".
  llvm::StringRef output; ///< As its functions call it: "PTX".
  std::vector<std::string> files, folders;
  /// The variable that names one file instead, and the one behind `folders`.
  llvm::StringRef fileVariable, rootVariable;
  /// Loads what the library needs, and lists the chips that it compiles for.
  llvm::Expected<std::vector<std::string>> (*setUp)(const Library &);
};

llvm::Expected<Library> load(const Vendor &vendor);

/// False only if the text of `source` is all that its compiler will read.
bool mayIncludeFiles(llvm::StringRef source);

/// Compiles `source` with `options`, which name `chip`. A result that depends
/// on nothing else is kept, since one function ends up in many kernels.
llvm::Expected<std::string> compile(const Vendor &vendor, llvm::StringRef chip,
                                    const std::string &source,
                                    llvm::ArrayRef<std::string> options);

} // namespace tenon::rtc

#endif // TENON_CODEGEN_TARGET_RTC_H
