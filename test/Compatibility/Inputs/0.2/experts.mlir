func.func @experts(%logits: tensor<5x4xf32>, %x: tensor<6x16xbf16>, %w: tensor<3x16x8xbf16>)
    -> (tensor<5x2xf32>, tensor<5x2xi64>, tensor<6x8xf32>) {
  %0 = tenon.top_k max %logits [1] : (tensor<5x4xf32>) -> tensor<5x2xf32>
  %1 = tenon.arg_top_k max %logits [1] : (tensor<5x4xf32>) -> tensor<5x2xi64>
  %ends = arith.constant dense<[2, 2, 5]> : tensor<3xi32>
  %2 = tenon.grouped_matmul %x, %w by %ends
      : (tensor<6x16xbf16>, tensor<3x16x8xbf16>, tensor<3xi32>) -> tensor<6x8xf32>
  return %0, %1, %2 : tensor<5x2xf32>, tensor<5x2xi64>, tensor<6x8xf32>
}
