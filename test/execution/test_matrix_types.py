"""A matrix instruction is used only if its operands hold every value of the factors."""

import numpy as np
import pytest

import tenon
from support import FLOATS, integers, matrix, place, program, run_forced
from tenon import _testing

MMA = "#tenon.mma<m = 32, n = 32, k = 64, subgroup_m = 16, subgroup_n = 32>"

# A factor is its type in memory, then each conversion and the type that it gives.
EXACT = [
    ("f16 extf f32", "f16", "f32"),
    ("bf16 extf f32", "bf16 extf f32", "f32"),
    ("i8 sitofp f32", "f16", "f32"),
    ("i8 sitofp f16", "bf16", "f32"),
    ("i8 uitofp f32", "bf16", "f32"),
    ("i8 extsi i32 sitofp f32", "i1 uitofp f16", "f32"),
    ("f32 truncf bf16", "bf16", "f32"),
    ("i8 extsi i32", "i8", "i32"),
    ("i1 extui i16", "i8", "i16"),
    ("i1", "i16 trunci i8", "i32"),
]
INEXACT = [
    ("f16", "bf16", "f32"),
    ("f16 extf f32", "f32", "f32"),
    ("i16 sitofp f32", "f16", "f32"),
    ("i8 extsi i16 uitofp f32", "bf16", "f32"),
    ("i8 extui i32", "i8", "i32"),
    ("i16", "i8", "i32"),
    ("i8", "i8", "i64"),
]


def problem(lhs, rhs, total):
    def factor(b, x, spelling):
        _, *words = spelling.split()
        for op, dtype in zip(words[::2], words[1::2], strict=True):
            x = b.cast(f"arith.{op}", x, dtype)
        return x

    def data(shape, spelling):
        dtype = spelling.split()[0]
        if dtype in FLOATS:
            return place(np.random.default_rng(shape).normal(size=shape), dtype)
        return integers(shape, dtype, largest=127)

    def build(b, x, y):
        return b.contract("matmul", factor(b, x, lhs), factor(b, y, rhs), total)

    return build, [data((17, 40), lhs), data((40, 33), rhs)]


def compile_for_ampere(build, inputs):
    function = _testing.override(tenon.compile(program(build, *inputs)), schedule=MMA)
    plan = _testing.plan(function, *inputs, device=_testing.Device.open_target("sm_80"))
    return _testing.kernels(plan)[0].image


@matrix("lhs, rhs, total", EXACT)
def test_accepted(lhs, rhs, total):
    assert b"mma.sync" in compile_for_ampere(*problem(lhs, rhs, total))


@matrix("lhs, rhs, total", INEXACT)
def test_refused(lhs, rhs, total):
    with pytest.raises(ValueError, match="matrix instruction"):
        compile_for_ampere(*problem(lhs, rhs, total))


@matrix("lhs, rhs, total", EXACT)
def test_values(device, lhs, rhs, total):
    build, inputs = problem(lhs, rhs, total)
    run_forced(device, build, *inputs, schedule=MMA, exact=False)
