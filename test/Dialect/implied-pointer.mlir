// RUN: tenon-opt %s --mlir-print-op-generic | FileCheck %s

// Nothing else in this file loads the LLVM dialect.
func.func @shared() {
  // CHECK: "tenon.shared_memory"() : () -> !llvm.ptr<3>
  %memory = tenon.shared_memory
  return
}
