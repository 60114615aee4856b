//===- Extents.h - The size of one axis of one tensor -----------*- C++ -*-===//
//
// These queries follow an axis back through the ops that produce it, to static
// sizes, index operands and the function's arguments. A rewrite may ask while
// it changes the IR.
//
//===----------------------------------------------------------------------===//

#ifndef TENON_TRANSFORMS_EXTENTS_H
#define TENON_TRANSFORMS_EXTENTS_H

#include "tenon/Dialect/KernelOps.h"
#include "tenon/Dialect/Ops.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/PatternMatch.h"

#include <optional>

namespace tenon {

/// One axis of a ranked tensor.
struct Axis {
  mlir::Value tensor;
  int64_t index;

  /// The size in the tensor's type, which may be dynamic.
  int64_t getDeclaredSize() const;

  bool operator==(const Axis &) const = default;
};

/// The axis that `op` measures, if its index is a constant in range.
std::optional<Axis> findAxis(mlir::tensor::DimOp op);

/// The operands' axes that have `letter`, then the result's.
llvm::SmallVector<Axis> findAxes(ContractionOpInterface op, char letter);

/// The axes of its first operand that a contraction or reduction sums over.
llvm::SmallVector<int64_t> getReducedAxes(mlir::Operation *reduction);

/// The layout of a specialised function's argument; null for any other value.
LayoutAttr findLayout(mlir::Value tensor);

using Shape = llvm::SmallVector<Size>;

/// Tensors at which a query can stop. Whoever asks about every value of a block
/// in order, and notes the answers here, pays for one step each.
using KnownShapes = llvm::DenseMap<mlir::Value, Shape>;

/// The same for rewrites, which ask in passing. While this lives, its thread's
/// queries stop where earlier ones started. It must hear of an op's erasure if
/// a query may have gone through that op.
class ExtentMemo : public mlir::RewriterBase::Listener {
public:
  ExtentMemo();
  ~ExtentMemo() override;

private:
  void notifyOperationErased(mlir::Operation *op) override;
};

/// The size of `axis`, if it is static or the function is specialised.
std::optional<Size> findSize(Axis axis,
                             const KnownShapes &known = KnownShapes());

/// The value of `index`, on the same condition.
std::optional<Size> findIndex(mlir::OpFoldResult index,
                              const KnownShapes &known);

/// Whether two axes are known to have the same size.
bool haveSameSize(Axis lhs, Axis rhs);

/// Whether the size of `axis` can be had without its tensor.
bool isDerived(Axis axis);

/// `size` as an index: a constant or `tenon.size`.
mlir::Value createSize(mlir::OpBuilder &builder, mlir::Location loc,
                       const Size &size);

/// The size of `axis` as an index: as above where `findSize` knows it, and
/// otherwise in terms of the earliest values that it depends on.
mlir::Value createSize(mlir::OpBuilder &builder, mlir::Location loc, Axis axis);

} // namespace tenon

#endif // TENON_TRANSFORMS_EXTENTS_H
