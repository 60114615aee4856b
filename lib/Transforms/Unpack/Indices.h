//===- Indices.h - Formats that are written with indices --------*- C++ -*-===//

#ifndef TENON_LIB_TRANSFORMS_UNPACK_INDICES_H
#define TENON_LIB_TRANSFORMS_UNPACK_INDICES_H

#include "mlir/IR/PatternMatch.h"

namespace tenon::unpack {

/// Turns constant indices into views, so that the fields of a word lie along an
/// axis of their own, in `w[k / 8] >> k % 8 * 4` and in `fields[order]`.
void populateExposeSlots(mlir::RewritePatternSet &patterns);

} // namespace tenon::unpack

#endif // TENON_LIB_TRANSFORMS_UNPACK_INDICES_H
