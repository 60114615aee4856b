//===- ApplyPatterns.h - Runs a rewrite's patterns --------------*- C++ -*-===//

#ifndef TENON_TRANSFORMS_APPLYPATTERNS_H
#define TENON_TRANSFORMS_APPLYPATTERNS_H

#include "mlir/IR/PatternMatch.h"

namespace tenon {

/// Applies `patterns` to a fixed point, and erases dead ops. Upstream's folds
/// do not run, since they merge roundings and lose dynamic sizes.
///
/// Each reason given to `notifyMatchFailure` becomes a remark, which
/// `tenon-opt --remarks-filter-failed=tenon` prints.
mlir::LogicalResult applyPatterns(mlir::Operation *root,
                                  mlir::RewritePatternSet patterns);

} // namespace tenon

#endif // TENON_TRANSFORMS_APPLYPATTERNS_H
