//===- Tiles.h - Products through shared memory -----------------*- C++ -*-===//
//
// The Tile and Mma generators write one kernel, and differ only in the
// instruction at its heart.
//
//===----------------------------------------------------------------------===//

#ifndef TENON_CODEGEN_GENERATORS_TILED_TILES_H
#define TENON_CODEGEN_GENERATORS_TILED_TILES_H

#include "Generators/Tiled/Slabs.h"
#include "Tile/SplitK.h"

namespace tenon {

/// Feeds and runs the instruction of a TiledProduct.
class TileInstruction {
public:
  virtual ~TileInstruction() = default;

  /// Where threads must read for `read` to give them their part of `layout`.
  virtual FragmentLayout getReads(const SlabFeed &factor,
                                  const FragmentLayout &layout) = 0;
  /// The operands of each of a team's instructions along a side, in turn.
  virtual Values read(const SlabFeed &factor, SharedMatrix &slab,
                      const FragmentLayout &reads, Place first, int step,
                      Int stage) = 0;

  virtual mlir::Value getZero() = 0;
  virtual mlir::Value multiply(mlir::ValueRange lhs, mlir::ValueRange rhs,
                               mlir::Value sum) = 0;
  virtual Values unpack(mlir::Value sum) = 0;
};

void emitTiles(Evaluator &values, ProductSink &sink,
               const TiledProduct &product, const Tiling &tiling,
               TileInstruction &instruction);

} // namespace tenon

#endif // TENON_CODEGEN_GENERATORS_TILED_TILES_H
