// Where a kernel ends, and why.

// RUN: tenon-opt %s --split-input-file --tenon-specialize --tenon-form-kernels \
// RUN:   | FileCheck %s --implicit-check-not=tenon.kernel

// A kernel has one reduction. What feeds both is computed twice, not stored.
// CHECK-LABEL: @two_reductions
//       CHECK:   %[[MAX:.*]] = tenon.kernel(%arg0) {{.*}} -> tensor<4xf32>
//       CHECK:     math.absf
//  CHECK-NEXT:     tenon.reduce max
//       CHECK:   tenon.kernel(%[[MAX]], %arg0)
//       CHECK:     math.absf
//  CHECK-NEXT:     tenon.reduce min
//  CHECK-NEXT:     arith.subf
func.func @two_reductions(%x: tensor<4x64xf32>) -> tensor<4xf32> {
  %abs = math.absf %x : tensor<4x64xf32>
  %max = tenon.reduce max %abs [1] : (tensor<4x64xf32>) -> tensor<4xf32>
  %min = tenon.reduce min %abs [1] : (tensor<4x64xf32>) -> tensor<4xf32>
  %range = arith.subf %max, %min : tensor<4xf32>
  return %range : tensor<4xf32>
}

// -----

// A thread has a product at one index, and this needs it at two.
// CHECK-LABEL: @two_views_of_a_product
//       CHECK:   %[[Y:.*]] = tenon.kernel(%arg0)
//       CHECK:     tenon.matmul
//  CHECK-NEXT:     tenon.yield
//       CHECK:   tenon.kernel(%[[Y]])
//       CHECK:     tenon.transpose
//  CHECK-NEXT:     arith.addf
func.func @two_views_of_a_product(%x: tensor<32x32xf32>) -> tensor<32x32xf32> {
  %y = tenon.matmul %x, %x : (tensor<32x32xf32>, tensor<32x32xf32>) -> tensor<32x32xf32>
  %yt = tenon.transpose %y [1, 0] : (tensor<32x32xf32>) -> tensor<32x32xf32>
  %sum = arith.addf %y, %yt : tensor<32x32xf32>
  return %sum : tensor<32x32xf32>
}

// -----

// Summing a row again for each of its elements would cost 4096 times as much.
// CHECK-LABEL: @long_sum_is_not_repeated
//       CHECK:   %[[SUM:.*]] = tenon.kernel(%arg0) {{.*}} -> tensor<4xf32>
//       CHECK:   tenon.kernel(%arg0, %[[SUM]])
//       CHECK:     tenon.broadcast
func.func @long_sum_is_not_repeated(%x: tensor<4x4096xf32>) -> tensor<4x4096xf32> {
  %sum = tenon.reduce add %x [1] : (tensor<4x4096xf32>) -> tensor<4xf32>
  %sums = tenon.broadcast %sum [0] : (tensor<4xf32>) -> tensor<4x4096xf32>
  %shares = arith.divf %x, %sums : tensor<4x4096xf32>
  return %shares : tensor<4x4096xf32>
}

// -----

// CHECK-LABEL: @short_sum_is_repeated
//       CHECK:   tenon.kernel(%arg0) {{.*}} -> tensor<1000000x4xf32>
func.func @short_sum_is_repeated(%x: tensor<1000000x4xf32>) -> tensor<1000000x4xf32> {
  %sum = tenon.reduce add %x [1] : (tensor<1000000x4xf32>) -> tensor<1000000xf32>
  %sums = tenon.broadcast %sum [0] : (tensor<1000000xf32>) -> tensor<1000000x4xf32>
  %shares = arith.divf %x, %sums : tensor<1000000x4xf32>
  return %shares : tensor<1000000x4xf32>
}

// -----

// CHECK-LABEL: @little_work_is_repeated
//       CHECK:   tenon.kernel(%arg0) {{.*}} -> tensor<4x64xf32>
func.func @little_work_is_repeated(%x: tensor<4x64xf32>) -> tensor<4x64xf32> {
  %sum = tenon.reduce add %x [1] : (tensor<4x64xf32>) -> tensor<4xf32>
  %sums = tenon.broadcast %sum [0] : (tensor<4xf32>) -> tensor<4x64xf32>
  return %sums : tensor<4x64xf32>
}

// -----

// The second product is launched anyway, so workspace holds one copy, not 1000.
// CHECK-LABEL: @broadcast_is_not_stored
//       CHECK:   tenon.kernel(%arg0, %arg1) {{.*}} -> tensor<64x64xf32>
//       CHECK:   tenon.kernel
//       CHECK:     tenon.broadcast
func.func @broadcast_is_not_stored(%u: tensor<64x4xf32>, %v: tensor<4x64xf32>, %x: tensor<1000x8x64xf32>) -> tensor<1000x8x64xf32> {
  %w = tenon.matmul %u, %v : (tensor<64x4xf32>, tensor<4x64xf32>) -> tensor<64x64xf32>
  %ws = tenon.broadcast %w [1, 2] : (tensor<64x64xf32>) -> tensor<1000x64x64xf32>
  %y = tenon.batch_matmul %x, %ws : (tensor<1000x8x64xf32>, tensor<1000x64x64xf32>) -> tensor<1000x8x64xf32>
  return %y : tensor<1000x8x64xf32>
}

// -----

// Each layer doubles the paths to the one before. 64 are too many, and 32 not.
// CHECK-LABEL: @overused_value
//       CHECK:   %[[ROOT:.*]] = tenon.kernel(%arg0)
//       CHECK:     math.sqrt
//  CHECK-NEXT:     tenon.yield
//       CHECK:   tenon.kernel(%[[ROOT]])
// CHECK-COUNT-6:   arith.addf
!t = tensor<9x9xf32>
func.func @overused_value(%x: !t) -> !t {
  %a = math.sqrt %x : !t
  %at = tenon.transpose %a [1, 0] : (!t) -> !t
  %b = arith.addf %a, %at : !t
  %bt = tenon.transpose %b [1, 0] : (!t) -> !t
  %c = arith.addf %b, %bt : !t
  %ct = tenon.transpose %c [1, 0] : (!t) -> !t
  %d = arith.addf %c, %ct : !t
  %dt = tenon.transpose %d [1, 0] : (!t) -> !t
  %e = arith.addf %d, %dt : !t
  %et = tenon.transpose %e [1, 0] : (!t) -> !t
  %f = arith.addf %e, %et : !t
  %ft = tenon.transpose %f [1, 0] : (!t) -> !t
  %g = arith.addf %f, %ft : !t
  return %g : !t
}

// -----

!w = tensor<512x512xbf16>
!h = tensor<512xbf16>
!v = tensor<512xf32>
// CHECK-LABEL: @narrowest_value_is_stored
//       CHECK:   tenon.kernel
//       CHECK:     tenon.matvec
//  CHECK-NEXT:     tenon.yield %{{.*}} : tensor<512xbf16>
//       CHECK:   tenon.kernel
//       CHECK:     arith.extf
//       CHECK:     tenon.reduce add
func.func @narrowest_value_is_stored(%w: !w, %x: !h) -> tensor<f32> {
  %y = tenon.matvec %w, %x : (!w, !h) -> !h
  %wide = arith.extf %y : !h to !v
  %squares = arith.mulf %wide, %wide : !v
  %sum = tenon.reduce add %squares [0] : (!v) -> tensor<f32>
  return %sum : tensor<f32>
}

// -----

!w = tensor<512x512xf32>
!v = tensor<512xf32>
// CHECK-LABEL: @residual_is_stored
//       CHECK:   tenon.kernel
//       CHECK:     tenon.reduce add
//       CHECK:   %[[H:.*]] = tenon.kernel
//       CHECK:     arith.addf
//       CHECK:   tenon.kernel(%[[H]], %arg0)
//       CHECK:     tenon.matvec
func.func @residual_is_stored(%w: !w, %r: !v, %y: !v) -> !v {
  %sum = tenon.reduce add %y [0] : (!v) -> tensor<f32>
  %sums = tenon.broadcast %sum [] : (tensor<f32>) -> !v
  %centred = arith.subf %y, %sums : !v
  %h = arith.addf %r, %centred : !v
  %z = tenon.matvec %w, %h : (!w, !v) -> !v
  %next = arith.addf %h, %z : !v
  return %next : !v
}
