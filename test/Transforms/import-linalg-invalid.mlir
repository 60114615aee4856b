// RUN: tenon-opt %s --split-input-file --allow-unregistered-dialect --tenon-import-linalg --tenon-prepare --verify-diagnostics

func.func @convolution(%x: tensor<6xf32>, %w: tensor<3xf32>, %y: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @+1 {{unsupported op 'linalg.conv_1d': Tenon has no convolutions, pooling or other sliding windows; leave this op to the framework}}
  %0 = linalg.conv_1d ins(%x, %w : tensor<6xf32>, tensor<3xf32>) outs(%y : tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// -----

func.func @diagonal(%x: tensor<4xf32>, %y: tensor<4x4xf32>) -> tensor<4x4xf32> {
  // expected-error @+1 {{unsupported op 'linalg.generic': operand 1 is written at affine_map<(d0) -> (d0, d0)>}}
  %0 = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (i, i)>],
                       iterator_types = ["parallel"]}
      ins(%x : tensor<4xf32>) outs(%y : tensor<4x4xf32>) {
  ^bb0(%in: f32, %out: f32):
    linalg.yield %in : f32
  } -> tensor<4x4xf32>
  return %0 : tensor<4x4xf32>
}

// -----

func.func @one_row(%x: tensor<4xf32>, %y: tensor<2x4xf32>) -> tensor<2x4xf32> {
  // expected-error @+1 {{unsupported op 'linalg.generic': it writes only a part of operand 1}}
  %0 = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (0, i)>],
                       iterator_types = ["parallel"]}
      ins(%x : tensor<4xf32>) outs(%y : tensor<2x4xf32>) {
  ^bb0(%in: f32, %out: f32):
    linalg.yield %in : f32
  } -> tensor<2x4xf32>
  return %0 : tensor<2x4xf32>
}

// -----

func.func @no_such_row(%x: tensor<2x?xf32>, %y: tensor<?xf32>) -> tensor<?xf32> {
  // expected-error @+1 {{unsupported op 'linalg.generic': operand 0 has no index 2}}
  %0 = linalg.generic {indexing_maps = [affine_map<(i) -> (2, i)>, affine_map<(i) -> (i)>],
                       iterator_types = ["parallel"]}
      ins(%x : tensor<2x?xf32>) outs(%y : tensor<?xf32>) {
  ^bb0(%in: f32, %out: f32):
    linalg.yield %in : f32
  } -> tensor<?xf32>
  return %0 : tensor<?xf32>
}

// -----

func.func @two_sizes(%x: tensor<?x3xf32>, %y: tensor<?x4xf32>) -> tensor<?x4xf32> {
  // expected-error @+1 {{unsupported op 'linalg.copy': loop 1 has the sizes 3 and 4}}
  %0 = linalg.copy ins(%x : tensor<?x3xf32>) outs(%y : tensor<?x4xf32>) -> tensor<?x4xf32>
  return %0 : tensor<?x4xf32>
}

// -----

func.func @buffer(%x: memref<4xf32>, %0: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @+1 {{unsupported op 'linalg.copy': operand 0 has the type 'memref<4xf32>'}}
  linalg.copy ins(%x : memref<4xf32>) outs(%x : memref<4xf32>)
  return %0 : tensor<4xf32>
}

// -----

func.func @assertion_on_data(%table: tensor<4xf32>, %at: tensor<4xi64>) -> tensor<4xf32> {
  // expected-error @+1 {{unsupported op 'linalg.generic': its body asserts "too far", but a kernel checks only that its indices are in range}}
  %0 = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (i)>],
                       iterator_types = ["parallel"]}
      ins(%at : tensor<4xi64>) outs(%table : tensor<4xf32>) {
  ^bb0(%in: i64, %out: f32):
    %i = arith.index_cast %in : i64 to index
    %c3 = arith.constant 3 : index
    %near = arith.cmpi slt, %i, %c3 : index
    cf.assert %near, "too far"
    %row = tensor.extract %table[%i] : tensor<4xf32>
    linalg.yield %row : f32
  } -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// -----

func.func @difference(%x: tensor<4xf32>, %y: tensor<f32>) -> tensor<f32> {
  // expected-error @+1 {{unsupported op 'linalg.reduce': it does not accumulate by a sum, product, maximum, minimum, 'and', 'or' or 'xor'}}
  %0 = linalg.reduce { arith.subf } ins(%x : tensor<4xf32>) outs(%y : tensor<f32>) dimensions = [0]
  return %0 : tensor<f32>
}

// -----

func.func @recurrence(%x: tensor<4xf32>, %y: tensor<f32>) -> tensor<f32> {
  // expected-error @+1 {{unsupported op 'linalg.generic': it uses a partial result other than to accumulate}}
  %0 = linalg.generic {indexing_maps = [affine_map<(k) -> (k)>, affine_map<(k) -> ()>],
                       iterator_types = ["reduction"]}
      ins(%x : tensor<4xf32>) outs(%y : tensor<f32>) {
  ^bb0(%in: f32, %out: f32):
    %term = arith.mulf %in, %out : f32
    %sum = arith.addf %term, %out : f32
    linalg.yield %sum : f32
  } -> tensor<f32>
  return %0 : tensor<f32>
}

// -----

func.func @last_maximum(%x: tensor<4xf32>, %y: tensor<f32>, %i: tensor<i64>) -> tensor<i64> {
  // expected-error @+1 {{unsupported op 'linalg.generic': it does not accumulate by a sum, product, maximum, minimum, 'and', 'or' or 'xor', nor keep the first index of an extremum}}
  %0:2 = linalg.generic {indexing_maps = [affine_map<(k) -> (k)>, affine_map<(k) -> ()>, affine_map<(k) -> ()>],
                       iterator_types = ["reduction"]}
      ins(%x : tensor<4xf32>) outs(%y, %i : tensor<f32>, tensor<i64>) {
  ^bb0(%in: f32, %best: f32, %at: i64):
    %k = linalg.index 0 : index
    %here = arith.index_cast %k : index to i64
    %max = arith.maximumf %in, %best : f32
    %wins = arith.cmpf oge, %in, %best : f32
    %index = arith.select %wins, %here, %at : i64
    linalg.yield %max, %index : f32, i64
  } -> (tensor<f32>, tensor<i64>)
  return %0#1 : tensor<i64>
}

// -----

func.func @payload(%x: tensor<4xf32>, %labels: tensor<4xi64>, %y: tensor<f32>, %i: tensor<i64>) -> tensor<i64> {
  // expected-error @+1 {{unsupported op 'linalg.reduce': beside a maximum or minimum it keeps something other than the index along one loop}}
  %0:2 = linalg.reduce ins(%x, %labels : tensor<4xf32>, tensor<4xi64>) outs(%y, %i : tensor<f32>, tensor<i64>) dimensions = [0]
    (%in: f32, %label: i64, %best: f32, %kept: i64) {
      %max = arith.maximumf %in, %best : f32
      %wins = arith.cmpf ogt, %in, %best : f32
      %next = arith.select %wins, %label, %kept : i64
      linalg.yield %max, %next : f32, i64
    }
  return %0#1 : tensor<i64>
}

// -----

func.func @loop_in_a_body(%x: tensor<4xf32>, %n: index) -> tensor<4xf32> {
  // expected-error @+1 {{unsupported op 'tensor.generate': its body has a 'scf.for', which is not arithmetic on scalars}}
  %0 = tensor.generate {
  ^bb0(%i: index):
    %in = tensor.extract %x[%i] : tensor<4xf32>
    %power = scf.for %k = %i to %n step %n iter_args(%p = %in) -> f32 {
      %square = arith.mulf %p, %p : f32
      scf.yield %square : f32
    }
    tensor.yield %power : f32
  } : tensor<4xf32>
  return %0 : tensor<4xf32>
}

// -----

func.func @branch(%x: tensor<4xf32>, %y: tensor<4xf32>, %first: i1) -> tensor<4xf32> {
  // expected-error @+1 {{unsupported op 'scf.if': a program has no loops or branches; unroll it, or export its body}}
  %0 = scf.if %first -> tensor<4xf32> {
    scf.yield %x : tensor<4xf32>
  } else {
    scf.yield %y : tensor<4xf32>
  }
  return %0 : tensor<4xf32>
}

// -----

func.func @size_from_data(%n: tensor<i64>) -> tensor<?xf32> {
  %0 = tensor.extract %n[] : tensor<i64>
  %size = arith.index_cast %0 : i64 to index
  // expected-error @+1 {{unsupported op 'tensor.empty': a size depends on the elements of a tensor, but must be known before the launch; make that input a constant}}
  %1 = tensor.empty(%size) : tensor<?xf32>
  return %1 : tensor<?xf32>
}

// -----

func.func @size_from_a_scalar(%n: i64) -> tensor<?xf32> {
  %size = arith.index_cast %n : i64 to index
  // expected-error @+1 {{unsupported op 'tensor.empty': a size must be computed from constants, tensor.dim and 'index' arguments}}
  %0 = tensor.empty(%size) : tensor<?xf32>
  return %0 : tensor<?xf32>
}

// -----

func.func @shape_from_data(%x: tensor<6xf32>, %sizes: tensor<2xi32>) -> tensor<?x?xf32> {
  // expected-error @+1 {{unsupported op 'tensor.reshape': the shape depends on the elements of a tensor}}
  %0 = "stablehlo.dynamic_reshape"(%x, %sizes) : (tensor<6xf32>, tensor<2xi32>) -> tensor<?x?xf32>
  return %0 : tensor<?x?xf32>
}

// -----

func.func @guard_on_data(%x: tensor<i1>) -> tensor<i1> {
  %0 = tensor.extract %x[] : tensor<i1>
  // expected-error @+1 {{unsupported op 'cf.assert': the condition depends on the elements of a tensor}}
  cf.assert %0, "is set"
  return %x : tensor<i1>
}

// -----

func.func @malformed(%x: tensor<6xf32>, %sizes: tensor<2xi32>) -> tensor<?x?xf32> {
  // expected-error @+1 {{unsupported op 'stablehlo.dynamic_broadcast_in_dim': its types and attributes do not fit together}}
  %0 = "stablehlo.dynamic_broadcast_in_dim"(%x, %sizes) <{broadcast_dimensions = array<i64: 2>}>
      : (tensor<6xf32>, tensor<2xi32>) -> tensor<?x?xf32>
  return %0 : tensor<?x?xf32>
}

// -----

func.func @attention(%x: tensor<1x4x4xf32>) -> tensor<1x4x4xf32> {
  // expected-error @+1 {{unsupported op 'tm_tensor.attention': put scaled_dot_product_attention into the export's table of decompositions}}
  %0 = "tm_tensor.attention"(%x) : (tensor<1x4x4xf32>) -> tensor<1x4x4xf32>
  return %0 : tensor<1x4x4xf32>
}

// -----

func.func @false_guard(%x: tensor<4xf32>) -> tensor<4xf32> {
  %never = arith.constant false
  // expected-error @+1 {{cf.assert fails: never}}
  cf.assert %never, "never"
  return %x : tensor<4xf32>
}
