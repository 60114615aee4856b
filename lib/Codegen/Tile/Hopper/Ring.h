//===- Ring.h - Stages between copies and products --------------*- C++ -*-===//
//
// Two barriers guard each stage:
//
//   full    the producer has announced the slabs' bytes, all have come, and any
//           warps that fill lines themselves are done
//   empty   every consumer warp of the cluster has read them
//
//===----------------------------------------------------------------------===//

#ifndef TENON_CODEGEN_TILE_HOPPER_RING_H
#define TENON_CODEGEN_TILE_HOPPER_RING_H

#include "Tile/Hopper/Instructions.h"

namespace tenon::hopper {

/// Slabs are numbered in the order in which the block takes them.
class Ring {
public:
  /// Each slab is read by so many `warps`, in each of the cluster's `blocks`,
  /// and filled by so many `fillers`.
  Ring(KernelBuilder &k, int stages, int warps, int blocks, int fillers = 0);

  Int getStage(Int nth) const { return nth % stages; }

  // For the producing thread.

  /// Precedes a barrier of the cluster.
  void initialize() const;
  /// Waits for a stage that is to take `bytes`. Returns the barrier for its
  /// loads.
  mlir::Value claim(Int nth, Int bytes) const;
  /// Precedes its exit, after so many `slabs`.
  void close(Int slabs) const;

  // For a whole warp that fills lines.

  void waitUntilEmpty(Int nth) const;
  void publish(Int nth) const;

  // For a whole consuming warp.

  void await(Int nth) const;
  void release(Int nth) const;

private:
  KernelBuilder &k;
  int stages, blocks;
  Barriers full, empty;
};

} // namespace tenon::hopper

#endif // TENON_CODEGEN_TILE_HOPPER_RING_H
