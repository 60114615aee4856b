"""Programs whose length would expose recursion, or growth that is not linear."""

import numpy as np
import pytest

import tenon
from support import integers, run
from tenon import _testing
from tenon._builder import Builder
from test_ptx import open_target

either_shape = pytest.mark.parametrize("static", [False, True], ids=["?", "static"])


def run_stacked(device, layer, depth, x, static, **options):
    """Applies `layer(builder, value, its index)` `depth` times to `x`."""
    b = Builder()
    value = b.tensor([n if static else None for n in x.shape], "i32")
    for index in range(depth):
        value = layer(b, value, index)
    return run(device, b.finish(value), x, **options)


@either_shape
def test_a_thousand_elementwise_ops(device, static):
    def layer(b, x, index):
        return b.op("arith.addi", b.op("arith.muli", x, x), b.full(index, x))

    run_stacked(device, layer, 500, integers((9, 33), "i32"), static, kernels=1)


def find_longest_kernel(text, *inputs):
    """In bytes of PTX."""
    plan = _testing.plan(tenon.compile(text), *inputs, device=open_target("sm_90"))
    return max(len(kernel.image) for kernel in _testing.kernels(plan))


@pytest.mark.parametrize("start", ["argument", "reduction"])
@pytest.mark.parametrize("graph", ["chain", "tree"])
def test_kernels_stop_growing_with_the_program(device, start, graph):
    """LLVM's time is quadratic in a kernel, so this keeps the whole linear."""

    def write(length):
        b = Builder()
        x = b.tensor([None], "i32")
        if start == "reduction":
            x = b.reduce("add", b.repeat(x, {1: 9}), [1])
        values = [x]
        for index in range(length):
            name = ["arith.addi", "arith.muli", "arith.xori"][index % 3]
            values.append(b.op(name, values[-1], x))
        while graph == "tree" and len(values) > 1:
            values.append(b.op("arith.subi", values.pop(0), values.pop(0)))
        return b.finish(values[-1])

    x = integers((33,), "i32")
    run(device, write(5000), x)
    assert find_longest_kernel(write(5000), x) < 2 * find_longest_kernel(write(1000), x)
    assert count_parameters(write(5000), x) < 256


@either_shape
def test_a_thousand_transposes(device, static):
    def layer(b, x, index):
        return b.transpose(x, [1, 2, 0])

    run_stacked(device, layer, 1000, integers((9, 10, 11), "i32"), static, kernels=1)


@either_shape
def test_each_value_is_read_as_it_is_and_transposed(device, static):
    def layer(b, x, index):
        return b.op("arith.addi", x, b.transpose(x, [1, 0]))

    run_stacked(device, layer, 40, integers((9, 9), "i32"), static)


@either_shape
def test_stacked_stencils(device, static):
    def layer(b, x, index):
        size = 98 - 2 * index
        size = size if static else b.op("arith.subi", b.dim(x, 0), b.index(2))
        left, middle, right = (b.slice(x, [at], [size], [1]) for at in range(3))
        return b.op("arith.addi", b.op("arith.subi", left, middle), right)

    run_stacked(device, layer, 30, integers((100,), "i32"), static)


@either_shape
def test_stacked_reshapes_and_transposes(device, static):
    def layer(b, x, index):
        rows = [12, 35, 10, 21, 28][index % 5]
        sizes = [n if static else b.index(n) for n in (rows, 420 // rows)]
        return b.collapse(b.transpose(b.expand(x, [sizes]), [1, 0]), [2])

    run_stacked(device, layer, 30, integers((420,), "i32", largest=999), static)


@either_shape
def test_stacked_products(device, static):
    def layer(b, x, index):
        return b.op("arith.addi", b.contract("matmul", x, x), x)

    run_stacked(device, layer, 50, integers((9, 9), "i32"), static, kernels=50)


@either_shape
def test_the_highest_rank(device, static):
    def layer(b, x, index):
        order = np.random.default_rng(index).permutation(16).tolist()
        flat = b.collapse(b.op("arith.addi", x, b.transpose(x, order)), [16])
        return b.declare(b.expand(flat, [[2] * 16]), x.shape)

    def halved(b, x, index):
        return b.reduce("add", layer(b, x, index), range(0, 16, 2))

    x = integers((2,) * 16, "i32")
    run_stacked(device, layer, 2, x, static)
    run_stacked(device, halved, 1, x, static, kernels=1)


def count_parameters(text, *inputs):
    """Of the kernel that has the most."""
    plan = _testing.plan(tenon.compile(text), *inputs, device=open_target("sm_90"))
    return max(kernel.image.count(b"\t.param ") for kernel in _testing.kernels(plan))


@pytest.mark.parametrize("reduces_first", [False, True])
def test_more_inputs_than_a_kernel_takes(device, reduces_first):
    b = Builder()
    inputs = [integers((33,), "i32", seed) for seed in range(600)]
    total, *terms = (b.tensor([None], "i32") for _ in inputs)
    if reduces_first:
        total = b.reduce("add", b.repeat(total, {1: 9}), [1])
    for term in terms:
        total = b.op("arith.addi", total, term)
    text = b.finish(total)
    run(device, text, *inputs)
    assert 0 < count_parameters(text, *inputs) < 256


def test_more_results_than_a_kernel_takes(device):
    b = Builder()
    values = [b.tensor([None], "i32")]
    for _ in range(600):
        values.append(b.op("arith.addi", values[-1], values[0]))
    text, x = b.finish(*values), integers((33,), "i32")
    run(device, text, x)
    assert 0 < count_parameters(text, x) < 256


@either_shape
def test_a_thousand_slices(device, static):
    def layer(b, x, index):
        return b.slice(x, [1], [1032 - index], [1])

    x = integers((1033,), "i32", largest=999)
    run_stacked(device, layer, 1000, x, static, kernels=1)
