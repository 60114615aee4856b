// A launch says what the host must compute, in the symbols of the class. Here
// the input has 16 * s0 rows, and a block takes 8 of them in 4 splits.

// RUN: tenon-opt %s --tenon-specialize=inputs=1024x512,_ --tenon-form-kernels \
// RUN:   --tenon-schedule='force=#tenon.row<threads=64,lanes=8,splits=4>' \
// RUN:   --tenon-emit --mlir-print-local-scope | FileCheck %s

//      CHECK: %[[RESULT:.*]] = tenon.launch @kernel::@tenon_row_sum_f32(%arg0, %arg1)
// CHECK-SAME:   bytes_moved = affine_map<()[s0] -> (s0 * 32832)>
// CHECK-SAME:   flops = affine_map<()[s0] -> (s0 * 8192)>
// CHECK-SAME:   grid = affine_map<()[s0] -> (s0 * 2, 4)>
// CHECK-SAME:   mailbox_bytes = affine_map<()[s0] -> (s0 * 8)>
// CHECK-SAME:   result_bytes = affine_map<()[s0] -> (s0 * 64)>
// CHECK-SAME:   schedule = #tenon.row<threads = 64, lanes = 8, splits = 4>
// CHECK-SAME:   scratch_bytes = affine_map<()[s0] -> (s0 * 256)>
// CHECK-SAME:   threads = 64
// CHECK-NEXT: return %[[RESULT]]

// The inputs, the result, scratch, the mailbox, then sizes.
//      CHECK: gpu.module @kernel
// CHECK-NEXT:   gpu.func @tenon_row_sum_f32(%arg0: !llvm.ptr<1>, %arg1: f32, %arg2: !llvm.ptr<1>,
// CHECK-SAME:     %arg3: !llvm.ptr<1>, %arg4: !llvm.ptr<1>, %arg5: i32
func.func @main(%x: tensor<?x512xf32>, %scale: f32) -> tensor<?xf32> {
  %c0 = arith.constant 0 : index
  %rows = tensor.dim %x, %c0 : tensor<?x512xf32>
  %scales = tensor.splat %scale[%rows] : tensor<?xf32>
  %sums = tenon.reduce add %x [1] : (tensor<?x512xf32>) -> tensor<?xf32>
  %y = arith.mulf %sums, %scales : tensor<?xf32>
  return %y : tensor<?xf32>
}
