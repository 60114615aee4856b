// RUN: tenon-opt %s --split-input-file --tenon-specialize --tenon-form-kernels --tenon-merge-kernels \
// RUN:   --remarks-filter-missed=tenon 2> %t.remarks | FileCheck %s --implicit-check-not=tenon.kernel
// RUN: FileCheck %s --check-prefix=WHY < %t.remarks

!x = tensor<4096x1024xf32>
!row = tensor<4096xf32>
// CHECK-LABEL: @chained
//       CHECK:   tenon.kernel
//       CHECK:     tenon.reduce max
//       CHECK:     tenon.reduce add
//       CHECK:     arith.divf
func.func @chained(%x: !x) -> (!x, !row) {
  %most = tenon.reduce max %x [1] : (!x) -> !row
  %mosts = tenon.broadcast %most [0] : (!row) -> !x
  %shifted = arith.subf %x, %mosts : !x
  %sum = tenon.reduce add %shifted [1] : (!x) -> !row
  %sums = tenon.broadcast %sum [0] : (!row) -> !x
  %y = arith.divf %shifted, %sums : !x
  return %y, %sum : !x, !row
}

// -----

!w = tensor<4096x1024xf32>
!y = tensor<4096xf32>
// CHECK-LABEL: @side_by_side
//       CHECK:   tenon.kernel
// CHECK-COUNT-2:   tenon.matvec
func.func @side_by_side(%u: !w, %v: !w, %x: tensor<1024xf32>) -> !y {
  %gate = tenon.matvec %u, %x : (!w, tensor<1024xf32>) -> !y
  %up = tenon.matvec %v, %x : (!w, tensor<1024xf32>) -> !y
  %y = arith.mulf %gate, %up : !y
  return %y : !y
}

// -----

!t = tensor<1024x1024xf32>
// CHECK-LABEL: @wide_products
// CHECK-COUNT-2: tenon.kernel
// WHY: a product this wide is faster in tiles
func.func @wide_products(%x: !t, %u: !t, %v: !t) -> !t {
  %gate = tenon.matmul %x, %u : (!t, !t) -> !t
  %up = tenon.matmul %x, %v : (!t, !t) -> !t
  %y = arith.mulf %gate, %up : !t
  return %y : !t
}

// -----

!t = tensor<1024x1024xf32>
!v = tensor<1024xf32>
// CHECK-LABEL: @two_layers
// CHECK-COUNT-2: tenon.kernel
// WHY: one reduction runs across the results of another
func.func @two_layers(%u: !t, %v: !t, %x: !v) -> !v {
  %h = tenon.matvec %u, %x : (!t, !v) -> !v
  %y = tenon.matvec %v, %h : (!t, !v) -> !v
  return %y : !v
}

// -----

!x = tensor<2x4000000xf32>
// CHECK-LABEL: @few_long_rows
// CHECK-COUNT-2: tenon.kernel
// WHY: its few long rows would leave most of the chip idle
func.func @few_long_rows(%x: !x) -> !x {
  %sum = tenon.reduce add %x [1] : (!x) -> tensor<2xf32>
  %sums = tenon.broadcast %sum [0] : (tensor<2xf32>) -> !x
  %y = arith.divf %x, %sums : !x
  return %y : !x
}

// -----

!x = tensor<4096x1024xf32>
!y = tensor<4096x100xf32>
// CHECK-LABEL: @repeated
// CHECK-COUNT-2: tenon.kernel
// WHY: would be computed again for each element that it is broadcast to
func.func @repeated(%x: !x, %y: !y) -> !y {
  %sum = tenon.reduce add %x [1] : (!x) -> tensor<4096xf32>
  %sums = tenon.broadcast %sum [0] : (tensor<4096xf32>) -> !y
  %z = arith.mulf %y, %sums : !y
  return %z : !y
}

// -----

!x = tensor<4x70001xf32>
!y = tensor<2x70001x2xf32>
// The reshape divides, so each axis of the result helps to pick the sum.
// CHECK-LABEL: @repeated_through_division
// CHECK-COUNT-2: tenon.kernel
// WHY: would be computed again for each element that it is broadcast to
func.func @repeated_through_division(%x: !x) -> !y {
  %sum = tenon.reduce add %x [1] : (!x) -> tensor<4xf32>
  %sums = tenon.broadcast %sum [0] : (tensor<4xf32>) -> !x
  %z = arith.mulf %x, %sums : !x
  %flat = tensor.collapse_shape %z [[0, 1]] : !x into tensor<280004xf32>
  %y = tensor.expand_shape %flat [[0, 1, 2]] output_shape [2, 70001, 2]
      : tensor<280004xf32> into !y
  return %y : !y
}

// -----

!w = tensor<4096x4096xf32>
!v = tensor<4096xf32>
// CHECK-LABEL: @costly_prologue
//       CHECK:   tenon.kernel
//       CHECK:     math.tanh
//       CHECK:   tenon.kernel
//   CHECK-NOT:     math.
//       CHECK:     tenon.matvec
// WHY: its operand would be computed up to 4096 times, at about 20 instructions each
func.func @costly_prologue(%w: !w, %x: !v) -> !v {
  %e = math.exp %x : !v
  %t = math.tanh %e : !v
  %y = tenon.matvec %w, %t : (!w, !v) -> !v
  return %y : !v
}

// -----

!x = tensor<2048xf32>
!w = tensor<4096x2048xf32>
!y = tensor<4096xf32>
// CHECK-LABEL: @prelude
//       CHECK:   tenon.kernel
//       CHECK:     tenon.reduce add
//       CHECK:     tenon.matvec
func.func @prelude(%x: !x, %w: !w) -> (!x, !y) {
  %sum = tenon.reduce add %x [0] : (!x) -> tensor<f32>
  %sums = tenon.broadcast %sum [] : (tensor<f32>) -> !x
  %centred = arith.subf %x, %sums : !x
  %y = tenon.matvec %w, %centred : (!w, !x) -> !y
  return %centred, %y : !x, !y
}

// -----

!x = tensor<32x8192xbf16>
!w = tensor<8192x8192xbf16>
// CHECK-LABEL: @long_prelude
// CHECK-COUNT-2: tenon.kernel
// WHY: the earlier reduction is faster in a launch of its own
func.func @long_prelude(%x: !x, %w: !w) -> !x {
  %most = tenon.reduce max %x [1] : (!x) -> tensor<32xbf16>
  %mosts = tenon.broadcast %most [0] : (tensor<32xbf16>) -> !x
  %scaled = arith.divf %x, %mosts : !x
  %y = tenon.matmul %scaled, %w : (!x, !w) -> tensor<32x8192xf32>
  %z = arith.truncf %y : tensor<32x8192xf32> to !x
  return %z : !x
}

// -----

!x = tensor<8x2048xbf16>
!q = tensor<8x768xbf16>
!k = tensor<8x512xbf16>
// CHECK-LABEL: @different_widths
//       CHECK:   tenon.kernel
// CHECK-COUNT-2:   tenon.matmul
func.func @different_widths(%x: !x, %u: tensor<768x2048xbf16>, %v: tensor<512x2048xbf16>) -> (!q, !k) {
  %ut = tenon.transpose %u [1, 0] : (tensor<768x2048xbf16>) -> tensor<2048x768xbf16>
  %vt = tenon.transpose %v [1, 0] : (tensor<512x2048xbf16>) -> tensor<2048x512xbf16>
  %q = tenon.matmul %x, %ut : (!x, tensor<2048x768xbf16>) -> !q
  %k = tenon.matmul %x, %vt : (!x, tensor<2048x512xbf16>) -> !k
  return %q, %k : !q, !k
}
