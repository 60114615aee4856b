"""The accuracy of `var` and `layer_norm` where a plain mean is not enough."""

import ml_dtypes
import numpy as np
import pytest

import tenon

FLOATS = [np.float16, ml_dtypes.bfloat16, np.float32, np.float64]


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("length", [3, 768, 70_001])
def test_a_constant_row_has_no_variance(dtype, length):
    limits = ml_dtypes.finfo(dtype)
    values = np.array([0.7, -100.1, 54321.1, limits.tiny, limits.max], dtype)
    x = np.repeat(values[:, None], length, 1)
    assert not tenon.var(x, 1).any()
    assert not tenon.var(x.T.copy(), 0).any()
    assert not tenon.layer_norm(x, length, eps=1e-12).any()


def hard_rows():
    x = np.random.default_rng(0).standard_normal((6, 4096))
    x[0] += 1e6
    x[1, 0] = 1e7
    x[2] = 1e6 + 500 * (np.arange(4096) == 9)
    x[3] = 1 + 2**-23 * (x[3] > 0)
    x[4] *= 1e15
    return x.astype(np.float32)


def test_rows_with_an_offset_or_an_outlier(library):
    x = hard_rows()
    exact = x.astype(np.float64)
    mean, variance = exact.mean(1, keepdims=True), exact.var(1, keepdims=True)
    ours = library.get(tenon.var(library.put(x), 1, keepdim=True, correction=0))
    np.testing.assert_allclose(ours, variance, rtol=2e-6)

    # As in PyTorch, the mean that is subtracted is an f32.
    wanted = (exact - mean.astype(np.float32)) / np.sqrt(variance)
    ours = library.get(tenon.layer_norm(library.put(x), 4096, eps=0))
    np.testing.assert_allclose(ours, wanted, rtol=2e-6, atol=1e-7)


def test_rows_that_are_not_finite():
    x = np.array([[1, np.inf], [np.inf, np.inf], [1, np.nan], [-1e30, 1e30]], "f4")
    np.testing.assert_array_equal(tenon.var(x, 1), [np.nan, np.nan, np.nan, np.inf])
