//===- Upstream.h - MLIR's own passes, for tenon-opt alone ------*- C++ -*-===//

#ifndef TENON_TOOLS_TENON_OPT_UPSTREAM_H
#define TENON_TOOLS_TENON_OPT_UPSTREAM_H

#include "mlir/IR/DialectRegistry.h"

namespace tenon {

/// Registers the general passes and linalg's, and the interfaces that they use.
void registerUpstreamPasses(mlir::DialectRegistry &registry);

} // namespace tenon

#endif // TENON_TOOLS_TENON_OPT_UPSTREAM_H
