//===- Fetch.h - One tensor's elements at several points --------*- C++ -*-===//
//
// Where an index is divided, as that of a packed weight is, points share
// elements, and no stride says which are neighbours. But their offsets differ
// by constants, so the vectors can be read off those.
//
//===----------------------------------------------------------------------===//

#ifndef TENON_CODEGEN_EMIT_FETCH_H
#define TENON_CODEGEN_EMIT_FETCH_H

#include "Emit/Evaluator.h"

namespace tenon {

class Fetch {
public:
  /// `points` must outlive it.
  Fetch(Evaluator &values, NodeId load, llvm::ArrayRef<Point> points);

  size_t countLoads() const { return pieces.size(); }
  /// Loads each element once. Vectors that are `streamed` are not worth keeping
  /// in a cache.
  Values issue(bool isStreamed = false) const;
  /// Makes the node known at the points. A loop may have carried `loaded` here
  /// from an equal Fetch in its last turn.
  void supply(mlir::ValueRange loaded) const;

private:
  /// The points that have one element.
  using Sharers = llvm::SmallVector<const Point *, 2>;
  /// Neighbouring elements that one load takes.
  struct Piece {
    llvm::SmallVector<Sharers, 0> elements;
    int64_t alignment;
  };

  bool isInWords(const Piece &piece) const;

  Evaluator &values;
  NodeId load;
  const Access &access;
  llvm::SmallVector<Piece, 0> pieces;
};

} // namespace tenon

#endif // TENON_CODEGEN_EMIT_FETCH_H
