//===- Aliasing.h - Which operands may share memory -------------*- C++ -*-===//
//
// Inputs may overlap each other. An output may lie exactly on an input that it
// was declared to replace, and must if the program declares that. Nothing else
// may overlap.
//
//===----------------------------------------------------------------------===//

#ifndef TENON_RUNTIME_ALIASING_H
#define TENON_RUNTIME_ALIASING_H

#include "Operands.h"

#include "tenon/Plan/Recipe.h"

namespace tenon {

/// The pairs that the program and the caller declare, if each has one type and
/// layout.
llvm::Expected<std::vector<InPlace>>
listInPlace(llvm::ArrayRef<tenon_in_place> declared, const CheckedCall &call);

/// Fails unless `recipe` is done with each element of the input by the time
/// that it stores the result's.
llvm::Error checkInPlace(InPlace pair, const CheckedCall &call,
                         const Recipe &recipe);

/// The inputs, the outputs or the workspace of a launch.
struct BoundOperands {
  llvm::ArrayRef<PlannedOperand> operands;
  llvm::ArrayRef<std::byte *> addresses;
};

/// Takes time in proportion to n log n, and to the pairs whose bounds
/// intersect.
llvm::Error checkOverlaps(const BoundOperands &inputs,
                          const BoundOperands &outputs,
                          const BoundOperands &workspace,
                          llvm::ArrayRef<InPlace> allowed);

} // namespace tenon

#endif // TENON_RUNTIME_ALIASING_H
