// A kernel is named for what it computes, in none of the program's own words.
// RUN: tenon-opt %s --split-input-file --tenon-specialize=inputs=_,_ \
// RUN:   --tenon-form-kernels --tenon-merge-kernels --tenon-schedule --tenon-emit \
// RUN:   | FileCheck %s

// CHECK: gpu.func @tenon_row_max_sum_exp_f32(
func.func @exponentials(%x: tensor<512x1024xf32>, %unused: f32) -> tensor<512xf32> {
  %m = tenon.reduce max %x [1] : (tensor<512x1024xf32>) -> tensor<512xf32>
  %ms = tenon.broadcast %m [0] : (tensor<512xf32>) -> tensor<512x1024xf32>
  %d = arith.subf %x, %ms : tensor<512x1024xf32>
  %e = math.exp %d : tensor<512x1024xf32>
  %s = tenon.reduce add %e [1] : (tensor<512x1024xf32>) -> tensor<512xf32>
  return %s : tensor<512xf32>
}

// -----

// CHECK: gpu.func @tenon_column_matvec_tanh_bf16(
func.func @layer(%x: tensor<64xbf16>, %w: tensor<64x4096xbf16>) -> tensor<4096xbf16> {
  %y = tenon.vecmat %x, %w : (tensor<64xbf16>, tensor<64x4096xbf16>) -> tensor<4096xbf16>
  %z = math.tanh %y : tensor<4096xbf16>
  return %z : tensor<4096xbf16>
}

// -----

// CHECK: gpu.func @tenon_row_dot_f32(
// CHECK: gpu.func @tenon_row_argmin_i64(
func.func @two(%x: tensor<64xf32>, %y: tensor<99xf32>) -> (tensor<f32>, tensor<i64>) {
  %d = tenon.dot %x, %x : (tensor<64xf32>, tensor<64xf32>) -> tensor<f32>
  %i = tenon.arg_reduce min %y [0] : (tensor<99xf32>) -> tensor<i64>
  return %d, %i : tensor<f32>, tensor<i64>
}

// -----

// CHECK: gpu.func @tenon_map_addf_mulf_f16(
func.func @arithmetic(%x: tensor<64xf32>, %y: tensor<64xf32>) -> tensor<64xf16> {
  %p = arith.mulf %x, %y : tensor<64xf32>
  %s = arith.addf %p, %y : tensor<64xf32>
  %h = arith.truncf %s : tensor<64xf32> to tensor<64xf16>
  return %h : tensor<64xf16>
}

// -----

// CHECK: gpu.func @tenon_map_copy_i8(
func.func @identity(%x: tensor<64xi8>, %unused: f32) -> tensor<64xi8> {
  return %x : tensor<64xi8>
}
