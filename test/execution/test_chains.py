"""Several reductions in one kernel, side by side and chained; early exits."""

from itertools import product

import numpy as np

from chips import skip_without
from support import (
    integers,
    matrix,
    one_in,
    place,
    run,
    run_forced,
    skip_without_math_library,
)


def across(b, reduced, like, axes):
    """Broadcasts a reduction's result back along its `axes`."""
    kept = [axis for axis in range(len(like.shape)) if axis not in axes]
    return b.broadcast(reduced, kept, like)


def chain(axes=(1,), statistics=False):
    """A softmax's structure in exact arithmetic."""

    def build(b, x):
        most = b.reduce("max", x, axes)
        shifted = b.op("arith.subf", x, across(b, most, x, axes))
        total = b.reduce("add", shifted, axes)
        result = b.op("arith.addf", shifted, across(b, total, x, axes))
        return [result, most, total] if statistics else result

    return build


def softmax(b, x):
    wide = b.cast("arith.extf", x, "f32")
    most = across(b, b.reduce("max", wide, [1]), x, [1])
    powers = b.op("math.exp", b.op("arith.subf", wide, most))
    total = across(b, b.reduce("add", powers, [1]), x, [1])
    return b.cast("arith.truncf", b.op("arith.divf", powers, total), x.dtype)


@matrix(
    "shape, dtype, static",
    product(
        [(1, 9), (33, 3), (65, 31), (7, 768), (3, 1031), (2, 4096), (70, 20001)],
        ["f32", "f64"],
        [False, True],
    ),
    always=lambda shape, dtype, static: dtype == "f32" and not static,
)
def test_a_chain_is_one_kernel(device, shape, dtype, static):
    x = integers(shape, dtype)
    run(device, chain(statistics=True), x, static=static, kernels=1)


@matrix("length, dtype", product([5, 1000, 4099], ["bf16", "f32"]))
def test_softmax(device, length, dtype):
    skip_without_math_library(device)
    x = place(np.random.default_rng(length).normal(size=(5, length)), dtype)
    result = run(device, softmax, x, exact=False, kernels=1).result
    assert np.allclose(result.astype(np.float64).sum(axis=1), 1, atol=0.01)


def test_a_shared_divisor_rounds_like_a_division(device):
    def build(b, x, divisors):
        return b.op("arith.divf", x, across(b, b.reduce("max", divisors, [1]), x, [1]))

    # All bit patterns, and then mostly moderate ones.
    random = np.random.default_rng(0)
    bits = random.integers(0, 2**32, (200, 1025), np.uint32)
    bits[50:] = bits[50:] & 0x8FFFFFFF | 0x38000000
    bits[100:110, 0] |= 0x7FFFFF
    values = bits.view(np.float32)
    values[:, 1:6] = [0.0, -0.0, np.inf, np.nan, 1e-45]
    x, divisors = place(values[:, 1:]), place(values[:, :1].repeat(1024, axis=1))
    result = run(device, build, x, divisors, static=True, exact=False, kernels=1).result
    with np.errstate(all="ignore"):
        expected = x / divisors
    assert np.array_equal(result, expected, equal_nan=True)
    assert np.array_equal(
        np.signbit(result[result == 0]), np.signbit(expected[result == 0])
    )


def test_a_chain_over_several_axes(device):
    run(device, chain(axes=(0, 2)), integers((6, 5, 24), "f32"), kernels=1)


def test_a_residual_is_stored_beside_its_sum(device):
    def build(b, x, y):
        added = b.op("arith.addf", x, y)
        return [added, b.reduce("add", b.op("arith.mulf", added, added), [1])]

    x, y = integers((9, 200), "f32"), integers((9, 200), "f32", seed=1)
    run(device, build, x, y, kernels=1)


@matrix(
    "fields, length",
    product(
        [
            "threads = 64, lanes = 1",
            "threads = 64, lanes = 8, unroll = 2, rows = 3",
            "threads = 256, lanes = 128, unroll = 3",
            "threads = 1024, lanes = 1024",
            "threads = 64, lanes = 4, vector = 4, peel = true, rows = 2",
            "threads = 128, lanes = 128, vector = 4, unroll = 4, peel = true",
        ],
        [63, 1031],
    ),
)
def test_forced_chains(device, fields, length):
    x = integers((11, length), "f32")
    run(device, chain(statistics=True), x, schedule=f"#tenon.row<{fields}>", kernels=1)


@matrix(
    "fields, length",
    product(
        [
            "threads = 32, lanes = 32, splits = 2",
            "threads = 128, lanes = 128, vector = 4, peel = true, splits = 4",
            "threads = 512, lanes = 512, unroll = 4, rows = 2, splits = 8",
        ],
        [63, 4096, 20001],
    ),
)
def test_forced_clusters(device, fields, length):
    schedule = f"#tenon.row<{fields}, combine = cluster>"
    x = integers((11, length), "f32")
    run_forced(device, chain(statistics=True), x, schedule=schedule, kernels=1)


def test_a_long_row_takes_a_cluster(device):
    skip_without(device, "clusters")
    outcome = run(device, chain(), integers((9, 50257), "f32", largest=1), kernels=1)
    assert "combine = cluster" in outcome.kernels[0].schedule


@matrix("length", [50257, 131072, 300001])
def test_rows_longer_than_a_block(gpu, length):
    run(gpu, chain(), integers((70, length), "f32", largest=1), kernels=1)


@matrix("m, k", product([1, 4], [7, 96, 70001]))
def test_two_products_side_by_side(device, m, k):
    def build(b, x, u, v):
        gate = b.contract("matmul", x, b.transpose(u, [1, 0]), "f32")
        gate = b.op("arith.maximumf", gate, b.full(0, gate))
        up = b.contract("matmul", x, b.transpose(v, [1, 0]), "f32")
        return b.op("arith.mulf", gate, up)

    weights = [integers((5, k), "bf16", seed=seed) for seed in (1, 2)]
    run(device, build, integers((m, k), "bf16"), *weights, kernels=1)


@matrix(
    "shape, axis, dtype",
    product([(33, 65), (3, 40000), (40000, 3)], [0, 1], ["i8", "f16", "f64"]),
    always=one_in(2),
)
def test_reductions_of_one_tensor_share_a_pass(device, shape, axis, dtype):
    def build(b, x):
        total = b.reduce("add", x, [axis], "i32" if dtype == "i8" else "f64")
        return [b.reduce("all", x, [axis]), b.arg_reduce("min", x, axis), total]

    run(device, build, integers(shape, dtype, largest=100), kernels=1)


def test_a_declined_chain_says_why(device):
    outcome = run(device, chain(axes=(0,)), integers((2000, 600), "f32"), kernels=3)
    assert "would not all be read and written in order" in outcome.explanation


@matrix("kind, position, splits", product(["any", "all"], [None, 0, 4100, -1], [1, 3]))
def test_an_early_exit_keeps_the_answer(device, kind, position, splits):
    mask = np.full(20011, kind == "all")
    if position is not None:
        mask[position] ^= True
    schedule = (
        "#tenon.row<threads = 64, lanes = 64, vector = 16, peel = true, "
        f"splits = {splits}, combine = vote, early_exit = true>"
    )
    outcome = run(
        device, lambda b, x: b.reduce(kind, x, [0]), place(mask), schedule=schedule
    )
    assert outcome.result == getattr(mask, kind)()
