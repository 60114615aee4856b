//===- Bands.h - An order of tiles that suits the cache ---------*- C++ -*-===//

#ifndef TENON_CODEGEN_TILE_BANDS_H
#define TENON_CODEGEN_TILE_BANDS_H

#include "Emit/KernelBuilder.h"

namespace tenon {

/// The row and column of the `nth` of `rows` x `columns` tiles. Each `band`
/// rows are walked column by column, so tiles that run together are a compact
/// patch, and share their operands.
inline std::pair<Int, Int> locateInBands(KernelBuilder &k, Int nth,
                                         mlir::AffineExpr rows,
                                         mlir::AffineExpr columns, int band) {
  Int perBand = k.param(columns * band);
  Int top = nth / perBand * band, rest = nth % perBand;
  if (band == 1)
    return {top, rest};
  Int height = k.min(k.constant(band), k.param(rows) - top);
  return {top + rest % height, rest / height};
}

} // namespace tenon

#endif // TENON_CODEGEN_TILE_BANDS_H
