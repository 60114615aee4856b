//===- TileEpilogue.h - From a tile of sums to memory -----------*- C++ -*-===//
//
// An instruction leaves a lane a few scattered sums. They pass through shared
// memory, which adds up any slices, and lets threads run the epilogue on wide
// vectors along whole rows. Each thread keeps to a column of vectors.
//
//===----------------------------------------------------------------------===//

#ifndef TENON_CODEGEN_TILE_TILEEPILOGUE_H
#define TENON_CODEGEN_TILE_TILEEPILOGUE_H

#include "Emit/Reducer.h"
#include "Tile/Layouts.h"
#include "Tile/Span.h"
#include "Tile/SplitK.h"

namespace tenon {

class TileEpilogue {
public:
  /// The results are densest `along` the rows.
  struct Shape {
    Point batch;
    Span down, along;
    int rows, columns;
  };
  /// The sums of the `width` outputs that are so many rows `below` a place.
  /// Below a tile whose rows are no power of two, it must stay in bounds.
  using Reader =
      llvm::function_ref<Partials(Place place, int below, int width)>;

  /// It is run by each so many neighbouring `threads`, in vectors of at most
  /// `widest` outputs.
  TileEpilogue(Evaluator &values, ProductSink &sink, Shape shape, int threads,
               int widest = INT_MAX);

  /// Where in its row this thread's first vector starts.
  Int getColumn() const { return first.column; }
  /// Starts the loads of that vector, so that they travel while it is summed.
  void prefetch();
  void emit(Int split, Reader read);

private:
  Point locate(Place place, bool isReal) const;
  void putVectors(Int split, Reader read, Place place, bool areReal);
  void putColumn(Int split, Reader read, Place top);

  KernelBuilder &k;
  Evaluator &values;
  ProductSink &sink;
  Shape shape;
  int threads;
  Vector vector;
  /// The threads in a row, the rows that all of them take at once, and how
  /// often they do so before the first store.
  int across, step, count;
  Place first;
};

} // namespace tenon

#endif // TENON_CODEGEN_TILE_TILEEPILOGUE_H
