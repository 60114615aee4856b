"""tenon.attention."""

import math
import re
from functools import partial

import numpy as np
import pytest

import tenon
from libraries import BF16, NumPy, check, sample


def plain(q, k, v, mask=None, scale=None, is_causal=False):
    dtype = q.dtype
    q, k, v = (x.astype(float) for x in (q, k, v))
    if min(q.ndim, k.ndim) > 2 and q.shape[-3] > k.shape[-3]:
        k, v = (x.repeat(q.shape[-3] // k.shape[-3], -3) for x in (k, v))
    scores = q @ k.mT * (scale or q.shape[-1] ** -0.5)
    if mask is not None:
        scores += np.where(mask, 0, -math.inf) if mask.dtype == bool else mask
    if is_causal:
        scores += np.where(np.tri(*scores.shape[-2:]), 0, -math.inf)
    weights = np.exp(scores - scores.max(-1, keepdims=True, initial=-1e9))
    return (weights @ v / weights.sum(-1, keepdims=True).clip(1)).astype(dtype)


def check_attention(library, shapes, dtype="float32", mask=None, rtol=1e-5, **options):
    types = [(shape, dtype) for shape in shapes] + ([mask] if mask else [])
    ours, theirs = (partial(f, **options) for f in (tenon.attention, plain))
    check(library, ours, theirs, *types, rtol=rtol)


def test_each_library(library):
    shapes = [(2, 6, 3, 16), (2, 2, 37, 16), (2, 2, 37, 8)]
    check_attention(library, shapes, BF16, ((2, 1, 3, 37), "bool"), rtol=1e-2)


@pytest.mark.parametrize(
    ("shapes", "options"),
    [
        ([(3, 8), (9, 8), (9, 8)], {"is_causal": True, "scale": 0.5}),
        ([(2, 4, 1, 8), (1, 9, 8), (1, 9, 8)], {"mask": ((9,), "float16")}),
        ([(1, 2, 8), (2, 3, 1, 8), (2, 3, 1, 8)], {}),
        ([(2, 70, 5), (2, 9, 5), (2, 9, 3)], {"is_causal": True}),
        ([(2, 2, 8), (2, 9, 8), (2, 9, 8)], {"dtype": "float64", "rtol": 1e-13}),
        ([(2, 3, 8), (2, 0, 8), (2, 0, 8)], {}),
        ([(2, 0, 8), (2, 4, 8), (2, 4, 8)], {}),
        ([(0, 3, 8), (0, 4, 8), (0, 4, 8)], {}),
    ],
)
def test_shapes_and_options(shapes, options):
    check_attention(NumPy(), shapes, **options)


def test_the_unused_end_of_a_cache_may_hold_anything(library):
    q, k, v = (
        sample((2, heads, n, 32), "float16", seed)
        for seed, (heads, n) in enumerate([(8, 1), (2, 100), (2, 100)])
    )
    expected = plain(q, k[..., :37, :], v[..., :37, :])
    k[..., 37:, :], v[..., 37:, :] = math.inf, math.nan
    arrays = map(library.put, (q, k, v, np.arange(100) < 37))
    result = library.get(tenon.attention(*arrays))
    np.testing.assert_allclose(result, expected, rtol=2e-3, atol=2e-3)


@pytest.mark.parametrize(
    ("shapes", "message"),
    [
        ([(8,), (4, 8), (4, 8)], "each needs at least two axes"),
        ([(1, 8), (4, 16), (4, 8)], "q and k must end in the same size"),
        ([(1, 8), (4, 8), (5, 8)], "k and v must have the same number of keys"),
        ([(6, 1, 8), (4, 4, 8), (4, 4, 8)], "heads of k and v must divide those of q"),
        ([(2, 1, 8), (3, 4, 8), (3, 4, 8)], "batches and heads do not broadcast"),
        ([(1, 8), (4, 8), (4, 8), (2, 4)], "mask has shape (2, 4), which does not"),
    ],
)
def test_bad_shapes(shapes, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        tenon.attention(*map(sample, shapes))


def test_bad_types():
    x, whole = sample((4, 4)), sample((4, 4), "int32")
    with pytest.raises(TypeError, match="q must be floating-point, not int32"):
        tenon.attention(whole, whole, whole)
    with pytest.raises(TypeError, match="q is float32, but v is float16"):
        tenon.attention(x, x, x.astype("float16"))
    with pytest.raises(TypeError, match="mask must be bool or floating-point"):
        tenon.attention(x, x, x, whole)
    with pytest.raises(TypeError, match="scale must be a number, not str"):
        tenon.attention(x, x, x, scale="1")


@pytest.mark.parametrize("batch_invariant", [True, False])
def test_only_an_invariant_step_repeats_its_prefill(batch_invariant):
    q, k, v = np.random.default_rng(0).normal(size=(3, 2, 70, 16)).astype("float32")
    attend = partial(tenon.attention, batch_invariant=batch_invariant)
    whole, last = attend(q, k, v, is_causal=True), attend(q[:, -1:], k, v)
    assert np.array_equal(whole[:, -1:], last) == batch_invariant
