//===- SumScales.h - From partial sums to totals ----------------*- C++ -*-===//
//
// An instruction multiplies the bare factors of a scaled product, for steps
// that share their scales. Each of its sums is then scaled and added to a
// total:
//
//   total[m, n] += lhs scale[m, steps] * rhs scale[steps, n] * partial[m, n]
//
// A thread loads each scale that its sums need once. With one for each row on
// the left and each 128 columns on the right, that is three for 64 sums.
//
//===----------------------------------------------------------------------===//

#ifndef TENON_CODEGEN_TILE_SUMSCALES_H
#define TENON_CODEGEN_TILE_SUMSCALES_H

#include "Tile/Layouts.h"
#include "Tile/Product.h"
#include "Tile/Span.h"

#include "llvm/ADT/MapVector.h"

namespace tenon {

class SumScales {
public:
  /// One of a thread's sums, so far from its first.
  struct Sum {
    Cell cell;
    int contraction = 0;
  };

  /// The thread's first sum is at `first`, in a tile of `extent`. Along each
  /// side that starts at a multiple of `product.getScaleRun(side, extent)`.
  SumScales(Evaluator &values, const Product &product, Point batch,
            PerSide<int> extent, Place first, llvm::ArrayRef<Sum> sums);

  /// How many values `load` gives: none unless the product is scaled.
  size_t size() const { return loads.size(); }
  Values load(const Span &steps, Int offset) const;
  /// `total` and the scaled `partial` of the `nth` sum, or of a vector of them
  /// from there on.
  mlir::Value add(size_t nth, mlir::ValueRange scales, mlir::Value partial,
                  mlir::Value total) const;

private:
  /// A scale, its side, and how far along that it is from the first sum's.
  using Load = std::tuple<NodeId, int, int>;
  using Indices = llvm::SmallVector<size_t, 2>;

  Evaluator &values;
  const Product &product;
  Point batch;
  Place first;
  llvm::MapVector<Load, size_t> loads;
  llvm::SmallVector<Indices, 0> scalesOfSums;
  /// Whether the pairs of scales are few enough to keep their products.
  bool multipliesPairs;
};

} // namespace tenon

#endif // TENON_CODEGEN_TILE_SUMSCALES_H
