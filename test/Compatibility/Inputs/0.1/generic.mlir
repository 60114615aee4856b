// The generic syntax, which fixes the name and the encoding of each attribute.

"func.func"() <{function_type = (tensor<2x3xi32>) -> (tensor<2xi32>, tensor<2xi64>, tensor<i1>,
                  tensor<2x2xi32>, tensor<4x2x3xi32>), sym_name = "generic"}> ({
^bb0(%x: tensor<2x3xi32>):
  %0 = "tenon.reduce"(%x) <{axes = array<i64: 1>, kind = 8 : i32}> : (tensor<2x3xi32>) -> tensor<2xi32>
  %1 = "tenon.arg_reduce"(%x) <{axis = 1 : i64, kind = 3 : i32}> : (tensor<2x3xi32>) -> tensor<2xi64>
  %2 = "tenon.any"(%x) <{axes = array<i64: 0, 1>}> : (tensor<2x3xi32>) -> tensor<i1>
  %t = "tenon.transpose"(%x) <{permutation = array<i64: 1, 0>}> : (tensor<2x3xi32>) -> tensor<3x2xi32>
  %3 = "tenon.matmul"(%x, %t) : (tensor<2x3xi32>, tensor<3x2xi32>) -> tensor<2x2xi32>
  %4 = "tenon.broadcast"(%x) <{axes = array<i64: 1, 2>}> : (tensor<2x3xi32>) -> tensor<4x2x3xi32>
  "func.return"(%0, %1, %2, %3, %4)
      : (tensor<2xi32>, tensor<2xi64>, tensor<i1>, tensor<2x2xi32>, tensor<4x2x3xi32>) -> ()
}) : () -> ()
