// The dialect's ops, and every element type.

!batch = tensor<2x3x3xf32>
!matrix = tensor<3x4xbf16>
!bits = tensor<3x4xi32>

func.func @tenon(%t: !batch, %a: !matrix, %b: tensor<4x2xf16>, %x: tensor<4xf64>, %n: !bits,
                 %q: tensor<4xi8>, %s: tensor<4xi16>, %p: tensor<4xi1>) -> (
    !batch, tensor<3x2xf32>, tensor<3xf64>, tensor<2xf64>, tensor<i64>, tensor<3xf32>, tensor<4xf32>,
    tensor<3xbf16>, tensor<bf16>, tensor<3xi32>, tensor<3xi32>, tensor<3xi32>, tensor<3xi32>, !bits,
    tensor<3xi64>, tensor<4xi64>, tensor<i1>, tensor<3xi1>, tensor<4x3xbf16>, tensor<2x4xf64>,
    tensor<?x4xf64>) {
  %0 = tenon.batch_matmul %t, %t : (!batch, !batch) -> !batch
  %1 = tenon.matmul %a, %b : (!matrix, tensor<4x2xf16>) -> tensor<3x2xf32>
  %2 = tenon.matvec %a, %x : (!matrix, tensor<4xf64>) -> tensor<3xf64>
  %3 = tenon.vecmat %x, %b : (tensor<4xf64>, tensor<4x2xf16>) -> tensor<2xf64>
  %4 = tenon.dot %q, %s : (tensor<4xi8>, tensor<4xi16>) -> tensor<i64>
  %5 = tenon.reduce add %t [0, 2] : (!batch) -> tensor<3xf32>
  %6 = tenon.reduce mul %a [0] : (!matrix) -> tensor<4xf32>
  %7 = tenon.reduce max %a [1] : (!matrix) -> tensor<3xbf16>
  %8 = tenon.reduce min %a [0, 1] : (!matrix) -> tensor<bf16>
  %9 = tenon.reduce umax %n [1] : (!bits) -> tensor<3xi32>
  %10 = tenon.reduce umin %n [1] : (!bits) -> tensor<3xi32>
  %11 = tenon.reduce and %n [1] : (!bits) -> tensor<3xi32>
  %12 = tenon.reduce or %n [1] : (!bits) -> tensor<3xi32>
  %13 = tenon.reduce xor %n [] : (!bits) -> !bits
  %14 = tenon.arg_reduce max %a [1] : (!matrix) -> tensor<3xi64>
  %15 = tenon.arg_reduce min %n [0] : (!bits) -> tensor<4xi64>
  %16 = tenon.any %p [0] : (tensor<4xi1>) -> tensor<i1>
  %17 = tenon.all %n [1] : (!bits) -> tensor<3xi1>
  %18 = tenon.transpose %a [1, 0] : (!matrix) -> tensor<4x3xbf16>
  %19 = tenon.broadcast %x [1] : (tensor<4xf64>) -> tensor<2x4xf64>
  %rows = arith.constant 5 : index
  %20 = tenon.broadcast %x [1] sizes(%rows) : (tensor<4xf64>) -> tensor<?x4xf64>
  return %0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, %16, %17, %18, %19, %20
    : !batch, tensor<3x2xf32>, tensor<3xf64>, tensor<2xf64>, tensor<i64>, tensor<3xf32>, tensor<4xf32>,
      tensor<3xbf16>, tensor<bf16>, tensor<3xi32>, tensor<3xi32>, tensor<3xi32>, tensor<3xi32>, !bits,
      tensor<3xi64>, tensor<4xi64>, tensor<i1>, tensor<3xi1>, tensor<4x3xbf16>, tensor<2x4xf64>,
      tensor<?x4xf64>
}
