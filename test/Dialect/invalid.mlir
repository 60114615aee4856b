// RUN: tenon-opt %s --split-input-file --verify-diagnostics

func.func @unsupported_element(%a: tensor<4xi4>) {
  // expected-error @below {{operand #0 must be a ranked tensor of i1, i8, i16, i32, i64, an 8-bit float, f16, bf16, f32 or f64}}
  %0 = tenon.any %a [0] : (tensor<4xi4>) -> tensor<i1>
  return
}

// -----

func.func @unsigned_element(%a: tensor<4xi8>) {
  // expected-error @below {{result #0 must be a ranked tensor of}}
  %0 = tenon.reduce add %a [0] : (tensor<4xi8>) -> tensor<ui32>
  return
}

// -----

func.func @unranked(%a: tensor<*xf32>) {
  // expected-error @below {{operand #0 must be a ranked tensor of}}
  %0 = tenon.any %a [0] : (tensor<*xf32>) -> tensor<i1>
  return
}

// -----

func.func @encoding(%a: tensor<4xf32, "packed">) {
  // expected-error @below {{without an encoding}}
  %0 = tenon.any %a [0] : (tensor<4xf32, "packed">) -> tensor<i1>
  return
}

// -----

func.func @operand_rank(%a: tensor<4x5xf32>, %b: tensor<5xf32>) {
  // expected-error @below {{rhs must have rank 2, not 1}}
  %0 = tenon.matmul %a, %b : (tensor<4x5xf32>, tensor<5xf32>) -> tensor<4x1xf32>
  return
}

// -----

func.func @result_rank(%a: tensor<5xf32>, %b: tensor<5xf32>) {
  // expected-error @below {{result must have rank 0, not 1}}
  %0 = tenon.dot %a, %b : (tensor<5xf32>, tensor<5xf32>) -> tensor<1xf32>
  return
}

// -----

func.func @reduced_size(%a: tensor<4x5xf32>, %b: tensor<6xf32>) {
  // expected-error @below {{K is 5 in the lhs, but 6 in the rhs}}
  %0 = tenon.matvec %a, %b : (tensor<4x5xf32>, tensor<6xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @batch_size(%a: tensor<?x4x5xf32>, %b: tensor<2x5x6xf32>) {
  // expected-error @below {{B is 2 in the rhs, but 3 in the result}}
  %0 = tenon.batch_matmul %a, %b : (tensor<?x4x5xf32>, tensor<2x5x6xf32>) -> tensor<3x4x6xf32>
  return
}

// -----

func.func @unit_batch_is_not_stretched(%a: tensor<3x4x5xf32>, %b: tensor<1x5x6xf32>) {
  // expected-error @below {{B is 3 in the lhs, but 1 in the rhs}}
  %0 = tenon.batch_matmul %a, %b : (tensor<3x4x5xf32>, tensor<1x5x6xf32>) -> tensor<3x4x6xf32>
  return
}

// -----

func.func @integer_times_float(%a: tensor<5xf32>, %b: tensor<5x6xi8>) {
  // expected-error @below {{element types must be all float or all integer, but an operand has 'i8' and the result 'f32'}}
  %0 = tenon.vecmat %a, %b : (tensor<5xf32>, tensor<5x6xi8>) -> tensor<6xf32>
  return
}

// -----

func.func @boolean_product(%a: tensor<5xi1>, %b: tensor<5xi1>) {
  // expected-error @below {{cannot accumulate into i1; use a wider result}}
  %0 = tenon.dot %a, %b : (tensor<5xi1>, tensor<5xi1>) -> tensor<i1>
  return
}

// -----

func.func @float_sum_of_integers(%a: tensor<5xi32>) {
  // expected-error @below {{element types must be all float or all integer}}
  %0 = tenon.reduce add %a [0] : (tensor<5xi32>) -> tensor<f32>
  return
}

// -----

func.func @boolean_sum(%a: tensor<5xi1>) {
  // expected-error @below {{cannot accumulate into i1}}
  %0 = tenon.reduce add %a [0] : (tensor<5xi1>) -> tensor<i1>
  return
}

// -----

func.func @axis_too_large(%a: tensor<4x5xf32>) {
  // expected-error @below {{axis 2 is out of range for 'tensor<4x5xf32>'}}
  %0 = tenon.reduce add %a [2] : (tensor<4x5xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @negative_axis(%a: tensor<4x5xf32>) {
  // expected-error @below {{axis -1 is out of range}}
  %0 = tenon.arg_reduce max %a [-1] : (tensor<4x5xf32>) -> tensor<4xi64>
  return
}

// -----

func.func @axes_out_of_order(%a: tensor<4x5xf32>) {
  // expected-error @below {{axes must strictly increase, but are [1, 0]}}
  %0 = tenon.all %a [1, 0] : (tensor<4x5xf32>) -> tensor<i1>
  return
}

// -----

func.func @repeated_axis(%a: tensor<4x5xf32>) {
  // expected-error @below {{axes must strictly increase, but are [1, 1]}}
  %0 = tenon.reduce mul %a [1, 1] : (tensor<4x5xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @reduced_shape(%a: tensor<4x5xf32>) {
  // expected-error @below {{result must be 'tensor<5xf32>', not 'tensor<4xf32>'}}
  %0 = tenon.reduce add %a [0] : (tensor<4x5xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @widening_maximum(%a: tensor<4xf16>) {
  // expected-error @below {{result must be 'tensor<f16>', not 'tensor<f32>'}}
  %0 = tenon.reduce max %a [0] : (tensor<4xf16>) -> tensor<f32>
  return
}

// -----

func.func @bits_of_floats(%a: tensor<4xf32>) {
  // expected-error @below {{kind 'xor' takes integers, not 'f32'}}
  %0 = tenon.reduce xor %a [0] : (tensor<4xf32>) -> tensor<f32>
  return
}

// -----

func.func @unsigned_floats(%a: tensor<4xf32>) {
  // expected-error @below {{kind 'umax' takes integers, not 'f32'}}
  %0 = tenon.reduce umax %a [0] : (tensor<4xf32>) -> tensor<f32>
  return
}

// -----

func.func @empty_maximum(%a: tensor<0x5xf32>) {
  // expected-error @below {{axis 0 is empty, so it has no max}}
  %0 = tenon.reduce max %a [0] : (tensor<0x5xf32>) -> tensor<5xf32>
  return
}

// -----

func.func @empty_position(%a: tensor<5x0xf32>) {
  // expected-error @below {{axis 1 is empty, so it has no min}}
  %0 = tenon.arg_reduce min %a [1] : (tensor<5x0xf32>) -> tensor<5xi64>
  return
}

// -----

func.func @position_of_sum(%a: tensor<4xf32>) {
  // expected-error @below {{kind must be 'max' or 'min', not 'add'}}
  %0 = tenon.arg_reduce add %a [0] : (tensor<4xf32>) -> tensor<i64>
  return
}

// -----

func.func @narrow_position(%a: tensor<4xf32>) {
  // expected-error @below {{result must be 'tensor<i64>', not 'tensor<i32>'}}
  %0 = tenon.arg_reduce max %a [0] : (tensor<4xf32>) -> tensor<i32>
  return
}

// -----

func.func @wide_any(%a: tensor<4xi8>) {
  // expected-error @below {{result must be 'tensor<i1>', not 'tensor<i8>'}}
  %0 = tenon.any %a [0] : (tensor<4xi8>) -> tensor<i8>
  return
}

// -----

func.func @repeated_in_permutation(%a: tensor<4x4xf32>) {
  // expected-error @below {{[0, 0] does not name each axis of 'tensor<4x4xf32>' once}}
  %0 = tenon.transpose %a [0, 0] : (tensor<4x4xf32>) -> tensor<4x4xf32>
  return
}

// -----

func.func @short_permutation(%a: tensor<4x4xf32>) {
  // expected-error @below {{[0] does not name each axis}}
  %0 = tenon.transpose %a [0] : (tensor<4x4xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @permutation_out_of_range(%a: tensor<4x4xf32>) {
  // expected-error @below {{[-1, 2] does not name each axis}}
  %0 = tenon.transpose %a [-1, 2] : (tensor<4x4xf32>) -> tensor<4x4xf32>
  return
}

// -----

func.func @transposed_shape(%a: tensor<4x5xf32>) {
  // expected-error @below {{result must be 'tensor<5x4xf32>', not 'tensor<4x5xf32>'}}
  %0 = tenon.transpose %a [1, 0] : (tensor<4x5xf32>) -> tensor<4x5xf32>
  return
}

// -----

func.func @unplaced_axis(%a: tensor<4x5xf32>) {
  // expected-error @below {{needs a result axis for each axis of 'tensor<4x5xf32>', but has 1}}
  %0 = tenon.broadcast %a [1] : (tensor<4x5xf32>) -> tensor<3x4x5xf32>
  return
}

// -----

func.func @placed_out_of_range(%a: tensor<5xf32>) {
  // expected-error @below {{axis 2 is out of range for 'tensor<4x5xf32>'}}
  %0 = tenon.broadcast %a [2] : (tensor<5xf32>) -> tensor<4x5xf32>
  return
}

// -----

func.func @missing_size(%a: tensor<5xf32>) {
  // expected-error @below {{needs a size for each new '?' axis: expected 1, but has 0}}
  %0 = tenon.broadcast %a [1] : (tensor<5xf32>) -> tensor<?x5xf32>
  return
}

// -----

func.func @unit_axis_is_not_stretched(%a: tensor<1xf32>) {
  // expected-error @below {{result must be 'tensor<4x1xf32>', not 'tensor<4x5xf32>'}}
  %0 = tenon.broadcast %a [1] : (tensor<1xf32>) -> tensor<4x5xf32>
  return
}

// -----

func.func @softmax_of_a_vector(%s: tensor<4xf32>, %v: tensor<4x8xf32>) {
  // expected-error @below {{needs matrices of floats, or batches of them, not 'tensor<4xf32>'}}
  %0 = tenon.softmax_matmul %s, %v : (tensor<4xf32>, tensor<4x8xf32>) -> tensor<1x8xf32>
  return
}

// -----

func.func @values_of_other_keys(%s: tensor<2x4xf32>, %v: tensor<5x8xf32>) {
  // expected-error @below {{values must be 'tensor<4x8xf32>', not 'tensor<5x8xf32>'}}
  %0 = tenon.softmax_matmul %s, %v : (tensor<2x4xf32>, tensor<5x8xf32>) -> tensor<2x8xf32>
  return
}

// -----

func.func @mask_of_floats(%s: tensor<4x4xf32>) {
  // expected-error @below {{mask must be 'tensor<4x4xi1>', not 'tensor<4x4xf32>'}}
  %0 = tenon.softmax_matmul %s, %s if %s : (tensor<4x4xf32>, tensor<4x4xf32>, tensor<4x4xf32>) -> tensor<4x4xf32>
  return
}
