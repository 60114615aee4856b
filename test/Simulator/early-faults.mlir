// What a kernel must not do before it waits for the previous one.

// RUN: split-file %s %t && cd %t

//--- load.mlir
// RUN: not tenon-sim-test load.mlir 2>&1 | FileCheck load.mlir
// CHECK: thread 0 loads 4 bytes of tensor input 0 before it waits, while the work before the call may still use it
gpu.module @m {
  gpu.func @k(%in: !llvm.ptr<1>, %out: !llvm.ptr<1>, %mailbox: !llvm.ptr<1>) kernel {
    %v = llvm.load %in : !llvm.ptr<1> -> i32
    tenon.wait_previous
    llvm.store %v, %out : i32, !llvm.ptr<1>
    gpu.return
  }
}

//--- store.mlir
// RUN: not tenon-sim-test store.mlir 2>&1 | FileCheck store.mlir
// CHECK: thread 0 stores 4 bytes of output 0 before it waits
gpu.module @m {
  gpu.func @k(%in: !llvm.ptr<1>, %out: !llvm.ptr<1>, %mailbox: !llvm.ptr<1>) kernel {
    %c1 = arith.constant 1 : i32
    llvm.store %c1, %out : i32, !llvm.ptr<1>
    tenon.wait_previous
    gpu.return
  }
}

//--- release.mlir
// RUN: not tenon-sim-test release.mlir 2>&1 | FileCheck release.mlir
// CHECK: thread 0 releases the next kernel before it waits
gpu.module @m {
  gpu.func @k(%in: !llvm.ptr<1>, %out: !llvm.ptr<1>, %mailbox: !llvm.ptr<1>) kernel {
    tenon.release_next
    tenon.wait_previous
    gpu.return
  }
}

//--- prefetch.mlir
// A prefetch is always safe.
// RUN: tenon-sim-test prefetch.mlir | FileCheck prefetch.mlir
// CHECK: output: 0
gpu.module @m {
  gpu.func @k(%in: !llvm.ptr<1>, %out: !llvm.ptr<1>, %mailbox: !llvm.ptr<1>) kernel {
    tenon.prefetch %in
    tenon.wait_previous
    tenon.release_next
    %v = llvm.load %in : !llvm.ptr<1> -> i32
    llvm.store %v, %out : i32, !llvm.ptr<1>
    gpu.return
  }
}
