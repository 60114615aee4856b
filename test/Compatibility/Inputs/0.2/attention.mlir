!scores = tensor<2x4x32xf32>
!values = tensor<2x32x16xf32>
!result = tensor<2x4x16xf32>
func.func @main(%q: !result, %k: tensor<2x16x32xf32>, %v: !values) -> !result {
  %s = tenon.batch_matmul %q, %k : (!result, tensor<2x16x32xf32>) -> !scores
  %weights = math.exp %s : !scores
  %sums = tenon.reduce add %weights [2] : (!scores) -> tensor<2x4xf32>
  %total = tenon.broadcast %sums [0, 1] : (tensor<2x4xf32>) -> !scores
  %shares = arith.divf %weights, %total : !scores
  %plain = tenon.batch_matmul %shares, %v : (!scores, !values) -> !result
  %o = tenon.softmax_matmul %s, %v else %plain : (!scores, !values, !result) -> !result
  return %o : !result
}
