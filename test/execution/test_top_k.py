"""`top_k` and `arg_top_k`: alone, and as a router."""

import numpy as np
import pytest

import tenon
from support import ALL_DTYPES, DTYPES, integers, matrix, one_in, place, program, run
from tenon import _testing
from test_code_objects import CHIPS
from test_ptx import compile_kernels, open_target


def top_k(kind, axis, k):
    return lambda b, x: [*b.top_k(kind, x, axis, k)]


def assert_as_numpy(outcome, x, kind, axis, k):
    wide = x.astype(np.float64)
    keys = -wide if kind == "max" else wide
    order = np.lexsort((keys, ~np.isnan(keys)), axis).take(range(k), axis)
    values, indices = outcome.results
    assert np.array_equal(indices, order)
    expected = np.take_along_axis(wide, order, axis)
    assert np.array_equal(values.astype(np.float64), expected, equal_nan=True)
    return values, expected


@matrix(
    "dtype, kind",
    [(dtype, kind) for dtype in [*DTYPES, "f8E4M3FN"] for kind in ("max", "min")],
    always=one_in(2),
)
def test_ties_go_to_the_lowest_index(device, dtype, kind):
    x = integers((5, 33), dtype, largest=7)
    outcome = run(device, top_k(kind, 1, 4), x, kernels=1 if x.itemsize < 8 else None)
    assert_as_numpy(outcome, x, kind, 1, 4)


@matrix("dtype, kind", [("bf16", "max"), ("f32", "min"), ("f64", "max")])
def test_nan_goes_first_and_zeros_tie(device, dtype, kind):
    row = [-0.0, np.inf, 0.0, -np.nan, -np.inf, 1e-38, np.nan, -0.0, -2.0]
    x = place([row, row[::-1]], dtype)
    outcome = run(device, top_k(kind, 1, 9), x, static=True)
    values, expected = assert_as_numpy(outcome, x, kind, 1, 9)
    assert np.array_equal(np.signbit(values[:, 2:]), np.signbit(expected[:, 2:]))


@matrix("dtype, kind", [("i8", "max"), ("i32", "min"), ("i64", "max"), ("i64", "min")])
def test_the_extreme_integers(device, dtype, kind):
    ends = np.iinfo(ALL_DTYPES[dtype])
    x = place([ends.min, ends.max, 0, ends.min], dtype)
    assert_as_numpy(run(device, top_k(kind, 0, 4), x), x, kind, 0, 4)


@matrix(
    "shape, axis, k",
    [
        ((1,), 0, 1),
        ((0, 5), 1, 2),
        ((65, 3), 0, 3),
        ((3, 31, 5), 1, 2),
        ((2, 40), 1, 32),
        ((2, 70001), 1, 3),
        ((3001, 64), 1, 8),
    ],
    always=lambda shape, *_: shape[0] < 1000,
)
def test_shapes(device, shape, axis, k):
    x = integers(shape, "f32", largest=1000)
    assert_as_numpy(run(device, top_k("max", axis, k), x), x, "max", axis, k)


def softmax(b, x):
    powers = b.op("arith.subf", x, b.broadcast(b.reduce("max", x, [1]), [0], x))
    return normalized(b, b.op("math.exp", powers))


def normalized(b, x):
    return b.op("arith.divf", x, b.broadcast(b.reduce("add", x, [1]), [0], x))


def mixtral_router(b, logits):
    weights, ids = b.top_k("max", softmax(b, logits), 1, 8)
    return [normalized(b, weights), ids]


def gpt_oss_router(b, logits):
    weights, ids = b.top_k("max", logits, 1, 4)
    return [softmax(b, weights), ids]


@pytest.mark.parametrize("router", [mixtral_router, gpt_oss_router])
@matrix("tokens", [1, 5])
def test_a_router_is_one_kernel(math_device, router, tokens):
    random = np.random.default_rng(0)
    logits = place([random.permutation(128) / 16 for _ in range(tokens)], "f32")
    run(math_device, router, logits, static=True, exact=False, kernels=1)


def test_the_reference_leaves_near_ties_open(device):
    def of_sums(b, x):
        return b.top_k("max", b.reduce("add", x, [2]), 1, 2)[1]

    x = place(np.broadcast_to(np.random.default_rng(0).random(99), (2, 4, 99)), "f32")
    with pytest.raises(ValueError, match="none of its 4 element"):
        run(device, of_sums, x)


def test_an_axis_must_have_k_elements(device):
    with pytest.raises(ValueError, match=r"has 3 columns, but .*top_k.* chooses 4"):
        run(device, top_k("max", 1, 4), integers((2, 3), "f32"))


def test_unsigned_numbers_are_refused(device):
    with pytest.raises((TypeError, ValueError), match="top_k"):
        run(
            device,
            program(top_k("max", 0, 2), integers((5,), "i8")),
            np.arange(5, dtype=np.uint8),
        )


def test_it_reaches_the_vendors(assemble):
    x = integers((5, 128), "bf16")
    (ptx,) = compile_kernels("sm_90", top_k("max", 1, 8), [x])
    assemble("sm_90", ptx)
    function = tenon.compile(program(top_k("max", 1, 8), x))
    for chip in CHIPS:
        plan = _testing.plan(function, x, device=open_target(chip))
        assert len(_testing.kernels(plan)) == 1
