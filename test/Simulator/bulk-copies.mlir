// A box goes to shared memory and back, and on its way one element is negated.
// Each later run breaks the kernel in one place.

// DEFINE: %{sim} = tenon-sim-test --shared=2048
// DEFINE: %{fails} = not %{sim} --map=0,8,3,32,4 --outputs=24 - 2>&1 | FileCheck %s --check-prefix

// RUN: %{sim} --map=0,8,3,32,4 --outputs=24 %s | FileCheck %s
// CHECK: output: 0 1 2 3 4 5 6 7 -8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23{{$}}

// A load has zeros past an edge. A store stops there, but only between pieces.
// RUN: not %{sim} --map=0,3,2,32,4 --outputs=12 %s 2>&1 | FileCheck %s --check-prefix=CLIPPED
// CLIPPED: element 4 of output 0 is unwritten
// RUN: %{sim} --map=0,3,2,16,4 --outputs=8 %s | FileCheck %s --check-prefix=PIECE
// PIECE: output: 0 1 2 0 -4 5 6 0{{$}}
// RUN: not %{sim} --map=0,3,2,16,4 --outputs=7 %s 2>&1 | FileCheck %s --check-prefix=OVER
// OVER: thread 0 stores 16 bytes at offset 16 of output 0, outside its bytes [0, 28)

// RUN: not %{sim} --map=0,8,3,36,4 %s 2>&1 | FileCheck %s --check-prefix=STRIDE
// STRIDE: kernel k: tensor map 0 has a stride of 36 bytes
// RUN: not %{sim} --map=4,8,3,32,4 %s 2>&1 | FileCheck %s --check-prefix=BASE
// BASE: tensor map 0 starts at an address that is not aligned to 16
// RUN: not %{sim} --map=0,8,0,32,4 %s 2>&1 | FileCheck %s --check-prefix=SIZE
// SIZE: tensor map 0 has a size of 0
// RUN: not %{sim} --map=0,8,3,32,257 %s 2>&1 | FileCheck %s --check-prefix=BOX
// BOX: tensor map 0 has a box with a side of 257
// RUN: not %{sim} --map=0,8,3,32,9 %s 2>&1 | FileCheck %s --check-prefix=ROOM
// ROOM: starts a bulk load at offset 2032 of shared memory, outside its bytes [0, 2048)

// RUN: sed 's/from\[%c0,/from[%c1,/' %s | %{fails}=CORNER
// CORNER: copies a box from byte 4 of a row, which is not aligned to 16
// RUN: sed 's/from\[%c0,/from[/' %s | %{fails}=RANK
// RANK: gives 1 coordinates for a tensor map of 2 axes

// RUN: sed '/phase_init/d' %s | %{fails}=UNINITIALISED
// UNINITIALISED: uses a barrier at offset 0 of shared memory, which is not initialised
// RUN: sed '/phase_publish/d' %s | %{fails}=UNPUBLISHED
// UNPUBLISHED: uses a barrier at offset 0 of shared memory, which is not published
// RUN: sed 's/constant 512/constant 384/' %s | %{fails}=FEW
// FEW: leaves phase 0 of the barrier at offset 0 with 128 bytes more than it expects
// RUN: sed 's/constant 512/constant 640/' %s | %{fails}=MANY
// MANY: waits for ever for phase 0 of the barrier at offset 0, which lacks 0 arrivals and 128 bytes
// RUN: sed '/phase_expect/p' %s | %{fails}=TWICE
// TWICE: arrives once too often in phase 0

// RUN: sed '/phase_wait/d' %s | %{fails}=EARLY
// EARLY: loads at offset 1152 of shared memory, without a wait for the bulk load in phase 0 of the barrier at offset 0
// RUN: sed '/^ *tenon.phase_wait/,/bulk_wait/d' %s | %{fails}=LEFT
// LEFT: exits, and gives up the line at offset 1008 of shared memory, without a wait for the bulk load
// RUN: sed '/bulk_fence/d' %s | %{fails}=UNFENCED
// UNFENCED: starts a bulk store at offset 1136 of shared memory, where a thread has stored without a fence
// RUN: sed 's/tenon.bulk_wait 0/llvm.store %c0, %lines : i32, !llvm.ptr<3>/' %s | %{fails}=REUSED
// REUSED: stores at offset 1008 of shared memory, which a bulk store still reads
// RUN: sed 's/bulk_wait 0/bulk_wait 1/' %s | %{fails}=PENDING
// PENDING: thread 0 exits with copies in flight

gpu.module @m {
  gpu.func @k(%in: !llvm.ptr<1>, %out: !llvm.ptr<1>, %mailbox: !llvm.ptr<1>, %from: !llvm.ptr, %to: !llvm.ptr) kernel {
    %c0 = arith.constant 0 : i32
    %c1 = arith.constant 1 : i32
    %bytes = arith.constant 512 : i32
    %shared = tenon.shared_memory
    %address = llvm.ptrtoint %shared : !llvm.ptr<3> to i32
    %c1024 = arith.constant 1024 : i32
    %past = arith.remui %address, %c1024 : i32
    %skip = arith.subi %c1024, %past : i32
    %lines = llvm.getelementptr %shared[%skip] : (!llvm.ptr<3>, i32) -> !llvm.ptr<3>, i8
    tenon.phase_init %shared, %c1
    tenon.phase_publish
    tenon.phase_expect %shared, %bytes
    tenon.bulk_load %from[%c0, %c0] to %lines, %shared
    tenon.phase_wait %shared, %c0
    // The first piece of line 1 lies where the second would.
    %element = llvm.getelementptr %lines[144] : (!llvm.ptr<3>) -> !llvm.ptr<3>, i8
    %old = llvm.load %element : !llvm.ptr<3> -> i32
    %new = arith.subi %c0, %old : i32
    llvm.store %new, %element : i32, !llvm.ptr<3>
    tenon.bulk_fence
    tenon.bulk_store %lines to %to[%c0, %c0]
    tenon.bulk_wait 0
    gpu.return
  }
}
