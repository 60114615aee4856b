!scores = tensor<2x4x32xf32>
!values = tensor<2x32x16xf32>
!result = tensor<2x4x16xf32>
func.func @main(%q: !result, %k: tensor<2x16x32xf32>, %v: !values) -> !result {
  %s = tenon.batch_matmul %q, %k : (!result, tensor<2x16x32xf32>) -> !scores
  %o = tenon.softmax_matmul %s, %v : (!scores, !values) -> !result
  return %o : !result
}
