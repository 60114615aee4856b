"""Inputs that broke other compilers and libraries, each with its right answer.

Odd strides are in test_layouts.py, and what takes gigabytes in test_gpu.py.
"""

from itertools import product

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

from support import (
    DTYPES,
    arg_reduction,
    contraction,
    elementwise,
    integers,
    matrix,
    operands,
    place,
    reduction,
    run,
)


@matrix("dtype, length", [("f16", 2049), ("bf16", 257)])
def test_the_accumulator_is_not_rounded_early(device, dtype, length):
    ones = place(np.ones(length), dtype)
    assert run(device, contraction("dot", "f32"), ones, ones).result == length


@matrix("op", ["dot", "matmul"])
def test_split_partials_stay_wide(device, op):
    a, b = operands(op, 2, 2, 65536, "f16")
    a[...], b[:32768], b[32768:] = 16, 16, -16
    assert (run(device, contraction(op), a, b).result == 0).all()


def test_a_requested_rounding_stays(device):
    def build(b, x, y):
        rounded = b.cast("arith.truncf", b.contract("matmul", x, y), "bf16")
        wide = b.cast("arith.extf", rounded, "f32")
        return b.op("arith.addf", wide, b.full(0.5, wide))

    x, y = place(np.ones((4, 257)), "f32"), place(np.ones((257, 8)), "f32")
    assert (run(device, build, x, y).result == 256.5).all()


def test_all_users_see_the_same_rounding(device):
    def build(b, x, w):
        y = b.contract("matmul", x, w)
        largest = b.broadcast(b.reduce("max", y, [1]), [0], y)
        return b.reduce("add", b.test("arith.cmpf oeq,", y, largest), [1], "i32")

    x = integers((9, 64), "bf16", largest=50)
    w = integers((64, 33), "bf16", largest=50)
    assert (run(device, build, x, w).result >= 1).all()


@matrix("shape", [(), (12,), (9, 1), (1, 12), (9, 12), (1, 9, 12)])
def test_a_unit_batch_with_a_bias(device, shape):
    def build(b, x, y, bias):
        c = b.contract("batch_matmul", x, y)
        return b.op("arith.addf", c, b.broadcast(bias, range(3 - len(shape), 3), c))

    x, y = operands("batch_matmul", 9, 12, 20)
    bias = integers(shape, "f32", largest=50)
    results = [
        # As in PyTorch, a size of 1 is expanded by a stride of 0.
        run(
            device,
            build,
            x[:batch],
            y[:batch],
            np.broadcast_to(bias, (batch, 9, 12)[3 - len(shape) :]),
            kernels=1,
        ).result
        for batch in (1, 3)
    ]
    assert (results[0] == results[1][:1]).all()
    assert (results[1] == x @ y + bias).all()


def test_an_empty_contraction_writes_zeros(device):
    inputs = operands("batch_matmul", 1, 40, 0, batch=10)
    dirty = place(np.full((10, 1, 40), np.nan), "f32")
    assert (
        run(device, contraction("batch_matmul"), *inputs, out=dirty).result == 0
    ).all()


def test_a_beta_of_zero_ignores_nan(device):
    text = """
    !square = tensor<9x9xf32>
    func.func @addmm(%c: !square, %a: !square, %b: !square, %beta: f32) -> !square {
      %product = tenon.matmul %a, %b : (!square, !square) -> !square
      %betas = tensor.splat %beta : !square
      %scaled = arith.mulf %c, %betas : !square
      %sum = arith.addf %product, %scaled : !square
      %zero = arith.constant 0.0 : f32
      %ignore = arith.cmpf oeq, %beta, %zero : f32
      %result = arith.select %ignore, %product, %sum : !square
      return %result : !square
    }"""
    c, (a, b) = place(np.full((9, 9), np.nan), "f32"), operands("matmul", 9, 9, 9)
    assert (run(device, text, c, a, b, 0.0, kernels=1).result == a @ b).all()
    assert np.isnan(run(device, text, c, a, b, 1.0, kernels=1).result).all()


@matrix("kind, identity", [("add", 0), ("mul", 1), ("any", False), ("all", True)])
def test_empty_reductions(device, kind, identity):
    x = integers((0, 5), "f32")
    assert run(device, reduction(kind, [0]), x).result.tolist() == [identity] * 5
    assert run(device, reduction(kind, [1]), x, kernels=0).result.shape == (0,)


@pytest.mark.parametrize(
    "make", [reduction, lambda kind, axes: arg_reduction(kind, *axes)]
)
def test_an_empty_maximum_is_an_error(device, make):
    x = integers((0, 5), "f32")
    with pytest.raises(ValueError, match="empty"):
        run(device, make("max", [0]), x)
    assert run(device, make("max", [1]), x, kernels=0).result.shape == (0,)


@matrix("kind", ["max", "min"])
def test_arg_reduce_finds_the_first_nan_or_tie(device, kind):
    x = integers((4, 50021), "f32")
    x[0, 0] = x[1, -1] = x[2, 20000] = x[2, 45000] = np.nan
    x[3] = 1
    result = run(device, arg_reduction(kind, 1), x).result
    assert result.tolist() == [0, 50020, 20000, 0]


@matrix("kind, dtype, axis", product(["max", "min"], ["f32", "bf16"], [0, 1]))
def test_arg_reduce_finds_the_first_among_a_threads_steps(device, kind, dtype, axis):
    best = np.inf if kind == "max" else -np.inf
    x = np.full((4, 104), -best, DTYPES[dtype])
    x[0, 3], x[0, [35, 38, 70]] = best, np.nan
    x[1, [41, 42, 77]] = best
    x[2, [9, 41]] = -0.0, 0.0
    schedule = [
        "#tenon.column<threads = 64, lanes = 16, unroll = 16>",
        "#tenon.row<threads = 64, lanes = 4, vector = 8, unroll = 4>",
    ][axis]
    x = place(x.T if axis == 0 else x)
    result = run(device, arg_reduction(kind, axis), x, schedule=schedule).result
    assert result.tolist() == [35, 41, 9, 0]


@matrix("repeats", [1, 64])
def test_any_nonzero_byte_is_true(device, repeats):
    def booleans(*values):
        return place(np.tile(np.array(values, np.uint8), repeats)).view(bool)

    mixed = booleans(0, 1, 2, 255, 3, 0)
    assert run(device, reduction("add", [0], "i64"), mixed).result == 4 * repeats
    for kind, x in [("all", booleans(1, 2)), ("any", booleans(0, 2))]:
        assert run(device, reduction(kind, [0]), x).result.view(np.uint8) == 1
    assert not run(device, reduction("xor", [0]), booleans(1, 2)).result
    both = run(device, elementwise("arith.andi"), booleans(1, 4), booleans(2, 8))
    assert (both.result.view(np.uint8) == 1).all()


@matrix(
    "op, m, n, k",
    [
        ("matvec", 33, 1, 1031),
        ("vecmat", 1, 40, 257),
        ("dot", 1, 1, 65536),
        ("matmul", 65, 65, 3),
        ("batch_matmul", 33, 65, 31),
    ],
)
def test_wide_indices(device, op, m, n, k):
    a, b = operands(op, m, n, k)
    run(device, contraction(op), a[::-1], b, wide_index=True)


@matrix("batch", [65536, 70001])
def test_batches_beyond_a_grid_limit(device, batch):
    inputs = operands("batch_matmul", 2, 2, 2, batch=batch)
    run(device, contraction("batch_matmul"), *inputs)


def test_alignment_changes_between_calls(device):
    a, x = operands("matvec", 16, 1, 256, "f16")
    for offsets in [(0, 0), (1, 0), (0, 1), (0, 0)]:
        inputs = [place(v, offset=o) for v, o in zip((a, x), offsets, strict=True)]
        run(device, contraction("matvec"), *inputs)


def test_the_stride_of_a_unit_axis_is_ignored(device):
    x, w = operands("matmul", 1, 24, 512)
    views = [as_strided(x, strides=(4 * stride, 4)) for stride in (0, 7, 2**40)]
    first, *others = [run(device, contraction("matmul"), view, w) for view in views]
    for other in others:
        assert (other.result == first.result).all()
        assert other.kernels == first.kernels


@matrix("dtype, static", product(["f32", "f16"], [False, True]))
def test_adding_zero_clears_a_negative_zero(device, dtype, static):
    def build(b, x):
        zero = b.op("arith.addf", b.op("math.ceil", x), b.full(0, x))
        return b.op("arith.divf", b.full(1, x), zero)

    assert run(device, build, place([-0.5], dtype), static=static).result == np.inf


def test_a_product_with_k_of_one_starts_from_positive_zero(device):
    a, b = place([[-1], [1]], "f32"), place([[0, -0.0]], "f32")
    assert not np.signbit(run(device, contraction("matmul"), a, b).result).any()


def test_variance_does_not_cancel(math_device):
    def build(b, x):
        def mean(values):
            total = b.broadcast(b.reduce("add", values, [0]), [], x)
            return b.op("arith.divf", total, b.full(16, x))

        centred = b.op("arith.subf", x, mean(x))
        variance = mean(b.op("arith.mulf", centred, centred))
        scale = b.op("math.rsqrt", b.op("arith.addf", variance, b.full(1e-5, x)))
        return b.op("arith.mulf", centred, scale)

    x = place(100 + 0.001 * np.arange(16), "f32")
    result = run(math_device, build, x, exact=False).result
    assert result[0] == pytest.approx(-1.34, abs=0.01)


def test_every_lane_of_a_wide_subgroup_counts_once(device):
    schedule = "#tenon.row<threads = 64, lanes = 64>"
    lanes = place(np.eye(64), "f32")
    assert (
        run(device, reduction("add", [1]), lanes, schedule=schedule).result == 1
    ).all()
