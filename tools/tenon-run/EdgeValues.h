//===- EdgeValues.h - Inputs that random data never gives -------*- C++ -*-===//

#ifndef TENON_TOOLS_TENON_RUN_EDGEVALUES_H
#define TENON_TOOLS_TENON_RUN_EDGEVALUES_H

#include "Array.h"

#include "llvm/ADT/STLFunctionalExtras.h"

namespace tenon::run {

/// Fills the random ones of `arrays` with one set of edge values after another,
/// the same in every run, and calls `test` with a description of each. Stops at
/// its first error, and leaves the arrays as they were.
llvm::Error
tryEdgeValues(llvm::ArrayRef<Array> arrays,
              llvm::function_ref<llvm::Error(llvm::StringRef)> test);

} // namespace tenon::run

#endif // TENON_TOOLS_TENON_RUN_EDGEVALUES_H
