// RUN: tenon-opt %s --split-input-file --verify-diagnostics --tenon-expand-ops | FileCheck %s

// CHECK-LABEL: @values_and_indices_share_rounds
// CHECK-COUNT-3: tenon.reduce max {{.*}} (tensor<4x64xi32>)
//   CHECK-NOT:   {{tenon.reduce|top_k}}
func.func @values_and_indices_share_rounds(%x: tensor<4x64xbf16>) -> (tensor<4xbf16>, tensor<4x3xi64>) {
  %0 = tenon.top_k max %x [1] : (tensor<4x64xbf16>) -> tensor<4x3xbf16>
  %1 = tenon.arg_top_k max %x [1] : (tensor<4x64xbf16>) -> tensor<4x3xi64>
  %2 = tenon.reduce add %0 [1] : (tensor<4x3xbf16>) -> tensor<4xbf16>
  return %2, %1 : tensor<4xbf16>, tensor<4x3xi64>
}

// -----

// The halves are a product each, and their gate never leaves the tiles.
// CHECK-LABEL: @gate
//       CHECK:   %[[A:.*]] = tenon.batch_matmul {{.*}} -> tensor<6x16x8xf32>
//       CHECK:   %[[BUSY_A:.*]] = arith.select %{{.*}}, %[[A]]
//       CHECK:   %[[B:.*]] = tenon.batch_matmul {{.*}} -> tensor<6x16x8xf32>
//       CHECK:   %[[BUSY_B:.*]] = arith.select %{{.*}}, %[[B]]
//       CHECK:   %[[GATE:.*]] = arith.mulf %[[BUSY_A]], %[[BUSY_B]]
//       CHECK:   tenon.batch_matmul %[[GATE]]
//   CHECK-NOT:   matmul
//       CHECK:   %[[ROWS:.*]] = tensor.empty() : tensor<32x4xf32>
//       CHECK:   tenon.put %{{.*}} into %[[ROWS]] [0] at %{{.*}} if
func.func @gate(%x: tensor<32x4xf32>, %up: tensor<4x4x16xf32>, %down: tensor<4x8x4xf32>, %ends: tensor<4xi32>)
    -> tensor<32x4xf32> {
  %0 = tenon.grouped_matmul %x, %up by %ends
      : (tensor<32x4xf32>, tensor<4x4x16xf32>, tensor<4xi32>) -> tensor<32x16xf32>
  %1 = tensor.extract_slice %0[0, 0] [32, 8] [1, 1] : tensor<32x16xf32> to tensor<32x8xf32>
  %2 = tensor.extract_slice %0[0, 8] [32, 8] [1, 1] : tensor<32x16xf32> to tensor<32x8xf32>
  %3 = arith.mulf %1, %2 : tensor<32x8xf32>
  %4 = tenon.grouped_matmul %3, %down by %ends
      : (tensor<32x8xf32>, tensor<4x8x4xf32>, tensor<4xi32>) -> tensor<32x4xf32>
  return %4 : tensor<32x4xf32>
}

// -----

// CHECK-LABEL: @a_product_that_is_needed_runs_once
// CHECK-COUNT-2: tenon.batch_matmul
//   CHECK-NOT:   matmul
func.func @a_product_that_is_needed_runs_once(%x: tensor<32x4xf32>, %w: tensor<4x4x4xf32>, %ends: tensor<4xi32>)
    -> (tensor<32x4xf32>, tensor<32x4xf32>) {
  %0 = tenon.grouped_matmul %x, %w by %ends : (tensor<32x4xf32>, tensor<4x4x4xf32>, tensor<4xi32>) -> tensor<32x4xf32>
  %1 = tenon.grouped_matmul %0, %w by %ends : (tensor<32x4xf32>, tensor<4x4x4xf32>, tensor<4xi32>) -> tensor<32x4xf32>
  return %0, %1 : tensor<32x4xf32>, tensor<32x4xf32>
}

// -----

// A widened factor would lose its instruction if it were stored.
// CHECK-LABEL: @tall_tiles_store_their_factor
//       CHECK:   arith.negf %{{.*}} {tenon.stored}
//   CHECK-NOT:   tenon.stored
func.func @tall_tiles_store_their_factor(%x: tensor<256x8xf16>, %q: tensor<256x8xi8>, %w: tensor<4x8x8xf16>,
    %ends: tensor<4xi32>) -> (tensor<256x8xf16>, tensor<256x8xf16>) {
  %0 = arith.negf %x : tensor<256x8xf16>
  %1 = arith.sitofp %q : tensor<256x8xi8> to tensor<256x8xf16>
  %2 = tenon.grouped_matmul %0, %w by %ends : (tensor<256x8xf16>, tensor<4x8x8xf16>, tensor<4xi32>) -> tensor<256x8xf16>
  %3 = tenon.grouped_matmul %1, %w by %ends : (tensor<256x8xf16>, tensor<4x8x8xf16>, tensor<4xi32>) -> tensor<256x8xf16>
  return %2, %3 : tensor<256x8xf16>, tensor<256x8xf16>
}

// -----

// CHECK-LABEL: @a_sum_for_each_group
//       CHECK:   %[[OWN:.*]] = arith.andi {{.*}} : tensor<4x32xi1>
//       CHECK:   %[[IN_LHS:.*]] = tenon.broadcast %[[OWN]] [0, 2]
//       CHECK:   %[[LHS:.*]] = arith.select %[[IN_LHS]]
//       CHECK:   %[[IN_RHS:.*]] = tenon.broadcast %[[OWN]] [0, 1]
//       CHECK:   %[[RHS:.*]] = arith.select %[[IN_RHS]]
//       CHECK:   tenon.batch_matmul %[[LHS]], %[[RHS]] : (tensor<4x8x32xf32>, tensor<4x32x2xf32>)
func.func @a_sum_for_each_group(%x: tensor<8x32xf32>, %y: tensor<32x2xf32>, %ends: tensor<4xi32>) -> tensor<4x8x2xf32> {
  %0 = tenon.grouped_matmul %x, %y by %ends : (tensor<8x32xf32>, tensor<32x2xf32>, tensor<4xi32>) -> tensor<4x8x2xf32>
  return %0 : tensor<4x8x2xf32>
}

// -----

func.func @unspecialised(%x: tensor<?xf32>) -> tensor<2xf32> {
  // expected-error @below {{has unknown sizes; run --tenon-specialize first}}
  %0 = tenon.top_k max %x [0] : (tensor<?xf32>) -> tensor<2xf32>
  return %0 : tensor<2xf32>
}
