// The ops that feed and drive matrix units, as PTX.

// RUN: tenon-opt %s --tenon-lower=target=sm_80 --tenon-serialize=target=sm_80 | FileCheck %s
// RUN: not tenon-opt %s --tenon-lower=target=sm_75 2>&1 | FileCheck %s --check-prefix=ABSENT
// ABSENT: error: 'tenon.async_copy' op is not an instruction of sm_75

gpu.module @m {
  gpu.func @k(%in: !llvm.ptr<1>, %out: !llvm.ptr<1>, %valid: i32) kernel {
    %shared = tenon.shared_memory
    // CHECK: cp.async.cg.shared.global [{{[^]]*}}], [{{[^]]*}}], 16;
    tenon.async_copy 16 from %in to %shared
    // CHECK: cp.async.ca.shared.global [{{[^]]*}}], [{{[^]]*}}], 8, %r
    tenon.async_copy 8 from %in to %shared valid %valid
    // CHECK: cp.async.ca.shared.global [{{[^]]*}}], [{{[^]]*}}], 16;
    tenon.async_copy 16 from reused %in to %shared
    // CHECK: cp.async.commit_group
    tenon.async_commit
    // CHECK: cp.async.wait_group {{[^;]*}}2;
    tenon.async_wait 2

    // CHECK: ldmatrix.sync.aligned.m8n8.x1.shared.b16
    %word = tenon.load_matrices %shared : vector<1xi32>
    llvm.store %word, %in : vector<1xi32>, !llvm.ptr<1>
    // CHECK: ldmatrix.sync.aligned.m8n8.x4.shared.b16
    %a = tenon.load_matrices %shared : vector<4xi32>
    // CHECK: ldmatrix.sync.aligned.m8n8.x2.trans.shared.b16
    %b = tenon.load_matrices transposed %shared : vector<2xi32>

    %zero = arith.constant dense<0> : vector<4xi32>
    // CHECK: mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32
    %0 = tenon.mma "mma.m16n8k32.s8" %a, %b, %zero : vector<4xi32>, vector<2xi32>, vector<4xi32>
    %1 = arith.bitcast %0 : vector<4xi32> to vector<4xf32>
    // CHECK: mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32
    %2 = tenon.mma "mma.m16n8k16.f16" %a, %b, %1 : vector<4xi32>, vector<2xi32>, vector<4xf32>
    // CHECK: mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32
    %3 = tenon.mma "mma.m16n8k16.bf16" %a, %b, %2 : vector<4xi32>, vector<2xi32>, vector<4xf32>
    // A word is rounded once, however often it is used.
    // CHECK-COUNT-6: cvt.rna.tf32.f32
    //     CHECK-NOT: cvt
    //         CHECK: setp.nan.f32
    //     CHECK-NOT: cvt
    //         CHECK: mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32
    //     CHECK-NOT: cvt
    //         CHECK: mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32
    %4 = tenon.mma "mma.m16n8k8.tf32" %a, %b, %3 : vector<4xi32>, vector<2xi32>, vector<4xf32>
    %5 = tenon.mma "mma.m16n8k8.tf32" %a, %b, %4 : vector<4xi32>, vector<2xi32>, vector<4xf32>
    llvm.store %5, %out : vector<4xf32>, !llvm.ptr<1>
    gpu.return
  }
}
