// RUN: tenon-opt %s --split-input-file --tenon-import-linalg --tenon-prepare \
// RUN:   | FileCheck %s --implicit-check-not=linalg.

// CHECK-LABEL: @zero_fill_is_no_op
//  CHECK-NEXT:   %[[C:.*]] = tenon.matmul %arg0, %arg1 : (tensor<?x8xf16>, tensor<8x?xf16>) -> tensor<?x?xf32>
//  CHECK-NEXT:   return %[[C]]
func.func @zero_fill_is_no_op(%a: tensor<?x8xf16>, %b: tensor<8x?xf16>) -> tensor<?x?xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0.0 : f32
  %m = tensor.dim %a, %c0 : tensor<?x8xf16>
  %n = tensor.dim %b, %c1 : tensor<8x?xf16>
  %0 = tensor.empty(%m, %n) : tensor<?x?xf32>
  %1 = linalg.fill ins(%zero : f32) outs(%0 : tensor<?x?xf32>) -> tensor<?x?xf32>
  %2 = linalg.matmul ins(%a, %b : tensor<?x8xf16>, tensor<8x?xf16>) outs(%1 : tensor<?x?xf32>) -> tensor<?x?xf32>
  return %2 : tensor<?x?xf32>
}

// -----

// CHECK-LABEL: @initial_value_joins_wide
//  CHECK-NEXT:   %[[Y:.*]] = tenon.matvec %arg0, %arg1 {{.*}} -> tensor<4xf32>
//  CHECK-NEXT:   %[[START:.*]] = arith.extf %arg2
//  CHECK-NEXT:   %[[SUM:.*]] = arith.addf %[[Y]], %[[START]]
//  CHECK-NEXT:   arith.truncf %[[SUM]]
func.func @initial_value_joins_wide(%a: tensor<4x8xbf16>, %x: tensor<8xbf16>, %y: tensor<4xbf16>) -> tensor<4xbf16> {
  %0 = linalg.matvec ins(%a, %x : tensor<4x8xbf16>, tensor<8xbf16>) outs(%y : tensor<4xbf16>) -> tensor<4xbf16>
  return %0 : tensor<4xbf16>
}

// -----

// CHECK-LABEL: @loops_merge
//  CHECK-NEXT:   %[[A:.*]] = tensor.collapse_shape %arg0 {{.*}} into tensor<6x8xf32>
//  CHECK-NEXT:   %[[B:.*]] = tenon.transpose %arg1 [1, 0]
//  CHECK-NEXT:   %[[C:.*]] = tenon.matmul %[[A]], %[[B]]
//  CHECK-NEXT:   tensor.expand_shape %[[C]] {{.*}} into tensor<2x3x5xf32>
func.func @loops_merge(%a: tensor<2x3x8xf32>, %b: tensor<5x8xf32>) -> tensor<2x3x5xf32> {
  %zeros = arith.constant dense<0.0> : tensor<2x3x5xf32>
  %0 = linalg.contract indexing_maps = [affine_map<(s, m, n, k) -> (s, m, k)>,
                                        affine_map<(s, m, n, k) -> (n, k)>,
                                        affine_map<(s, m, n, k) -> (s, m, n)>]
      ins(%a, %b : tensor<2x3x8xf32>, tensor<5x8xf32>) outs(%zeros : tensor<2x3x5xf32>) -> tensor<2x3x5xf32>
  return %0 : tensor<2x3x5xf32>
}

// -----

// An op runs only along the loops that its operands have.
// CHECK-LABEL: @broadcast_late
//  CHECK-NEXT:   %[[V:.*]] = tensor.collapse_shape %arg1 {{.*}} into tensor<4xf32>
//  CHECK-NEXT:   %[[R:.*]] = math.rsqrt %[[V]]
//  CHECK-NEXT:   %[[B:.*]] = tenon.broadcast %[[R]] [0]
//  CHECK-NEXT:   arith.mulf %arg0, %[[B]]
func.func @broadcast_late(%x: tensor<4x8xf32>, %v: tensor<4x1xf32>) -> tensor<4x8xf32> {
  %0 = linalg.generic {indexing_maps = [affine_map<(m, n) -> (m, 0)>, affine_map<(m, n) -> (m, n)>],
                       iterator_types = ["parallel", "parallel"]}
      ins(%v : tensor<4x1xf32>) outs(%x : tensor<4x8xf32>) {
  ^bb0(%in: f32, %out: f32):
    %r = math.rsqrt %in : f32
    %p = arith.mulf %out, %r : f32
    linalg.yield %p : f32
  } -> tensor<4x8xf32>
  return %0 : tensor<4x8xf32>
}

// -----

// CHECK-LABEL: @initial_value_from_a_tensor
//  CHECK-NEXT:   %[[START:.*]] = tenon.broadcast %arg1 []
//  CHECK-NEXT:   %[[MAX:.*]] = tenon.reduce max %arg0 [1]
//  CHECK-NEXT:   arith.maxsi %[[MAX]], %[[START]]
func.func @initial_value_from_a_tensor(%x: tensor<4x8xi32>, %start: tensor<i32>) -> tensor<4xi32> {
  %scalar = tensor.extract %start[] : tensor<i32>
  %0 = tensor.empty() : tensor<4xi32>
  %1 = linalg.fill ins(%scalar : i32) outs(%0 : tensor<4xi32>) -> tensor<4xi32>
  %2 = linalg.reduce { arith.maxsi } ins(%x : tensor<4x8xi32>) outs(%1 : tensor<4xi32>) dimensions = [1]
  return %2 : tensor<4xi32>
}

// -----

// CHECK-LABEL: @argmin
//  CHECK-NEXT:   %[[AT:.*]] = tenon.arg_reduce min %arg0 [0]
//  CHECK-NEXT:   return %[[AT]]
func.func @argmin(%x: tensor<?xi8>) -> tensor<i64> {
  %largest = arith.constant dense<127> : tensor<i8>
  %first = arith.constant dense<0> : tensor<i64>
  %0:2 = linalg.generic {indexing_maps = [affine_map<(k) -> (k)>, affine_map<(k) -> ()>, affine_map<(k) -> ()>],
                         iterator_types = ["reduction"]}
      ins(%x : tensor<?xi8>) outs(%largest, %first : tensor<i8>, tensor<i64>) {
  ^bb0(%in: i8, %best: i8, %at: i64):
    %k = linalg.index 0 : index
    %here = arith.index_cast %k : index to i64
    %min = arith.minsi %in, %best : i8
    %wins = arith.cmpi slt, %in, %best : i8
    %index = arith.select %wins, %here, %at : i64
    linalg.yield %min, %index : i8, i64
  } -> (tensor<i8>, tensor<i64>)
  return %0#1 : tensor<i64>
}

// -----

// CHECK-LABEL: @sizes_in_i64
//   CHECK-NOT:   i64
//       CHECK:   %[[SAME:.*]] = arith.cmpi eq, %{{.*}}, %arg1 : index
//  CHECK-NEXT:   cf.assert %[[SAME]], "mismatch"
//   CHECK-NOT:   {{i64|select}}
//       CHECK:   tensor.splat
func.func @sizes_in_i64(%x: tensor<?xf32>, %n: index) -> tensor<?xf32> {
  %c0 = arith.constant 0 : index
  %eight = arith.constant 8 : i64
  %size = tensor.dim %x, %c0 : tensor<?xf32>
  %a = arith.index_cast %size : index to i64
  %b = arith.index_cast %n : index to i64
  %same = arith.cmpi eq, %a, %b : i64
  cf.assert %same, "mismatch"
  %long = arith.cmpi sgt, %a, %eight : i64
  %clamped = arith.select %long, %eight, %a : i64
  %length = arith.index_cast %clamped : i64 to index
  %0 = tensor.empty(%length) : tensor<?xf32>
  return %0 : tensor<?xf32>
}

// -----

// torch-mlir's view infers a size in case one is negative.
// CHECK-LABEL: @roundabout_sizes
//   CHECK-DAG:   %[[B:.*]] = tensor.dim %arg0, %c0
//   CHECK-DAG:   %[[T:.*]] = tensor.dim %arg0, %c1
//       CHECK:   %[[ZERO:.*]] = arith.constant 0.0
//  CHECK-NEXT:   tensor.splat %[[ZERO]][%[[B]], %[[T]], %[[T]]]
func.func @roundabout_sizes(%x: tensor<?x?xf32>) -> tensor<?x?x?xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %b = tensor.dim %x, %c0 : tensor<?x?xf32>
  %t = tensor.dim %x, %c1 : tensor<?x?xf32>
  %negative = arith.cmpi slt, %b, %c0 : index
  %known = arith.select %negative, %c1, %b : index
  %all = arith.muli %known, %t : index
  %inferred = arith.divsi %all, %t : index
  %shape = tensor.from_elements %b, %t : tensor<2xindex>
  %narrow = arith.index_cast %shape : tensor<2xindex> to tensor<2xi32>
  %end = tensor.extract %narrow[%c1] : tensor<2xi32>
  %real = arith.sitofp %end : i32 to f32
  %ceiling = math.ceil %real : f32
  %count = arith.fptoui %ceiling : f32 to i64
  %steps = arith.index_cast %count : i64 to index
  %half = affine.apply affine_map<()[t] -> ((t * 4 + 2) floordiv 2 - t - 1)>()[%t]
  %0 = tensor.empty(%inferred, %steps, %half) : tensor<?x?x?xf32>
  return %0 : tensor<?x?x?xf32>
}

// -----

// CHECK-LABEL: @broadcast_to_its_own_size
//  CHECK-NEXT:   return %arg0
func.func @broadcast_to_its_own_size(%x: tensor<?xf32>) -> tensor<?xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %n = tensor.dim %x, %c0 : tensor<?xf32>
  %0 = tensor.generate %n {
  ^bb0(%i: index):
    %single = arith.cmpi eq, %n, %c1 : index
    %at = arith.select %single, %c0, %i : index
    %v = tensor.extract %x[%at] : tensor<?xf32>
    tensor.yield %v : f32
  } : tensor<?xf32>
  return %0 : tensor<?xf32>
}

// -----

// CHECK-LABEL: @only_data_is_gathered
//       CHECK:   %[[REVERSED:.*]] = tensor.extract_slice %arg0{{.*}} [6, 4] [1, -1]
//  CHECK-NEXT:   tenon.gather %[[REVERSED]] [0] at %arg1
func.func @only_data_is_gathered(%x: tensor<6x4xf32>, %ids: tensor<3xi64>) -> tensor<3x4xf32> {
  %c3 = arith.constant 3 : index
  %0 = tensor.generate {
  ^bb0(%i: index, %j: index):
    %id = tensor.extract %ids[%i] : tensor<3xi64>
    %row = arith.index_cast %id : i64 to index
    %column = arith.subi %c3, %j : index
    %v = tensor.extract %x[%row, %column] : tensor<6x4xf32>
    tensor.yield %v : f32
  } : tensor<3x4xf32>
  return %0 : tensor<3x4xf32>
}

// -----

// CHECK-LABEL: @other_programs_stay
//  CHECK-NEXT:   arith.negf
func.func @other_programs_stay(%x: tensor<4xf32>) -> tensor<4xf32> {
  %unused = arith.negf %x : tensor<4xf32>
  return %x : tensor<4xf32>
}

// -----

// CHECK-LABEL: @resources
//  CHECK-NEXT:   arith.constant dense<[1.000000e+00, 2.000000e+00]>
//  CHECK-NEXT:   arith.constant dense<[false, true]>
func.func @resources(%x: tensor<2xf32>) -> tensor<2xf32> {
  %w = arith.constant dense_resource<weights> : tensor<2xf32>
  %mask = arith.constant dense_resource<mask> : tensor<2xi1>
  %0 = linalg.select ins(%mask, %w, %x : tensor<2xi1>, tensor<2xf32>, tensor<2xf32>) outs(%x : tensor<2xf32>) -> tensor<2xf32>
  return %0 : tensor<2xf32>
}
{-# dialect_resources: { builtin: { weights: "0x040000000000803F00000040", mask: "0x010000000001" } } #-}
