// RUN: tenon-opt %s --tenon-batch-invariant | FileCheck %s --check-prefix=MARKED
// MARKED: func.func @f({{.*}} attributes {tenon.batch_invariant}

// The mark outlives the rewrites that drop the batch and the row, so the product
// takes the instruction that many rows would.
// RUN: tenon-opt %s --tenon-pipeline=batch-invariant | FileCheck %s --check-prefix=ORDERED
// ORDERED: mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32

// Only the caller can ask for it, not the program.
// RUN: tenon-opt %s --tenon-batch-invariant --tenon-pipeline | FileCheck %s --check-prefix=FREE
// FREE-NOT: mma.sync
// FREE: fma.rn.f32
// FREE-NOT: mma.sync

!row = tensor<1x1x1024xbf16>
!square = tensor<1x1024x1024xbf16>
func.func @f(%x: !row, %w: !square) -> !row {
  %y = tenon.batch_matmul %x, %w : (!row, !square) -> !row
  return %y : !row
}
