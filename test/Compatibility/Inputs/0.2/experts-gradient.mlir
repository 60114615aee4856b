func.func @experts_gradient(%x: tensor<16x6xbf16>, %dy: tensor<6x8xbf16>) -> tensor<3x16x8xf32> {
  %ends = arith.constant dense<[2, 2, 5]> : tensor<3xi32>
  %0 = tenon.grouped_matmul %x, %dy by %ends
      : (tensor<16x6xbf16>, tensor<6x8xbf16>, tensor<3xi32>) -> tensor<3x16x8xf32>
  return %0 : tensor<3x16x8xf32>
}
