//===- Shapes.h - The sizes of the values of specialised IR -----*- C++ -*-===//

#ifndef TENON_CODEGEN_FUSION_SHAPES_H
#define TENON_CODEGEN_FUSION_SHAPES_H

#include "tenon/Transforms/Extents.h"

namespace tenon {

/// What Extents.h finds for each tensor of a block, worked out once.
///
/// Planning has checked that sizes which must agree do, so two that differ as
/// products of symbols may still be equal, and either will serve.
class Shapes {
public:
  /// `arguments` has a layout for each argument of `block`; a scalar's may be
  /// null. Reports an op whose sizes do not follow from them.
  static mlir::FailureOr<Shapes> infer(mlir::Block &block,
                                       llvm::ArrayRef<LayoutAttr> arguments);

  /// Empty for a scalar.
  Shape of(mlir::Value value) const { return shapes.lookup(value); }
  Size countElements(mlir::Value value) const { return product(of(value)); }

  /// The value of an index that the plan knows.
  std::optional<Size> evaluate(mlir::OpFoldResult index) const {
    return findIndex(index, shapes);
  }
  /// That of an operand of an op that `infer` has accepted.
  Size getIndex(mlir::OpFoldResult index) const {
    return evaluate(index).value_or(0);
  }

  /// The sizes of the axes that `reduction` sums over.
  Shape getReducedSizes(mlir::Operation *reduction) const;

private:
  std::optional<Shape> findResultShape(mlir::Operation *op) const;

  KnownShapes shapes;
};

/// That of a buffer in the workspace.
LayoutAttr getDenseLayout(mlir::MLIRContext *context, const Shape &shape);

} // namespace tenon

#endif // TENON_CODEGEN_FUSION_SHAPES_H
