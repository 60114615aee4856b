//===- Views.h - From an element of a view to its source --------*- C++ -*-===//

#ifndef TENON_CODEGEN_FUSION_VIEWS_H
#define TENON_CODEGEN_FUSION_VIEWS_H

#include "Fusion/IndexSpace.h"
#include "Fusion/Shapes.h"

namespace tenon {

/// An index for each axis of a tensor.
using Coordinates = llvm::SmallVector<LinearIndex, 4>;

/// Where in its source `view` finds its element `at`. A reshape may split an
/// axis of `space`, or add digits to it.
Coordinates lookThroughView(mlir::Operation *view, const Coordinates &at,
                            const Shapes &shapes, IndexSpace &space);

/// The coordinates of the element that is number `flat` in row-major order.
Coordinates delinearize(LinearIndex flat, const Shape &shape,
                        IndexSpace &space);

/// Holds where 0 <= `index` < `limit`.
struct Condition {
  LinearIndex index;
  Size limit;
};

/// An element of an insert_slice is element `at` of its source if the
/// conditions hold. `at` is within the source even if they do not.
struct Insertion {
  Coordinates at;
  llvm::SmallVector<Condition, 0> conditions;
};

/// None if the element `at` of `op` is certain to be the destination's.
std::optional<Insertion> lookIntoInsertion(mlir::tensor::InsertSliceOp op,
                                           const Coordinates &at,
                                           const Shapes &shapes,
                                           IndexSpace &space);

} // namespace tenon

#endif // TENON_CODEGEN_FUSION_VIEWS_H
