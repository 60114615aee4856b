//===- Slabs.h - A factor's way to shared memory ----------------*- C++ -*-===//
//
// A plain load is copied asynchronously where the target can. Anything else
// passes through registers, where its prologue is applied. Past the end of the
// side a slab repeats the last real row, whose sums nobody stores; past the end
// of the reduced axis it holds zeros.
//
//===----------------------------------------------------------------------===//

#ifndef TENON_CODEGEN_GENERATORS_TILED_SLABS_H
#define TENON_CODEGEN_GENERATORS_TILED_SLABS_H

#include "Generators/Tiled/Tiling.h"
#include "Tile/Decoder.h"
#include "Tile/MatrixUnit.h"
#include "Tile/SharedMatrix.h"
#include "Tile/Span.h"

namespace tenon {

class Slabs {
public:
  /// The slabs' rows are those of `span`, and their columns steps. The first
  /// starts at `shared`, and `reads` is how the block will read them.
  Slabs(Evaluator &values, const TiledProduct &product, const Tiling &tiling,
        int side, Point batch, Span span, mlir::Value shared,
        const FragmentLayout &reads);
  Slabs(Slabs &&) = default;
  virtual ~Slabs() = default;

  bool isAsync() const { return factor.isAsync; }
  SharedMatrix &getMatrix() { return matrix; }

  /// Starts to copy `steps` to the stage that is `stage` bytes on.
  virtual void copy(const Span &steps, Int stage);
  /// The same through registers: only `stash` waits for the loads of `fetch`.
  void fetch(const Span &steps);
  void stash(const Span &steps, Int stage);
  /// What a skewed factor does just before, and just after, this thread awaits
  /// the copies to a stage.
  virtual void copyEnds(const Span & /*steps*/, Int /*stage*/) {}
  virtual void realign(Int /*stage*/) {}

protected:
  /// Calls `visit` for each of this thread's vectors with its distance from the
  /// first, its point, and whether its steps are real.
  void forEachVector(const Span &steps,
                     llvm::function_ref<void(Cell, Point, mlir::Value)> visit);

  KernelBuilder &k;
  Evaluator &values;
  const SlabFeed &factor;
  mlir::Type operandType;
  Point batch;
  Span span;
  SharedMatrix matrix;
  Vector vector;
  /// The vectors of a slab over the block, and the elements of one.
  FragmentLayout vectors, lanes;
  Place first;
  mlir::Value hasVectors;
  /// Whether rows past the edge are zeros. Copies of one address wait for each
  /// other, which FMAs have the time for if few tiles are at an edge.
  bool skipsOutside;
};

} // namespace tenon

#endif // TENON_CODEGEN_GENERATORS_TILED_SLABS_H
