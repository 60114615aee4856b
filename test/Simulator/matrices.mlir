// Asynchronous copies, matrix loads, and what the layouts do not say of tenon.mma.

// RUN: split-file %s %t && cd %t

//--- groups.mlir
// Waiting for all but one group brings the first, and leaves the second undefined.
// RUN: tenon-sim-test groups.mlir --shared=32 --outputs=4 | FileCheck groups.mlir
// CHECK: output: 4 5 6 7
// RUN: sed 's/async_wait 1/async_wait 2/' groups.mlir > early.mlir
// RUN: not tenon-sim-test early.mlir --shared=32 --outputs=4 2>&1 | FileCheck groups.mlir --check-prefix=EARLY
// RUN: sed 's/load %%shared/load %%second/' groups.mlir > second.mlir
// RUN: not tenon-sim-test second.mlir --shared=32 --outputs=4 2>&1 | FileCheck groups.mlir --check-prefix=EARLY
// EARLY: element 0 of output 0 is unwritten, or a copy of unwritten memory
// RUN: sed '/^ *tenon.async_wait 0/d' groups.mlir > unawaited.mlir
// RUN: not tenon-sim-test unawaited.mlir --shared=32 --outputs=4 2>&1 | FileCheck groups.mlir --check-prefix=EXIT
// EXIT: thread 0 exits with copies in flight
// RUN: not tenon-sim-test groups.mlir --shared=16 2>&1 | FileCheck groups.mlir --check-prefix=SHARED
// SHARED: thread 0 stores 16 bytes at offset 16 of shared memory, outside its bytes [0, 16)
gpu.module @m {
  gpu.func @k(%in: !llvm.ptr<1>, %out: !llvm.ptr<1>, %mailbox: !llvm.ptr<1>) kernel {
    %shared = tenon.shared_memory
    %from = llvm.getelementptr %in[4] : (!llvm.ptr<1>) -> !llvm.ptr<1>, i32
    %second = llvm.getelementptr %shared[4] : (!llvm.ptr<3>) -> !llvm.ptr<3>, i32
    tenon.async_copy 16 from %from to %shared
    tenon.async_commit
    tenon.async_copy 16 from %in to %second
    tenon.async_commit
    tenon.async_wait 1
    %v = llvm.load %shared : !llvm.ptr<3> -> vector<4xi32>
    llvm.store %v, %out : vector<4xi32>, !llvm.ptr<1>
    tenon.async_wait 0
    gpu.return
  }
}

//--- overwrite.mlir
// What the destination held is gone as soon as the copy starts.
// RUN: not tenon-sim-test overwrite.mlir --shared=16 2>&1 | FileCheck overwrite.mlir
// CHECK: element 0 of output 0 is unwritten, or a copy of unwritten memory
gpu.module @m {
  gpu.func @k(%in: !llvm.ptr<1>, %out: !llvm.ptr<1>, %mailbox: !llvm.ptr<1>) kernel {
    %shared = tenon.shared_memory
    %one = arith.constant 1 : i32
    llvm.store %one, %shared : i32, !llvm.ptr<3>
    tenon.async_copy 4 from %in to %shared
    %v = llvm.load %shared : !llvm.ptr<3> -> i32
    llvm.store %v, %out : i32, !llvm.ptr<1>
    tenon.async_commit
    tenon.async_wait 0
    gpu.return
  }
}

//--- valid.mlir
// DEFINE: %{word} = 124
// DEFINE: %{valid} = 8
// DEFINE: %{edit} = sed -e 's/WORD/%{word}/' -e 's/VALID/%{valid}/' valid.mlir > edited.mlir
// DEFINE: %{run} = tenon-sim-test edited.mlir --shared=16 --outputs=4 2>&1
// RUN: %{edit} && %{run} | FileCheck valid.mlir
// CHECK: output: 124 125 0 0
// REDEFINE: %{word} = 122
// RUN: %{edit} && not %{run} | FileCheck valid.mlir --check-prefix=UNALIGNED
// UNALIGNED: loads 16 bytes at offset 488 of tensor input 0, which is not aligned to 16
// REDEFINE: %{word} = 128
// RUN: %{edit} && not %{run} | FileCheck valid.mlir --check-prefix=BEYOND
// BEYOND: loads 16 bytes at offset 512 of tensor input 0, outside its bytes [0, 512)
// REDEFINE: %{valid} = 0
// RUN: %{edit} && %{run} | FileCheck valid.mlir --check-prefix=NOTHING
// NOTHING: output: 0 0 0 0
// REDEFINE: %{valid} = -4
// RUN: %{edit} && not %{run} | FileCheck valid.mlir --check-prefix=NEGATIVE
// NEGATIVE: copies 16 bytes, of which -4 are valid
gpu.module @m {
  gpu.func @k(%in: !llvm.ptr<1>, %out: !llvm.ptr<1>, %mailbox: !llvm.ptr<1>) kernel {
    %shared = tenon.shared_memory
    %from = llvm.getelementptr %in[WORD] : (!llvm.ptr<1>) -> !llvm.ptr<1>, i32
    %valid = arith.constant VALID : i32
    tenon.async_copy 16 from %from to %shared valid %valid
    tenon.async_commit
    tenon.async_wait 0
    %v = llvm.load %shared : !llvm.ptr<3> -> vector<4xi32>
    llvm.store %v, %out : vector<4xi32>, !llvm.ptr<1>
    gpu.return
  }
}

//--- load.mlir
// Row r of matrix i holds the words from 32 i + 4 r, so its odd halves are 0.
// RUN: tenon-sim-test load.mlir --block-threads=32 --shared=512 --outputs=64 | FileCheck load.mlir
// CHECK: output: 0 32 1 33 2 34 3 35 4 36 {{.*}} 31 63{{$}}
// Lane 4 r + w gets the halves in column r of rows 2 w and 2 w + 1.
// RUN: sed 's/load_matrices/& transposed/' load.mlir > transposed.mlir
// RUN: tenon-sim-test transposed.mlir --block-threads=32 --shared=512 --outputs=64 \
// RUN:   | FileCheck load.mlir --check-prefix=TRANSPOSED -D#HIGH=65536
// TRANSPOSED: output: [[#mul(HIGH,4)]] [[#mul(HIGH,36)+32]] [[#mul(HIGH,12)+8]] {{([0-9]+ ){5}(0 ){7}0}} [[#mul(HIGH,5)+1]]
// RUN: sed 's/load_matrices %%row/load_matrices %%askew/' load.mlir > askew.mlir
// RUN: not tenon-sim-test askew.mlir --block-threads=32 --shared=512 --outputs=64 2>&1 | FileCheck load.mlir --check-prefix=ASKEW
// ASKEW: thread 0 loads 16 bytes at offset 8 of shared memory, which is not aligned to 16
gpu.module @m {
  gpu.func @k(%in: !llvm.ptr<1>, %out: !llvm.ptr<1>, %mailbox: !llvm.ptr<1>) kernel {
    %t.index = gpu.thread_id x
    %t = arith.index_cast %t.index : index to i32
    %shared = tenon.shared_memory
    %from = llvm.getelementptr %in[%t] : (!llvm.ptr<1>, i32) -> !llvm.ptr<1>, vector<4xi32>
    %row = llvm.getelementptr %shared[%t] : (!llvm.ptr<3>, i32) -> !llvm.ptr<3>, vector<4xi32>
    %askew = llvm.getelementptr %row[8] : (!llvm.ptr<3>) -> !llvm.ptr<3>, i8
    %words = llvm.load %from : !llvm.ptr<1> -> vector<4xi32>
    llvm.store %words, %row : vector<4xi32>, !llvm.ptr<3>
    %v = tenon.load_matrices %row : vector<2xi32>
    %to = llvm.getelementptr %out[%t] : (!llvm.ptr<1>, i32) -> !llvm.ptr<1>, vector<2xi32>
    llvm.store %v, %to : vector<2xi32>, !llvm.ptr<1>
    gpu.return
  }
}

//--- tf32.mlir
// 2049 is half way between two TF32 numbers, so the sum is 8 * 2050.
// RUN: tenon-sim-test tf32.mlir --block-threads=32 | FileCheck tf32.mlir
// CHECK: output: 16400
gpu.module @m {
  gpu.func @k(%in: !llvm.ptr<1>, %out: !llvm.ptr<1>, %mailbox: !llvm.ptr<1>) kernel {
    %x = arith.constant dense<2049.0> : vector<4xf32>
    %y = arith.constant dense<1.0> : vector<2xf32>
    %a = arith.bitcast %x : vector<4xf32> to vector<4xi32>
    %b = arith.bitcast %y : vector<2xf32> to vector<2xi32>
    %c = arith.constant dense<0.0> : vector<4xf32>
    %d = tenon.mma "mma.m16n8k8.tf32" %a, %b, %c : vector<4xi32>, vector<2xi32>, vector<4xf32>
    %first = vector.extract %d[0] : f32 from vector<4xf32>
    %v = arith.fptosi %first : f32 to i32
    llvm.store %v, %out : i32, !llvm.ptr<1>
    gpu.return
  }
}

//--- copies.mlir
// RDNA3 needs each factor twice.
// RUN: not tenon-sim-test copies.mlir --chip=gfx1100 --block-threads=32 2>&1 | FileCheck copies.mlir
// CHECK: thread 16 does not pass the same factor as the lane it copies
gpu.module @m {
  gpu.func @k(%in: !llvm.ptr<1>, %out: !llvm.ptr<1>, %mailbox: !llvm.ptr<1>) kernel {
    %t.index = gpu.thread_id x
    %t = arith.index_cast %t.index : index to i32
    %a = vector.from_elements %t, %t, %t, %t : vector<4xi32>
    %c = arith.constant dense<0> : vector<8xi32>
    %d = tenon.mma "wmma.i32.16x16x16.iu8" %a, %a, %c : vector<4xi32>, vector<4xi32>, vector<8xi32>
    gpu.return
  }
}
