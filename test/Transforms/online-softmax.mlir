// RUN: tenon-opt %s --split-input-file --tenon-online-softmax | FileCheck %s
// RUN: tenon-opt %s --split-input-file --tenon-online-softmax \
// RUN:   --remarks-filter=tenon 2>&1 >/dev/null | FileCheck %s --check-prefix=REMARK
// REMARK-COUNT-4: online-softmax{{.*}}product, softmax, product -> one pass
// REMARK-NOT: online-softmax {{.*}}one pass

// CHECK-LABEL: @divided_first
//  CHECK-SAME:   %[[V:[a-z0-9]*]]: tensor<?x16xf16>, %[[BIAS:[a-z0-9]*]]:
//       CHECK:   %[[S:.*]] = arith.addf
//       CHECK:   %[[MASK:.*]] = arith.cmpf une, %[[BIAS]]
// The old ops too leave masked keys out.
//       CHECK:   %[[HIDDEN:.*]] = arith.select %[[MASK]], %[[S]]
//       CHECK:   tenon.reduce max %[[HIDDEN]]
//       CHECK:   %[[LIVE:.*]] = arith.uitofp %[[MASK]]
//       CHECK:   arith.cmpf ueq, %[[V]]
//       CHECK:   tenon.matmul %[[LIVE]]
//       CHECK:   arith.cmpf ueq, %[[V]]
//       CHECK:   %[[FINITE:.*]] = arith.select
//       CHECK:   tenon.matmul %[[LIVE]]
//       CHECK:   tenon.matmul {{.*}}, %[[FINITE]]
//       CHECK:   arith.select
//       CHECK:   %[[PLAIN:.*]] = arith.select
//       CHECK:   %[[O:.*]] = tenon.softmax_matmul %[[S]], %[[V]] if %[[MASK]] else %[[PLAIN]]
//       CHECK:   return %[[O]]
func.func @divided_first(%q: tensor<4x8xf16>, %k: tensor<8x?xf16>, %v: tensor<?x16xf16>, %bias: tensor<4x?xf32>) -> tensor<4x16xf16> {
  %one = arith.constant 1 : index
  %qk = tenon.matmul %q, %k : (tensor<4x8xf16>, tensor<8x?xf16>) -> tensor<4x?xf32>
  %s = arith.addf %qk, %bias : tensor<4x?xf32>
  %n = tensor.dim %s, %one : tensor<4x?xf32>
  %max = tenon.reduce max %s [1] : (tensor<4x?xf32>) -> tensor<4xf32>
  %maxes = tenon.broadcast %max [0] sizes(%n) : (tensor<4xf32>) -> tensor<4x?xf32>
  %d = arith.subf %s, %maxes : tensor<4x?xf32>
  %e = math.exp %d : tensor<4x?xf32>
  %sum = tenon.reduce add %e [1] : (tensor<4x?xf32>) -> tensor<4xf32>
  %sums = tenon.broadcast %sum [0] sizes(%n) : (tensor<4xf32>) -> tensor<4x?xf32>
  %p = arith.divf %e, %sums : tensor<4x?xf32>
  %w = arith.truncf %p : tensor<4x?xf32> to tensor<4x?xf16>
  %o = tenon.matmul %w, %v : (tensor<4x?xf16>, tensor<?x16xf16>) -> tensor<4x16xf16>
  return %o : tensor<4x16xf16>
}

// -----

// The mask follows the reshape, and the guard for masked rows is recognised.
// CHECK-LABEL: @safe_softmax
//  CHECK-SAME:   %[[HIDDEN:[a-z0-9]*]]: tensor<2x2x5xi1>
//       CHECK:   %[[SEEN:.*]] = arith.xori %[[HIDDEN]]
//       CHECK:   %[[MASK:.*]] = tensor.collapse_shape %[[SEEN]]
//       CHECK:   %[[S:.*]] = tensor.collapse_shape {{.*}} into tensor<4x5xf32>
//       CHECK:   tenon.softmax_matmul zeros %[[S]], %{{.*}} if %[[MASK]] else
func.func @safe_softmax(%q: tensor<4x8xf32>, %k: tensor<8x5xf32>, %v: tensor<5x8xf32>, %hidden: tensor<2x2x5xi1>) -> tensor<4x8xf32> {
  %never = arith.constant dense<0xFF800000> : tensor<2x2x5xf32>
  %zeros = arith.constant dense<0.0> : tensor<2x2x5xf32>
  %qk = tenon.matmul %q, %k : (tensor<4x8xf32>, tensor<8x5xf32>) -> tensor<4x5xf32>
  %heads = tensor.expand_shape %qk [[0, 1], [2]] output_shape [2, 2, 5] : tensor<4x5xf32> into tensor<2x2x5xf32>
  %s = arith.select %hidden, %never, %heads : tensor<2x2x5xi1>, tensor<2x2x5xf32>
  %max = tenon.reduce max %s [2] : (tensor<2x2x5xf32>) -> tensor<2x2xf32>
  %maxes = tenon.broadcast %max [0, 1] : (tensor<2x2xf32>) -> tensor<2x2x5xf32>
  %d = arith.subf %s, %maxes : tensor<2x2x5xf32>
  %e = math.exp %d : tensor<2x2x5xf32>
  %sum = tenon.reduce add %e [2] : (tensor<2x2x5xf32>) -> tensor<2x2xf32>
  %sums = tenon.broadcast %sum [0, 1] : (tensor<2x2xf32>) -> tensor<2x2x5xf32>
  %p = arith.divf %e, %sums : tensor<2x2x5xf32>
  %masked = arith.cmpf oeq, %s, %never : tensor<2x2x5xf32>
  %empty = tenon.all %masked [2] : (tensor<2x2x5xi1>) -> tensor<2x2xi1>
  %empties = tenon.broadcast %empty [0, 1] : (tensor<2x2xi1>) -> tensor<2x2x5xi1>
  %safe = arith.select %empties, %zeros, %p : tensor<2x2x5xi1>, tensor<2x2x5xf32>
  %w = tensor.collapse_shape %safe [[0, 1], [2]] : tensor<2x2x5xf32> into tensor<4x5xf32>
  %o = tenon.matmul %w, %v : (tensor<4x5xf32>, tensor<5x8xf32>) -> tensor<4x8xf32>
  return %o : tensor<4x8xf32>
}

// -----

// A bias that was made from booleans gives those back.
// CHECK-LABEL: @bias_from_booleans
//  CHECK-SAME:   %[[SEEN:[a-z0-9]*]]: tensor<4xi1>
//       CHECK:   %[[MASK:.*]] = tenon.broadcast %[[SEEN]] [1]
//       CHECK:   tenon.softmax_matmul {{.*}} if %[[MASK]] else
func.func @bias_from_booleans(%q: tensor<4x4xf32>, %seen: tensor<4xi1>) -> tensor<4x4xf32> {
  %never = arith.constant dense<0xFF800000> : tensor<4xf32>
  %zeros = arith.constant dense<0.0> : tensor<4xf32>
  %row = arith.select %seen, %zeros, %never : tensor<4xi1>, tensor<4xf32>
  %bias = tenon.broadcast %row [1] : (tensor<4xf32>) -> tensor<4x4xf32>
  %qk = tenon.matmul %q, %q : (tensor<4x4xf32>, tensor<4x4xf32>) -> tensor<4x4xf32>
  %s = arith.addf %qk, %bias : tensor<4x4xf32>
  %max = tenon.reduce max %s [1] : (tensor<4x4xf32>) -> tensor<4xf32>
  %maxes = tenon.broadcast %max [0] : (tensor<4xf32>) -> tensor<4x4xf32>
  %d = arith.subf %s, %maxes : tensor<4x4xf32>
  %e = math.exp %d : tensor<4x4xf32>
  %sum = tenon.reduce add %e [1] : (tensor<4x4xf32>) -> tensor<4xf32>
  %sums = tenon.broadcast %sum [0] : (tensor<4xf32>) -> tensor<4x4xf32>
  %p = arith.divf %e, %sums : tensor<4x4xf32>
  %o = tenon.matmul %p, %q : (tensor<4x4xf32>, tensor<4x4xf32>) -> tensor<4x4xf32>
  return %o : tensor<4x4xf32>
}

// -----

// After tanh, a bias of -inf masks nothing.
// CHECK-LABEL: @divided_last
//       CHECK:   %[[S:.*]] = math.tanh
//       CHECK:   %[[PLAIN:.*]] = arith.divf
//       CHECK:   tenon.softmax_matmul %[[S]], %{{[a-z0-9]*}} else %[[PLAIN]]
func.func @divided_last(%q: tensor<4x4xf32>, %bias: tensor<4x4xf32>) -> tensor<4x4xf32> {
  %qk = tenon.matmul %q, %q : (tensor<4x4xf32>, tensor<4x4xf32>) -> tensor<4x4xf32>
  %biased = arith.addf %qk, %bias : tensor<4x4xf32>
  %s = math.tanh %biased : tensor<4x4xf32>
  %max = tenon.reduce max %s [1] : (tensor<4x4xf32>) -> tensor<4xf32>
  %maxes = tenon.broadcast %max [0] : (tensor<4xf32>) -> tensor<4x4xf32>
  %d = arith.subf %s, %maxes : tensor<4x4xf32>
  %e = math.exp %d : tensor<4x4xf32>
  %sum = tenon.reduce add %e [1] : (tensor<4x4xf32>) -> tensor<4xf32>
  %sums = tenon.broadcast %sum [0] : (tensor<4xf32>) -> tensor<4x4xf32>
  %o = tenon.matmul %e, %q : (tensor<4x4xf32>, tensor<4x4xf32>) -> tensor<4x4xf32>
  %r = arith.divf %o, %sums : tensor<4x4xf32>
  return %r : tensor<4x4xf32>
}

// -----

// CHECK-LABEL: @sums_along_the_columns
//   CHECK-NOT:   softmax_matmul
func.func @sums_along_the_columns(%q: tensor<4x4xf32>) -> tensor<4x4xf32> {
  %s = tenon.matmul %q, %q : (tensor<4x4xf32>, tensor<4x4xf32>) -> tensor<4x4xf32>
  %max = tenon.reduce max %s [1] : (tensor<4x4xf32>) -> tensor<4xf32>
  %maxes = tenon.broadcast %max [0] : (tensor<4xf32>) -> tensor<4x4xf32>
  %d = arith.subf %s, %maxes : tensor<4x4xf32>
  %e = math.exp %d : tensor<4x4xf32>
  %sum = tenon.reduce add %e [1] : (tensor<4x4xf32>) -> tensor<4xf32>
  %sums = tenon.broadcast %sum [1] : (tensor<4xf32>) -> tensor<4x4xf32>
  %p = arith.divf %e, %sums : tensor<4x4xf32>
  %o = tenon.matmul %p, %q : (tensor<4x4xf32>, tensor<4x4xf32>) -> tensor<4x4xf32>
  return %o : tensor<4x4xf32>
}

// -----

// CHECK-LABEL: @weights_are_a_result
//   CHECK-NOT:   softmax_matmul
func.func @weights_are_a_result(%q: tensor<4x4xf32>) -> (tensor<4x4xf32>, tensor<4x4xf32>) {
  %s = tenon.matmul %q, %q : (tensor<4x4xf32>, tensor<4x4xf32>) -> tensor<4x4xf32>
  %max = tenon.reduce max %s [1] : (tensor<4x4xf32>) -> tensor<4xf32>
  %maxes = tenon.broadcast %max [0] : (tensor<4xf32>) -> tensor<4x4xf32>
  %d = arith.subf %s, %maxes : tensor<4x4xf32>
  %e = math.exp %d : tensor<4x4xf32>
  %sum = tenon.reduce add %e [1] : (tensor<4x4xf32>) -> tensor<4xf32>
  %sums = tenon.broadcast %sum [0] : (tensor<4xf32>) -> tensor<4x4xf32>
  %p = arith.divf %e, %sums : tensor<4x4xf32>
  %o = tenon.matmul %p, %q : (tensor<4x4xf32>, tensor<4x4xf32>) -> tensor<4x4xf32>
  return %o, %p : tensor<4x4xf32>, tensor<4x4xf32>
}
