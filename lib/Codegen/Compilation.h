//===- Compilation.h - A context with one module ----------------*- C++ -*-===//

#ifndef TENON_CODEGEN_COMPILATION_H
#define TENON_CODEGEN_COMPILATION_H

#include "tenon/Plan/Error.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/AsmState.h"
#include "mlir/IR/BuiltinOps.h"
#include "llvm/Support/SourceMgr.h"

namespace tenon {

/// "file:3:8: message"
std::string describe(mlir::Location loc, llvm::StringRef message);

/// A context with one module, and what was said about it.
class Compilation {
public:
  Compilation();

  mlir::LogicalResult parse(llvm::StringRef source, llvm::StringRef name,
                            const mlir::ParserConfig &config);

  mlir::func::FuncOp getFunction() {
    return *module->getOps<mlir::func::FuncOp>().begin();
  }

  /// Drops the module and what was said about it, but keeps the context.
  void clear();

  /// The diagnostics so far, as one error.
  llvm::Error fail(ErrorKind kind) const;

  std::vector<std::string> rewrites, declined;
  llvm::SourceMgr sources;
  mlir::MLIRContext context;
  mlir::OwningOpRef<mlir::ModuleOp> module;

private:
  void log(mlir::Diagnostic &diagnostic);

  std::vector<std::string> errors;
  bool isUnsupported = false;
  mlir::ScopedDiagnosticHandler handler;
};

} // namespace tenon

#endif // TENON_CODEGEN_COMPILATION_H
