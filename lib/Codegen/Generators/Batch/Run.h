//===- Run.h - Whole matrices between global and shared memory --*- C++ -*-===//
//
// A block's matrices are one stretch of a list of elements. Shared memory holds
// it at the same place within a vector as global memory does, so both sides of
// a copy are aligned. With vectors of 4, and three matrices of 3 x 1 to a
// block:
//
//   global      | a a a b | b b c c | c d d d | e e e f | f f g g |
//   block 1                         | . d d d | e e e f | f f . . |
//                                       head     whole    tail
//
// Vectors run on from row to row. Whatever is not stored in the list's order,
// such as a bias, is evaluated at each element's own point.
//
//===----------------------------------------------------------------------===//

#ifndef TENON_CODEGEN_GENERATORS_BATCH_RUN_H
#define TENON_CODEGEN_GENERATORS_BATCH_RUN_H

#include "Emit/Evaluator.h"
#include "Generators/Batch/BatchProduct.h"

namespace tenon::batch {

class Run {
public:
  /// The block's part of `matrices`, in vectors of `width`, at `shared`.
  Run(Evaluator &values, const Division &division, const Matrices &matrices,
      int width, mlir::Value shared);

  mlir::Value getShared() const { return shared; }
  /// The index there of the first matrix.
  Int getPhase() const { return phase; }

  /// Puts a factor into shared memory, perhaps by asynchronous copies.
  void fill();
  /// Takes the totals from there, through the epilogue, to the results.
  void drain();

private:
  /// `count` elements from `index` in shared memory on.
  struct Piece {
    Int index;
    int count = 0;
    llvm::SmallVector<Point, 0> points;
  };

  /// Calls `read` and then `write` for each of the thread's pieces. If it waits
  /// for loads, it reads several before it writes those that are real.
  void forEachPiece(bool waitsForLoads,
                    llvm::function_ref<void(const Piece &)> read,
                    llvm::function_ref<void(const Piece &)> write);
  Piece getPiece(Int index, int count);
  /// Loads `piece` of the flat tensors that `roots` need, and then the others.
  void prefetch(llvm::ArrayRef<NodeId> roots, const Piece &piece);

  mlir::Value getAddress(const Access &access, const Piece &piece);
  int64_t getAlignment(const Access &access, const Piece &piece) const;
  int64_t getSharedAlignment(const Piece &piece) const;

  KernelBuilder &k;
  Evaluator &values;
  const Matrices &matrices;
  mlir::Value shared;
  int width, threads, maxVectors;
  bool isSkewed, hasScalars;
  Int origin; ///< The element of the list at index 0 of shared memory.
  Int phase;
  Int first, last; ///< The indices that the block moves.
};

} // namespace tenon::batch

#endif // TENON_CODEGEN_GENERATORS_BATCH_RUN_H
