//===- PeeledRow.cpp - Vectors in a row that is not aligned ---------------===//

#include "Emit/PeeledRow.h"

using namespace tenon;

PeeledRow::PeeledRow(Evaluator &values, const Point &start,
                     const Vector &vector)
    : k(values.getBuilder()), width(vector.width),
      elementBytes(vector.peeledFor->getElementBytes()),
      size(k.param(values.getFusion().space.getSize(vector.axis))) {
  // Only the low bits of the address matter, and they cannot overflow.
  Int low = k.toInt(values.getAddress(*vector.peeledFor, start)) %
            k.getTarget().cacheLineBytes;
  address = k.seal(low / elementBytes);
  head = k.seal((k.constant(width) - address % width) % width);
  numVectors = k.seal((size - head) / width);
}

PeeledRow::PeeledRow(Evaluator &values, const Point &start,
                     const Vector &vector, Int length)
    : PeeledRow(values, start, vector) {
  size = length;
  numVectors = k.seal((size - k.min(head, size)) / width);
}

Int PeeledRow::getSkew(int boundary) const {
  return (address + head) % (boundary / elementBytes) / width;
}

Int PeeledRow::locateScalar(Int index) const {
  Int inTail = k.min(index + numVectors * width, size - 1);
  return k.select(k.less(index, head), index, inTail);
}
