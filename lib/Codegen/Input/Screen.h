//===- Screen.h - Applies the limits before MLIR reads a source -*- C++ -*-===//
//
// MLIR's readers recurse and allocate as their input tells them to, so a source
// is first skimmed, in linear time and without building anything.
//
//===----------------------------------------------------------------------===//

#ifndef TENON_CODEGEN_INPUT_SCREEN_H
#define TENON_CODEGEN_INPUT_SCREEN_H

#include "llvm/ADT/StringRef.h"
#include "llvm/Support/Error.h"

#include <string>

namespace tenon {

enum class Limit : uint8_t {
  Bytes,
  ExpandedBytes,
  Ops,
  Nesting,
  WordLength,
  IntegerBits,
};

/// "the program has more than 100000 ops".
std::string describeExcess(Limit limit);

/// Leaves to the parser the errors that it survives. Messages call the source
/// `name`.
llvm::Error screenText(llvm::StringRef text, llvm::StringRef name);

/// Also refuses counts and indices that cannot be right, as in a damaged file.
llvm::Error screenBytecode(llvm::StringRef bytes, llvm::StringRef name);

} // namespace tenon

#endif // TENON_CODEGEN_INPUT_SCREEN_H
