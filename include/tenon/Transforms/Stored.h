//===- Stored.h - Values that a rewrite wants in memory ---------*- C++ -*-===//
//
// A product copies its factors fastest as they lie. So a rewrite that repeats
// or pads a large factor on its way there has it stored while it is still
// small.
//
//===----------------------------------------------------------------------===//

#ifndef TENON_TRANSFORMS_STORED_H
#define TENON_TRANSFORMS_STORED_H

#include "mlir/IR/Operation.h"

namespace tenon {

/// Has what `tensor` is a view of go through memory, if an op computes that.
void store(mlir::Value tensor);
bool isStored(mlir::Operation *op);

} // namespace tenon

#endif // TENON_TRANSFORMS_STORED_H
