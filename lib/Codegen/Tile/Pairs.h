//===- Pairs.h - A prologue at two points at once ---------------*- C++ -*-===//
//
// A word holds two 16-bit floats, and one instruction adds or multiplies both.
// That serves any node whose values such a float holds exactly, whatever the
// node's own type.
//
// Small integers need no conversion. Under the exponent at which a float counts
// in ones, a field's bits are its value plus a *bias*, which is 128 in bf16.
// The subtraction of a zero point takes that away for nothing:
//
//   (q - z) * s    ->    ((q | 0x4300) - (z | 0x4300)) * s
//
//===----------------------------------------------------------------------===//

#ifndef TENON_CODEGEN_TILE_PAIRS_H
#define TENON_CODEGEN_TILE_PAIRS_H

#include "Tile/Fields.h"

namespace tenon {

class Pairs {
public:
  static bool suit(const Fusion &fusion, NodeId root, mlir::Type type);

  Pairs(Evaluator &values, NodeId root, mlir::FloatType type);

  /// A vector of the root's two values, with the bits that Evaluator gives.
  mlir::Value at(const Point &first, const Point &second);
  Fields &getFields() { return fields; }

private:
  /// The values of a node that is always a small whole number.
  struct Range {
    int64_t low, high;
    int64_t bias = 0;     ///< With which it comes cheapest.
    bool isField = false; ///< Whether the node extends the bits of its operand.
  };
  using Key = llvm::SmallVector<uintptr_t, 4>;
  using Identities = llvm::DenseMap<NodeId, unsigned>;

  std::optional<Range> findRange(const Node &node) const;
  bool fits(NodeId id, int64_t bias) const;
  Identities identify(const Point &point);

  /// The node's values plus `bias`; null if the type may not hold them.
  mlir::Value get(NodeId id, int64_t bias = 0);
  mlir::Value emitWhole(NodeId id, int64_t bias);
  mlir::Value emitSum(const Node &node, int64_t bias);
  mlir::Value emitFloat(NodeId id);
  mlir::Value emitArithmetic(const Node &node);
  /// From Evaluator, in the node's own type.
  Values getScalars(NodeId id);
  mlir::Value add(mlir::Value pair, int64_t number);

  KernelBuilder &k;
  Evaluator &values;
  const Fusion &fusion;
  NodeId root;
  mlir::FloatType type;
  Fields fields;
  llvm::SmallVector<NodeId> needed;
  llvm::DenseMap<NodeId, Range> ranges;

  /// Points at which a node is made of the same values give it one number. So
  /// what belongs to a group of weights is computed once.
  llvm::DenseMap<Key, unsigned> numbers;
  std::array<Point, 2> points;
  std::array<Identities, 2> identities;
  llvm::DenseMap<std::tuple<unsigned, unsigned, int64_t>, mlir::Value> known;
};

} // namespace tenon

#endif // TENON_CODEGEN_TILE_PAIRS_H
