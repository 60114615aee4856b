//===- PeeledRow.h - Vectors in a row that is not aligned -------*- C++ -*-===//

#ifndef TENON_CODEGEN_EMIT_PEELEDROW_H
#define TENON_CODEGEN_EMIT_PEELEDROW_H

#include "Emit/Evaluator.h"

namespace tenon {

/// A row that may start at any address: a head of scalars up to the first
/// aligned element, whole vectors, and a tail of scalars.
class PeeledRow {
public:
  /// The row of `vector.peeledFor` that starts at `start`. It has at least two
  /// vectors' worth of elements.
  PeeledRow(Evaluator &values, const Point &start, const Vector &vector);
  /// Only its first `length` elements, however few.
  PeeledRow(Evaluator &values, const Point &start, const Vector &vector,
            Int length);

  Int getNumVectors() const { return numVectors; }
  Int locateVector(Int index) const { return head + index * width; }
  /// How many vectors precede the first, since a multiple of `boundary` bytes.
  Int getSkew(int boundary) const;

  /// The head and tail together have fewer than this many elements.
  int getMaxScalars() const { return 2 * width; }
  Int getNumScalars() const { return size - numVectors * width; }
  /// Within the row even if `index` is past the last scalar.
  Int locateScalar(Int index) const;

private:
  KernelBuilder &k;
  int width, elementBytes;
  Int size, address, head, numVectors;
};

} // namespace tenon

#endif // TENON_CODEGEN_EMIT_PEELEDROW_H
