//===- Tile.h - What each lane has of a subgroup's attention ----*- C++ -*-===//
//
// The scores leave the first product as a sum, and enter the second as a
// factor. Keys may be numbered in any way, so they can stay in their lanes if
// the rows are on the right side of the instruction: m for NVIDIA, and n for
// AMD. A lane then loads the values of just the keys whose scores it has.
//
// Where no matrix instruction holds the operands, FMAs are described as two.
// Lanes then share the steps of a sum, and have parts of it until they add up.
//
//===----------------------------------------------------------------------===//

#ifndef TENON_CODEGEN_GENERATORS_ATTENTION_TILE_H
#define TENON_CODEGEN_GENERATORS_ATTENTION_TILE_H

#include "Fusion/Attention.h"
#include "Tile/Layouts.h"

namespace tenon::attention {

/// A lane's positions along one side of a tile.
struct Positions {
  /// The bits of a lane's number that move them.
  unsigned getLaneMask() const;
  /// What this lane adds to each of `offsets`.
  Int locate(KernelBuilder &k) const;
  /// What the lane with that number does.
  int locate(int lane) const;
  int size() const { return static_cast<int>(offsets.size()); }

  llvm::SmallVector<int, 6> laneSteps;
  llvm::SmallVector<int> offsets;
  int run = 1; ///< So many in turn are neighbours.
};

/// A lane's part of a tile's keys or values: some lines, one for each key, and
/// the same positions along each.
struct Part {
  Positions lines, along;
};

/// Combines `value` over the lanes whose numbers differ in the bits `lanes`.
template <typename Op>
mlir::Value combineLanes(KernelBuilder &k, mlir::Value value, unsigned lanes) {
  for (; lanes != 0; lanes &= lanes - 1)
    value =
        Op::create(k, value, k.shuffleXor(value, k.constant(lanes & -lanes)));
  return value;
}

/// A lane's elements of a matrix, by its positions along each side. A factor's
/// second side is that of the steps.
using Held = llvm::SmallVector<Values>;

/// An instruction, turned so that its left factor has the rows.
struct Turned : MatrixInstruction {
  bool isFma() const { return name.empty(); }
  /// The bits of a lane's number that tell parts of one sum apart.
  unsigned getPartMask() const;
  /// Adds `left * right` to `sums`. The rows that `left` lacks count as zeros.
  void multiply(KernelBuilder &k, const Held &left, const Held &right,
                Held &sums) const;

  const MatrixInstruction *original = nullptr;
  bool isSwapped = false;
};

/// Null if FMAs have to multiply such `factors`.
const MatrixInstruction *findInstruction(mlir::Type factors,
                                         const Target &target);

/// The instructions of both products.
struct Engine {
  Engine(const Problem &problem, const Target &target);

  /// What a tile's keys must be a multiple of.
  int getKeyUnit() const { return std::max(first.n, second.k); }
  /// The keys of a tile in a batch-invariant program.
  int getOrderedKeys() const { return 2 * getKeyUnit(); }

  Turned first, second;
  int vector; ///< The elements of the widest load.
};

struct Tile {
  Tile(const Problem &problem, const Engine &engine, int keys, int columns);

  Part ofKeys() const { return {keys, depth}; }
  Part ofValues() const { return {weighed, columns}; }

  int height; ///< The rows that it may have.
  int paddedDepth;
  /// Of the first product's factors.
  Positions rows, keys, depth;
  /// Of its sum.
  Positions scored;
  /// Of the second's factor. A lane has the keys that it has scored, and then
  /// those that the lanes `partner` away have.
  Positions columns, weighed;
  unsigned partner = 0;
  /// Of its sum.
  Positions mixed;
};

} // namespace tenon::attention

#endif // TENON_CODEGEN_GENERATORS_ATTENTION_TILE_H
