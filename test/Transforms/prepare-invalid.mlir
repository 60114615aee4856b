// RUN: tenon-opt %s --split-input-file --tenon-prepare --verify-diagnostics

// expected-error @+1 {{a program is one func.func, but this has none}}
module {}

// -----

func.func @first(%x: tensor<f32>) -> tensor<f32> {
  return %x : tensor<f32>
}
// expected-error @+1 {{a program is one func.func, but this has a second}}
func.func private @second()

// -----

// expected-error @+1 {{this has a 'arith.constant' outside it}}
%0 = arith.constant 1 : i32

// -----

// expected-error @+1 {{the function needs a body of one block}}
func.func private @declaration() -> tensor<f32>

// -----

// expected-error @+1 {{the function needs a body of one block}}
func.func @two_blocks(%x: tensor<f32>) -> tensor<f32> {
  return %x : tensor<f32>
^second:
  return %x : tensor<f32>
}

// -----

// expected-error @+1 {{the function must return at least one tensor}}
func.func @no_result() {
  return
}

// -----

// expected-error @+1 {{result 0 must be a tensor, but is 'f32'}}
func.func @scalar_result(%x: f32) -> f32 {
  return %x : f32
}

// -----

// expected-error @+1 {{unsupported type 'tensor<*xf32>': tensors must have a rank}}
func.func @unranked(%x: tensor<*xf32>) -> tensor<*xf32> {
  return %x : tensor<*xf32>
}

// -----

// expected-error @+1 {{tensors cannot have an encoding}}
func.func @encoding(%x: tensor<4xf32, "sparse">) -> tensor<4xf32, "sparse"> {
  return %x : tensor<4xf32, "sparse">
}

// -----

!deep = tensor<1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1xf32>
// expected-error @+1 {{tensors have at most 16 axes}}
func.func @rank(%x: !deep) -> !deep {
  return %x : !deep
}

// -----

// expected-error @+1 {{unsupported type 'vector<4xf32>': values must be tensors, or scalars of}}
func.func @vector(%x: tensor<f32>, %v: vector<4xf32>) -> tensor<f32> {
  return %x : tensor<f32>
}

// -----

func.func @tensor_of_index(%x: tensor<4xi32>) -> tensor<4xi32> {
  // expected-error @+1 {{unsupported type 'tensor<4xindex>': elements must be i1, i8,}}
  %0 = arith.index_cast %x : tensor<4xi32> to tensor<4xindex>
  return %x : tensor<4xi32>
}

// -----

func.func @tensor_op() -> tensor<4xf32> {
  // expected-error @+1 {{unsupported op 'tensor.empty'}}
  %0 = tensor.empty() : tensor<4xf32>
  return %0 : tensor<4xf32>
}

// -----

func.func @internal_op(%x: tensor<f32>) -> tensor<f32> {
  // expected-error @+1 {{unsupported op 'tenon.size'}}
  %0 = tenon.size <4>
  return %x : tensor<f32>
}

// -----

func.func @two_results(%x: tensor<4xi32>) -> tensor<4xi32> {
  // expected-error @+1 {{unsupported op 'arith.mulsi_extended'}}
  %low, %high = arith.mulsi_extended %x, %x : tensor<4xi32>
  return %high : tensor<4xi32>
}

// -----

func.func @guard_on_data(%x: tensor<4xi32>, %holds: i1) -> tensor<4xi32> {
  // expected-error @+1 {{cf.assert may only compare sizes, constants and index arguments}}
  cf.assert %holds, "data"
  return %x : tensor<4xi32>
}

// -----

func.func @sparse_constant() -> tensor<4xf32> {
  // expected-error @+1 {{unsupported constant: elements must be written as dense<...>}}
  %0 = arith.constant sparse<[[1]], [2.0]> : tensor<4xf32>
  return %0 : tensor<4xf32>
}

// -----

func.func @rounding(%x: tensor<4xf32>) -> tensor<4xf16> {
  // expected-error @+1 {{unsupported rounding mode 'toward_zero': only 'to_nearest_even' is available}}
  %0 = arith.truncf %x toward_zero : tensor<4xf32> to tensor<4xf16>
  return %0 : tensor<4xf16>
}

// -----

func.func @size_from_scalar(%x: f32, %n: i64) -> tensor<?xf32> {
  %two = arith.constant 2 : index
  %half = arith.index_cast %n : i64 to index
  %size = arith.muli %two, %half : index
  // expected-error @+1 {{tensor.splat takes an index from arith.index_cast, but sizes and offsets may only come from constants, tensor.dim and index arguments}}
  %0 = tensor.splat %x[%size] : tensor<?xf32>
  return %0 : tensor<?xf32>
}

// -----

func.func @dim_of_unknown_axis(%x: tensor<?x?xf32>, %axis: index) -> tensor<?x?xf32> {
  // expected-error @+1 {{tensor.dim needs a constant axis below the rank, 2}}
  %0 = tensor.dim %x, %axis : tensor<?x?xf32>
  return %x : tensor<?x?xf32>
}

// -----

func.func @dim_beyond_rank(%x: tensor<?xf32>) -> tensor<?xf32> {
  %c1 = arith.constant 1 : index
  // expected-error @+1 {{tensor.dim needs a constant axis below the rank, 1}}
  %0 = tensor.dim %x, %c1 : tensor<?xf32>
  return %x : tensor<?xf32>
}

// -----

func.func @collapse_to_rank_0(%x: tensor<4x5xf32>) -> tensor<f32> {
  // expected-error @+1 {{input 0 has 4 rows, but tensor.collapse_shape needs 1}}
  %0 = tensor.collapse_shape %x [] : tensor<4x5xf32> into tensor<f32>
  return %0 : tensor<f32>
}

// -----

func.func @hidden_by_a_cast(%x: tensor<3xf32>, %y: tensor<5xf32>) -> tensor<f32> {
  %any = tensor.cast %y : tensor<5xf32> to tensor<?xf32>
  // expected-error @+1 {{input 1 has 5 elements, but tenon.dot needs 3 to match input 0}}
  %0 = tenon.dot %x, %any : (tensor<3xf32>, tensor<?xf32>) -> tensor<f32>
  return %0 : tensor<f32>
}

// -----

func.func @slice_before_start(%x: tensor<8xf32>) -> tensor<3xf32> {
  // expected-error @+1 {{input 0 has 8 elements, but tensor.extract_slice reads from position 1 to -1}}
  %0 = tensor.extract_slice %x[1] [3] [-1] : tensor<8xf32> to tensor<3xf32>
  return %0 : tensor<3xf32>
}

// -----

func.func @negative_size(%x: f32) -> tensor<?xf32> {
  %size = arith.constant -2 : index
  // expected-error @+1 {{arith.constant gives the size -2, but tensor.splat needs it not to be negative}}
  %0 = tensor.splat %x[%size] : tensor<?xf32>
  return %0 : tensor<?xf32>
}

// -----

func.func @division_by_zero(%x: tensor<f32>) -> tensor<f32> {
  %c0 = arith.constant 0 : index
  // expected-error @+1 {{arith.divsi overflows or divides by zero in computing an index}}
  %0 = arith.divsi %c0, %c0 : index
  return %x : tensor<f32>
}

// -----

func.func @too_large(%x: f32) -> tensor<1073741824x1073741824xf32> {
  // expected-error @+1 {{tensor.splat has more than 2^59 elements}}
  %0 = tensor.splat %x : tensor<1073741824x1073741824xf32>
  return %0 : tensor<1073741824x1073741824xf32>
}

// -----

// expected-error @+1 {{unsupported type 'tensor<8xi4>': only tenon.unpack and its views have elements of less than a byte}}
func.func @sub_byte_argument(%q: tensor<8xi4>) -> tensor<8xi8> {
  %0 = arith.extui %q : tensor<8xi4> to tensor<8xi8>
  return %0 : tensor<8xi8>
}

// -----

func.func @sub_byte_result(%w: tensor<i32>) -> tensor<8xi4> {
  %q = tenon.unpack %w : tensor<i32> -> tensor<8xi4>
  // expected-error @+1 {{cannot take 'tensor<8xi4>'; widen it first}}
  return %q : tensor<8xi4>
}

// -----

func.func @sub_byte_arithmetic(%w: tensor<i32>) -> tensor<8xi1> {
  %q = tenon.unpack %w : tensor<i32> -> tensor<8xi4>
  // expected-error @+1 {{'arith.cmpi' op cannot take 'tensor<8xi4>'; widen it first}}
  %0 = arith.cmpi eq, %q, %q : tensor<8xi4>
  return %0 : tensor<8xi1>
}
