//===- Dialects.cpp - What the tools for rewrites can read ----------------===//

#include "Dialects.h"

#include "tenon/Codegen/Passes.h"
#include "tenon/Dialect/Dialect.h"
#include "tenon/Transforms/Passes.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/UB/IR/UBOps.h"

using namespace mlir;

void tenon::registerToolDialects(DialectRegistry &registry) {
  registerProgramDialects(registry);
  registerImportedDialects(registry);
  registerKernelDialects(registry);
  registry.insert<memref::MemRefDialect, ub::UBDialect>();
}
