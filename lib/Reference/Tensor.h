//===- Tensor.h - The evaluator's values ------------------------*- C++ -*-===//

#ifndef TENON_LIB_REFERENCE_TENSOR_H
#define TENON_LIB_REFERENCE_TENSOR_H

#include "Element.h"
#include "tenon/Reference/Evaluator.h"

#include "llvm/ADT/STLFunctionalExtras.h"

#include <memory>

namespace tenon::reference {

using Shape = llvm::SmallVector<int64_t>;

int64_t countElements(llvm::ArrayRef<int64_t> sizes);

/// A strided view of the caller's memory, or of elements that the evaluator
/// computed. A scalar is a tensor of rank 0.
class Tensor {
public:
  Tensor(ElementType type, const HostView &view);

  /// Calls `next` for each element, in row-major order.
  Tensor(ElementType type, llvm::ArrayRef<int64_t> sizes,
         llvm::function_ref<Element()> next);

  ElementType getType() const { return type; }
  llvm::ArrayRef<int64_t> getSizes() const { return sizes; }

  /// A view of `newSizes` in which axis `i` has become axis `axes[i]`, and the
  /// elements repeat along the others.
  Tensor place(llvm::ArrayRef<int64_t> axes,
               llvm::ArrayRef<int64_t> newSizes) const;

  /// A view whose axis `i` is this one's `permutation[i]`.
  Tensor transpose(llvm::ArrayRef<int64_t> permutation) const;

  /// A view of `size` elements along `axis`, from `first`, `step` apart.
  Tensor slice(size_t axis, int64_t first, int64_t size, int64_t step) const;

  /// A copy with the same elements in the same row-major order.
  Tensor reshape(llvm::ArrayRef<int64_t> newSizes) const;

private:
  friend class Reader;

  /// The elements' fields apart, since an exact tensor needs only the first.
  struct Storage {
    std::vector<int64_t> values;
    std::vector<std::pair<double, PackedTrials>> errors;
  };

  ElementType type;
  Shape sizes, strides;
  int64_t offset = 0;
  const std::byte *host = nullptr;
  std::shared_ptr<const Storage> computed;
};

/// Reads a tensor's elements in row-major order.
class Reader {
public:
  explicit Reader(Tensor source);

  Element next();

private:
  Tensor tensor;
  Shape index;
  int64_t offset;
};

} // namespace tenon::reference

#endif // TENON_LIB_REFERENCE_TENSOR_H
