// RUN: tenon-opt %s --split-input-file --verify-diagnostics | FileCheck %s

// CHECK-LABEL: @valid
func.func @valid(%x: tensor<4x5x6xf32>, %i: tensor<?xi64>, %j: tensor<7xi32>, %m: index) {
  // CHECK: tenon.gather %arg0 [0, 2] at %arg1, %arg2 : ({{.*}}) -> tensor<7x5xf32>
  %0 = tenon.gather %x [0, 2] at %i, %j
      : (tensor<4x5x6xf32>, tensor<?xi64>, tensor<7xi32>) -> tensor<7x5xf32>
  // CHECK: tenon.scatter %0 into %arg0 [0, 2] at %arg1, %arg2 : ({{.*}}) -> tensor<4x5x6xf32>
  %1 = tenon.scatter %0 into %x [0, 2] at %i, %j
      : (tensor<7x5xf32>, tensor<4x5x6xf32>, tensor<?xi64>, tensor<7xi32>) -> tensor<4x5x6xf32>
  // CHECK: tenon.iota [1] sizes(%arg3) : tensor<?x8xi16>
  %2 = tenon.iota [1] sizes(%m) : tensor<?x8xi16>
  return
}

// -----

func.func @too_few_indices(%x: tensor<4x5xf32>, %i: tensor<3xi64>) {
  // expected-error @below {{needs a tensor of indices for each of one or more axes, but has 1 for 2}}
  %0 = tenon.gather %x [0, 1] at %i : (tensor<4x5xf32>, tensor<3xi64>) -> tensor<3xf32>
  return
}

// -----

func.func @no_such_axis(%x: tensor<4xf32>, %i: tensor<3xi64>) {
  // expected-error @below {{axis 1 is out of range for 'tensor<4xf32>'}}
  %0 = tenon.gather %x [1] at %i : (tensor<4xf32>, tensor<3xi64>) -> tensor<3xf32>
  return
}

// -----

func.func @narrow_indices(%x: tensor<4xf32>, %i: tensor<3xi8>) {
  // expected-error @below {{indices must be i32 or i64, not 'i8'}}
  %0 = tenon.gather %x [0] at %i : (tensor<4xf32>, tensor<3xi8>) -> tensor<3xf32>
  return
}

// -----

func.func @unlike_indices(%x: tensor<4x5xf32>, %i: tensor<3xi64>, %j: tensor<3x1xi64>) {
  // expected-error @below {{indices must have one shape, but are 'tensor<3xi64>', 'tensor<3x1xi64>'}}
  %0 = tenon.gather %x [0, 1] at %i, %j : (tensor<4x5xf32>, tensor<3xi64>, tensor<3x1xi64>) -> tensor<3xf32>
  return
}

// -----

func.func @wrong_slices(%x: tensor<4x5xf32>, %i: tensor<2x3xi64>) {
  // expected-error @below {{result must be 'tensor<4x2x3xf32>', not 'tensor<2x3x4xf32>'}}
  %0 = tenon.gather %x [1] at %i : (tensor<4x5xf32>, tensor<2x3xi64>) -> tensor<2x3x4xf32>
  return
}

// -----

func.func @wrong_updates(%new: tensor<3xf16>, %x: tensor<4xf32>, %i: tensor<3xi64>) {
  // expected-error @below {{updates must be 'tensor<3xf32>', not 'tensor<3xf16>'}}
  %0 = tenon.scatter %new into %x [0] at %i : (tensor<3xf16>, tensor<4xf32>, tensor<3xi64>) -> tensor<4xf32>
  return
}

// -----

func.func @wrong_result(%new: tensor<3xf32>, %x: tensor<4xf32>, %i: tensor<3xi64>) {
  // expected-error @below {{result must be 'tensor<4xf32>', not 'tensor<3xf32>'}}
  %0 = tenon.scatter %new into %x [0] at %i : (tensor<3xf32>, tensor<4xf32>, tensor<3xi64>) -> tensor<3xf32>
  return
}

// -----

func.func @float_iota() {
  // expected-error @below {{elements must be integers wider than i1, not 'f32'}}
  %0 = tenon.iota [0] : tensor<4xf32>
  return
}

// -----

func.func @unsized_iota() {
  // expected-error @below {{needs a size for each '?' axis: expected 1, but has 0}}
  %0 = tenon.iota [0] : tensor<?xi32>
  return
}

// -----

func.func @scalar_iota() {
  // expected-error @below {{axis 0 is out of range for 'tensor<i32>'}}
  %0 = tenon.iota [0] : tensor<i32>
  return
}
