"""`batch_invariant` reaches the compiler from each way of calling it."""

import pickle
from functools import partial

import numpy as np
import pytest

import tenon

K = 4099
RANDOM = np.random.default_rng(0)
X, W = (RANDOM.standard_normal((n, K), np.float32) for n in (37, 5))

SUM = """
func.func @f(%x: tensor<?x?xf32>) -> tensor<?xf32> {
  %y = tenon.reduce add %x [1] : (tensor<?x?xf32>) -> tensor<?xf32>
  return %y : tensor<?xf32>
}"""

CALLS = {
    "linear": lambda x, **options: tenon.linear(x, W, W[:, 0], **options),
    "matmul": lambda x, **options: tenon.matmul(x, W.T, **options),
    "einsum": lambda x, **options: tenon.einsum("...k,nk->...n", x, W, **options),
    "einsum of three": lambda x, **options: tenon.einsum(
        "...k,nk,nj->...j", x, W, W[:, :9], **options
    ),
    "prod": lambda x, **options: tenon.prod(1 + x / 64, -1, **options),
    **{
        name: partial(getattr(tenon, name), dim=-1)
        for name in ("sum", "mean", "var", "logsumexp", "softmax", "log_softmax")
    },
    **{
        name: partial(getattr(tenon, name), normalized_shape=K)
        for name in ("layer_norm", "rms_norm")
    },
}


def agrees(call):
    """Whether rows have the same bits together, column by column, and as vectors."""
    together = call(X)
    others = call(np.asfortranarray(X)), np.stack([call(row) for row in X])
    return all(np.array_equal(together, other) for other in others)


@pytest.mark.parametrize("name", CALLS)
def test_direct_calls(name):
    """The calls without the option come first, and fill every cache."""
    call = CALLS[name]
    assert not agrees(call)
    assert agrees(partial(call, batch_invariant=True))
    np.testing.assert_allclose(call(X, batch_invariant=True), call(X), 1e-4, 1e-3)


def test_a_function_and_its_pickle():
    def call(function, x):
        return function(np.atleast_2d(x)).reshape(x.shape[:-1])

    function = tenon.compile(SUM, batch_invariant=True)
    assert not agrees(partial(call, tenon.compile(SUM)))
    assert agrees(partial(call, function))
    assert agrees(partial(call, pickle.loads(pickle.dumps(function))))


def test_jax_tells_the_two_programs_apart():
    jax = pytest.importorskip("jax", reason="needs JAX")
    functions = [tenon.compile(SUM, batch_invariant=each) for each in (False, True)]
    expected = [function(X) for function in functions]
    assert not np.array_equal(*expected)
    x = jax.device_put(X, jax.devices("cpu")[0])
    np.testing.assert_array_equal(
        jax.jit(lambda x: [f(x) for f in functions])(x), expected
    )
    np.testing.assert_array_equal(tenon.sum(x, 1, batch_invariant=True), expected[1])
