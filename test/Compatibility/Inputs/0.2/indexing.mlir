!x = tensor<4x6xf32>
func.func @main(%x: !x, %cache: tensor<9x6xf32>)
    -> (tensor<9x6xf32> {tenon.in_place = 1}, tensor<4xf32>, tensor<10x7xf32>, tensor<8x3xi32>) {
  %rows = arith.constant dense<[8, 0, 8, 3]> : tensor<4xi64>
  %scattered = tenon.scatter %x into %cache [0] at %rows : (!x, tensor<9x6xf32>, tensor<4xi64>) -> tensor<9x6xf32>
  %inserted = tensor.insert_slice %x into %scattered[4, 0] [4, 6] [1, 1] : !x into tensor<9x6xf32>
  %columns = tenon.iota [0] : tensor<4xi32>
  %gathered = tenon.gather %cache [0, 1] at %rows, %columns
      : (tensor<9x6xf32>, tensor<4xi64>, tensor<4xi32>) -> tensor<4xf32>

  %both = tensor.concat dim(0) %x, %x : (!x, !x) -> tensor<8x6xf32>
  %one = arith.constant 1. : f32
  %padded = tensor.pad %both low[2, 0] high[0, 1] {
  ^bb0(%i: index, %j: index):
    tensor.yield %one : f32
  } : tensor<8x6xf32> to tensor<10x7xf32>
  %shape = arith.constant dense<[8, 3]> : tensor<2xi64>
  %reshaped = tensor.reshape %x(%shape) : (!x, tensor<2xi64>) -> tensor<8x3xf32>
  %bits = tensor.bitcast %reshaped : tensor<8x3xf32> to tensor<8x3xi32>
  return %inserted, %gathered, %padded, %bits : tensor<9x6xf32>, tensor<4xf32>, tensor<10x7xf32>, tensor<8x3xi32>
}
