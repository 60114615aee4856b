// RUN: split-file %s %t
// RUN: test-evaluator %t/values.mlir | FileCheck %t/values.mlir
// RUN: not test-evaluator %t/range.mlir 2>&1 | FileCheck %t/range.mlir

//--- values.mlir
!x = tensor<2x3xi32>
func.func @main() -> (!x, !x, tensor<3xi32>, !x, !x) {
  %x = arith.constant dense<[[0, 1, 2], [3, 4, 5]]> : !x
  %i = arith.constant dense<[2, 0, 2]> : tensor<3xi64>
  %j = arith.constant dense<[1, 1, 0]> : tensor<3xi32>
  // CHECK: 2x3xi32: 0 0 0 1 1 1{{$}}
  %rows = tenon.iota [0] : !x
  // CHECK-NEXT: 2x3xi32: 2 0 2 5 3 5{{$}}
  %columns = tenon.gather %x [1] at %i : (!x, tensor<3xi64>) -> !x
  // CHECK-NEXT: 3xi32: 5 3 2{{$}}
  %elements = tenon.gather %x [0, 1] at %j, %i : (!x, tensor<3xi32>, tensor<3xi64>) -> tensor<3xi32>
  // CHECK-NEXT: 2x3xi32: 1 0 2 4 1 5{{$}}
  %last = tenon.scatter %x into %rows [1] at %i : (!x, !x, tensor<3xi64>) -> !x
  %pair = arith.constant dense<[[7, 8]]> : tensor<1x2xi32>
  // CHECK-NEXT: 2x3xi32: 0 1 2 8 4 7{{$}}
  %inserted = tensor.insert_slice %pair into %x[1, 2] [1, 2] [1, -2] : tensor<1x2xi32> into !x
  return %rows, %columns, %elements, %last, %inserted : !x, !x, tensor<3xi32>, !x, !x
}

//--- range.mlir
// CHECK: 'tenon.gather' op has the index -1 for an axis of size 3
func.func @main() -> tensor<i32> {
  %x = tenon.iota [0] : tensor<3xi32>
  %i = arith.constant dense<-1> : tensor<i64>
  %y = tenon.gather %x [0] at %i : (tensor<3xi32>, tensor<i64>) -> tensor<i32>
  return %y : tensor<i32>
}
