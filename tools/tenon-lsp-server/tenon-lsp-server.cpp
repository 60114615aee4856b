//===- tenon-lsp-server.cpp - MLIR's language server, for Tenon's IR ------===//

#include "Dialects.h"

#include "mlir/Tools/mlir-lsp-server/MlirLspServerMain.h"

int main(int argc, char **argv) {
  mlir::DialectRegistry registry;
  tenon::registerToolDialects(registry);
  return failed(mlir::MlirLspServerMain(argc, argv, registry));
}
