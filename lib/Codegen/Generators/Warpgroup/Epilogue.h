//===- Epilogue.h - From a warp's sums to memory ----------------*- C++ -*-===//
//
// A lane holds pairs of columns, too narrow to store well. So each warp passes
// its rows through shared memory, a box at a time, in one of two ways:
//
//   in bulk   Lanes run the epilogue on their own sums, and the copy engine
//             takes the results away while the warp goes on.
//   by rows   Lanes exchange the sums, and run the epilogue on vectors along
//             the rows. This serves any results, and the sums of a split. The
//             rows of a swapped product's results are the tile's columns.
//
//===----------------------------------------------------------------------===//

#ifndef TENON_CODEGEN_GENERATORS_WARPGROUP_EPILOGUE_H
#define TENON_CODEGEN_GENERATORS_WARPGROUP_EPILOGUE_H

#include "Generators/Warpgroup/TileOrder.h"

namespace tenon::hopper {

class Epilogue {
public:
  /// `boxes` is this warp's own shared memory.
  Epilogue(Evaluator &values, const BulkProduct &product, ProductSink &sink,
           WarpgroupScheduleAttr schedule, mlir::Value boxes);

  /// Takes the warp's `own` sums for 16 loaded rows of `tile` from `top`, and
  /// any further ones for the same rows of the next 64.
  void emit(const Tile &tile, Int top, mlir::ValueRange own);
  /// Precedes the warp's exit.
  void drain();

private:
  /// Some columns of 16 rows, and where in a box they start.
  struct Chunk {
    const Tile &tile;
    Int top, left;
    mlir::Value box;
    Int inBox;
  };

  /// Where the results of a loaded row go.
  Int locateRow(const Tile &tile, Int loaded);
  void storeInBulk(const Chunk &chunk, mlir::ValueRange sums,
                   const BulkTensor &tensor);
  /// In its box.
  mlir::Value locateElement(const Chunk &chunk, Int row, Int column,
                            int64_t bytes);
  /// The box holds the chunk's sums, of `type`.
  void storeByRows(const Chunk &chunk, mlir::Type type);
  /// Calls `visit` with the place of each pair of a thread's `elements`.
  void forEachPair(
      mlir::ValueRange elements,
      llvm::function_ref<void(Int row, Int column, mlir::ValueRange)> visit);
  void stash(const Chunk &chunk, mlir::ValueRange elements);
  /// The pair of outputs there, or a real one if that is past an edge.
  Point locatePair(const Chunk &chunk, Int row, Int column);

  KernelBuilder &k;
  Evaluator &values;
  const BulkProduct &product;
  ProductSink &sink;
  mlir::Value boxes;
  Int lane;
  std::optional<BulkTensor> result;
  int tileRows, tileColumns;
  int columns, boxColumns; ///< `columns` are those of a chunk.
  bool isUnrolled = false;
};

} // namespace tenon::hopper

#endif // TENON_CODEGEN_GENERATORS_WARPGROUP_EPILOGUE_H
