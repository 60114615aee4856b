//===- SkewedSlabs.h - Slabs of lines that start anywhere -------*- C++ -*-===//
//
// An asynchronous copy needs an aligned source, which odd rows of 8 or 16 bits
// lack. So a thread copies the aligned vector in which its own begins, and the
// last thread of a line also the next, to a spare slot. Once they are there,
// each takes what it lacks from its neighbour. With vectors of 4, and a line
// whose skew is 1:
//
//   as copied   | . a b c | d e f g |    spare   | h . . . |
//   realigned   | a b c d | e f g h |
//
// A thread touches only its own slots, so that takes no further barrier.
//
//===----------------------------------------------------------------------===//

#ifndef TENON_CODEGEN_EMIT_MATRIX_SKEWEDSLABS_H
#define TENON_CODEGEN_EMIT_MATRIX_SKEWEDSLABS_H

#include "Emit/Matrix/Slabs.h"

namespace tenon {

class SkewedSlabs final : public Slabs {
public:
  /// `plain` is of a factor that is skewed, and starts at `shared`.
  SkewedSlabs(Slabs plain, const TiledProduct &product, const Tiling &tiling,
              int side, mlir::Value shared);

  void copy(const Span &steps, Int stage) override;
  void realign(Int stage) override;

private:
  /// The aligned vector in which one of the thread's begins.
  struct Source {
    mlir::Value address;
    Int offset; ///< In the tensor; negative if it starts before that does.
    Int count, countOfNext; ///< The elements to read, of it and the next.
  };

  /// How far into an aligned vector a line starts. Only the remainder of `line`
  /// by a vector's width matters.
  Int getSkew(Int line);
  Int getSkewOfVector(int index);
  Source locate(const Span &steps, int index);
  bool mayPrecedeTensor(int index) const;
  void copyElements(const Source &source, mlir::Value destination);

  mlir::Value getSlot(int index, Int stage);
  mlir::Value getSpare(int index, Int stage);
  void realignVectors(llvm::iota_range<int> indices, Int stage);

  const Access &access;
  AxisId lineAxis;
  Size stride; ///< Between lines.
  int elementBytes, vectorBytes;
  int team;  ///< The neighbouring threads that share a spare.
  Int phase; ///< The skew of the matrix's first line.
  mlir::Value spares, isLastOfTeam;
};

} // namespace tenon

#endif // TENON_CODEGEN_EMIT_MATRIX_SKEWEDSLABS_H
