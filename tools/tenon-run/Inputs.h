//===- Inputs.h - What --input gives a program ------------------*- C++ -*-===//

#ifndef TENON_TOOLS_TENON_RUN_INPUTS_H
#define TENON_TOOLS_TENON_RUN_INPUTS_H

#include "Array.h"

namespace tenon::run {

/// Whether the text of an input is neither a number nor a shape.
bool namesFile(llvm::StringRef text);

/// Reads one array for each of the program's inputs. There is a text for each
/// input, or for each but the tensors of static shape. An array of which only
/// the shape is known is left unallocated.
llvm::Expected<std::vector<Array>>
readInputs(const tenon_program *program, llvm::ArrayRef<std::string> texts);

enum class Booleans : uint8_t { Random, False };

/// Fills the unallocated arrays with random values, the same in every run.
llvm::Error fillRandomly(llvm::MutableArrayRef<Array> arrays,
                         Booleans booleans);

} // namespace tenon::run

#endif // TENON_TOOLS_TENON_RUN_INPUTS_H
