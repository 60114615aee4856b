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
};

bool isStandardOutput(llvm::StringRef path);

/// Writes each file under a temporary name, and renames them only when all are
/// complete. Fails at once if a report to standard output was lost.
llvm::Error writeFiles(llvm::ArrayRef<OutputFile> files);

} // namespace tenon::run

#endif // TENON_TOOLS_TENON_RUN_OUTPUTFILES_H
