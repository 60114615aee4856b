// linalg on tensors, and the ops that front ends put around it.

!batch = tensor<2x4x4xf32>
!matrix = tensor<4x4xf32>
!vector = tensor<4xf32>
#both = affine_map<(i, j) -> (i, j)>
#row = affine_map<(i, j) -> (i)>

module {
  ml_program.global private mutable @global_seed(dense<0> : tensor<i64>) : tensor<i64>

  func.func @linalg(%t: !batch, %a: !matrix, %s: tensor<f32>)
      -> (!batch, !matrix, !matrix, !vector, !vector, !matrix, !vector, tensor<4xi64>, tensor<1xf32>) {
    %x = arith.constant dense_resource<weights> : !vector
    %initial = tensor.extract %s[] : tensor<f32>
    %empty = tensor.empty() : !matrix
    %filled = linalg.fill ins(%initial : f32) outs(%empty : !matrix) -> !matrix
    %0 = linalg.batch_matmul ins(%t, %t : !batch, !batch) outs(%t : !batch) -> !batch
    %1 = linalg.matmul ins(%a, %a : !matrix, !matrix) outs(%filled : !matrix) -> !matrix
    %2 = linalg.contract indexing_maps = [affine_map<(m, n, k) -> (k, m)>,
        affine_map<(m, n, k) -> (n, k)>, affine_map<(m, n, k) -> (m, n)>]
        ins(%a, %a : !matrix, !matrix) outs(%filled : !matrix) -> !matrix
    %3 = linalg.matvec ins(%a, %x : !matrix, !vector) outs(%x : !vector) -> !vector
    %4 = linalg.reduce { arith.addf } ins(%a : !matrix) outs(%x : !vector) dimensions = [0]
    %rows = linalg.broadcast ins(%x : !vector) outs(%empty : !matrix) dimensions = [0]
    %columns = linalg.transpose ins(%rows : !matrix) outs(%empty : !matrix) permutation = [1, 0]
    %sum = linalg.map { arith.addf } ins(%a, %columns : !matrix, !matrix) outs(%empty : !matrix)
    %5 = linalg.elementwise kind=#linalg.elementwise_kind<exp> ins(%sum : !matrix)
        outs(%empty : !matrix) -> !matrix
    %zeros = arith.constant dense<0> : tensor<4xi64>
    %6:2 = linalg.generic {indexing_maps = [#both, #row, #row], iterator_types = ["parallel", "reduction"]}
        ins(%a : !matrix) outs(%x, %zeros : !vector, tensor<4xi64>) {
    ^bb0(%term: f32, %best: f32, %at: i64):
      %j = linalg.index 1 : index
      %here = arith.index_cast %j : index to i64
      %larger = arith.maximumf %term, %best : f32
      %wins = arith.cmpf ogt, %term, %best : f32
      %index = arith.select %wins, %here, %at : i64
      linalg.yield %larger, %index : f32, i64
    } -> (!vector, tensor<4xi64>)
    %half = arith.constant 0.5 : f32
    %7 = tensor.from_elements %half : tensor<1xf32>
    return %0, %1, %2, %3, %4, %5, %6#0, %6#1, %7
      : !batch, !matrix, !matrix, !vector, !vector, !matrix, !vector, tensor<4xi64>, tensor<1xf32>
  }
}

{-#
  dialect_resources: { builtin: { weights: "0x040000000000803F000000400000404000008040" } }
#-}
