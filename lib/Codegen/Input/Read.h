//===- Read.h - From a user's file to a module of one function --*- C++ -*-===//

#ifndef TENON_CODEGEN_INPUT_READ_H
#define TENON_CODEGEN_INPUT_READ_H

#include "Compilation.h"

namespace tenon {

/// Gives `compilation` the verified module that `source` holds as text or
/// bytecode, if it is within the limits. Messages call it `name`.
llvm::Error readSource(Compilation &compilation, llvm::StringRef source,
                       llvm::StringRef name);

/// The same for bytecode alone, short of verifying it.
llvm::Error readBytecode(Compilation &compilation, llvm::StringRef bytes,
                         llvm::StringRef name);

/// Leaves in `module` only the function `entry`, with its calls inlined. With
/// no name, that is the only function or else the only public one.
llvm::Error selectEntry(mlir::ModuleOp module, llvm::StringRef entry,
                        llvm::StringRef sourceName);

} // namespace tenon

#endif // TENON_CODEGEN_INPUT_READ_H
