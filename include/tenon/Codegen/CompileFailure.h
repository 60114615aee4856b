//===- CompileFailure.h - An error with its reproducer ----------*- C++ -*-===//

#ifndef TENON_CODEGEN_COMPILEFAILURE_H
#define TENON_CODEGEN_COMPILEFAILURE_H

#include "tenon/Plan/Error.h"

namespace tenon {

/// Why `compile` or `estimate` failed.
class CompileFailure : public llvm::ErrorInfo<CompileFailure, Failure> {
public:
  // NOLINTNEXTLINE(readability-identifier-naming): ErrorInfo's name.
  static inline char ID;

  CompileFailure(const Failure &cause, std::string reproducer)
      : ErrorInfo(cause.getKind(), cause.message()),
        reproducer(std::move(reproducer)) {}

  /// Text for `tenon-opt --run-reproducer`; empty if none could be made.
  std::string takeReproducer() { return std::move(reproducer); }

private:
  std::string reproducer;
};

} // namespace tenon

#endif // TENON_CODEGEN_COMPILEFAILURE_H
