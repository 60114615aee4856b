//===- Span.h - One side of a tile ------------------------------*- C++ -*-===//

#ifndef TENON_CODEGEN_TILE_SPAN_H
#define TENON_CODEGEN_TILE_SPAN_H

#include "Emit/Evaluator.h"

namespace tenon {

/// The positions along a group of axes that a tile or a slab covers.
struct Span {
  /// Moves `point` to the vector of `width` at `offset`, or to the last real
  /// one if that is past the end. Vectors are never spaced.
  Point locate(Evaluator &values, Point point, Int offset, int width = 1) const;
  mlir::Value contains(Evaluator &values, Int offset) const;
  /// The first offset past the end, which may be negative.
  Int getEnd(Evaluator &values) const;
  /// For offsets that are known to be real.
  Span asWhole() const { return {axes, first, true, spacing}; }

  llvm::ArrayRef<AxisId> axes;
  Int first;
  bool isWhole = false; ///< Whether it is certain to end within the axes.
  int spacing = 1;      ///< If it is more, `first` is real.
  /// The position at which the tile ends, if the span may reach past that.
  std::optional<Int> limit;
};

} // namespace tenon

#endif // TENON_CODEGEN_TILE_SPAN_H
