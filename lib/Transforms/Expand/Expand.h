//===- Expand.h - Ops that no generator knows -------------------*- C++ -*-===//
//
// Each function writes simpler ops in front of those of its kind, and leaves
// the old ones without a use. It passes over any that has none.
//
//===----------------------------------------------------------------------===//

#ifndef TENON_LIB_TRANSFORMS_EXPAND_EXPAND_H
#define TENON_LIB_TRANSFORMS_EXPAND_EXPAND_H

#include "tenon/Transforms/TensorBuilder.h"

namespace tenon {

void expandTopK(mlir::Block &block);
void expandGroups(mlir::Block &block);

} // namespace tenon

#endif // TENON_LIB_TRANSFORMS_EXPAND_EXPAND_H
