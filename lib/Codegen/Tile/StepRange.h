//===- StepRange.h - Steps that a matrix's sums leave out -------*- C++ -*-===//
//
// In the gradient of a group's weights, each matrix of the batch sums over
// another range of the same steps. The program says so with ordinary ops:
//
//   isOwn = step >= first[matrix] and step < end[matrix]
//   batch_matmul(select(isOwn, a, zeros), select(isOwn, b, zeros))
//
// Any generator gets that right. One that asks here walks only the range, and
// its time model takes the ranges to share the steps evenly.
//
//===----------------------------------------------------------------------===//

#ifndef TENON_CODEGEN_TILE_STEPRANGE_H
#define TENON_CODEGEN_TILE_STEPRANGE_H

#include "Emit/Evaluator.h"
#include "Tile/Product.h"

namespace tenon {

/// The range outside which both factors of a lone product are zeros.
std::optional<StepRange> findRange(const Product &product);

/// For a generator that supplies those zeros itself: `product` with its `range`
/// and without the selects. None unless all matrices then have the same
/// factors.
std::optional<Product> unmask(Product product, StepRange range);

/// The first and the end step of the matrix at `batch`, such that
/// 0 <= first <= end <= length.
std::pair<Int, Int> evaluateRange(Evaluator &values, const Product &product,
                                  const Point &batch);

} // namespace tenon

#endif // TENON_CODEGEN_TILE_STEPRANGE_H
