// RUN: tenon-opt %s --tenon-allow-tf32 | FileCheck %s --check-prefix=MARKED
// MARKED: func.func @f({{.*}} attributes {tenon.allow_tf32}

// The permission outlives the rewrite that drops the batch.
// RUN: tenon-opt %s --tenon-pipeline=tf32 | FileCheck %s --check-prefix=HOPPER
// HOPPER: wgmma.mma_async{{.*}}.f32.tf32.tf32
// RUN: tenon-run %s --target sm_80 --emit isa --precision=tf32 | FileCheck %s --check-prefix=USED
// USED: cvt.rna.tf32.f32
// USED: mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32

// Only the caller can give it, not the program.
// RUN: tenon-opt %s --tenon-allow-tf32 --tenon-pipeline | FileCheck %s --check-prefix=EXACT
// EXACT-NOT: tf32
// EXACT: fma.rn.f32
// EXACT-NOT: tf32

// RUN: not tenon-opt %s --tenon-pipeline="exact tf32" 2>&1 | FileCheck %s --check-prefix=BOTH
// BOTH: exact and tf32 exclude each other

!square = tensor<1x1024x1024xf32>
func.func @f(%a: !square, %b: !square) -> !square {
  %c = tenon.batch_matmul %a, %b : (!square, !square) -> !square
  return %c : !square
}
