//===- Operands.h - Reads and checks the caller's tensors -------*- C++ -*-===//

#ifndef TENON_RUNTIME_OPERANDS_H
#define TENON_RUNTIME_OPERANDS_H

#include "Footprint.h"

#include "tenon/Plan/Specialization.h"
#include "tenon/tenon.h"

namespace tenon {

inline constexpr tenon_location host = {TENON_LOCATION_HOST, 0};

tenon_dtype getDType(ElementType type);

/// The tensors of one call, as the caller passed them.
struct Tensors {
  llvm::ArrayRef<tenon_tensor> inputs, outputs;
};

/// What a plan fixes about one input or output.
struct PlannedOperand {
  std::string name; ///< "input 1 (%w)".
  bool isTensor;
  ElementType type;
  llvm::SmallVector<int64_t> sizes, strides;
  int64_t alignment;
  int64_t indexValue;
  Footprint footprint;             ///< Empty for a scalar.
  std::string signedRead;          ///< As in its Signature::Parameter.
  std::optional<unsigned> inPlace; ///< Likewise.
  bool isSettled = false;          ///< Likewise.

  /// The address of the first element of `tensor`, if it is what was planned
  /// for a device at `location`.
  llvm::Expected<std::byte *> bind(const tenon_tensor &tensor,
                                   tenon_location location) const;
};

/// A call that passed its program's checks.
struct CheckedCall {
  std::vector<PlannedOperand> inputs, outputs;
  Specialization specialization;
  std::vector<int64_t> symbols;
};

/// Checks a call to a device at `location`, and finds its class. Outputs may be
/// left out, and so may the data of all but `index` inputs.
llvm::Expected<CheckedCall> checkCall(const Signature &signature,
                                      Tensors tensors, tenon_location location);

using CallKey = llvm::SmallVector<uint64_t, 256>;

/// Appends all that checkCall looks at, so that calls with equal keys fare
/// alike. Returns false only for a call that checkCall refuses.
bool appendKey(CallKey &key, const Signature &signature, Tensors tensors);

using Addresses = llvm::SmallVector<std::byte *, 16>;

/// Binds each of `tensors`, which messages call `role`s.
llvm::Expected<Addresses> bindAll(llvm::ArrayRef<PlannedOperand> operands,
                                  llvm::ArrayRef<tenon_tensor> tensors,
                                  tenon_location location,
                                  llvm::StringRef role);

} // namespace tenon

#endif // TENON_RUNTIME_OPERANDS_H
