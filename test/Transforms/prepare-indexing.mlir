// RUN: tenon-opt %s --split-input-file --tenon-prepare --verify-diagnostics --tenon-specialize | FileCheck %s

// CHECK-LABEL: @concat
//       CHECK:   %[[ZEROS:.+]] = tensor.splat
//       CHECK:   %[[FIRST:.+]] = tensor.insert_slice %arg0 into %[[ZEROS]][0, 0] [2, 3] [1, 1]
//       CHECK:   tensor.insert_slice %arg1 into %[[FIRST]][0, 3] [2, 5] [1, 1]
func.func @concat(%a: tensor<2x3xf32>, %b: tensor<2x5xf32>) -> tensor<2x8xf32> {
  %0 = tensor.concat dim(1) %a, %b : (tensor<2x3xf32>, tensor<2x5xf32>) -> tensor<2x8xf32>
  return %0 : tensor<2x8xf32>
}

// -----

// CHECK-LABEL: @pad
//       CHECK:   %[[VALUE:.+]] = arith.negf %arg1
//       CHECK:   %[[FILLED:.+]] = tensor.splat %[[VALUE]] : tensor<7xf32>
//       CHECK:   tensor.insert_slice %arg0 into %[[FILLED]][1] [4] [1]
func.func @pad(%x: tensor<4xf32>, %value: f32) -> tensor<7xf32> {
  %0 = tensor.pad %x low[1] high[2] {
  ^bb0(%i: index):
    %negated = arith.negf %value : f32
    tensor.yield %negated : f32
  } : tensor<4xf32> to tensor<7xf32>
  return %0 : tensor<7xf32>
}

// -----

// CHECK-LABEL: @row
//  CHECK-SAME:   tenon.in_place = 1
//       CHECK:   %[[ROW:.+]] = tenon.broadcast %arg0 [1] : (tensor<5xf32>) -> tensor<1x5xf32>
//       CHECK:   tensor.insert_slice %[[ROW]] into %arg1[2, 0] [1, 5] [1, 1]
func.func @row(%row: tensor<5xf32>, %x: tensor<4x5xf32>) -> (tensor<4x5xf32> {tenon.in_place = 1}) {
  %0 = tensor.insert_slice %row into %x[2, 0] [1, 5] [1, 1] : tensor<5xf32> into tensor<4x5xf32>
  return %0 : tensor<4x5xf32>
}

// -----

// CHECK-LABEL: @reshapes
//       CHECK:   tensor.expand_shape {{.*}} output_shape [3, 2]
//       CHECK:   tensor.expand_shape {{.*}} output_shape [1, 1]
//       CHECK:   tensor.collapse_shape {{.*}} into tensor<f32>
func.func @reshapes(%x: tensor<2x3xf32>, %s: tensor<f32>) -> (tensor<?x?xf32>, tensor<f32>) {
  %c1 = arith.constant 1 : index
  %columns = tensor.dim %x, %c1 : tensor<2x3xf32>
  %narrow = arith.index_cast %columns : index to i32
  %first = tensor.from_elements %narrow : tensor<1xi32>
  %second = arith.constant dense<2> : tensor<1xi32>
  %shape = tensor.concat dim(0) %first, %second : (tensor<1xi32>, tensor<1xi32>) -> tensor<2xi32>
  %0 = tensor.reshape %x(%shape) : (tensor<2x3xf32>, tensor<2xi32>) -> tensor<?x?xf32>
  %ones = arith.constant dense<1> : tensor<2xindex>
  %1 = tensor.reshape %s(%ones) : (tensor<f32>, tensor<2xindex>) -> tensor<1x1xf32>
  %none = arith.constant dense<> : tensor<0xi64>
  %2 = tensor.reshape %1(%none) : (tensor<1x1xf32>, tensor<0xi64>) -> tensor<f32>
  return %0, %2 : tensor<?x?xf32>, tensor<f32>
}

// -----

func.func @shape_from_data(%x: tensor<6xf32>, %shape: tensor<2xi64>) -> tensor<?x?xf32> {
  // expected-error @below {{unsupported shape: it must be a constant, or be made of sizes}}
  %0 = tensor.reshape %x(%shape) : (tensor<6xf32>, tensor<2xi64>) -> tensor<?x?xf32>
  return %0 : tensor<?x?xf32>
}

// -----

func.func @wrong_shape(%x: tensor<6xf32>) -> tensor<?x?xf32> {
  %shape = arith.constant dense<[2, 4]> : tensor<2xi64>
  // expected-error @below {{has 6 elements, but tensor.reshape needs 8}}
  %0 = tensor.reshape %x(%shape) : (tensor<6xf32>, tensor<2xi64>) -> tensor<?x?xf32>
  return %0 : tensor<?x?xf32>
}

// -----

func.func @padding_by_position(%x: tensor<4xi32>) -> tensor<5xi32> {
  // expected-error @below {{unsupported padding: its value depends on the position}}
  %0 = tensor.pad %x low[1] high[0] {
  ^bb0(%i: index):
    %value = arith.index_cast %i : index to i32
    tensor.yield %value : i32
  } : tensor<4xi32> to tensor<5xi32>
  return %0 : tensor<5xi32>
}

// -----

func.func @negative_padding(%x: tensor<4xi32>, %value: i32) -> tensor<?xi32> {
  %low = arith.constant -1 : index
  // expected-error @below {{but tensor.pad writes from position -1 to 2}}
  %0 = tensor.pad %x low[%low] high[0] {
  ^bb0(%i: index):
    tensor.yield %value : i32
  } : tensor<4xi32> to tensor<?xi32>
  return %0 : tensor<?xi32>
}

// -----

func.func @overlapping(%new: tensor<2xf32>, %x: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @below {{tensor.insert_slice has the stride 0, so its elements overlap}}
  %0 = tensor.insert_slice %new into %x[1] [2] [0] : tensor<2xf32> into tensor<4xf32>
  return %0 : tensor<4xf32>
}

// -----

// expected-error @below {{result 0 cannot have tenon.in_place = 1 : i64: that is not the number of an argument}}
func.func @no_such_argument(%x: tensor<4xf32>) -> (tensor<4xf32> {tenon.in_place = 1}) {
  return %x : tensor<4xf32>
}

// -----

// expected-error @below {{it is 'tensor<4xf32>', but the argument is 'tensor<4xi32>'}}
func.func @other_type(%x: tensor<4xf32>, %y: tensor<4xi32>) -> (tensor<4xf32> {tenon.in_place = 1}) {
  return %x : tensor<4xf32>
}

// -----

// expected-error @below {{result 0 cannot have tenon.in_place = 0 : i64: that argument is declared settled}}
func.func @settled(%x: tensor<4xf32> {tenon.settled}) -> (tensor<4xf32> {tenon.in_place = 0}) {
  return %x : tensor<4xf32>
}

// -----

// expected-error @below {{tenon.settled takes no value, but argument 0 gives it false}}
func.func @settled_with_value(%x: tensor<4xf32> {tenon.settled = false}) -> tensor<4xf32> {
  return %x : tensor<4xf32>
}

// -----

// expected-error @below {{argument 1 cannot be settled: it is 'f32', not a tensor}}
func.func @settled_scalar(%x: tensor<4xf32>, %y: f32 {tenon.settled}) -> tensor<4xf32> {
  return %x : tensor<4xf32>
}

// -----

// expected-error @below {{result 1 cannot have tenon.in_place = 0 : i64: an earlier result replaces that argument}}
func.func @twice(%x: tensor<4xf32>)
    -> (tensor<4xf32> {tenon.in_place = 0}, tensor<4xf32> {tenon.in_place = 0}) {
  return %x, %x : tensor<4xf32>, tensor<4xf32>
}
