// Two blocks each give the other their number, and block 1 loads a line for
// both. Each later run breaks the kernel in one place.

// DEFINE: %{sim} = tenon-sim-test --shared=2048 --outputs=2 --map=16,4,1,16,1
// DEFINE: %{fails} = not %{sim} --blocks=2 - 2>&1 | FileCheck %s --check-prefix

// RUN: %{sim} --blocks=2 %s | FileCheck %s
// CHECK: output: 5 4{{$}}

// RUN: not %{sim} --blocks=3 %s 2>&1 | FileCheck %s --check-prefix=GRID
// GRID: kernel k: clusters of 2 x 1 blocks do not divide a grid of 3 x 1
// RUN: sed 's/xori %b, %c1/addi %b, %c1/' %s | %{fails}=RANK
// RANK: block (1, 0): thread 0 names block 2 of a cluster of 2
// RUN: sed '/cluster_barrier/d' %s | %{fails}=UNBORN
// UNBORN: block (0, 0): thread 0 reaches into block 1 of its cluster, which may not have started
// RUN: sed '/^ *tenon.phase_wait/,/^ *llvm.store .total/d' %s | %{fails}=EXITED
// EXITED: block (1, 0): thread 0 reaches into block 0 of its cluster, which has exited
// RUN: sed 's/tenon.cluster_barrier relaxed/scf.if %loads { & }/;/^ *.their.inbox/,/^ *llvm.store .total/d' %s | %{fails}=ALONE
// ALONE: block (1, 0): thread 0 waits at a cluster barrier (stop {{[0-9]+}}), but thread 0 of the first block has exited
// RUN: sed 's/constant 3 : i16/constant 2 : i16/' %s | %{fails}=MASK
// MASK: block (0, 0): thread 0 waits for ever for phase 0 of the barrier at offset 0, which lacks 0 arrivals and 128 bytes

gpu.module @m {
  gpu.func @k(%in: !llvm.ptr<1>, %out: !llvm.ptr<1>, %mailbox: !llvm.ptr<1>, %map: !llvm.ptr) kernel
      attributes {known_cluster_size = array<i32: 2, 1, 1>} {
    %c0 = arith.constant 0 : i32
    %c1 = arith.constant 1 : i32
    %c2 = arith.constant 2 : i32
    %b.index = gpu.block_id x
    %b = arith.index_cast %b.index : index to i32
    %other = arith.xori %b, %c1 : i32
    %loads = arith.cmpi eq, %b, %c1 : i32
    %shared = tenon.shared_memory
    %address = llvm.ptrtoint %shared : !llvm.ptr<3> to i32
    %c1024 = arith.constant 1024 : i32
    %past = arith.remui %address, %c1024 : i32
    %skip = arith.subi %c1024, %past : i32
    %lines = llvm.getelementptr %shared[%skip] : (!llvm.ptr<3>, i32) -> !llvm.ptr<3>, i8
    %inbox = llvm.getelementptr %shared[2] : (!llvm.ptr<3>) -> !llvm.ptr<3>, i32
    tenon.phase_init %shared, %c2
    tenon.phase_publish
    tenon.cluster_barrier relaxed

    %their.inbox = tenon.cluster_address %inbox, %other
    %their.barrier = tenon.cluster_address %shared, %other
    llvm.store %b, %their.inbox : i32, !llvm.ptr<7>
    tenon.phase_arrive %their.barrier : !llvm.ptr<7>
    %bytes = arith.constant 128 : i32
    tenon.phase_expect %shared, %bytes
    scf.if %loads {
      %both = arith.constant 3 : i16
      tenon.bulk_load %map[%c0, %c0] to %lines, %shared blocks %both
    }

    tenon.phase_wait %shared, %c0
    %given = llvm.load %inbox : !llvm.ptr<3> -> i32
    %loaded = llvm.load %lines : !llvm.ptr<3> -> i32
    %total = arith.addi %given, %loaded : i32
    %own = llvm.getelementptr %out[%b] : (!llvm.ptr<1>, i32) -> !llvm.ptr<1>, i32
    llvm.store %total, %own : i32, !llvm.ptr<1>
    gpu.return
  }
}
