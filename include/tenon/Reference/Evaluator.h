//===- Evaluator.h - What a program means -----------------------*- C++ -*-===//
//
// A naive interpreter against which kernels are checked. It shares no code with
// the code generator, and no MLIR type crosses this interface.
//
// A correct kernel may add in any order, so its floats need not equal the
// evaluator's. Each element therefore comes with a tolerance: how far rounding
// can take a kernel that keeps to the dialect's numerics.
//
//===----------------------------------------------------------------------===//

#ifndef TENON_REFERENCE_EVALUATOR_H
#define TENON_REFERENCE_EVALUATOR_H

#include "tenon/Plan/Signature.h"

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/SmallVector.h"
#include "llvm/ADT/StringRef.h"
#include "llvm/Support/Error.h"

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

namespace tenon::reference {

/// Elements in host memory, of the type that the program declares for them. A
/// scalar has rank 0, and an `index` is an int64_t.
struct HostView {
  const void *data = nullptr; ///< The element whose indices are all 0.
  llvm::SmallVector<int64_t> sizes;
  llvm::SmallVector<int64_t> strides; ///< In elements; of any sign.
};

/// A dense row-major result.
struct HostTensor {
  ElementType type;
  llvm::SmallVector<int64_t> sizes;
  std::vector<std::byte> bytes;
  /// For each element; infinite where the program does not determine it.
  std::vector<double> tolerances;
  /// False if it derives from an op with several right results, if only in the
  /// sign of a zero: a sum of floats, `maxnumf` or `minnumf`.
  bool isUnique = true;
};

/// Who is held against the result, and so what they may change.
enum class Freedom : uint8_t {
  Kernel,  ///< The order of a sum.
  Rewrite, ///< Also its factors, so a NaN that it makes of infinities is open.
};

/// Runs the one function in `program`, which is `Program::bytecode`.
llvm::Expected<std::vector<HostTensor>>
evaluate(llvm::StringRef program, llvm::ArrayRef<HostView> inputs,
         Freedom freedom = Freedom::Kernel);

/// How a result differs from the evaluator's.
struct Comparison {
  double maxError = 0;      ///< Absolute, over the determined elements.
  int64_t mismatches = 0;   ///< Elements further off than their tolerance.
  int64_t undetermined = 0; ///< Elements for which any value passes.
  /// As in "at [2, 5]: got 1.5, expected 1.25 within 3e-07"; empty if none.
  std::string firstMismatch;
  /// Why passing means nothing, as in "none of its 4 elements is determined";
  /// empty if a wrong result would have failed.
  std::string blindness;

  bool passed() const { return mismatches == 0; }
};

/// Compares `actual`, of the same type and sizes, with `expected`. NaN matches
/// NaN, and integers are exact unless they derive from inexact floats.
Comparison compare(const HostTensor &expected, const HostView &actual);

/// Compares two programs' results, of the same type and sizes. An element may
/// be off by both tolerances, and the sign of an exact zero counts. It is
/// undetermined only if it is so in both. With `refines`, it is enough that
/// `expected` leaves it open, or that an `actual` that is not unique does.
Comparison compare(HostTensor expected, const HostTensor &actual, bool refines);

} // namespace tenon::reference

#endif // TENON_REFERENCE_EVALUATOR_H
