//===- Dialects.h - What the tools for rewrites can read --------*- C++ -*-===//

#ifndef TENON_TOOLS_TENON_OPT_DIALECTS_H
#define TENON_TOOLS_TENON_OPT_DIALECTS_H

#include "mlir/IR/DialectRegistry.h"

namespace tenon {

/// The dialects of every stage, and those that upstream's passes make of them.
void registerToolDialects(mlir::DialectRegistry &registry);

} // namespace tenon

#endif // TENON_TOOLS_TENON_OPT_DIALECTS_H
