//===- Epilogue.h - From a warp's sums to memory ----------------*- C++ -*-===//
//
// A lane holds pairs of columns, too narrow to store well. So each warp passes
// its rows through boxes of shared memory, a chunk at a time. BulkProduct.h
// lists the ways out from there.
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
  struct Setting {
    Evaluator &values;
    const BulkTiling &tiling;
    ProductSink &sink;
    mlir::Value staging; ///< The boxes of all the block's warps.
    Int warp;
  };

  virtual ~Epilogue() = default;

  /// By one thread, before the block's first barrier.
  virtual void prepare() {}
  /// Takes the warp's `own` sums for its 16 of the 64 loaded rows from `top`,
  /// of each contraction, and any further ones for the same rows of the
  /// next 64. Its warpgroup has had `earlier` tiles.
  void emit(const Tile &tile, Int earlier, Int top, mlir::ValueRange own);
  /// Precedes the warp's exit.
  virtual void drain() {}

protected:
  /// Some columns of 16 rows.
  struct Chunk {
    const Tile &tile;
    Int nth, serial; ///< Its number in the tile, and among all of the warp's.
    Int top, left;
  };

  /// A chunk has at most 32 `columns`, unless a way out says otherwise.
  explicit Epilogue(const Setting &setting);

  /// Precedes the so many `chunks` of a tile.
  virtual void begin(int /*chunks*/) {}
  /// `sums` has those of each contraction in turn.
  virtual void store(const Chunk &chunk, mlir::ValueRange sums) = 0;

  Span getColumns(const Chunk &chunk) const;
  /// The place in a chunk of a thread's `element` of one contraction.
  Place locateSum(int element) const;
  /// Which thread has what of a chunk.
  FragmentLayout getLayout() const;
  /// The results of `elements`, which come `width` neighbours at a time. Past
  /// an edge, they are those of real outputs.
  Values computeResults(const Chunk &chunk, mlir::ValueRange sums,
                        llvm::ArrayRef<int> elements, int width);
  /// The staging memory of the `warp`th warp, and of those after it.
  mlir::Value getBoxes(Int warp) const;

  KernelBuilder &k;
  Evaluator &values;
  const BulkProduct &product;
  mlir::Value staging;
  Int warp;
  int tileRows, tileColumns, contractions;
  int columns;
  bool isUnrolled;

private:
  /// Where the results of a loaded row go.
  Int locateRow(const Tile &tile, Int loaded);
};

/// For Exit::InBulk and Exit::Transposed, and for the others.
std::unique_ptr<Epilogue> makeBulkEpilogue(const Epilogue::Setting &setting);
std::unique_ptr<Epilogue> makeThreadEpilogue(const Epilogue::Setting &setting);

} // namespace tenon::hopper

#endif // TENON_CODEGEN_GENERATORS_WARPGROUP_EPILOGUE_H
