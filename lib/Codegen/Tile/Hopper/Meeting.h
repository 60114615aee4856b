//===- Meeting.h - Adds up the pieces of a tile -----------------*- C++ -*-===//
//
// Each warp meets those that have the same outputs of a tile's other pieces. It
// leaves its sums in the workspace and counts its arrival, and the last to
// arrive adds them all in the order of the pieces. So bits repeat, and none
// waits for another. The first piece mostly finds the others there, and then
// keeps its own sums in registers.
//
//===----------------------------------------------------------------------===//

#ifndef TENON_CODEGEN_TILE_HOPPER_MEETING_H
#define TENON_CODEGEN_TILE_HOPPER_MEETING_H

#include "Tile/Hopper/Instructions.h"
#include "Tile/WorkOrder.h"

namespace tenon::hopper {

class Meeting {
public:
  /// A worker has so many `warps` at a tile, and a thread so many `sums`.
  Meeting(KernelBuilder &k, const Waves &waves, int warps, int sums);

  /// Runs `finish` with the tile's whole sums, in just one of the workers. This
  /// is the `nth` of its warps.
  void join(const Turn &turn, Int nth, mlir::ValueRange own,
            llvm::function_ref<void(mlir::ValueRange)> finish) const;

private:
  /// Returns the arrivals so far.
  Int arrive(mlir::Value counter, int amount) const;
  /// Visits the address of each of a thread's vectors of a piece.
  void forEachVector(const Turn &turn, Int piece, Int nth,
                     llvm::function_ref<void(int, mlir::Value)> visit) const;
  Values collect(const Turn &turn, Int nth, mlir::ValueRange own) const;

  KernelBuilder &k;
  const Waves &waves;
  int warps, sums;
  mlir::Value scratch, counters;
};

} // namespace tenon::hopper

#endif // TENON_CODEGEN_TILE_HOPPER_MEETING_H
