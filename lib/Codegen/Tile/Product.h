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
//   any sum in f64       f64
//
// One that flushes subnormals needs the same permission as TF32.
//
//===----------------------------------------------------------------------===//

#ifndef TENON_CODEGEN_TILE_PRODUCT_H
#define TENON_CODEGEN_TILE_PRODUCT_H

#include "Fusion/Geometry.h"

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
  Axes axes; ///< Those of its side.
  Size size;
  const Access *lead = nullptr; ///< The largest load, if there is one.
  /// Whether that is densest along the steps, or else along the side.
  bool isAlongSteps = true;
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
  int getUnit(int side) const {
    return side == 0 ? instruction.m : instruction.n;
  }
  const FragmentLayout &getLayout(int side) const {
    return side == 0 ? instruction.lhs : instruction.rhs;
  }
  ProductSizes getSizes(Pick pick) const {
    return {{pick(factors[0].size), pick(factors[1].size)},
            pick(length),
            pick(count)};
  }

  const Fusion &fusion;
  const Target &target;
  /// An FMA counts as one of 1 x 1 x 1, with one lane.
  const MatrixInstruction &instruction;
  mlir::Type operandType, sumType;
  int operandBytes, sumBytes;
  Axes batch, steps;
  Size count, length; ///< Of those.
  PerSide<Factor> factors;
};

/// The load whose bytes are those of `node` as a `type`, so that a copy engine
/// can move them; null if a Decoder has to.
const Access *findPlainLoad(const Fusion &fusion, NodeId node, mlir::Type type);

/// The instruction of `target` that can run `reduction`, or null.
const MatrixInstruction *findMatrixInstruction(const Fusion &fusion,
                                               const Reduction &reduction,
                                               const Target &target);

} // namespace tenon

#endif // TENON_CODEGEN_TILE_PRODUCT_H
