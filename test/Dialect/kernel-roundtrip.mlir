// DEFINE: %{check} = tenon-opt --mlir-print-local-scope | FileCheck %s
// RUN: tenon-opt %s | %{check}
// RUN: tenon-opt %s --mlir-print-op-generic | %{check}
// RUN: tenon-opt %s --emit-bytecode | %{check}

// A size prints as its constant factor, then its symbols in order.
// CHECK-LABEL: @sizes
func.func @sizes() {
  // CHECK-NEXT: tenon.size <-3>
  %0 = tenon.size <-3>
  // CHECK-NEXT: tenon.size <s0[9, 16]>
  %1 = tenon.size <1 * s0[9, 16]>
  // CHECK-NEXT: tenon.size <8 * s0[9, 16] * s1[3, 4] * s1[3, 4]>
  %2 = tenon.size <s1[3, 4] * 2 * s0[9, 16] * s1[3, 4] * 4>
  // CHECK-NEXT: tenon.size <0>
  %3 = tenon.size <s0[9, 16] * 0>
  return
}

// Fields that have their default values are left out.
// CHECK-LABEL: @schedules
func.func private @schedules() attributes {
  // CHECK-SAME: #tenon.map<threads = 64>
  a = #tenon.map<threads = 64, vector = 1, peel = 0>,
  // CHECK-SAME: #tenon.map<threads = 64, vector = 4, rows = 8, unroll = 2, peel = 128>
  b = #tenon.map<peel = 128, unroll = 2, rows = 8, vector = 4, threads = 64>,
  // CHECK-SAME: #tenon.row<threads = 256, lanes = 32, peel = true, splits = 4, combine = tagged>
  c = #tenon.row<threads = 256, lanes = 32, peel = true, splits = 4, combine = tagged>,
  // CHECK-SAME: #tenon.column<threads = 128, lanes = 8, columns = 3>
  d = #tenon.column<threads = 128, lanes = 8, columns = 3, combine = fenced>,
  // CHECK-SAME: #tenon.tile<m = 64, n = 32, k = 16, thread_m = 4, thread_n = 2>
  e = #tenon.tile<m = 64, n = 32, k = 16, thread_m = 4, thread_n = 2>
}

#vector = #tenon.layout<sizes = [s0[9, 16]], strides = [-2], alignment = 4>
#scalar = #tenon.layout<sizes = [], strides = [], alignment = 16>

// CHECK-LABEL: @kernel
func.func @kernel(%x: tensor<?xf32>, %scale: f32) {
  // CHECK-NEXT: tenon.kernel(%arg0, %arg1) schedule #tenon.map<threads = 64> layouts [
  // CHECK-SAME:   #tenon.layout<sizes = [s0[9, 16]], strides = [-2], alignment = 4>,
  // CHECK-SAME:   #tenon.layout<sizes = [], strides = [], alignment = 16>,
  // CHECK-SAME:   : (tensor<?xf32>, f32) -> tensor<?xf32> {
  // CHECK-NEXT: ^bb0(%[[A:.*]]: tensor<?xf32>, %{{.*}}: f32):
  // CHECK-NEXT:   tenon.yield %[[A]] : tensor<?xf32>
  %0 = tenon.kernel(%x, %scale) schedule #tenon.map<threads = 64> layouts [#vector, #scalar, #vector]
      : (tensor<?xf32>, f32) -> tensor<?xf32> {
  ^bb0(%a: tensor<?xf32>, %s: f32):
    tenon.yield %a : tensor<?xf32>
  }
  return
}

#none = affine_map<() -> (0)>
#bytes = affine_map<()[s0] -> (s0 * 4)>

// CHECK-LABEL: @launch
func.func @launch(%x: tensor<?xf32>) {
  // CHECK-NEXT: tenon.launch @kernels::@copy(%arg0) {
  // CHECK-SAME:   grid = affine_map<()[s0] -> (s0 ceildiv 64, 1)>
  // CHECK-SAME:   : (tensor<?xf32>) -> tensor<?xf32>
  %0 = tenon.launch @kernels::@copy(%x) {
    schedule = #tenon.map<threads = 64>, grid = affine_map<()[s0] -> (s0 ceildiv 64, 1)>,
    threads = 64 : i32, shared_bytes = 0 : i32, sizes = affine_map<()[s0] -> (s0)>, index_bits = 32 : i32,
    result_bytes = #bytes, scratch_bytes = #none, mailbox_bytes = #none, bytes_moved = #bytes, flops = #none
  } : (tensor<?xf32>) -> tensor<?xf32>
  return
}

// CHECK-LABEL: @on_the_device
func.func @on_the_device(%address: !llvm.ptr<1>, %amount: i32) {
  // CHECK-NEXT: tenon.wait_previous
  tenon.wait_previous
  // CHECK-NEXT: tenon.release_next
  tenon.release_next
  // CHECK-NEXT: tenon.shared_memory
  %shared = tenon.shared_memory
  // CHECK-NEXT: tenon.arrive %arg0, %arg1
  %0 = tenon.arrive %address, %amount
  // CHECK-NEXT: tenon.arrive fenced %arg0, %arg1
  %1 = tenon.arrive fenced %address, %amount
  // CHECK-NEXT: %[[WORD:.*]] = tenon.peek %arg0
  %word = tenon.peek %address
  // CHECK-NEXT: tenon.post %[[WORD]], %arg0
  tenon.post %word, %address
  return
}
