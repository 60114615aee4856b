//===- Product.h - One view of a product ------------------------*- C++ -*-===//
//
// Every generator of products starts from this: a batch, the steps of the sum,
// and two factors, each with where its elements lie. Decoder.h has how they
// become operands. Contractions side by side, as in a gated layer, are one
// product whose factors have a node for each.
//
// A matrix instruction multiplies and sums as FMAs at accumulator width do. So
// it can run a contraction if its operand type holds every value that a factor
// can have, whatever the factor's own type:
//
//   bf16 x bf16          bf16      extsi(i8) x i8 -> i32   i8
//   extf(f16) x f16      f16       f16 x bf16              TF32, if allowed
//   bf16 x sitofp(i8)    bf16      f32 x f32               TF32, if allowed
//   any sum in f64       f64       fp8 x fp8               fp8, or else f16
//
// One that flushes subnormals needs the same permission as TF32. An ordered
// product takes fp8 as f16, since each instruction for fp8 has its own bits.
//
// An f32 that is an fp8 times a *scale*, which runs of steps share, counts as
// the fp8. The scale then multiplies partial sums; see SumScales.h.
//
//===----------------------------------------------------------------------===//

#ifndef TENON_CODEGEN_TILE_PRODUCT_H
#define TENON_CODEGEN_TILE_PRODUCT_H

#include "Fusion/Geometry.h"
#include "Tile/Chunks.h"

#include "tenon/Plan/MatrixInstruction.h"

#include <array>

namespace tenon {

/// Something for each factor, and so for the rows and then the columns.
template <typename T>
using PerSide = std::array<T, 2>;

struct Factor {
  /// Of a lone product.
  NodeId getNode() const { return nodes.front(); }

  /// What each contraction multiplies, before any extension.
  llvm::SmallVector<NodeId, 2> nodes;
  /// For each contraction, any scale that has been taken out of its node.
  llvm::SmallVector<std::optional<NodeId>, 2> scales;
  mlir::Type type; ///< In which the instruction takes it.
  Axes axes;       ///< Those of its side.
  Size size;
  const Access *lead = nullptr; ///< The largest load, if there is one.
  /// Whether that is densest along the steps, or else along the side.
  bool isAlongSteps = true;
  /// Whether it is stored narrower than the floats that an instruction takes.
  bool isDecoded = false;
};

/// The nodes that bound the steps of a matrix; see StepRange.h.
struct StepRange {
  NodeId first, end;
};

/// The sizes of one launch.
struct ProductSizes {
  PerSide<int64_t> sides;
  int64_t steps, batch;
};

struct Product {
  /// None unless the kernel's reductions are contractions over the same `axes`,
  /// which one matrix instruction runs, or with `byFma` an FMA.
  static std::optional<Product> match(const Fusion &fusion,
                                      const Target &target,
                                      const ProductAxes &axes,
                                      bool byFma = false);
  /// The same for a lone product, with its own axes.
  static std::optional<Product>
  matchLone(const Fusion &fusion, const Target &target, bool byFma = false);

  /// With the sides exchanged.
  Product swap() const;

  bool isFma() const { return instruction.countLanes() == 1; }
  int countContractions() const {
    return static_cast<int>(factors[0].nodes.size());
  }
  bool isScaled() const;
  /// Whether a thread of so many `splits` sums several chunks in turn.
  bool foldsChunks(int splits) const {
    return chunks && chunks->countMost() > splits;
  }
  /// A power of two that divides `length`, such that each aligned run of so
  /// many steps shares its scales. It is no less than an instruction's steps.
  int getScaleRun(int length) const;
  /// The same along a side, and 1 if that has no scale.
  int getScaleRun(int side, int extent) const;
  /// The scales of a thread that has so many `lines` of a tile's `extent`.
  int countScales(int side, int extent, int lines) const;
  int getUnit(int side) const {
    return side == 0 ? instruction.m : instruction.n;
  }
  const FragmentLayout &getLayout(int side) const {
    return side == 0 ? instruction.lhs : instruction.rhs;
  }
  /// With a `range`, the steps are those of an average matrix.
  ProductSizes getSizes(Pick pick) const;

  const Fusion &fusion;
  const Target &target;
  /// An FMA counts as one of 1 x 1 x 1, with one lane.
  const MatrixInstruction &instruction;
  /// The first is the left factor's. Only 8-bit floats may differ from that.
  mlir::Type operandType, sumType;
  int operandBytes, sumBytes;
  Axes batch, steps;
  Size count, length; ///< Of those.
  PerSide<Factor> factors;
  std::optional<Chunks> chunks; ///< If it is ordered.
  /// Set by the generators that walk only this.
  std::optional<StepRange> range = {};
};

/// The op that `node` computes, if it is an `Op`.
template <typename Op>
Op getComputation(const Node &node) {
  return node.kind == Node::Kind::Compute ? node.value.getDefiningOp<Op>()
                                          : nullptr;
}

/// Whether `node` counts the positions of `group` from 0, and never wraps.
bool isPosition(const Fusion &fusion, NodeId node,
                llvm::ArrayRef<AxisId> group);

/// The load whose bytes are those of `node` as a `type`, so that a copy engine
/// can move them; null if a Decoder has to. Whole rows or matrices of it may be
/// gathered.
const Access *findPlainLoad(const Fusion &fusion, NodeId node, mlir::Type type);

} // namespace tenon

#endif // TENON_CODEGEN_TILE_PRODUCT_H
