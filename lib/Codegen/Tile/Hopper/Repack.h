//===- Repack.h - Operands that bulk copies cannot address ------*- C++ -*-===//

#ifndef TENON_CODEGEN_TILE_HOPPER_REPACK_H
#define TENON_CODEGEN_TILE_HOPPER_REPACK_H

#include "Emit/Launches.h"
#include "Tile/Hopper/Instructions.h"

namespace tenon::hopper {

/// An operand in the workspace: a dense batch of matrices, with padded rows.
struct Repacked {
  BulkTensor view(KernelBuilder &k, mlir::Type type,
                  const BulkTensor::Boxes &boxes) const;

  mlir::Value buffer;
  /// In elements.
  mlir::AffineExpr offset, length, pitch, rows, batches;
};

/// The places of each feed's nodes, if it is repacked. One launch decodes them
/// to there.
PerSide<llvm::SmallVector<Repacked, 2>> repack(Launches &launches,
                                               const Product &product,
                                               PerSide<const BulkFeed *> feeds);

} // namespace tenon::hopper

#endif // TENON_CODEGEN_TILE_HOPPER_REPACK_H
