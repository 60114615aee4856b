"""Whole functions as front ends lower them, with their scalars and guards."""

import numpy as np
import pytest

from support import integers, matrix, place, run
from test_linalg import equal, named

# Scalars that are data

SLICES = """
!x = tensor<?x7x?xf32>
func.func @f(%x: !x, %starts: tensor<2xi32>, %n: index)
    -> (tensor<3x?xf32>, !x, tensor<2x2xi32>, tensor<6xi32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %first = tensor.extract %starts[%c0] : tensor<2xi32>
  %second = tensor.extract %starts[%c1] : tensor<2xi32>
  %sum = arith.addi %first, %second : i32
  %i = arith.index_cast %first : i32 to index
  %j = arith.index_cast %sum : i32 to index
  %part = tensor.extract_slice %x[%i, 1, %j] [1, 3, %n] [1, 1, 2]
      : !x to tensor<3x?xf32>
  %whole = tensor.insert_slice %part into %x[%j, 0, %i] [1, 3, %n] [1, 3, 1]
      : tensor<3x?xf32> into !x
  %list = tensor.from_elements %sum, %first, %second, %sum : tensor<2x2xi32>
  %padded = tensor.pad %starts low[1] high[3] {
  ^bb0(%unused: index):
    tensor.yield %sum : i32
  } : tensor<2xi32> to tensor<6xi32>
  return %part, %whole, %list, %padded
      : tensor<3x?xf32>, !x, tensor<2x2xi32>, tensor<6xi32>
}"""


def test_offsets_and_elements_from_a_tensor(device):
    x = integers((4, 7, 20), "f32", largest=99)
    part, whole, listed, padded = run(
        device, SLICES, x, place([1, 2], "i32"), 5
    ).results
    equal(part, x[1, 1:4, 3:13:2])
    x[3, ::3, 1:6] = part
    equal(whole, x)
    equal(listed, [[3, 1], [2, 3]])
    equal(padded, [3, 1, 2, 3, 3, 3])


def test_an_unsigned_argument_may_be_read_as_signed(device):
    text = """
    func.func @f(%x: tensor<?xui8>) -> tensor<?xui8> {
      %bits = builtin.unrealized_conversion_cast %x : tensor<?xui8> to tensor<?xi8>
      %size = math.absi %bits : tensor<?xi8>
      %y = builtin.unrealized_conversion_cast %size : tensor<?xi8> to tensor<?xui8>
      return %y : tensor<?xui8>
    }"""
    equal(run(device, text, np.uint8([3, 200])).result, [3, 56])


def test_an_unsigned_constant(device):
    text = """
    func.func @f(%x: tensor<2xi8>) -> tensor<2xi8> {
      %c = arith.constant dense<[200, 1]> : tensor<2xui8>
      %bits = builtin.unrealized_conversion_cast %c : tensor<2xui8> to tensor<2xi8>
      %y = arith.maxui %x, %bits : tensor<2xi8>
      return %y : tensor<2xi8>
    }"""
    equal(run(device, text, np.uint8([3, 3])).result.view(np.uint8), [200, 3])


# Whole programs

LINEAR = """
#all = affine_map<(m, n) -> (m, n)>
#columns = affine_map<(m, n) -> (n)>
!matrix = tensor<?x?xbf16>
!wide = tensor<?x?xf32>
func.func @linear(%x: !matrix, %w: !matrix, %bias: tensor<?xf32>, %floor: f32)
    -> !wide {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0.0 : f32
  %m = tensor.dim %x, %c0 : !matrix
  %n = tensor.dim %w, %c0 : !matrix
  %k = tensor.dim %w, %c1 : !matrix
  %n64 = arith.index_cast %n : index to i64
  %limit = arith.constant 100 : i64
  %fits = arith.cmpi slt, %n64, %limit : i64
  cf.assert %fits, "too many features"
  %columns = arith.index_cast %n64 : i64 to index
  %0 = tensor.empty(%k, %columns) : !matrix
  %wt = linalg.transpose ins(%w : !matrix) outs(%0 : !matrix) permutation = [1, 0]
  %1 = tensor.empty(%m, %columns) : !wide
  %2 = linalg.fill ins(%zero : f32) outs(%1 : !wide) -> !wide
  %y = linalg.matmul ins(%x, %wt : !matrix, !matrix) outs(%2 : !wide) -> !wide
  %features = tensor.dim %bias, %c0 : tensor<?xf32>
  %same = arith.cmpi eq, %n, %features : index
  cf.assert %same, "mismatched size for broadcast"
  %z = linalg.generic {indexing_maps = [#all, #columns, #all],
                       iterator_types = ["parallel", "parallel"]}
      ins(%y, %bias : !wide, tensor<?xf32>) outs(%1 : !wide) {
  ^bb0(%in: f32, %b: f32, %out: f32):
    %sum = arith.addf %in, %b : f32
    %max = arith.maximumf %sum, %floor : f32
    linalg.yield %max : f32
  } -> !wide
  return %z : !wide
}"""


def linear_operands(m, n, features):
    x, w = integers((m, 40), "bf16"), integers((n, 40), "bf16", seed=1)
    return x, w, integers((features,), "f32"), -2.0


@matrix("m", [1, 17])
def test_a_linear_layer_with_guards(device, m):
    x, w, bias, floor = inputs = linear_operands(m, 33, 33)
    outcome = run(device, LINEAR, *inputs, kernels=1)
    equal(outcome.result, np.maximum(x.astype(float) @ w.astype(float).T + bias, floor))
    assert ("vecmat" in outcome.explanation) == (m == 1)


@pytest.mark.parametrize(
    "n, features, message",
    [
        (100, 100, r"cf.assert at .*:17:3 fails: too many features"),
        (33, 1, r"input 2 \(%bias\) has 1 elements, but cf.assert at .* needs 33"),
    ],
)
def test_a_failed_guard_is_an_error(device, n, features, message):
    with pytest.raises(ValueError, match=message):
        run(device, LINEAR, *linear_operands(4, n, features))


SOFTMAX = """
#all = affine_map<(m, k) -> (m, k)>
#rows = affine_map<(m, k) -> (m)>
#kept = affine_map<(m, k) -> (m, 0)>
#elementwise = {indexing_maps = [#all, #kept, #all],
                iterator_types = ["parallel", "parallel"]}
!all = tensor<?x?xf32>
!rows = tensor<?xf32>
!indices = tensor<?xi64>
!kept = tensor<?x1xf32>
func.func @softmax(%x: !all) -> !all {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %first = arith.constant 0 : i64
  %zero = arith.constant 0.0 : f32
  %least = arith.constant 0xFF800000 : f32
  %m = tensor.dim %x, %c0 : !all
  %k = tensor.dim %x, %c1 : !all
  %0 = tensor.empty(%m) : !indices
  %1 = linalg.fill ins(%first : i64) outs(%0 : !indices) -> !indices
  %2 = tensor.empty(%m) : !rows
  %3 = linalg.fill ins(%least : f32) outs(%2 : !rows) -> !rows
  %max:2 = linalg.generic {indexing_maps = [#all, #rows, #rows],
                           iterator_types = ["parallel", "reduction"]}
      ins(%x : !all) outs(%3, %1 : !rows, !indices) {
  ^bb0(%in: f32, %best: f32, %at: i64):
    %i = linalg.index 1 : index
    %here = arith.index_cast %i : index to i64
    %larger = arith.maximumf %in, %best : f32
    %wins = arith.cmpf ogt, %in, %best : f32
    %index = arith.select %wins, %here, %at : i64
    linalg.yield %larger, %index : f32, i64
  } -> (!rows, !indices)
  %shift = tensor.expand_shape %max#0 [[0, 1]] output_shape [%m, 1] : !rows into !kept
  %4 = tensor.empty(%m, %k) : !all
  %e = linalg.generic #elementwise ins(%x, %shift : !all, !kept) outs(%4 : !all) {
  ^bb0(%in: f32, %by: f32, %out: f32):
    %shifted = arith.subf %in, %by : f32
    %exp = math.exp %shifted : f32
    linalg.yield %exp : f32
  } -> !all
  %5 = tensor.empty(%m) : !kept
  %6 = linalg.fill ins(%zero : f32) outs(%5 : !kept) -> !kept
  %total = linalg.generic {indexing_maps = [#all, #kept],
                           iterator_types = ["parallel", "reduction"]}
      ins(%e : !all) outs(%6 : !kept) {
  ^bb0(%in: f32, %partial: f32):
    %sum = arith.addf %in, %partial : f32
    linalg.yield %sum : f32
  } -> !kept
  %y = linalg.generic #elementwise ins(%e, %total : !all, !kept) outs(%4 : !all) {
  ^bb0(%in: f32, %by: f32, %out: f32):
    %quotient = arith.divf %in, %by : f32
    linalg.yield %quotient : f32
  } -> !all
  return %y : !all
}"""


def test_softmax(math_device):
    x = integers((9, 300), "f32")
    exp = np.exp(x.astype(float))
    result = run(math_device, SOFTMAX, x, exact=False).result
    np.testing.assert_allclose(result, exp / exp.sum(1, keepdims=True), rtol=1e-5)


@matrix("axis", [0, 1])
def test_the_named_softmax(math_device, axis):
    x = integers((9, 300), "f32")
    op = f"linalg.softmax dimension({axis}) {{}} -> TYPES"
    exp = np.exp(x.astype(float))
    result = named(math_device, op, [x], x, exact=False)
    np.testing.assert_allclose(result, exp / exp.sum(axis, keepdims=True), rtol=1e-5)


def test_a_slice_with_its_bounds_in_i64(device):
    text = """
    func.func @f(%x: tensor<?xf32>) -> tensor<?xf32> {
      %c0 = arith.constant 0 : index
      %two = arith.constant 2 : i64
      %size = tensor.dim %x, %c0 : tensor<?xf32>
      %wide = arith.index_cast %size : index to i64
      %half = arith.divsi %wide, %two : i64
      %n = arith.index_cast %half : i64 to index
      %y = tensor.extract_slice %x[%n] [%n] [1] : tensor<?xf32> to tensor<?xf32>
      return %y : tensor<?xf32>
    }"""
    equal(run(device, text, place(np.arange(7), "f32")).result, [3, 4, 5])


def test_an_unused_seed_and_a_wrapped_scalar(device):
    text = """
    ml_program.global private mutable @global_seed(dense<0> : tensor<i64>) : tensor<i64>
    func.func @f(%x: f32) -> tensor<f32> {
      %wrapped = tensor.from_elements %x : tensor<f32>
      return %wrapped : tensor<f32>
    }"""
    assert run(device, text, 2.5).result == 2.5


@matrix("type, factor", [("i32", 3 << 29), ("i64", 3 << 61)])
def test_an_index_made_of_data_wraps(device, type, factor):
    """If it did not, this hash would always be 0."""
    text = f"""
    func.func @f(%x: tensor<3xf32>, %id: tensor<{type}>) -> tensor<1xf32> {{
      %factor = arith.constant {factor} : {type}
      %three = arith.constant 3 : {type}
      %0 = tensor.extract %id[] : tensor<{type}>
      %1 = arith.muli %0, %factor : {type}
      %2 = arith.remsi %1, %three : {type}
      %at = arith.index_cast %2 : {type} to index
      %y = tensor.extract_slice %x[%at] [1] [1] : tensor<3xf32> to tensor<1xf32>
      return %y : tensor<1xf32>
    }}"""
    equal(run(device, text, place([5, 6, 7], "f32"), place(3, type)).result, [7])
