//===- Pipeline.h - What a block's warps share ------------------*- C++ -*-===//
//
// One thread of a block produces: it starts bulk copies of both factors' slabs
// into a ring of stages. Whole warpgroups consume: they multiply straight from
// shared memory, and store their tile. The ring runs on from tile to tile, so
// the next tile loads during an epilogue. Packed weights are decoded into the
// stages by the whole of the producer's warpgroup.
//
//===----------------------------------------------------------------------===//

#ifndef TENON_CODEGEN_GENERATORS_WARPGROUP_PIPELINE_H
#define TENON_CODEGEN_GENERATORS_WARPGROUP_PIPELINE_H

#include "Generators/Warpgroup/Epilogue.h"
#include "Tile/Hopper/BulkSlabs.h"
#include "Tile/Hopper/Meeting.h"
#include "Tile/Hopper/Ring.h"

namespace tenon::hopper {

struct Pipeline {
  Pipeline(Evaluator &values, const BulkTiling &tiling, ProductSink &sink,
           const PerSide<llvm::SmallVector<Repacked, 2>> &repacked);

  /// The warps of one team, and the warpgroups of all.
  int countWarps() const { return tiling.consumers * warpsPerGroup; }
  int countGroups() const { return tiling.consumers * tiling.teams; }

  /// Asks for what `roots` load at `point` to be in L1, but not for what they
  /// gather.
  void prefetchNear(llvm::ArrayRef<NodeId> roots, const Point &point);

  KernelBuilder &k;
  Evaluator &values;
  const BulkTiling &tiling;
  const BulkProduct &product;
  TileOrder order;
  BulkSlabs lhs, rhs;
  Ring ring;
  Barriers turns;
  std::optional<Meeting> meeting;
  std::unique_ptr<Epilogue> epilogue;
  Int warp;
};

/// The code of the warpgroup after the consumers, and of each of those.
void produce(Pipeline &pipeline);
void consume(Pipeline &pipeline);

} // namespace tenon::hopper

#endif // TENON_CODEGEN_GENERATORS_WARPGROUP_PIPELINE_H
