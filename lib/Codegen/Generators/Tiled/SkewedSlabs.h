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
// The aligned vectors at a tensor's two ends may stick out of it. The few slabs
// that come near them take a slower loop, which reads those by elements.
//
//===----------------------------------------------------------------------===//

#ifndef TENON_CODEGEN_GENERATORS_TILED_SKEWEDSLABS_H
#define TENON_CODEGEN_GENERATORS_TILED_SKEWEDSLABS_H

#include "Generators/Tiled/Slabs.h"

namespace tenon {

class SkewedSlabs final : public Slabs {
public:
  /// `plain` is of a factor that is skewed, and starts at `shared`.
  SkewedSlabs(Slabs plain, const TiledProduct &product, const Tiling &tiling,
              int side, mlir::Value shared);

  void copy(const Span &steps, Int stage) override;
  void copyEnds(const Span &steps, Int stage) override;
  void realign(Int stage) override;

private:
  /// An aligned vector of the tensor, and how many of its elements to read.
  struct Source {
    mlir::Value address;
    Int offset, count;
  };
  using Visitor = llvm::function_ref<void(const Source &, mlir::Value slot)>;

  /// How far into an aligned vector a line starts. Only the remainder of `line`
  /// by a vector's width matters.
  Int getSkew(Int line);
  Int getSkewOfVector(int index);
  mlir::Value getSlot(int index, Int stage);
  mlir::Value getSpare(Int index, Int stage);

  /// The spans of a slab's lines, and of the positions along them.
  std::pair<Span, Span> orient(const Span &steps) const;
  /// The source in which the vector at `place` begins, and the next. `skew` is
  /// that of its line, if it is known.
  std::pair<Source, Source> locate(const Span &steps, Place place,
                                   std::optional<Int> skew);
  void start(const Source &source, mlir::Value slot);

  mlir::Value isNearEnds(const Span &steps);
  mlir::Value sticksOut(const Source &source);
  /// A loop in the kernel over this thread's slots and spares.
  void forEachSlot(const Span &steps, Int stage, Visitor visit);

  void realignVectors(llvm::iota_range<int> indices, Int stage);

  const Access &access;
  AxisId lineAxis;
  Size stride;              ///< Between lines.
  int numLines, lineLength; ///< Of a slab.
  int elementBytes, vectorBytes;
  int team;  ///< The neighbouring threads that share a spare.
  Int phase; ///< The skew of the matrix's first line.
  Int end;   ///< The offset after the last element that the kernel reads.
  mlir::Value spares, isLastOfTeam;
};

} // namespace tenon

#endif // TENON_CODEGEN_GENERATORS_TILED_SKEWEDSLABS_H
