//===- Idle.h - Matrices of a batch that no result needs --------*- C++ -*-===//
//
// A grid is fixed before the data is known, so a product of groups has as many
// tiles as any groups could need. It says which are spare with ordinary ops:
//
//   select(broadcast(isBusy), batch_matmul(a, b), zeros)
//
// Any generator gets that right. One that asks here also saves the work.
//
//===----------------------------------------------------------------------===//

#ifndef TENON_CODEGEN_TILE_IDLE_H
#define TENON_CODEGEN_TILE_IDLE_H

#include "Emit/Evaluator.h"
#include "Tile/Product.h"

namespace tenon {

/// Whether the sums of the matrix at `batch` count; null if all do.
mlir::Value isBusy(Evaluator &values, const Product &product,
                   const Point &batch);

} // namespace tenon

#endif // TENON_CODEGEN_TILE_IDLE_H
