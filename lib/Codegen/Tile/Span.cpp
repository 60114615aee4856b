//===- Span.cpp - One side of a tile --------------------------------------===//

#include "Tile/Span.h"

using namespace mlir;
using namespace tenon;

/// The first position that is not the span's to use.
static Int getBound(Evaluator &values, const Span &span) {
  KernelBuilder &k = values.getBuilder();
  Int size = k.param(values.getFusion().space.getSize(span.axes));
  return span.limit ? k.min(size, *span.limit) : size;
}

Point Span::locate(Evaluator &values, Point point, Int offset,
                   int width) const {
  if (!isWhole && spacing == 1)
    return values.locateClamped(std::move(point), axes, first + offset, width);
  if (!isWhole)
    offset = values.getBuilder().min(offset, getEnd(values) - 1);
  Int position = first + offset * spacing;
  if (axes.size() != 1)
    return values.locate(std::move(point), axes, position / width, width);
  // Undivided, the offset can end as an immediate.
  point[axes.front()] = position;
  return point;
}

Value Span::contains(Evaluator &values, Int offset) const {
  if (isWhole)
    return {};
  return values.getBuilder().less(first + offset * spacing,
                                  getBound(values, *this));
}

Int Span::getEnd(Evaluator &values) const {
  return (getBound(values, *this) - 1 - first) / spacing + 1;
}
