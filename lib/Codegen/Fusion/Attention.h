//===- Attention.h - One view of attention ----------------------*- C++ -*-===//
//
//   result[batch, row, column] = the mean over keys of values[batch, key,
//   column] weighted by exp(scores), which come from the sum over the depth of
//   queries[batch, row, depth] * keys[batch, key, depth]
//
// An axis is what its operands make it. So the heads that share their keys are
// rows, like the queries of one head, however the program has written them.
//
//===----------------------------------------------------------------------===//

#ifndef TENON_CODEGEN_FUSION_ATTENTION_H
#define TENON_CODEGEN_FUSION_ATTENTION_H

#include "Fusion/Geometry.h"

namespace tenon::attention {

/// Whether the kernel ends in a `softmax_matmul`.
bool isAttention(const Fusion &fusion);

/// Those that the first product's result depends on, given those of its
/// factors.
AxisSet getAxesOfScores(const Fusion &fusion);

/// Some axes, outermost first. There may be none.
struct Group {
  /// The widest vector of at most `limit` that divides the innermost.
  int getVector(int limit) const;

  Axes axes;
  Size size, innermost;
};

struct Problem {
  static std::optional<Problem> match(const Fusion &fusion);

  bool varies(NodeId node, const Group &group) const;
  bool masksByRow() const { return mask && varies(*mask, rows); }
  /// Of `limit` rows from a multiple of that, so many in turn share their mask.
  int countRowsAlike(int limit) const;
  /// Whether the mask changes at most once along the keys of a row.
  bool hasEdge() const;
  bool isOrdered() const { return product.isOrdered; }
  /// Of a key and its value, at most.
  int64_t countKeyBytes() const;

  const Fusion &fusion;
  const Reduction &product, &mixture;
  NodeId queries, keys, scores, values;
  std::optional<NodeId> mask;
  mlir::Type type; ///< Of the queries, keys and values.
  Group batch, rows, columns, length, depth;
};

} // namespace tenon::attention

#endif // TENON_CODEGEN_FUSION_ATTENTION_H
