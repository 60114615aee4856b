//===- Epilogue.h - From a warp's sums to memory ----------------*- C++ -*-===//
//
// A lane holds pairs of columns, too narrow to store well. So each warp passes
// its rows through shared memory, a chunk at a time, in one of three ways:
//
//   in bulk   Lanes run the epilogue on their own sums, and the copy engine
//             takes the results away while the warp goes on.
//   shifted   The same for narrow results whose rows start at odd addresses.
//             Each row is put down as misaligned as it is in memory, so lanes
//             carry it off in whole vectors, but for its ends.
//   by rows   Lanes exchange the sums for a TileEpilogue. This serves any
//             results, and the sums of a split. The rows of a swapped product's
//             results are the tile's columns.
//
//===----------------------------------------------------------------------===//

#ifndef TENON_CODEGEN_GENERATORS_WARPGROUP_EPILOGUE_H
#define TENON_CODEGEN_GENERATORS_WARPGROUP_EPILOGUE_H

#include "Generators/Warpgroup/TileOrder.h"
#include "Tile/Layouts.h"
#include "Tile/Span.h"

namespace tenon::hopper {

class Epilogue {
public:
  /// `boxes` is this warp's own shared memory.
  Epilogue(Evaluator &values, const BulkTiling &tiling, ProductSink &sink,
           mlir::Value boxes);

  /// Takes the warp's `own` sums for 16 loaded rows of `tile` from `top`, of
  /// each contraction, and any further ones for the same rows of the next 64.
  void emit(const Tile &tile, Int top, mlir::ValueRange own);
  /// Precedes the warp's exit.
  void drain();

private:
  /// Some columns of 16 rows: the `nth` such of the warp.
  struct Chunk {
    const Tile &tile;
    Int nth, top, left;
  };

  /// Where the results of a loaded row go.
  Int locateRow(const Tile &tile, Int loaded);
  Span getColumns(const Chunk &chunk) const;
  /// The place in a chunk of a thread's `element` of one contraction.
  Place locateSum(int element) const;
  /// The results of `width` neighbouring elements. Past an edge, they are those
  /// of real outputs. `sums` has those of each contraction in turn.
  Values computeResults(const Chunk &chunk, mlir::ValueRange sums, int element,
                        int width);
  /// Which thread has what of a chunk.
  FragmentLayout getLayout() const;
  Int locateBox(Int nth) const { return nth % stagingBoxes * boxBytes; }

  void storeInBulk(const Chunk &chunk, mlir::ValueRange sums);
  void storeShifted(const Chunk &chunk, mlir::ValueRange sums);
  void stashSums(const Chunk &chunk, mlir::ValueRange sums);
  void storeByRows(const Chunk &chunk);

  KernelBuilder &k;
  Evaluator &values;
  const BulkProduct &product;
  ProductSink &sink;
  Exit exit;
  mlir::Value boxes;
  std::optional<BulkTensor> result;
  int tileRows, tileColumns, contractions;
  int columns;    ///< Of a chunk.
  int perBox = 1; ///< The chunks in a box.
  bool isUnrolled;
};

} // namespace tenon::hopper

#endif // TENON_CODEGEN_GENERATORS_WARPGROUP_EPILOGUE_H
