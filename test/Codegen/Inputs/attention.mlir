func.func @main(%q: tensor<?x?x?xbf16>, %k: tensor<?x?x?xbf16>, %v: tensor<?x?x?xbf16>,
                %bias: tensor<?x?x?xf32>) -> tensor<?x?x?xbf16> {
  %two = arith.constant 2 : index
  %turned = tenon.transpose %k [0, 2, 1] : (tensor<?x?x?xbf16>) -> tensor<?x?x?xbf16>
  %qk = tenon.batch_matmul %q, %turned : (tensor<?x?x?xbf16>, tensor<?x?x?xbf16>) -> tensor<?x?x?xf32>
  %s = arith.addf %qk, %bias : tensor<?x?x?xf32>
  %keys = tensor.dim %s, %two : tensor<?x?x?xf32>
  %max = tenon.reduce max %s [2] : (tensor<?x?x?xf32>) -> tensor<?x?xf32>
  %maxes = tenon.broadcast %max [0, 1] sizes(%keys) : (tensor<?x?xf32>) -> tensor<?x?x?xf32>
  %d = arith.subf %s, %maxes : tensor<?x?x?xf32>
  %e = math.exp %d : tensor<?x?x?xf32>
  %sum = tenon.reduce add %e [2] : (tensor<?x?x?xf32>) -> tensor<?x?xf32>
  %sums = tenon.broadcast %sum [0, 1] sizes(%keys) : (tensor<?x?xf32>) -> tensor<?x?x?xf32>
  %p = arith.divf %e, %sums : tensor<?x?x?xf32>
  %w = arith.truncf %p : tensor<?x?x?xf32> to tensor<?x?x?xbf16>
  %o = tenon.batch_matmul %w, %v : (tensor<?x?x?xbf16>, tensor<?x?x?xbf16>) -> tensor<?x?x?xbf16>
  return %o : tensor<?x?x?xbf16>
}
