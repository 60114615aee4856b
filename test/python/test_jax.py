"""Programs and direct calls on JAX's arrays."""

import os
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import tenon
from libraries import BF16, sample

# JAX would take most of the GPU from the other tests.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

# The product is workspace, and the second result is 64 bits wide.
LAYERS = """
func.func @main(%a: tensor<?x?xf32>, %alpha: f32, %x: tensor<?xf32>)
    -> (tensor<?xf32>, tensor<i64>) {
  %h = tenon.matvec %a, %x : (tensor<?x?xf32>, tensor<?xf32>) -> tensor<?xf32>
  %y = tenon.vecmat %h, %a : (tensor<?xf32>, tensor<?x?xf32>) -> tensor<?xf32>
  %c0 = arith.constant 0 : index
  %n = tensor.dim %x, %c0 : tensor<?xf32>
  %alphas = tensor.splat %alpha[%n] : tensor<?xf32>
  %z = arith.mulf %y, %alphas : tensor<?xf32>
  %i = tenon.arg_reduce max %x [0] : (tensor<?xf32>) -> tensor<i64>
  return %z, %i : tensor<?xf32>, tensor<i64>
}
"""
A, X = sample((200, 33)), sample(33, seed=1)


@pytest.fixture
def jax():
    return pytest.importorskip("jax", reason="needs JAX")


@pytest.fixture(params=["cpu", "gpu"])
def put(request, jax):
    """Makes an array of JAX, whose calls run on the simulator or on the GPU."""
    ordinal = (
        request.getfixturevalue("gpu").location[1] if request.param == "gpu" else 0
    )
    try:
        device = jax.devices(request.param)[ordinal]
    except RuntimeError:
        pytest.skip(f"needs JAX's {request.param} backend")
    return partial(jax.device_put, device=device)


@pytest.fixture(scope="module")
def layers():
    return tenon.compile(LAYERS)


def assert_equal(actual, expected):
    np.testing.assert_array_equal(np.asarray(actual), expected, strict=True)


@pytest.mark.parametrize("jitted", [False, True])
def test_a_program(jax, put, layers, jitted):
    f = jax.jit(layers, static_argnums=1) if jitted else layers
    for alpha, x in [(0.5, X), (0.5, -X), (2, X)]:
        z, i = f(put(A), alpha, put(x))
        assert z.devices() == put(x).devices()
        assert_equal(z, A @ x @ A * alpha)
        assert_equal(i, np.int32(x.argmax()))


def test_the_sign_of_a_zero_scalar(put, layers):
    a, x = put(abs(A)), put(abs(X))
    signs = [np.signbit(layers(a, alpha, x)[0]).all() for alpha in (0.0, -0.0)]
    assert signs == [False, True]


def test_64_bits(jax, put):
    with jax.enable_x64(True):
        x = np.int64([2**40, 1])
        assert_equal(tenon.sum(put(x)), x.sum())


@pytest.mark.parametrize(
    "call, shapes",
    [
        (tenon.linear, [(2, 3, 33), (5, 33), (5,)]),
        (partial(tenon.einsum, "iij,jk,kl->li"), [(3, 3, 9), (9, 4), (4, 5)]),
        (partial(tenon.layer_norm, normalized_shape=33), [(3, 33)]),
        (partial(tenon.logsumexp, dim=0, keepdim=True), [(33, 3)]),
        (tenon.any, [()]),
        (tenon.matmul, [(3, 0), (0, 2)]),
        (tenon.matmul, [(0, 3), (3, 2)]),
    ],
)
def test_direct_calls(jax, put, call, shapes):
    operands = [sample(shape, BF16, seed) for seed, shape in enumerate(shapes)]
    expected = call(*operands)
    for f in (call, jax.jit(call)):
        y = f(*map(put, operands))
        assert isinstance(y, jax.Array)
        assert (y.shape, y.dtype) == (expected.shape, expected.dtype)
        # A GPU's exp and rsqrt may round the other way.
        np.testing.assert_allclose(np.float32(y), np.float32(expected), rtol=2**-7)


def test_between_ops_of_xla(jax, put):
    """XLA may lay out the transposition as it likes, and `A` is a constant."""
    f = jax.jit(lambda x: tenon.matmul(A, (x + 1).T).T * 2)
    x = sample((5, 33))
    assert_equal(f(put(x)), (x + 1) @ A.T * 2)


def test_subnormal_numbers(put):
    x = np.float32([1e-40, 1e-40])
    assert_equal(tenon.sum(put(x)), x.sum())


def test_replays(jax, put):
    """On a GPU, these calls and their split sums become one command buffer."""

    def sums(x):
        return [tenon.sum(x + step) for step in range(8)]

    f = jax.jit(sums)
    arrays = [sample(1 << 18, seed=seed) for seed in range(3)]
    placed = [*map(put, arrays)]
    results = [f(x) for x in placed * 3]
    for x, totals in zip(arrays * 3, results, strict=True):
        assert_equal(totals, np.float32([(x + step).sum() for step in range(8)]))


def test_scan_and_vmap(jax, put, layers):
    xs = sample((2, 3, 33))
    f = jax.vmap(jax.vmap(lambda x: layers(A, 1.0, x)[0]), in_axes=1, out_axes=1)
    assert_equal(f(put(xs)), xs @ A.T @ A)
    assert_equal(jax.vmap(tenon.argmax)(put(xs[0])), np.int32(xs[0].argmax(1)))
    _, sums = jax.lax.scan(lambda _, x: (None, tenon.sum(x, 1)), None, put(xs))
    assert_equal(sums, xs.sum(2))


def test_gradients(jax, put):
    x = put(X)
    for f in (tenon.sum, jax.jit(tenon.sum)):
        with pytest.raises(ValueError, match=r"no gradients.*custom_vjp"):
            jax.grad(f)(x)

    stopped = jax.grad(lambda x: x.sum() * tenon.sum(jax.lax.stop_gradient(x)))
    assert_equal(stopped(x), np.full_like(X, X.sum()))
    chosen = jax.grad(lambda x: x[tenon.argmax(x)])
    assert_equal(chosen(x), np.eye(33, dtype=X.dtype)[X.argmax()])

    square = jax.custom_vjp(lambda x: tenon.matmul(x, x))
    square.defvjp(
        lambda x: (square(x), x), lambda x, g: (tenon.einsum(",i", 2 * g, x),)
    )
    assert_equal(jax.grad(square)(x), 2 * X)


def test_planning_ahead(jax, put, layers):
    args = put(A), 1.0, put(X)
    layers.warm_up(*args)
    assert "kernel 1" in layers.explain(*args)
    assert layers.estimate(*args).kernel_count >= 2
    with jax.disable_jit():
        assert_equal(tenon.matmul(A, put(X)), A @ X)


def test_among_numpy_arrays_a_program_gives_one(jax, layers):
    z, _ = layers(jax.device_put(A, jax.devices("cpu")[0]), 1.0, X)
    assert type(z) is np.ndarray
    assert_equal(z, A @ X @ A)


def test_errors(jax, layers):
    a, x = jax.numpy.asarray(A), jax.numpy.asarray(X)
    for call, error, message in [
        (lambda: tenon.matmul(a, a), ValueError, "inner sizes 33 and 200 differ"),
        (lambda: tenon.matmul(a, [1.0]), TypeError, "b: expected an array, got list"),
        (lambda: tenon.sum(a, 0, out=x), TypeError, "immutable"),
        (lambda: tenon.sum(x * 1j), TypeError, "no element type for complex64"),
        (lambda: layers(a, 1.0, x[1:]), ValueError, "input 2"),
        (lambda: layers(a, 1.0), TypeError, "takes 3 inputs, but got 2"),
        (lambda: layers(a, "1", x), TypeError, "input 1: expected a float"),
        (lambda: jax.jit(layers)(a, 1.0, x), TypeError, "input 1 is a scalar"),
        (lambda: jax.jit(partial(layers, stream=0))(a), TypeError, "stream="),
    ]:
        with pytest.raises(error, match=message):
            call()


def test_several_devices_and_another_process(jax):
    script = """
import sys, jax, numpy as np, tenon
from jax.sharding import NamedSharding, PartitionSpec as P

mesh = jax.sharding.Mesh(jax.devices(), ["rows"])
x = np.arange(12, dtype=np.float32).reshape(4, 3)
spread = jax.device_put(x, NamedSharding(mesh, P("rows")))
rows = lambda x: tenon.sum(x, 1)
for f in rows, jax.shard_map(rows, mesh=mesh, in_specs=P("rows"), out_specs=P("rows")):
    print(f(spread).tolist())
print(jax.jit(tenon.sum).lower(x).as_text())
"""
    options = {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "2"}
    command = [sys.executable, "-c", script]
    output = subprocess.check_output(command, env=os.environ | options, text=True)
    assert output.count("[3.0, 12.0, 21.0, 30.0]") == 2
    # JAX's disk cache is keyed by this text.
    here = jax.jit(tenon.sum).lower(np.ones((4, 3), np.float32)).as_text()
    assert here[here.index("call = ") :].partition("}")[0] in output


def test_the_declarations_match_xla(jax):
    native = Path(__file__).parents[2] / "python/native"
    if not (compiler := shutil.which("clang++")) or not native.exists():
        pytest.skip("needs the sources and Clang")
    includes = [f"-I{native}", f"-I{jax.ffi.include_dir()}"]
    source = Path(__file__).parent / "Inputs/XlaAbiTest.cpp"
    subprocess.check_call([compiler, "-std=c++20", "-fsyntax-only", *includes, source])
