// A warp feeds a warpgroup twice through one stage. The input's rows, as bytes,
// are both factors, so sum (0, c) is twice that of j (32 c + j) for j below 8.
// Each later run breaks the kernel in one place.

// DEFINE: %{sim} = tenon-sim-test --shared=9216 --block-threads=160 --outputs=2 --map=0,32,4,128,64
// DEFINE: %{fails} = not %{sim} - 2>&1 | FileCheck %s --check-prefix

// RUN: %{sim} %s | FileCheck %s
// CHECK: output: 280 2072{{$}}

// RUN: sed 's/^ *tenon.phase_wait %full.*/scf.if %first { & }/' %s | %{fails}=EARLY
// EARLY: thread 0 starts a product at offset 1008 of shared memory, without a wait for the bulk load in phase 0
// RUN: sed '/phase_wait %empty/d' %s | %{fails}=UNREAD
// UNREAD: starts a bulk load at offset 1024 of shared memory, without a wait for the bulk load in phase 0
// RUN: sed 's/wait 0 .. The stage/wait 1 \/\//' %s | %{fails}=OVERWRITTEN
// OVERWRITTEN: starts a bulk load at offset 1008 of shared memory, which a product still reads
// RUN: sed '/phase_arrive/d' %s | %{fails}=DEADLOCK
// DEADLOCK: thread 0 waits for ever for phase 1 of the barrier at offset 0, which lacks 1 arrivals and 0 bytes; others wait for phase 0 of the barrier at offset 8, which lacks 128 arrivals

// RUN: sed '/warpgroup_fence/d' %s | %{fails}=UNFENCED
// UNFENCED: starts a group of products without a fence
// RUN: sed 's/^ *tenon.warpgroup_commit/& %e:4 = tenon.warpgroup_read %next : !sums/' %s | %{fails}=SUMS
// SUMS: thread 0 reads sums before a wait for their product
// RUN: sed 's/^ *tenon.warpgroup_commit/& %e:4 = tenon.warpgroup_read %before : !sums/' %s | %{fails}=STALE
// STALE: thread 0 uses sums that a later product has replaced
// RUN: sed 's/constant 0x4000004/constant 0x8000004/' %s | %{fails}=DESCRIPTOR
// DESCRIPTOR: starts a product with the descriptor 0x800000400000{{....}}, which is not one of swizzled lines
// RUN: sed 's/extui .start/extui %%t/' %s | %{fails}=UNEVEN
// UNEVEN: thread 1 does not start the same product as thread 0

// RUN: sed 's/set_registers 24/set_registers 240/;s/claim 248/claim 256/' %s | %{fails}=REGISTERS
// REGISTERS: waits for ever for registers that no thread hands back

!sums = !llvm.struct<(i32, i32, i32, i32)>
gpu.module @m {
  gpu.func @k(%in: !llvm.ptr<1>, %out: !llvm.ptr<1>, %mailbox: !llvm.ptr<1>, %map: !llvm.ptr) kernel {
    %c0 = arith.constant 0 : i32
    %c1 = arith.constant 1 : i32
    %c2 = arith.constant 2 : i32
    %c128 = arith.constant 128 : i32
    %t.index = gpu.thread_id x
    %t = arith.index_cast %t.index : index to i32
    %first = arith.cmpi eq, %t, %c0 : i32
    %shared = tenon.shared_memory
    %address = llvm.ptrtoint %shared : !llvm.ptr<3> to i32
    %c1024 = arith.constant 1024 : i32
    %past = arith.remui %address, %c1024 : i32
    %skip = arith.subi %c1024, %past : i32
    %lines = llvm.getelementptr %shared[%skip] : (!llvm.ptr<3>, i32) -> !llvm.ptr<3>, i8
    %full = llvm.getelementptr %shared[0] : (!llvm.ptr<3>) -> !llvm.ptr<3>, i64
    %empty = llvm.getelementptr %shared[1] : (!llvm.ptr<3>) -> !llvm.ptr<3>, i64
    scf.if %first {
      tenon.phase_init %full, %c1
      tenon.phase_init %empty, %c128
      tenon.phase_publish
    }
    gpu.barrier

    %consumes = arith.cmpi ult, %t, %c128 : i32
    scf.if %consumes {
      tenon.set_registers claim 248
      %lines.address = llvm.ptrtoint %lines : !llvm.ptr<3> to i32
      %c16 = arith.constant 16 : i32
      %pieces = arith.divui %lines.address, %c16 : i32
      %mask = arith.constant 0x3fff : i32
      %start = arith.andi %pieces, %mask : i32
      %wide = arith.extui %start : i32 to i64
      %fields = arith.constant 0x4000004000000000 : i64
      %factor = arith.ori %wide, %fields : i64
      %zero = tenon.warpgroup_zero : !sums
      %sums = scf.for %lap = %c0 to %c2 step %c1 iter_args(%before = %zero) -> !sums : i32 {
        tenon.phase_wait %full, %lap
        tenon.warpgroup_fence
        %next = tenon.warpgroup_mma i8 %factor, %factor, %before : !sums
        tenon.warpgroup_commit
        tenon.warpgroup_wait 0 // The stage is free.
        tenon.phase_arrive %empty : !llvm.ptr<3>
        scf.yield %next : !sums
      }
      %own:4 = tenon.warpgroup_read %sums : !sums
      scf.if %first {
        %second = llvm.getelementptr %out[1] : (!llvm.ptr<1>) -> !llvm.ptr<1>, i32
        llvm.store %own#0, %out : i32, !llvm.ptr<1>
        llvm.store %own#1, %second : i32, !llvm.ptr<1>
      }
    } else {
      tenon.set_registers 24
      %produces = tenon.subgroup_elect
      scf.if %produces {
        scf.for %lap = %c0 to %c2 step %c1 : i32 {
          %last = arith.xori %lap, %c1 : i32
          %bytes = arith.constant 8192 : i32
          tenon.phase_wait %empty, %last
          tenon.phase_expect %full, %bytes
          tenon.bulk_load %map[%c0, %c0] to %lines, %full
        }
      }
    }
    gpu.return
  }
}
