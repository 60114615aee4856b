"""The reference accepts what kernels compute, and rejects a little more."""

from itertools import product

import numpy as np
import pytest

import tenon
from support import (
    contraction,
    matrix,
    one_in,
    place,
    program,
    reduction,
    run,
    run_forced,
)
from tenon._frameworks import NUMPY
from test_chains import across
from test_matrix_types import MMA

# The relative error that must be noticed.
NOTICED = {"f64": 1e-9, "f32": 0.01, "f16": 0.02, "bf16": 0.1}


def check(text, inputs, result):
    """Why the reference is blind, if it is."""
    views = [NUMPY.view(x) for x in inputs]
    return tenon.compile(text)._program.check(views, [NUMPY.view(result)])[2]


def assert_is_tight(device, build, inputs, dtype, **options):
    result = run(device, build, *inputs, exact=False, **options).result
    wrong = place(result.astype(float) * (1 + NOTICED[dtype]), dtype)
    with pytest.raises(RuntimeError, match="differs from the reference"):
        check(program(build, *inputs), inputs, wrong)


# Networks


def scaled(b, x, factor):
    return b.op("arith.mulf", x, b.full(factor, x))


def row_sums(b, x):
    return across(b, b.reduce("add", x, [1]), x, [1])


def relu(b, x):
    zero = b.full(0, x)
    return b.select(b.test("arith.cmpf ogt,", x, zero), x, zero)


def softmax(b, x):
    most = across(b, b.reduce("max", x, [1]), x, [1])
    powers = b.op("math.exp", b.op("arith.subf", x, most))
    return b.op("arith.divf", powers, row_sums(b, powers))


def layer_norm(b, x):
    centred = b.op("arith.subf", x, scaled(b, row_sums(b, x), 1 / WIDTH))
    variance = scaled(b, row_sums(b, b.op("arith.mulf", centred, centred)), 1 / WIDTH)
    return b.op("arith.mulf", centred, b.op("math.rsqrt", variance))


def dense(activation):
    return lambda b, x, w: activation(b, b.contract("matmul", x, w))


def residual(b, x, w):
    return b.op("arith.addf", x, dense(relu)(b, layer_norm(b, x), w))


def attention(b, x, w):
    queries = scaled(b, b.contract("matmul", x, w), WIDTH**-0.5)
    scores = b.contract("matmul", queries, b.transpose(x, [1, 0]))
    mixed = b.contract("matmul", softmax(b, scores), x)
    return layer_norm(b, b.op("arith.addf", x, mixed))


def tied(b, x, w):
    """The second product undoes the signs of the first, so errors line up."""
    there = b.contract("matmul", x, w)
    return layer_norm(b, b.contract("matmul", there, b.transpose(w, [1, 0])))


WIDTH = 256
LAYERS = {
    "tanh": dense(lambda b, x: b.op("math.tanh", x)),
    "relu": dense(lambda b, x: scaled(b, relu(b, x), 2**0.5)),
    "norm": dense(layer_norm),
    "softmax": dense(lambda b, x: scaled(b, softmax(b, x), WIDTH / 2)),
    "residual": residual,
    "attention": attention,
    "tied": tied,
}


def network(layer, depth, dtype):
    def build(b, x, *weights):
        for w in weights:
            x = LAYERS[layer](b, x, w)
        return x

    random = np.random.default_rng(depth)
    weights = random.normal(size=(depth, WIDTH, WIDTH)) / WIDTH**0.5
    x = random.normal(size=(3, WIDTH))
    return build, [place(values, dtype) for values in (x, *weights)]


@matrix(
    "layer, depth, dtype",
    [*product(LAYERS, [4], NOTICED), *product(["tanh", "relu"], [12], NOTICED)],
    always=lambda layer, depth, dtype: dtype in ("f32", "bf16"),
)
def test_networks(math_device, layer, depth, dtype):
    assert_is_tight(math_device, *network(layer, depth, dtype), dtype)


def test_a_network_decides_its_class(math_device):
    build, inputs = network("norm", 4, "f32")

    def classify(b, *values):
        return b.arg_reduce("max", build(b, *values), 1)

    run(math_device, classify, *inputs)


# Sums


def normal(n):
    return np.random.default_rng(n).normal(size=n)


def cycle(*values):
    return lambda n: np.resize(values, n)


# All but the first make partial sums large, or their errors alike.
TERMS = {
    "normal": normal,
    "positive": lambda n: abs(normal(n)),
    "constant": cycle(0.1),
    "alternating": cycle(0.7, -0.3),
    "thirds": cycle(0.7, 0.7, -1.1),
    "two_values": lambda n: np.where(normal(n) > 1, -0.7, 0.3),
    "two_halves": lambda n: np.where(np.arange(n) < n / 2, 0.7, -0.3),
    "sorted": lambda n: np.sort(normal(n)) + 0.1,
    "one_large": lambda n: np.where(np.arange(n) == 0, 6e4, 1e-3),
}


@matrix(
    "terms, dtype",
    product(TERMS, ["f64", "f32", "bf16"]),
    always=lambda *row: row in [("normal", "f32"), ("positive", "bf16")],
)
def test_a_sum_of_2_to_the_24(device, terms, dtype):
    x = place(TERMS[terms](2**24), dtype)
    assert_is_tight(device, reduction("add", [0]), [x], dtype)


@matrix("dtype", ["f32", "bf16"])
def test_a_long_dot_product(device, dtype):
    x, y = normal(2**21).reshape(2, -1)
    inputs = [place(x, dtype), place(y, dtype)]
    assert_is_tight(device, contraction("dot", "f32"), inputs, "f32")


CANCELLING = {
    "opposites": cycle(0.1, -0.1),
    "balanced": cycle(0.3, 0.3, 0.3, 0.3, -1.2),
    "balanced_at_random": lambda n: np.where(normal(n) > 0.6745, -0.3, 0.1),
    "ramp": lambda n: np.linspace(-1, 1, n),
    "wave": lambda n: np.sin(np.arange(n) / 7),
    "swallowed": lambda n: np.r_[6e4, np.full(n - 2, 1e-3), -6e4],
}


@matrix(
    "terms, length",
    product(TERMS | CANCELLING, [30, 480, 7680, 30720]),
)
def test_any_order_that_gives_a_thread_a_run(terms, length):
    """Threads take neighbours or interleaved terms, and add them one by one."""
    x = place((TERMS | CANCELLING)[terms](length), "f32")
    text = program(reduction("add", [0]), x)
    for threads in (n for n in (1, 2, 3, 5, 32, 96) if length % n == 0):
        for runs in (x.reshape(threads, -1), x.reshape(-1, threads).T):
            check(text, [x], place(runs.cumsum(1)[:, -1].cumsum()[-1]))


def add_as_nvidia(terms, group, extra_bits):
    """Cuts each group of terms, and the sum so far, at the last bit of the largest."""

    def cut(values, scale, bits):
        step = np.ldexp(1.0, np.frexp(scale)[1] - bits)
        return np.trunc(values / step) * step

    total = np.zeros((*terms.shape[:-1], 1))
    for piece in np.split(terms, terms.shape[-1] // group, -1):
        both = np.concatenate([total, piece], -1)
        most = abs(both).max(-1, keepdims=True)
        total = cut(both, most, 24 + extra_bits).sum(-1, keepdims=True)
        total = cut(total, total, 24)
    return total[..., 0]


def factors(terms, length):
    x = (TERMS | CANCELLING)[terms](length)
    y = np.c_[np.full(length, 0.7), 1 + normal(length) / 8, normal(length)[::-1]]
    return place([x, -x[::-1]], "f16"), place(y, "f16")


@matrix("terms, length", product(TERMS | CANCELLING, [16, 256, 8192]))
def test_matrix_instructions_may_truncate(terms, length):
    x, y = factors(terms, length)
    text = program(contraction("matmul", "f32"), x, y)
    products = x.astype(float)[:, None] * y.T.astype(float)
    for group, extra_bits in [(8, 1), (16, 2)]:  # A100 and H100.
        check(text, [x, y], place(add_as_nvidia(products, group, extra_bits), "f32"))


@matrix(
    "terms, length",
    product(TERMS | CANCELLING, [256, 32768]),
    always=lambda terms, length: length == 256 or one_in(3)(terms),
)
def test_one_block_multiplies_it_all(device, terms, length):
    options = {"schedule": MMA, "exact": False, "allow_undetermined": True}
    run_forced(device, contraction("matmul", "f32"), *factors(terms, length), **options)


def test_an_infinity_times_what_may_underflow_is_undetermined(device):
    x = place([1e-30, 1e-30, np.inf, 1], "f32")
    with pytest.raises(ValueError, match="any value would pass"):
        run(device, reduction("mul", [0]), x, exact=False)
    x[:2] = 1e-3
    assert run(device, reduction("mul", [0]), x).result == np.inf


# Blindness


def test_a_result_that_is_all_rounding_is_not_checked():
    x = place([1e8, 0.5, -1e8], "f32")
    text = program(reduction("add", [0]), x)
    assert "rounding could change" in check(text, [x], place(0, "f32"))


def test_an_exact_zero_is_checked():
    x = place([0.1, -0.1], "f32")
    text = program(reduction("add", [0]), x)
    assert not check(text, [x], place(0, "f32"))
    with pytest.raises(RuntimeError, match="differs from the reference"):
        check(text, [x], place(1e-6, "f32"))
