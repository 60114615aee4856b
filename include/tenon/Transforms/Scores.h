//===- Scores.h - The product behind a softmax ------------------*- C++ -*-===//

#ifndef TENON_TRANSFORMS_SCORES_H
#define TENON_TRANSFORMS_SCORES_H

#include "tenon/Transforms/Extents.h"

namespace tenon {

/// Elementwise ops and views that lead from a product to a softmax's scores,
/// and keep the axis of the keys whole.
struct ScorePath {
  /// The shortest from a product whose factors have the elements of `values`.
  static std::optional<ScorePath> find(mlir::Value scores, mlir::Value values);
  static std::optional<ScorePath> find(SoftmaxMatmulOp op) {
    return find(op.getScores(), op.getValues());
  }

  ContractionOpInterface product;
  /// The operand of the product that has the axis of the keys.
  unsigned keys;
  /// Each is the use of the previous one's result, the first of the product's.
  llvm::SmallVector<mlir::OpOperand *> uses;
};

/// The axis of the source of `view` that is `axis` of its result, unchanged.
std::optional<int64_t> findSourceAxis(mlir::Operation *view, int64_t axis);

} // namespace tenon

#endif // TENON_TRANSFORMS_SCORES_H
