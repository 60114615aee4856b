// RUN: tenon-opt %s --tenon-shifts-to-unpack -o %t --remarks-filter=tenon 2>&1 \
// RUN:   | FileCheck %s --check-prefix=REMARK
// RUN: FileCheck %s < %t
// RUN: tenon-run %t --against %s --entry shifts --input 5x40xi32
// RUN: tenon-run %t --against %s --entry awq
// RUN: tenon-run %t --against %s --entry reordered
// RUN: tenon-run %t --against %s --entry high_first
// RUN: tenon-run %t --against %s --entry sign_by_arithmetic

// REMARK-DAG: shifts-to-unpack{{.*}}shifts of i32 -> unpack to i4
// CHECK-LABEL: @shifts
//       CHECK:   %[[Q:.*]] = tenon.unpack %arg0 : tensor<?x?xi32> -> tensor<?x?x8xi4>
//       CHECK:   %[[ROWS:.*]] = tensor.collapse_shape %[[Q]]
//       CHECK:   %[[Y:.*]] = arith.uitofp %[[ROWS]] : tensor<?x?xi4> to tensor<?x?xbf16>
//       CHECK:   return %[[Y]]
func.func @shifts(%w: tensor<?x?xi32>) -> tensor<?x?xbf16> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %n = tensor.dim %w, %c0 : tensor<?x?xi32>
  %k = tensor.dim %w, %c1 : tensor<?x?xi32>
  %i = tenon.iota [0] : tensor<8xi32>
  %four = arith.constant dense<4> : tensor<8xi32>
  %steps = arith.muli %i, %four : tensor<8xi32>
  %shifts = tenon.broadcast %steps [2] sizes(%n, %k) : (tensor<8xi32>) -> tensor<?x?x8xi32>
  %words = tenon.broadcast %w [0, 1] : (tensor<?x?xi32>) -> tensor<?x?x8xi32>
  %shifted = arith.shrsi %words, %shifts : tensor<?x?x8xi32>
  %c15 = arith.constant 15 : i32
  %mask = tensor.splat %c15[%n, %k] : tensor<?x?x8xi32>
  %q = arith.andi %shifted, %mask : tensor<?x?x8xi32>
  %bytes = arith.trunci %q : tensor<?x?x8xi32> to tensor<?x?x8xi8>
  %rows = tensor.collapse_shape %bytes [[0], [1, 2]] : tensor<?x?x8xi8> into tensor<?x?xi8>
  %f = arith.sitofp %rows : tensor<?x?xi8> to tensor<?x?xf32>
  %y = arith.truncf %f : tensor<?x?xf32> to tensor<?x?xbf16>
  return %y : tensor<?x?xbf16>
}

// CHECK-LABEL: @awq
//  CHECK-NEXT:   tenon.unpack %arg0 : tensor<6xi32> -> tensor<6x8xi4>
//  CHECK-NEXT:   tensor.expand_shape {{.*}} into tensor<6x2x4xi4>
//  CHECK-NEXT:   tenon.transpose {{.*}} [0, 2, 1]
//  CHECK-NEXT:   tensor.collapse_shape {{.*}} into tensor<6x8xi4>
//  CHECK-NEXT:   arith.extsi
//  CHECK-NEXT:   return
func.func @awq(%w: tensor<6xi32>) -> tensor<6x8xi32> {
  %order = arith.constant dense<[0, 16, 4, 20, 8, 24, 12, 28]> : tensor<8xi32>
  %shifts = tenon.broadcast %order [1] : (tensor<8xi32>) -> tensor<6x8xi32>
  %words = tenon.broadcast %w [0] : (tensor<6xi32>) -> tensor<6x8xi32>
  %shifted = arith.shrui %words, %shifts : tensor<6x8xi32>
  %c28 = arith.constant dense<28> : tensor<6x8xi32>
  %top = arith.shli %shifted, %c28 : tensor<6x8xi32>
  %q = arith.shrsi %top, %c28 : tensor<6x8xi32>
  return %q : tensor<6x8xi32>
}

// REMARK-DAG: shifts-to-unpack{{.*}}gather of fields in a constant order -> views
// CHECK-LABEL: @reordered
//   CHECK-NOT:   tenon.gather
//       CHECK:   tenon.transpose {{.*}} -> tensor<6x4x2xi4>
//   CHECK-NOT:   tenon.gather
func.func @reordered(%w: tensor<6xi32>) -> tensor<6x8xi8> {
  %q = tenon.unpack %w : tensor<6xi32> -> tensor<6x8xi4>
  %bytes = arith.extui %q : tensor<6x8xi4> to tensor<6x8xi8>
  %order = arith.constant dense<[0, 4, 1, 5, 2, 6, 3, 7]> : tensor<8xi64>
  %y = tenon.gather %bytes [1] at %order : (tensor<6x8xi8>, tensor<8xi64>) -> tensor<6x8xi8>
  return %y : tensor<6x8xi8>
}

// What both pieces go through is done once.
// REMARK-DAG: shifts-to-unpack{{.*}}joined fields of i8 -> unpack to i4
// CHECK-LABEL: @high_first
//  CHECK-NEXT:   tenon.unpack %arg0 : tensor<6xi8> -> tensor<6x2xi4>
//  CHECK-NEXT:   tensor.extract_slice {{.*}}[0, 1] [6, 2] [1, -1]
//  CHECK-NEXT:   arith.extui {{.*}} to tensor<6x2xi64>
//  CHECK-NEXT:   tenon.gather %arg1
//  CHECK-NEXT:   tensor.collapse_shape
//  CHECK-NEXT:   return
func.func @high_first(%w: tensor<6xi8>, %table: tensor<16xf32>) -> tensor<12xf32> {
  %c4 = arith.constant dense<4> : tensor<6xi8>
  %c15 = arith.constant dense<15> : tensor<6xi8>
  %high = arith.shrui %w, %c4 : tensor<6xi8>
  %low = arith.andi %w, %c15 : tensor<6xi8>
  %i = arith.extui %high : tensor<6xi8> to tensor<6xi64>
  %j = arith.extui %low : tensor<6xi8> to tensor<6xi64>
  %even = tenon.gather %table [0] at %i : (tensor<16xf32>, tensor<6xi64>) -> tensor<6xf32>
  %odd = tenon.gather %table [0] at %j : (tensor<16xf32>, tensor<6xi64>) -> tensor<6xf32>
  %zeros = arith.constant dense<0.0> : tensor<12xf32>
  %half = tensor.insert_slice %even into %zeros[0] [6] [2] : tensor<6xf32> into tensor<12xf32>
  %y = tensor.insert_slice %odd into %half[1] [6] [2] : tensor<6xf32> into tensor<12xf32>
  return %y : tensor<12xf32>
}

// CHECK-LABEL: @sign_by_arithmetic
//  CHECK-NEXT:   %[[Q:.*]] = tenon.unpack
//  CHECK-NEXT:   arith.sitofp %[[Q]] : tensor<6x2xi4> to tensor<6x2xf16>
//  CHECK-NEXT:   return
func.func @sign_by_arithmetic(%w: tensor<6xi8>) -> tensor<6x2xf16> {
  %q = tenon.unpack %w : tensor<6xi8> -> tensor<6x2xi4>
  %wide = arith.extui %q : tensor<6x2xi4> to tensor<6x2xi32>
  %c8 = arith.constant dense<8> : tensor<6x2xi32>
  %flipped = arith.xori %wide, %c8 : tensor<6x2xi32>
  %signed = arith.subi %flipped, %c8 : tensor<6x2xi32>
  %y = arith.sitofp %signed : tensor<6x2xi32> to tensor<6x2xf16>
  return %y : tensor<6x2xf16>
}

// REMARK-DAG: declined{{.*}}arith.andi: takes no whole fields
// CHECK-LABEL: @other_fields_stay
//   CHECK-NOT:   tenon.unpack
func.func @other_fields_stay(%w: tensor<6xi32>)
    -> (tensor<6x4xi32>, tensor<6x4xi32>, tensor<6x4xi32>) {
  %words = tenon.broadcast %w [0] : (tensor<6xi32>) -> tensor<6x4xi32>
  %c7 = arith.constant dense<7> : tensor<6x4xi32>
  %c15 = arith.constant dense<15> : tensor<6x4xi32>

  %threes = arith.constant dense<[0, 3, 6, 9]> : tensor<4xi32>
  %0 = tenon.broadcast %threes [1] : (tensor<4xi32>) -> tensor<6x4xi32>
  %1 = arith.shrui %words, %0 : tensor<6x4xi32>
  %three_bits = arith.andi %1, %c7 : tensor<6x4xi32>
  %unaligned = arith.andi %1, %c15 : tensor<6x4xi32>

  %shuffled = arith.constant dense<[0, 4, 12, 8]> : tensor<4xi32>
  %2 = tenon.broadcast %shuffled [1] : (tensor<4xi32>) -> tensor<6x4xi32>
  %3 = arith.shrui %words, %2 : tensor<6x4xi32>
  %no_view = arith.andi %3, %c15 : tensor<6x4xi32>
  return %three_bits, %unaligned, %no_view : tensor<6x4xi32>, tensor<6x4xi32>, tensor<6x4xi32>
}

// The high piece has the word's sign in the first, and another word in the second.
// REMARK-DAG: declined{{.*}}tensor.insert_slice: joins no fields of one word
// CHECK-LABEL: @other_joins_stay
//   CHECK-NOT:   tenon.unpack
func.func @other_joins_stay(%w: tensor<6xi8>, %v: tensor<6xi8>) -> (tensor<12xi8>, tensor<12xi8>) {
  %c4 = arith.constant dense<4> : tensor<6xi8>
  %c15 = arith.constant dense<15> : tensor<6xi8>
  %zeros = arith.constant dense<0> : tensor<12xi8>
  %low = arith.andi %w, %c15 : tensor<6xi8>
  %half = tensor.insert_slice %low into %zeros[0] [6] [1] : tensor<6xi8> into tensor<12xi8>
  %signed = arith.shrsi %w, %c4 : tensor<6xi8>
  %0 = tensor.insert_slice %signed into %half[6] [6] [1] : tensor<6xi8> into tensor<12xi8>
  %other = arith.shrui %v, %c4 : tensor<6xi8>
  %1 = tensor.insert_slice %other into %half[6] [6] [1] : tensor<6xi8> into tensor<12xi8>
  return %0, %1 : tensor<12xi8>, tensor<12xi8>
}
