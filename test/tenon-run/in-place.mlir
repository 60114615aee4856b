// A result in place starts as its input, in whichever order the file has that.

// RUN: tenon-run %s --device sim --input %S/Inputs/matrix.npy --input 9 --input 1 --check | FileCheck %s
// RUN: tenon-run %s --device sim --input %S/Inputs/fortran.npy --input 9 --input 1 --check | FileCheck %s
// CHECK: output 0: 2x3xf32 = [1, 9, 3, 4, 9, 6]
// CHECK: check: passed

// RUN: not tenon-run %s --device sim --input 2x3xf32 --input 9 --input 3 2>&1 | FileCheck %s --check-prefix=BAD
// BAD: error: tenon.scatter has the index 3 for an axis of size 3, in kernel tenon_map_scatter_f32

!x = tensor<2x3xf32>
func.func @set_column(%x: !x, %value: f32, %at: tensor<i64>) -> (!x {tenon.in_place = 0}) {
  %column = tensor.splat %value : tensor<2xf32>
  %y = tenon.scatter %column into %x [1] at %at : (tensor<2xf32>, !x, tensor<i64>) -> !x
  return %y : !x
}
