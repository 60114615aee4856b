//===- OutputFiles.cpp - Writes all files or none -------------------------===//

#include "OutputFiles.h"

#include "Support.h"

#include "llvm/ADT/ScopeExit.h"
#include "llvm/ADT/SmallString.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Signals.h"

#include <filesystem>
#include <map>
#include <unistd.h>

using namespace tenon;
using namespace tenon::run;
using llvm::Error;
namespace fs = llvm::sys::fs;

static Error cannotWrite(llvm::StringRef path, std::error_code code) {
  if (!code)
    return Error::success();
  return fail("cannot write '{0}': {1}", path, code.message());
}

static Error takeError(llvm::raw_fd_ostream &os, llvm::StringRef path) {
  std::error_code code = os.error();
  os.clear_error();
  return cannotWrite(path, code);
}

bool run::isStandardOutput(llvm::StringRef path) {
  return path == "-" || path == "/dev/stdout";
}

bool run::isStream(llvm::StringRef path) {
  return isStandardOutput(path) || path == "/dev/stderr" ||
         path.starts_with("/dev/fd/") ||
         (fs::exists(path) && !fs::is_regular_file(path));
}

static Error write(const OutputFile &file, llvm::raw_fd_ostream &os) {
  os << file.header;
  os.write(file.body.data(), file.body.size());
  os << file.trailer;
  if (&os != &llvm::outs())
    os.close();
  else
    os.flush();
  return takeError(os, file.path);
}

static Error append(const OutputFile &file) {
  if (isStandardOutput(file.path))
    return write(file, llvm::outs());
  std::error_code code;
  llvm::raw_fd_ostream os(file.path, code, fs::OF_Append);
  return code ? cannotWrite(file.path, code) : write(file, os);
}

/// Follows every link, even one to a file that does not exist yet.
static std::filesystem::path resolve(std::filesystem::path path,
                                     std::error_code &code) {
  path = weakly_canonical(absolute(path, code), code);
  while (!code && fs::is_symlink_file(path.c_str()))
    path =
        weakly_canonical(path.parent_path() / read_symlink(path, code), code);
  return path;
}

bool run::overwrites(llvm::StringRef output, llvm::StringRef input) {
  // As in writing, `absent/../a` is `a`.
  std::error_code code;
  std::string target =
      isStream(output) ? output.str() : resolve(output.str(), code).string();
  fs::file_status written, read;
  return !(output == "-" ? fs::status(STDOUT_FILENO, written)
                         : fs::status(target, written)) &&
         !(input == "-" ? fs::status(STDIN_FILENO, read)
                        : fs::status(input, read)) &&
         fs::is_regular_file(read) && fs::equivalent(written, read);
}

/// Temporary files, by the real path that each will take.
using Staged = std::map<std::string, std::string>;

static Error stage(const OutputFile &file, Staged &staged) {
  std::error_code code;
  std::filesystem::path path = resolve(file.path, code);
  llvm::ErrorOr<fs::perms> permissions = fs::getPermissions(path.c_str());
  // A rename would not ask.
  if (permissions)
    code = fs::access(path.c_str(), fs::AccessMode::Write);
  if (code)
    return cannotWrite(file.path, code);
  if (staged.contains(path))
    return fail("'{0}' is named for two outputs", file.path);

  // fs::TempFile would also replace each % in the user's part of the path.
  llvm::SmallString<32> name;
  fs::createUniquePath(".tenon-%%%%%%%%%%%%.tmp", name, /*MakeAbsolute=*/false);
  const std::string &temporary = staged[path] =
      path.parent_path() / name.c_str();
  llvm::sys::RemoveFileOnSignal(temporary);
  llvm::raw_fd_ostream os(temporary, code, fs::CD_CreateNew);
  if (!code && permissions)
    code = fs::setPermissions(temporary, *permissions);
  return code ? cannotWrite(file.path, code) : write(file, os);
}

Error run::writeFiles(llvm::ArrayRef<OutputFile> files) {
  if (Error error = takeError(llvm::outs(), "/dev/stdout"))
    return error;
  Staged staged;
  llvm::scope_exit discardRest([&] {
    for (auto &[path, temporary] : staged)
      std::ignore = fs::remove(temporary);
  });

  for (const OutputFile &file : files)
    if (!isStream(file.path))
      if (Error error = stage(file, staged))
        return error;
  for (const OutputFile &file : files)
    if (isStream(file.path))
      if (Error error = append(file))
        return error;
  for (const auto &[path, temporary] : staged)
    if (Error error = cannotWrite(path, fs::rename(temporary, path)))
      return error;
  return Error::success();
}
