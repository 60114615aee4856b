//===- SplitK.h - Where the sums of a product go ----------------*- C++ -*-===//
//
// A product with few tiles splits its reduced axis among more blocks. Each
// writes its sums, at accumulator width, to a buffer. A second launch adds them
// in a fixed order and runs the epilogue. The same generator serves both cases:
// it only hands its sums to a ProductSink. The splits of an ordered product are
// its chunks.
//
//===----------------------------------------------------------------------===//

#ifndef TENON_CODEGEN_TILE_SPLITK_H
#define TENON_CODEGEN_TILE_SPLITK_H

#include "Emit/Launches.h"
#include "Emit/Reducer.h"
#include "Emit/Splits.h"

namespace tenon {

class ProductSink {
public:
  /// `buffer` is null if the reduced axes are whole.
  ProductSink(Evaluator &values, Splits limits, int granule,
              mlir::Value buffer);

  bool isSplit() const { return buffer != nullptr; }
  /// Settles how many splits each of `tiles` has, and returns that. Without
  /// this, they are as many as `limits` ever allow.
  mlir::AffineExpr split(mlir::AffineExpr tiles);
  /// How many splits there are; none is empty.
  mlir::AffineExpr countSplits() const { return splits; }
  /// The same for the kernel's threads.
  Int passSplits() const;
  /// For a generator that shares out the reduced axes itself, without granules.
  void setSplits(mlir::AffineExpr count) { splits = count; }
  /// The granules of the reduced axes that `split` covers, from and up to.
  std::pair<Int, Int> getGranules(Int split) const;

  /// The widest vector along `axis`, up to `limit`, that divides the axis and
  /// that `put` stores at once.
  int getWidth(AxisId axis, int limit) const;
  /// Issues the loads that `put` will need there. No load can move above a
  /// store, so those of several vectors are otherwise not in flight together.
  void prefetch(const Point &first, const Vector &vector);
  /// Takes the sums of `split` for the real outputs on `vector`, which starts
  /// at a multiple of its width: for each lane in turn, one for each of the
  /// kernel's contractions.
  void put(Int split, const Point &first, const Vector &vector,
           mlir::ValueRange sums);

private:
  mlir::AffineExpr countGranules() const;

  Evaluator &values;
  Splits limits;
  int granule;
  mlir::Value buffer;
  mlir::AffineExpr splits, granulesEach;
};

/// Adds the sums of slices or splits: in turn if they are chunks, else in
/// pairs.
Partial addPartialSums(Evaluator &values, llvm::ArrayRef<Partial> terms);

/// Emits the launch that `multiply` writes, and if `limits` allow splits the
/// one that combines its sums. Splits begin at multiples of `granule` steps.
void emitSplitProduct(
    Launches &launches, Splits limits, int granule,
    llvm::function_ref<void(Evaluator &, ProductSink &)> multiply);

} // namespace tenon

#endif // TENON_CODEGEN_TILE_SPLITK_H
