//===- Specialization.h - The class of a launch -----------------*- C++ -*-===//
//
// Launches of one class run the same kernels, and differ only in the values of
// the class's symbols.
//
//   a size written in a type, or at most 8    a constant
//   a size that a reshape splits or merges    the product of its factors
//   any other size, such as 4104              8 * s0[513, 1024]
//   a stride that steps over another axis     that axis's stride * size
//   any other stride or index value           as a size, with its sign
//
// A size's range runs between powers of two. But a large matrix product is only
// fast if its tiles fill whole waves, so a launch that has one knows its sizes
// to within 32, or 3%: 4104 is then 8 * s0[513, 528].
//
// The rows that meet a weight are the size that varies most, and no vector runs
// along them. So only their range is known, and the first one is [2, 4]. In a
// large batch of small matrices, however, all three sides are constants.
//
//===----------------------------------------------------------------------===//

#ifndef TENON_PLAN_SPECIALIZATION_H
#define TENON_PLAN_SPECIALIZATION_H

#include "tenon/Plan/Signature.h"
#include "tenon/Plan/Size.h"

#include "llvm/Support/Error.h"

#include <vector>

namespace tenon {

/// Everything that the compiler may assume of a launch, and so the key under
/// which its result is cached.
struct Specialization {
  struct Layout {
    /// In elements. An axis of size 1, and every axis of an empty tensor, has
    /// the stride that it would have in a dense tensor.
    llvm::SmallVector<Size> strides;
    /// Of the first element: a power of two, at most 16.
    int64_t alignment = 0;

    bool operator==(const Layout &) const = default;
  };

  std::vector<Size> sizes; ///< By SizeId.
  /// One for each input and result. That of a scalar is empty.
  std::vector<Layout> inputs, results;

  llvm::SmallVector<Size> getSizes(llvm::ArrayRef<SizeId> ids) const;

  bool operator==(const Specialization &) const = default;
};

llvm::hash_code hash_value(const Specialization::Layout &layout);
llvm::hash_code hash_value(const Specialization &specialization);

/// An input or output of one launch. A scalar has no sizes.
struct Operand {
  ElementType type; ///< I64 serves for an index too.
  llvm::ArrayRef<int64_t> sizes;
  llvm::ArrayRef<int64_t> strides; ///< In elements; none if dense row-major.
  /// Of the first element. Only its alignment matters, so 0 means 16 bytes.
  uintptr_t address = 0;
  int64_t indexValue = 0; ///< For an input that is an index.
};

struct Classification {
  Specialization specialization;
  std::vector<int64_t> symbols; ///< This launch's values, by Symbol::id.
  std::vector<llvm::SmallVector<int64_t>> resultShapes;
};

/// Checks a launch against `signature` (the number, types, ranks, sizes and
/// alignment of its operands) and finds its class. Without `outputs`, results
/// are dense and 16-byte aligned.
llvm::Expected<Classification> classify(const Signature &signature,
                                        llvm::ArrayRef<Operand> inputs,
                                        llvm::ArrayRef<Operand> outputs = {});

} // namespace tenon

#endif // TENON_PLAN_SPECIALIZATION_H
