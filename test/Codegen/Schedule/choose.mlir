// Which generator a shape gets, with its vector width, peeling and split. The
// other fields are tuned on hardware, and are left open here.

// RUN: tenon-opt %s --tenon-specialize --tenon-form-kernels -o %t
// RUN: tenon-opt %t --tenon-schedule=target=sm_90 --mlir-print-local-scope | FileCheck %s
// RUN: tenon-opt %t --tenon-schedule=target=sim:gfx942 --mlir-print-local-scope | FileCheck %s

// CHECK-LABEL: @elementwise(
//       CHECK:   schedule #tenon.map<{{.*}}vector = 8
//   CHECK-NOT:   peel
func.func @elementwise(%x: tensor<512x512xf16>) -> tensor<512x512xf16> {
  %y = arith.negf %x : tensor<512x512xf16>
  return %y : tensor<512x512xf16>
}

// A short reduction is unrolled, and rows of odd length are peeled.
// CHECK-LABEL: @tiny_k(
//       CHECK:   schedule #tenon.map<{{.*}}vector = 4, {{.*}}peel = 
func.func @tiny_k(%a: tensor<4097x3xf32>, %b: tensor<3x4097xf32>) -> tensor<4097x4097xf32> {
  %c = tenon.matmul %a, %b : (tensor<4097x3xf32>, tensor<3x4097xf32>) -> tensor<4097x4097xf32>
  return %c : tensor<4097x4097xf32>
}

// CHECK-LABEL: @empty_sum(
//       CHECK:   schedule #tenon.map<
func.func @empty_sum(%x: tensor<64x0xf32>) -> tensor<64xf32> {
  %y = tenon.reduce add %x [1] : (tensor<64x0xf32>) -> tensor<64xf32>
  return %y : tensor<64xf32>
}

// CHECK-LABEL: @matvec(
//       CHECK:   schedule #tenon.row<{{.*}}vector = 8
//   CHECK-NOT:   {{peel|splits}}
func.func @matvec(%a: tensor<8192x8192xbf16>, %b: tensor<8192xbf16>) -> tensor<8192xbf16> {
  %c = tenon.matvec %a, %b : (tensor<8192x8192xbf16>, tensor<8192xbf16>) -> tensor<8192xbf16>
  return %c : tensor<8192xbf16>
}

// CHECK-LABEL: @odd_rows(
//       CHECK:   schedule #tenon.row<{{.*}}vector = 4, {{.*}}peel = true
//   CHECK-NOT:   splits
func.func @odd_rows(%a: tensor<4097x4097xf32>, %b: tensor<4097xf32>) -> tensor<4097xf32> {
  %c = tenon.matvec %a, %b : (tensor<4097x4097xf32>, tensor<4097xf32>) -> tensor<4097xf32>
  return %c : tensor<4097xf32>
}

// Peeling would leave too few vectors.
// CHECK-LABEL: @short_odd_rows(
//       CHECK:   schedule #tenon.row<
//   CHECK-NOT:   {{vector|peel|splits}}
func.func @short_odd_rows(%a: tensor<4097x33xf32>, %b: tensor<33xf32>) -> tensor<4097xf32> {
  %c = tenon.matvec %a, %b : (tensor<4097x33xf32>, tensor<33xf32>) -> tensor<4097xf32>
  return %c : tensor<4097xf32>
}

// One pass over the tall matrix serves all three columns.
// CHECK-LABEL: @tiny_n(
//       CHECK:   schedule #tenon.row<{{.*}}columns = 3
//   CHECK-NOT:   splits
func.func @tiny_n(%a: tensor<4096x4096xf32>, %b: tensor<4096x3xf32>) -> tensor<4096x3xf32> {
  %c = tenon.matmul %a, %b : (tensor<4096x4096xf32>, tensor<4096x3xf32>) -> tensor<4096x3xf32>
  return %c : tensor<4096x3xf32>
}

// CHECK-LABEL: @short_dot(
//       CHECK:   schedule #tenon.row<
//   CHECK-NOT:   splits
func.func @short_dot(%a: tensor<1024xf32>, %b: tensor<1024xf32>) -> tensor<f32> {
  %c = tenon.dot %a, %b : (tensor<1024xf32>, tensor<1024xf32>) -> tensor<f32>
  return %c : tensor<f32>
}

// Few splits post their results with tags.
// CHECK-LABEL: @dot(
//       CHECK:   schedule #tenon.row<{{.*}}vector = 4, {{.*}}splits = {{.*}}combine = tagged>
func.func @dot(%a: tensor<131072xf32>, %b: tensor<131072xf32>) -> tensor<f32> {
  %c = tenon.dot %a, %b : (tensor<131072xf32>, tensor<131072xf32>) -> tensor<f32>
  return %c : tensor<f32>
}

// Many go through scratch, behind fences, which is the default.
// CHECK-LABEL: @long_dot(
//       CHECK:   schedule #tenon.row<{{.*}}vector = 4, {{.*}}splits = {{[0-9]+}}>
func.func @long_dot(%a: tensor<67108864xf32>, %b: tensor<67108864xf32>) -> tensor<f32> {
  %c = tenon.dot %a, %b : (tensor<67108864xf32>, tensor<67108864xf32>) -> tensor<f32>
  return %c : tensor<f32>
}

// CHECK-LABEL: @any(
//       CHECK:   schedule #tenon.row<{{.*}}vector = 16, {{.*}}splits = {{.*}}combine = vote>
func.func @any(%x: tensor<512x1024xi1>) -> tensor<i1> {
  %y = tenon.any %x [0, 1] : (tensor<512x1024xi1>) -> tensor<i1>
  return %y : tensor<i1>
}

// Odd runs are loaded by the byte, so even a row for each unit must be split.
// CHECK-LABEL: @vote_on_odd_runs
//       CHECK:   #tenon.row<{{.*}}splits = {{.*}}combine = vote, early_exit = true>
func.func @vote_on_odd_runs(%x: tensor<8x150x50001xi1>) -> tensor<150xi1> {
  %y = tenon.any %x [0, 2] : (tensor<8x150x50001xi1>) -> tensor<150xi1>
  return %y : tensor<150xi1>
}

// CHECK-LABEL: @vecmat(
//       CHECK:   schedule #tenon.column<{{.*}}vector = 4
//   CHECK-NOT:   splits
func.func @vecmat(%a: tensor<16384xf32>, %b: tensor<16384x16384xf32>) -> tensor<16384xf32> {
  %c = tenon.vecmat %a, %b : (tensor<16384xf32>, tensor<16384x16384xf32>) -> tensor<16384xf32>
  return %c : tensor<16384xf32>
}

// CHECK-LABEL: @few_columns(
//       CHECK:   schedule #tenon.column<{{.*}}splits = 
func.func @few_columns(%x: tensor<1000000x64xf32>) -> tensor<64xf32> {
  %y = tenon.reduce add %x [0] : (tensor<1000000x64xf32>) -> tensor<64xf32>
  return %y : tensor<64xf32>
}

// CHECK-LABEL: @square(
//       CHECK:   schedule #tenon.tile<
func.func @square(%a: tensor<1024x1024xf32>, %b: tensor<1024x1024xf32>) -> tensor<1024x1024xf32> {
  %c = tenon.matmul %a, %b : (tensor<1024x1024xf32>, tensor<1024x1024xf32>) -> tensor<1024x1024xf32>
  return %c : tensor<1024x1024xf32>
}

// Whole tiles would leave nearly all of the chip idle.
// CHECK-LABEL: @few_outputs(
//       CHECK:   schedule #tenon.tile<{{.*}}splits = 
func.func @few_outputs(%a: tensor<20x1000000xf32>, %b: tensor<1000000x20xf32>) -> tensor<20x20xf32> {
  %c = tenon.matmul %a, %b : (tensor<20x1000000xf32>, tensor<1000000x20xf32>) -> tensor<20x20xf32>
  return %c : tensor<20x20xf32>
}
