//===- KernelFiles.cpp - What --emit writes -------------------------------===//
//
// The user names only the first file, so one called k.1.ptx may be theirs. Ours
// end in a seal: a comment with a checksum of their name and contents. Only a
// file whose seal holds is replaced or removed.
//
//===----------------------------------------------------------------------===//

#include "KernelFiles.h"

#include "OutputFiles.h"
#include "Support.h"

#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/xxhash.h"

using namespace tenon;
using namespace tenon::run;
using llvm::Error;
using llvm::StringRef;
namespace fs = llvm::sys::fs;
namespace path = llvm::sys::path;

/// Always of one length. A code object's loader never reads that far.
static std::string makeSeal(StringRef file, StringRef image) {
  return llvm::formatv("\n// tenon-run may replace this file: {0:x-16}\n",
                       llvm::xxh3_64bits(path::filename(file)) ^
                           llvm::xxh3_64bits(image));
}

static bool isSealed(StringRef file) {
  if (!fs::is_regular_file(file))
    return false;
  auto buffer = llvm::MemoryBuffer::getFile(file);
  StringRef text = buffer ? (*buffer)->getBuffer() : "";
  size_t length = std::min(makeSeal("", "").size(), text.size());
  return text.ends_with(makeSeal(file, text.drop_back(length)));
}

static std::string getSibling(StringRef first, size_t index) {
  StringRef extension = path::extension(first);
  return llvm::formatv("{0}.{1}{2}", first.drop_back(extension.size()), index,
                       extension);
}

/// The files that are named like kernels from `count` on.
static std::vector<std::string> findSurplus(StringRef first, size_t count) {
  std::vector<std::string> files;
  std::error_code code;
  StringRef folder =
      path::has_parent_path(first) ? path::parent_path(first) : ".";
  for (fs::directory_iterator entry(folder, code), end; !code && entry != end;
       entry.increment(code)) {
    StringRef name = path::filename(entry->path());
    StringRef rest = name.substr(path::stem(first).size() + 1);
    if (size_t index = 0; !rest.consumeInteger(10, index) && index >= count &&
                          name == path::filename(getSibling(first, index)))
      files.push_back(getSibling(first, index));
  }
  return files;
}

Error run::emitKernels(const tenon_plan *plan, StringRef firstPath) {
  size_t count = tenon_internal_get_kernel_count(plan);
  if (count == 0)
    return fail("the results are empty, so there is no kernel to emit");
  bool hasSiblings = !isStream(firstPath);
  std::vector<OutputFile> files;
  for (size_t index = 0; index < count; ++index) {
    tenon_internal_kernel kernel = tenon_internal_get_kernel(plan, index);
    OutputFile &file = files.emplace_back(OutputFile{
        .path = firstPath.str(), .body = {kernel.image, kernel.image_size}});
    if (index == 0 || !hasSiblings)
      continue;
    file.path = getSibling(firstPath, index);
    file.trailer = makeSeal(file.path, {kernel.image, kernel.image_size});
    if (fs::exists(file.path) && !isSealed(file.path))
      return fail("kernel {0} would replace '{1}', which is not as --emit "
                  "left it; remove that file, or give another -o",
                  index, file.path);
  }
  if (Error error = writeFiles(files); error || !hasSiblings)
    return error;

  for (const std::string &file : findSurplus(firstPath, count))
    if (!isSealed(file))
      llvm::errs() << "tenon-run: warning: '" << file
                   << "' is no kernel of this program, and stays because it "
                      "is not as --emit left it\n";
    else if (std::error_code code = fs::remove(file))
      return fail("cannot remove '{0}', an earlier program's kernel: {1}", file,
                  code.message());
  return Error::success();
}
