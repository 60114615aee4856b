"""Asking what a call would cost."""

import numpy as np
import pytest

import tenon
from tenon import _testing
from tenon._builder import Builder


def products(count):
    b = Builder()
    x = y = b.tensor((None, None), "f32")
    w = b.tensor((None, None), "f32")
    for _ in range(count):
        y = b.contract("matmul", y, w) if y is x else b.contract("matmul", y, y)
    return tenon.compile(b.finish(y))


def empty(*shape):
    return np.empty(shape, np.float32)


def test_counts_are_for_the_exact_sizes():
    cost = products(1).estimate(empty(37, 101), empty(101, 53))
    assert cost.kernel_count == 1
    assert cost.bytes_moved == 4 * (37 * 101 + 101 * 53 + 37 * 53)
    assert cost.flops == 2 * 37 * 101 * 53


def test_it_agrees_with_the_plan():
    function, args = products(3), (empty(37, 101), empty(101, 37))
    cost = function.estimate(*args)
    kernels = _testing.kernels(_testing.plan(function, *args))
    assert cost.kernel_count == len(kernels) == 3
    assert cost.bytes_moved == sum(kernel.bytes_moved for kernel in kernels)


def test_it_compiles_nothing():
    device = _testing.device_at(_testing.HOST)
    before = device.compile_count
    products(2).estimate(empty(77, 1234), empty(1234, 77))
    assert device.compile_count == before


def test_time_follows_launches_bytes_or_arithmetic():
    def time(count, m, n, k):
        return products(count).estimate(empty(m, k), empty(k, n)).microseconds

    assert time(3, 4, 4, 4) == pytest.approx(3 * time(1, 4, 4, 4), rel=0.01)
    assert time(1, 8192, 1, 16384) == pytest.approx(2 * time(1, 8192, 1, 8192), 0.02)
    assert time(1, *[4096] * 3) == pytest.approx(8 * time(1, *[2048] * 3), rel=0.02)


def test_an_empty_result_costs_nothing():
    assert products(1).estimate(empty(0, 5), empty(5, 3)) == tenon.Estimate(0, 0, 0, 0)


def test_it_refuses_what_a_call_would():
    with pytest.raises(ValueError, match="input 1"):
        products(1).estimate(empty(3, 4), empty(5, 6))
    with pytest.raises(ValueError, match="output 0"):
        products(1).estimate(empty(3, 4), empty(4, 6), out=empty(3, 7))


def test_it_counts_on_clusters():
    builder = Builder()
    x = builder.tensor((None, None), "f32")
    sums = builder.broadcast(builder.reduce("add", x, [1]), [0], x)
    normalise = tenon.compile(builder.finish(builder.op("arith.divf", x, sums)))
    assert normalise.estimate(empty(32, 131072)).kernel_count == 1
