// RUN: tenon-opt %s --split-input-file --tenon-prepare --tenon-specialize --tenon-form-kernels \
// RUN:   --tenon-merge-kernels --tenon-place-updates --remarks-filter-missed=tenon 2> %t.remarks \
// RUN:   | FileCheck %s --implicit-check-not=tenon.kernel
// RUN: FileCheck %s --check-prefix=WHY < %t.remarks

// CHECK-LABEL: @prologue
//       CHECK:   tenon.kernel
//       CHECK:     tenon.gather
//       CHECK:     tenon.matmul
func.func @prologue(%table: tensor<1000x256xf16>, %ids: tensor<8xi64>, %w: tensor<256x512xf16>)
    -> tensor<8x512xf16> {
  %x = tenon.gather %table [0] at %ids : (tensor<1000x256xf16>, tensor<8xi64>) -> tensor<8x256xf16>
  %y = tenon.matmul %x, %w : (tensor<8x256xf16>, tensor<256x512xf16>) -> tensor<8x512xf16>
  return %y : tensor<8x512xf16>
}

// -----

!heads = tensor<32x64xf32>
!half = tensor<32x32xf32>
!cache = tensor<32x512x64xf32>
// CHECK-LABEL: @rotation_and_update
//       CHECK:   tenon.kernel
//       CHECK:     tenon.matvec
// CHECK-COUNT-2:   tensor.insert_slice
//       CHECK:     tenon.put
func.func @rotation_and_update(%w: tensor<2048x2048xf32>, %x: tensor<2048xf32>, %cache: !cache,
                               %position: tensor<i64>) -> (!cache {tenon.in_place = 2}) {
  %flat = tenon.matvec %w, %x : (tensor<2048x2048xf32>, tensor<2048xf32>) -> tensor<2048xf32>
  %y = tensor.expand_shape %flat [[0, 1]] output_shape [32, 64] : tensor<2048xf32> into !heads
  %first = tensor.extract_slice %y[0, 0] [32, 32] [1, 1] : !heads to !half
  %second = tensor.extract_slice %y[0, 32] [32, 32] [1, 1] : !heads to !half
  %swapped = tensor.concat dim(1) %second, %first : (!half, !half) -> !heads
  %keys = arith.addf %y, %swapped : !heads
  %new = tenon.scatter %keys into %cache [1] at %position : (!heads, !cache, tensor<i64>) -> !cache
  return %new : !cache
}

// -----

!x = tensor<2048xf32>
!kv = tensor<512xf32>
!cache = tensor<100x512xf32>
// CHECK-LABEL: @different_widths
//       CHECK:   tenon.kernel
// CHECK-COUNT-2:   tenon.matvec
func.func @different_widths(%x: !x, %wq: tensor<2048x2048xf32>, %wv: tensor<512x2048xf32>, %cache: !cache,
                            %position: tensor<i64>) -> (!x, !cache {tenon.in_place = 3}) {
  %q = tenon.matvec %wq, %x : (tensor<2048x2048xf32>, !x) -> !x
  %v = tenon.matvec %wv, %x : (tensor<512x2048xf32>, !x) -> !kv
  %new = tenon.scatter %v into %cache [0] at %position : (!kv, !cache, tensor<i64>) -> !cache
  return %q, %new : !x, !cache
}

// -----

!w = tensor<2048x2048xf32>
!x = tensor<2048xf32>
!heads = tensor<32x64xf32>
!half = tensor<32x32xf32>
// Each rotation follows its product, and the sines are computed once, first.
// CHECK-LABEL: @shared_table
//       CHECK:   tenon.kernel
//       CHECK:     math.sin
//       CHECK:   tenon.kernel
//   CHECK-NOT:     math.sin
//       CHECK:     tensor.insert_slice
//       CHECK:   tenon.kernel
//   CHECK-NOT:     math.sin
//       CHECK:     tensor.insert_slice
//       CHECK:   tenon.kernel
//   CHECK-NOT:     math.sin
//       CHECK:     tensor.insert_slice
func.func @shared_table(%w: !w, %x0: !x, %angles: tensor<64xf32>) -> !x {
  %flat0 = tenon.matvec %w, %x0 : (!w, !x) -> !x
  %sines = math.sin %angles : tensor<64xf32>
  %table = tenon.broadcast %sines [1] : (tensor<64xf32>) -> !heads
  %y0 = tensor.expand_shape %flat0 [[0, 1]] output_shape [32, 64] : !x into !heads
  %first0 = tensor.extract_slice %y0[0, 0] [32, 32] [1, 1] : !heads to !half
  %second0 = tensor.extract_slice %y0[0, 32] [32, 32] [1, 1] : !heads to !half
  %swapped0 = tensor.concat dim(1) %second0, %first0 : (!half, !half) -> !heads
  %turned0 = arith.mulf %swapped0, %table : !heads
  %x1 = tensor.collapse_shape %turned0 [[0, 1]] : !heads into !x
  %flat1 = tenon.matvec %w, %x1 : (!w, !x) -> !x
  %y1 = tensor.expand_shape %flat1 [[0, 1]] output_shape [32, 64] : !x into !heads
  %first1 = tensor.extract_slice %y1[0, 0] [32, 32] [1, 1] : !heads to !half
  %second1 = tensor.extract_slice %y1[0, 32] [32, 32] [1, 1] : !heads to !half
  %swapped1 = tensor.concat dim(1) %second1, %first1 : (!half, !half) -> !heads
  %turned1 = arith.mulf %swapped1, %table : !heads
  %x2 = tensor.collapse_shape %turned1 [[0, 1]] : !heads into !x
  %flat2 = tenon.matvec %w, %x2 : (!w, !x) -> !x
  %y2 = tensor.expand_shape %flat2 [[0, 1]] output_shape [32, 64] : !x into !heads
  %first2 = tensor.extract_slice %y2[0, 0] [32, 32] [1, 1] : !heads to !half
  %second2 = tensor.extract_slice %y2[0, 32] [32, 32] [1, 1] : !heads to !half
  %swapped2 = tensor.concat dim(1) %second2, %first2 : (!half, !half) -> !heads
  %turned2 = arith.mulf %swapped2, %table : !heads
  %x3 = tensor.collapse_shape %turned2 [[0, 1]] : !heads into !x
  return %x3 : !x
}

// -----

!new = tensor<2000x16xf32>
!x = tensor<100x16xf32>
// CHECK-LABEL: @one_mask
//       CHECK:   %[[MASK:.+]] = tenon.kernel(%arg3)
//       CHECK:     tenon.reduce and
//       CHECK:   tenon.kernel(%arg0, %arg1, %arg3, %[[MASK]])
//       CHECK:   tenon.kernel(%arg0, %arg2, %arg3, %[[MASK]])
func.func @one_mask(%new: !new, %k: !x, %v: !x, %at: tensor<2000xi64>)
    -> (!x {tenon.in_place = 1}, !x {tenon.in_place = 2}) {
  %0 = tenon.scatter %new into %k [0] at %at : (!new, !x, tensor<2000xi64>) -> !x
  %1 = tenon.scatter %new into %v [0] at %at : (!new, !x, tensor<2000xi64>) -> !x
  return %0, %1 : !x, !x
}

// -----

!x = tensor<100xf32>
// CHECK-LABEL: @old_value_first
//       CHECK:   tenon.kernel
//       CHECK:     arith.negf
//       CHECK:   tenon.kernel
//       CHECK:     tenon.put
func.func @old_value_first(%new: tensor<4xf32>, %x: !x) -> (!x {tenon.in_place = 1}, !x) {
  %0 = tensor.insert_slice %new into %x[8] [4] [1] : tensor<4xf32> into !x
  %1 = arith.negf %x : !x
  return %0, %1 : !x, !x
}

// -----

!x = tensor<100xf32>
// CHECK-LABEL: @not_in_place
//       CHECK:   %[[COPY:.+]] = tenon.kernel(%arg1)
//       CHECK:   tenon.kernel(%arg0, %[[COPY]], %arg2)
// WHY: the tensor that it updates is copied first, since it is not in place
func.func @not_in_place(%new: tensor<f32>, %x: !x, %at: tensor<i64>) -> !x {
  %0 = tenon.scatter %new into %x [0] at %at : (tensor<f32>, !x, tensor<i64>) -> !x
  return %0 : !x
}

// -----

!x = tensor<100xf32>
// CHECK-LABEL: @both_values
//       CHECK:   %[[OLD:.+]] = tenon.kernel(%arg1)
//       CHECK:   %[[NEW:.+]] = tenon.kernel(%arg0, %arg1, %arg2)
//       CHECK:   tenon.kernel(%[[NEW]], %[[OLD]])
// WHY: the tensor that it replaces is copied first, since its old elements are still needed
func.func @both_values(%new: tensor<f32>, %x: !x, %at: tensor<i64>) -> (!x {tenon.in_place = 1}, !x) {
  %0 = tenon.scatter %new into %x [0] at %at : (tensor<f32>, !x, tensor<i64>) -> !x
  %1 = arith.subf %0, %x : !x
  return %0, %1 : !x, !x
}

// -----

// CHECK-LABEL: @index_from_a_reduction
// CHECK-COUNT-2: tenon.kernel
// WHY: an index comes from a reduction
func.func @index_from_a_reduction(%scores: tensor<8x100xf32>, %x: tensor<100xf32>) -> tensor<8xf32> {
  %best = tenon.arg_reduce max %scores [1] : (tensor<8x100xf32>) -> tensor<8xi64>
  %0 = tenon.gather %x [0] at %best : (tensor<100xf32>, tensor<8xi64>) -> tensor<8xf32>
  return %0 : tensor<8xf32>
}
