// RUN: tenon-opt %s --split-input-file --verify-diagnostics | FileCheck %s

// CHECK-LABEL: @valid
func.func @valid(%w: tensor<4x?xi32>, %one: tensor<i8>) {
  // CHECK: tenon.unpack %arg0 : tensor<4x?xi32> -> tensor<4x?x8xi4>
  %0 = tenon.unpack %w : tensor<4x?xi32> -> tensor<4x?x8xi4>
  // CHECK: tenon.transpose %0 [2, 0, 1] : (tensor<4x?x8xi4>) -> tensor<8x4x?xi4>
  %1 = tenon.transpose %0 [2, 0, 1] : (tensor<4x?x8xi4>) -> tensor<8x4x?xi4>
  // CHECK: tenon.unpack %arg0 : tensor<4x?xi32> -> tensor<4x?x4xf8E8M0FNU>
  %2 = tenon.unpack %w : tensor<4x?xi32> -> tensor<4x?x4xf8E8M0FNU>
  // CHECK: tenon.unpack %arg1 : tensor<i8> -> tensor<2xf4E2M1FN>
  %3 = tenon.unpack %one : tensor<i8> -> tensor<2xf4E2M1FN>
  return
}

// -----

func.func @float_words(%w: tensor<4xf32>) {
  // expected-error @below {{takes words of i8, i16, i32 or i64, not 'f32'}}
  %0 = tenon.unpack %w : tensor<4xf32> -> tensor<4x8xi4>
  return
}

// -----

func.func @wide_fields(%w: tensor<4xi32>) {
  // expected-error @below {{makes i2, i4, i8, f4E2M1FN or an 8-bit float, not 'f16'}}
  %0 = tenon.unpack %w : tensor<4xi32> -> tensor<4x2xf16>
  return
}

// -----

func.func @bits(%w: tensor<4xi8>) {
  // expected-error @below {{makes i2, i4, i8, f4E2M1FN or an 8-bit float, not 'i1'}}
  %0 = tenon.unpack %w : tensor<4xi8> -> tensor<4x8xi1>
  return
}

// -----

func.func @too_few_fields(%w: tensor<4xi32>) {
  // expected-error @below {{result must be 'tensor<4x8xi4>', not 'tensor<4x4xi4>'}}
  %0 = tenon.unpack %w : tensor<4xi32> -> tensor<4x4xi4>
  return
}

// -----

func.func @unknown_count(%w: tensor<4xi32>) {
  // expected-error @below {{result's last size must be 8, not '?'}}
  %0 = tenon.unpack %w : tensor<4xi32> -> tensor<4x?xi4>
  return
}

// -----

func.func @sum_of_fields(%w: tensor<8xi4>) {
  // expected-error @below {{operand #0 must be a ranked tensor of i1, i8,}}
  %0 = tenon.reduce add %w [0] : (tensor<8xi4>) -> tensor<i32>
  return
}
