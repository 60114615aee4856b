// RUN: tenon-opt %s --split-input-file --tenon-prepare | FileCheck %s --match-full-lines

// CHECK-LABEL: func.func @float_flags{{.*}}
//  CHECK-NEXT:   %0 = arith.addf %arg0, %arg0 : tensor<?xf32>
//  CHECK-NEXT:   %1 = math.exp %0 : tensor<?xf32>
//  CHECK-NEXT:   %2 = arith.truncf %1 : tensor<?xf32> to tensor<?xf16>
//  CHECK-NEXT:   %3 = arith.extf %2 : tensor<?xf16> to tensor<?xf32>
//  CHECK-NEXT:   %4 = arith.cmpf olt, %3, %arg0 : tensor<?xf32>
func.func @float_flags(%x: tensor<?xf32>) -> tensor<?xi1> {
  %0 = arith.addf %x, %x fastmath<fast> : tensor<?xf32>
  %1 = math.exp %0 fastmath<afn> : tensor<?xf32>
  %2 = arith.truncf %1 to_nearest_even fastmath<contract> : tensor<?xf32> to tensor<?xf16>
  %3 = arith.extf %2 fastmath<contract> : tensor<?xf16> to tensor<?xf32>
  %4 = arith.cmpf olt, %3, %x fastmath<nnan> : tensor<?xf32>
  return %4 : tensor<?xi1>
}

// -----

// CHECK-LABEL: func.func @integer_flags{{.*}}
//  CHECK-NEXT:   %0 = arith.addi %arg0, %arg0 : tensor<4xi32>
//  CHECK-NEXT:   %1 = arith.divsi %0, %arg0 : tensor<4xi32>
//  CHECK-NEXT:   %2 = arith.shrui %1, %arg0 : tensor<4xi32>
//  CHECK-NEXT:   %3 = arith.trunci %2 : tensor<4xi32> to tensor<4xi8>
func.func @integer_flags(%x: tensor<4xi32>) -> tensor<4xi8> {
  %0 = arith.addi %x, %x overflow<nsw, nuw> : tensor<4xi32>
  %1 = arith.divsi %0, %x exact : tensor<4xi32>
  %2 = arith.shrui %1, %x exact : tensor<4xi32>
  %3 = arith.trunci %2 overflow<nsw> : tensor<4xi32> to tensor<4xi8>
  return %3 : tensor<4xi8>
}

// -----

// CHECK-LABEL: func.func @attributes(%arg0: tensor<4xf32>) -> tensor<4xf32> {
//  CHECK-NEXT:   %0 = arith.negf %arg0 : tensor<4xf32>
func.func @attributes(%x: tensor<4xf32> {my.note, tenon.layout = 1})
    -> (tensor<4xf32> {tenon.layout = 2}) attributes {tenon.schedule} {
  %0 = arith.negf %x {my.note, tenon.schedule} : tensor<4xf32>
  return %0 : tensor<4xf32>
}

// -----

// CHECK-LABEL: func.func @scalars_and_constants{{.*}}
func.func @scalars_and_constants(%alpha: f32, %n: i32) -> tensor<2xf32> {
  %root = math.sqrt %alpha : f32
  %index = arith.index_cast %n : i32 to index
  %twice = arith.addi %index, %index : index
  %scale = tensor.splat %root : tensor<2xf32>
  %table = arith.constant dense<[1.0, 2.0]> : tensor<2xf32>
  %0 = arith.mulf %table, %scale : tensor<2xf32>
  return %0 : tensor<2xf32>
}
