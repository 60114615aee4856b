"""Every kind of reduction, over every set of axes."""

from itertools import combinations, product

import numpy as np

from support import (
    DTYPES,
    FLOATS,
    INTEGERS,
    arg_reduction,
    data_for,
    integers,
    matrix,
    one_in,
    place,
    reduction,
    run,
)

BITWISE = ["umax", "umin", "and", "or", "xor"]
SIZES = [0, 1, 2, 31, 33, 63, 65, 257, 1031]
KINDS_AND_TYPES = [
    *product(["add", "mul"], [*INTEGERS, *FLOATS]),
    *product(["max", "min", "any", "all"], DTYPES),
    *product(BITWISE, ["i1", *INTEGERS]),
]


def run_reduction(device, kind, shape, axes, dtype="f32", result="", **options):
    x = data_for(kind, shape, axes, dtype)
    return run(device, reduction(kind, axes, result), x, **options)


def alternate_axes(kind, dtype, axis):
    """Every kind and type by default, but along only one of the two axes."""
    return one_in(2)(kind, dtype) == axis


@matrix(
    "kind, dtype, axis",
    [(*pair, axis) for pair in KINDS_AND_TYPES for axis in (0, 1)],
    always=alternate_axes,
)
def test_kinds_and_types(device, kind, dtype, axis):
    run_reduction(device, kind, (67, 80), [axis], dtype, kernels=1)


@matrix(
    "kind, dtype, result",
    [
        *product(["add", "mul"], FLOATS, FLOATS),
        *product(["add", "mul"], ["i1", *INTEGERS], INTEGERS),
    ],
    always=one_in(7),
)
def test_result_types(device, kind, dtype, result):
    run_reduction(device, kind, (5, 257), [1], dtype, result)


@matrix("m, n, axis", product(SIZES, SIZES, [0, 1]), always=one_in(8))
def test_sizes(device, m, n, axis):
    run_reduction(device, "add", (m, n), [axis])


@matrix(
    "axes, static",
    [
        (axes, static)
        for count in range(5)
        for axes in combinations(range(4), count)
        for static in (False, True)
    ],
    always=lambda axes, static: static == one_in(2)(axes),
)
def test_axes(device, axes, static):
    run_reduction(device, "add", (3, 11, 5, 12), axes, static=static, kernels=1)


@matrix("kind", ["add", "max", "any"])
def test_rank_zero(device, kind):
    run(device, reduction(kind, []), place(2.0, "f32"))


@matrix(
    "kind, dtype, shape, axis",
    [
        (kind, dtype, shape, axis)
        for kind, dtype in [
            ("add", "f32"),
            ("add", "f64"),
            ("max", "bf16"),
            ("xor", "i8"),
        ]
        for shape, axis in [((100003,), 0), ((3, 32768), 1), ((16411, 4), 0)]
    ],
    always=lambda kind, dtype, *_: dtype in ("f32", "bf16"),
)
def test_long_axes(device, kind, dtype, shape, axis):
    run_reduction(device, kind, shape, [axis], dtype, kernels=1)


@matrix("kind, length", product(["any", "all"], [1024, 65537, 262144]))
def test_one_element_decides(device, kind, length):
    common = kind == "all"
    for position in (None, 0, length // 2 + 1, length - 1):
        x = place(np.full(length, common))
        if position is not None:
            x[position] = not common
        result = run(device, reduction(kind, [0]), x, kernels=1).result
        assert result == (common if position is None else not common)


@matrix("kind, dtype", product(["max", "min", "any", "all"], FLOATS), always=one_in(3))
def test_special_floats(device, kind, dtype):
    x = place(np.zeros((6, 65)), dtype)
    x[0, 0] = x[1, 64] = np.nan
    x[2, 7], x[3], x[4], x[5] = np.inf, -np.inf, np.nan, -0.0
    run(device, reduction(kind, [1]), x)


@matrix("kind, dtype", product(["max", "min"], ["f32", "f64"]), always=one_in(1))
def test_negative_zero_is_the_smaller(device, kind, dtype):
    x = place(np.where(np.eye(65), 0.0, -0.0) * (1 if kind == "max" else -1), dtype)
    result = run(device, reduction(kind, [1]), x).result
    assert (np.signbit(result) == (kind == "min")).all()


@matrix(
    "kind, dtype, axis", product(["max", "min"], DTYPES, [0, 1]), always=alternate_axes
)
def test_arg_reduce_types(device, kind, dtype, axis):
    x = data_for(kind, (67, 80), [axis], dtype)
    run(device, arg_reduction(kind, axis), x, kernels=1)


@matrix("length, axis", product([*SIZES[1:], 20011], [0, 1, 2]), always=one_in(3))
def test_arg_reduce_sizes(device, length, axis):
    shape = [3, 4]
    shape.insert(axis, length)
    run(device, arg_reduction("max", axis), integers(shape, "f32", largest=length))
