"""What the simulator cannot see: kernels lower to PTX that NVIDIA's assembler takes."""

import functools
import re
from itertools import product

import numpy as np
import pytest

import tenon
from matrix_problems import MATRIX_TYPES, PRODUCTS, large_product
from problems import FORCED, PROBLEMS
from support import (
    DTYPES,
    FLOATS,
    contraction,
    every_math_function,
    integers,
    matrix,
    one_in,
    program,
    reduction,
    skip_without_libdevice,
)
from tenon import _testing

ARCHS = ["sm_80", "sm_90", "sm_120"]

open_target = functools.cache(_testing.Device.open_target)


def compile_kernels(arch, build, inputs, schedule=""):
    function = tenon.compile(program(build, *inputs))
    function = _testing.override(function, schedule=schedule)
    plan = _testing.plan(function, *inputs, device=open_target(arch))
    kernels = [kernel.image.decode().rstrip("\0") for kernel in _testing.kernels(plan)]
    assert all(f".target {arch}" in ptx for ptx in kernels)
    return kernels


def compile_ptx(arch, build, inputs, schedule=""):
    (ptx,) = compile_kernels(arch, build, inputs, schedule)
    return ptx


def untouched(shape, dtype):
    """Planning reads no data, so the pages of this array are never mapped."""
    return np.empty(shape, DTYPES[dtype])


def assemble_all(assemble, kernels):
    """Hopper's own instructions make a kernel one for sm_90a."""
    for ptx in kernels:
        assemble(re.search(r"\.target (\w+)", ptx)[1], ptx)


@matrix("problem, arch", product(PROBLEMS, ARCHS), always=one_in(3))
def test_chosen_schedules(assemble, problem, arch):
    assemble_all(assemble, compile_kernels(arch, *PROBLEMS[problem]()))


@matrix(
    "problem, schedule, arch",
    [(*pair, arch) for pair in FORCED for arch in ARCHS],
    always=one_in(6),
)
def test_forced_schedules(assemble, problem, schedule, arch):
    assemble_all(assemble, compile_kernels(arch, *PROBLEMS[problem](), schedule))


@matrix("name, dtype, arch", product(PRODUCTS, MATRIX_TYPES, ARCHS), always=one_in(9))
def test_large_products(assemble, name, dtype, arch):
    kernels = compile_kernels(arch, *large_product(name, dtype))
    operand = dtype.replace("i8", "s8")
    instruction = re.search(rf"mma\S*\.{operand}\.{operand}\b", "".join(kernels))
    assert bool(instruction) == (name != "tile")
    assert not any(".local" in ptx for ptx in kernels)
    assemble_all(assemble, kernels)


@matrix("dtype, arch", product(FLOATS, ARCHS), always=one_in(2))
def test_math_functions(assemble, dtype, arch):
    skip_without_libdevice()
    assemble(arch, compile_ptx(arch, every_math_function, [integers((1,), dtype)]))


@matrix("arch", ARCHS)
@pytest.mark.parametrize(
    "build, shapes, dtype",
    [
        (contraction("matvec"), [(4096, 4096), (4096,)], "bf16"),
        (contraction("vecmat"), [(4096,), (4096, 4096)], "f16"),
        (contraction("dot"), [(131072,), (131072,)], "f32"),
        (contraction("matmul"), [(4097, 3), (3, 4097)], "f32"),
        (reduction("any", [0]), [(524288,)], "i1"),
    ],
    ids=["matvec", "vecmat", "dot", "tiny-k", "any"],
)
def test_streaming_kernels_move_16_bytes_at_once(assemble, build, shapes, dtype, arch):
    ptx = compile_ptx(arch, build, [untouched(shape, dtype) for shape in shapes])
    assert re.search(r"(ld|st)\.global\S*\.(v4\.[bfu]32|v2\.[bfu]64)", ptx)
    assert ".local" not in ptx
    assemble(arch, ptx)


@matrix("arch", ARCHS)
def test_a_fenced_arrival_acquires_and_releases(arch):
    schedule = "#tenon.row<threads = 64, lanes = 64, splits = 4, combine = fenced>"
    ptx = compile_ptx(arch, *PROBLEMS["dot"](), schedule)
    assert re.findall(r"\batom\S*", ptx) == ["atom.acq_rel.gpu.global.add.u32"]
