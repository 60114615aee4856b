//===- VendorFiles.cpp - Where NVIDIA's and AMD's libraries are -----------===//

#include "tenon/Plan/VendorFiles.h"

#include "tenon/Plan/Forks.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"

#include <cstdlib>
#include <dlfcn.h>

using namespace llvm;
using Paths = std::vector<std::string>;

/// What holds Tenon's wheel, if this code is in <that>/tenon/lib/libtenon.so.
static Paths findOwnPackageFolder() {
  Dl_info self;
  SmallString<256> path;
  if (!dladdr(reinterpret_cast<void *>(findOwnPackageFolder), &self) ||
      sys::fs::real_path(self.dli_fname, path))
    return {};
  StringRef folder = sys::path::parent_path(path);
  return folder.consume_back("/tenon/lib") ? Paths{folder.str()} : Paths();
}

namespace {

class PackageFolders {
public:
  static PackageFolders &get() {
    static PackageFolders instance;
    return instance;
  }

  void add(std::string folder) {
    std::lock_guard lock(mutex);
    if (!is_contained(folders, folder))
      folders.push_back(std::move(folder));
  }

  /// Each of these relative paths, in each folder that has it.
  Paths find(ArrayRef<StringRef> paths) {
    std::lock_guard lock(mutex);
    Paths found;
    for (StringRef path : paths)
      for (const std::string &folder : folders)
        if (sys::fs::exists(folder + "/" + path))
          found.push_back((folder + "/" + path).str());
    return found;
  }

private:
  tenon::Mutex mutex;
  Paths folders = findOwnPackageFolder();
};

/// An installation of CUDA or ROCm.
struct Toolkit {
  const char *named; ///< By the environment, or null.
  const char *usual;

  Paths search(ArrayRef<StringRef> inToolkit,
               ArrayRef<StringRef> inWheels) const {
    Paths own;
    for (StringRef path : inToolkit)
      own.push_back((Twine(named ? named : usual) + "/" + path).str());
    Paths paths = PackageFolders::get().find(inWheels);
    paths.insert(named ? paths.begin() : paths.end(), own.begin(), own.end());
    return paths;
  }
};

} // namespace

/// An empty variable counts as unset.
static const char *readVariable(const char *name) {
  const char *value = std::getenv(name);
  return value && *value ? value : nullptr;
}

static Toolkit getCuda() {
  const char *home = readVariable("CUDA_HOME");
  return {home ? home : readVariable("CUDA_PATH"), "/usr/local/cuda"};
}

static Toolkit getRocm() { return {readVariable("ROCM_PATH"), "/opt/rocm"}; }

/// Triton, which comes with PyTorch, has a copy that is the last resort.
static std::string findMathLibrary(const char *variable, Paths candidates,
                                   StringRef inTriton) {
  if (const char *path = readVariable(variable))
    return path;
  append_range(candidates, PackageFolders::get().find(inTriton));
  auto found = find_if(candidates, [](const std::string &path) {
    return sys::fs::exists(path);
  });
  return found == candidates.end() ? candidates.front() : *found;
}

void tenon::addPackageFolder(std::string folder) {
  ForkBarrier barrier; // The first use makes the list.
  PackageFolders::get().add(std::move(folder));
}

std::string tenon::findLibdevice() {
  return findMathLibrary(
      "TENON_LIBDEVICE",
      getCuda().search({"nvvm/libdevice/libdevice.10.bc"},
                       {"nvidia/cu13/nvvm/libdevice/libdevice.10.bc",
                        "nvidia/cuda_nvcc/nvvm/libdevice/libdevice.10.bc"}),
      "triton/backends/nvidia/lib/libdevice.10.bc");
}

std::string tenon::findOcml() {
  return findMathLibrary(
      "TENON_OCML",
      getRocm().search({"amdgcn/bitcode/ocml.bc", "lib/amdgcn/bitcode/ocml.bc",
                        "lib/llvm/amdgcn/bitcode/ocml.bc"},
                       {"_rocm_sdk_core/lib/llvm/amdgcn/bitcode/ocml.bc"}),
      "triton/backends/amd/lib/ocml.bc");
}

Paths tenon::getCudaLibraryFolders() {
  return getCuda().search({"lib64", "lib"},
                          {"nvidia/cu13/lib", "nvidia/cuda_nvrtc/lib"});
}

Paths tenon::getRocmLibraryFolders() {
  return getRocm().search({"lib"}, {"_rocm_sdk_core/lib"});
}
