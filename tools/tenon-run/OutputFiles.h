//===- OutputFiles.h - Writes all files or none -----------------*- C++ -*-===//

#ifndef TENON_TOOLS_TENON_RUN_OUTPUTFILES_H
#define TENON_TOOLS_TENON_RUN_OUTPUTFILES_H

#include "llvm/ADT/ArrayRef.h"
#include "llvm/Support/Error.h"

#include <string>

namespace tenon::run {

struct OutputFile {
  std::string path;
  std::string header;
  llvm::ArrayRef<char> body;
  std::string trailer;
};

bool isStandardOutput(llvm::StringRef path);

/// Whether a rename would replace the thing itself, like a device or a pipe, or
/// a file that the shell has opened.
bool isStream(llvm::StringRef path);

/// Whether writing to `output` would change the file that is read as `input`,
/// under whatever name. `-` is the standard stream.
bool overwrites(llvm::StringRef output, llvm::StringRef input);

/// Writes each file under a temporary name, and renames them only when all are
/// complete. Fails at once if a report to standard output was lost.
llvm::Error writeFiles(llvm::ArrayRef<OutputFile> files);

} // namespace tenon::run

#endif // TENON_TOOLS_TENON_RUN_OUTPUTFILES_H
