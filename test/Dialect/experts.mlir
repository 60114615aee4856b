// RUN: tenon-opt %s --split-input-file --verify-diagnostics | FileCheck %s

// CHECK-LABEL: @valid
func.func @valid(%x: tensor<?x8xf16>, %w: tensor<4x8x5xf16>, %ends: tensor<4xi32>) {
  // CHECK: tenon.grouped_matmul %arg0, %arg1 by %arg2 : ({{.*}}) -> tensor<?x5xf32>
  %0 = tenon.grouped_matmul %x, %w by %ends
      : (tensor<?x8xf16>, tensor<4x8x5xf16>, tensor<4xi32>) -> tensor<?x5xf32>
  %xt = tenon.transpose %x [1, 0] : (tensor<?x8xf16>) -> tensor<8x?xf16>
  // CHECK: tenon.grouped_matmul {{.*}} -> tensor<4x8x8xf32>
  %sums = tenon.grouped_matmul %xt, %x by %ends
      : (tensor<8x?xf16>, tensor<?x8xf16>, tensor<4xi32>) -> tensor<4x8x8xf32>
  // CHECK: tenon.top_k max %arg0 [1] : (tensor<?x8xf16>) -> tensor<?x2xf16>
  %1 = tenon.top_k max %x [1] : (tensor<?x8xf16>) -> tensor<?x2xf16>
  // CHECK: tenon.arg_top_k min %arg0 [0] : (tensor<?x8xf16>) -> tensor<32x8xi64>
  %2 = tenon.arg_top_k min %x [0] : (tensor<?x8xf16>) -> tensor<32x8xi64>
  return
}

// -----

func.func @too_few_ends(%x: tensor<?x8xf16>, %w: tensor<4x8x5xf16>, %ends: tensor<3xi32>) {
  // expected-error @below {{G is 4 in the rhs, but 3 in the ends}}
  %0 = tenon.grouped_matmul %x, %w by %ends
      : (tensor<?x8xf16>, tensor<4x8x5xf16>, tensor<3xi32>) -> tensor<?x5xf32>
  return
}

// -----

func.func @too_few_sums(%x: tensor<8x?xf16>, %y: tensor<?x5xf16>, %ends: tensor<3xi32>) {
  // expected-error @below {{G is 3 in the ends, but 2 in the result}}
  %0 = tenon.grouped_matmul %x, %y by %ends
      : (tensor<8x?xf16>, tensor<?x5xf16>, tensor<3xi32>) -> tensor<2x8x5xf32>
  return
}

// -----

func.func @float_ends(%x: tensor<?x8xf16>, %w: tensor<4x8x5xf16>, %ends: tensor<4xf32>) {
  // expected-error @below {{ends must be i32 or i64, not 'f32'}}
  %0 = tenon.grouped_matmul %x, %w by %ends
      : (tensor<?x8xf16>, tensor<4x8x5xf16>, tensor<4xf32>) -> tensor<?x5xf32>
  return
}

// -----

func.func @too_many(%x: tensor<64xf32>) {
  // expected-error @below {{axis 0 of the result must have a size from 1 to 32 in its type, but that is 'tensor<33xf32>'}}
  %0 = tenon.top_k max %x [0] : (tensor<64xf32>) -> tensor<33xf32>
  return
}

// -----

func.func @unknown_count(%x: tensor<64xf32>) {
  // expected-error @below {{must have a size from 1 to 32 in its type, but that is 'tensor<?xf32>'}}
  %0 = tenon.top_k max %x [0] : (tensor<64xf32>) -> tensor<?xf32>
  return
}

// -----

func.func @no_order(%x: tensor<64xf32>) {
  // expected-error @below {{kind must be 'max' or 'min', not 'add'}}
  %0 = tenon.top_k add %x [0] : (tensor<64xf32>) -> tensor<2xf32>
  return
}

// -----

func.func @narrow_indices(%x: tensor<4x64xf32>) {
  // expected-error @below {{result must be 'tensor<4x?xi64>', not 'tensor<4x2xi32>'}}
  %0 = tenon.arg_top_k max %x [1] : (tensor<4x64xf32>) -> tensor<4x2xi32>
  return
}
