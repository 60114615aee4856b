//===- Api.cpp - libamdhip64, loaded at run time --------------------------===//

#include "drivers/hip/Api.h"

#include "tenon/Plan/VendorFiles.h"

#include <array>

using namespace tenon;
using namespace tenon::hip;

constinit Api hip::api;

llvm::Error hip::makeDriverError(const char *function, hipError_t result) {
  // Otherwise the thread's next check would blame a call of the application's.
  api.hipGetLastError.address();
  return makeError(ErrorKind::Device,
                   llvm::Twine(function) +
                       " failed: " + api.hipGetErrorString.address(result) +
                       " (HIP error " + llvm::Twine(int{result}) + ")");
}

static llvm::Expected<void *> openLibrary() {
  constexpr std::array names = {"libamdhip64.so.7", "libamdhip64.so.6",
                                "libamdhip64.so"};
  // Streams and memory mean nothing to a second copy of HIP, so one that the
  // process already has, such as PyTorch's own, comes first.
  for (const char *name : names)
    if (void *library = dlopen(name, RTLD_NOW | RTLD_NOLOAD))
      return library;

  std::vector<std::string> prefixes = {""};
  for (const std::string &folder : getRocmLibraryFolders())
    prefixes.push_back(folder + "/");
  std::string reasons;
  for (const std::string &folder : prefixes) {
    for (const char *name : names) {
      if (void *library =
              dlopen((folder + name).c_str(), RTLD_NOW | RTLD_LOCAL))
        return library;
      reasons += std::string("\n  ") + dlerror();
    }
  }
  return makeError(ErrorKind::Device,
                   "no HIP library; install ROCm 6 or later, or set ROCM_PATH" +
                       reasons);
}

static llvm::Error fillTable() {
  llvm::Expected<void *> handle = openLibrary();
  if (!handle)
    return handle.takeError();
  gpu::Library library{*handle, "the HIP library", "ROCm 6"};
#define TENON_HIP_FUNCTION(result, symbol, ...)                                \
  if (llvm::Error error = library.resolve(api.symbol))                         \
    return error;
#include "drivers/hip/Api.def"
  return llvm::Error::success();
}

llvm::Error hip::loadApi() { return gpu::loadOnce<fillTable>(); }
