"""tenon.device_call against NumPy. Without a GPU, the kernels are only assembled."""

import ctypes.util
import os
from pathlib import Path

import numpy as np
import pytest

import tenon
from support import DTYPES, PROGRAMS, integers, matrix, place, program
from tenon import _testing

# Not 0 at 0, so that a padded element would show.
AFFINE = "template <typename T> __device__ T affine(T x) { return 2 * x + 1; }"

COLLATZ = """
__device__ int steps(long long n) {
  if (n < 1)
    return -1;
  int count = 0;
  for (; n != 1; ++count)
    n = n % 2 ? 3 * n + 1 : n / 2;
  return count;
}
"""

LOOK_UP = """
__constant__ float table[2] = {%d, %d};
template <typename T> __attribute__((noinline)) __device__ T helper(T x) {
  return x * table[x > 0];
}
__device__ float f(float x) { return helper(x); }
"""


def affine(b, x):
    return b.device_call("affine", AFFINE, x)


def count_steps(n):
    count = 0
    while n > 1:
        n, count = 3 * n + 1 if n % 2 else n // 2, count + 1
    return count if n == 1 else -1


# Each case is a program, its inputs and its result.


def same_type(dtype):
    x = integers((1031,), dtype)
    expected = np.ones_like(x) if dtype == "i1" else 2 * x.astype(np.float64) + 1
    return affine, [x], expected.astype(x.dtype)


def mixed_types():
    source = """double mix(bool a, signed char b, short c, int d, long long e,
                           float f, float g, float h, double i) {
      return a + 8. * b + 64. * c + 512. * d + 4096. * e + f / 8. + g / 64.
             + h / 512. + i / 4096.;
    }"""
    inputs = [integers((7, 33), name, seed) for seed, name in enumerate(DTYPES)]
    weights = [8.0**power for power in (0, 1, 2, 3, 4, -1, -2, -3, -4)]
    expected = sum(
        w * x.astype(np.float64) for w, x in zip(weights, inputs, strict=True)
    )
    return lambda b, *x: b.device_call("mix", source, *x, dtype="f64"), inputs, expected


def boolean_result():
    """The function's int becomes a bool as in C++, not by its lowest bit."""
    source = "int even_part(int x) { return x & 2; }"
    x = integers((257,), "i32")
    return (
        lambda b, x: b.device_call("even_part", source, x, dtype="i1"),
        [x],
        x & 2 != 0,
    )


def control_flow():
    x = place(np.arange(-5, 1026), "i64")
    expected = np.array([count_steps(int(n)) for n in x], np.int32)
    return lambda b, x: b.device_call("steps", COLLATZ, x, dtype="i32"), [x], expected


def prologue(op, lhs, rhs):
    x, y = integers(lhs, "bf16"), integers(rhs, "bf16", seed=1)
    expected = (2 * x.astype(np.float32) + 1) @ y.astype(np.float32)
    return lambda b, x, y: b.contract(op, affine(b, x), y, "f32"), [x, y], expected


def epilogue(op, lhs, rhs):
    """The function sees the sum before it is rounded to bf16."""
    x, y = integers(lhs, "bf16"), integers(rhs, "bf16", seed=1)
    expected = 2 * (x.astype(np.float32) @ y.astype(np.float32)) + 1
    return (
        lambda b, x, y: affine(b, b.contract(op, x, y)),
        [x, y],
        expected.astype(x.dtype),
    )


def namesakes():
    def build(b, x):
        total = b.reduce("add", b.device_call("f", LOOK_UP % (2, 3), x), [1])
        return b.device_call("f", LOOK_UP % (5, 7), total)

    x = integers((33, 257), "f32")
    total = (x * np.where(x > 0, 3, 2)).sum(1)
    return build, [x], (total * np.where(total > 0, 7, 5)).astype(np.float32)


CONTRACTIONS = [
    ("matvec", (65, 4099), (4099,)),
    ("vecmat", (4099,), (4099, 65)),
    ("dot", (65537,), (65537,)),
    ("matmul", (65, 3), (3, 33)),
    ("matmul", (129, 257), (257, 65)),
]
CASES = {
    **{dtype: (same_type, dtype) for dtype in DTYPES},
    **{
        f"{case.__name__}-{op}-{rhs[0]}": (case, op, lhs, rhs)
        for case in (prologue, epilogue)
        for op, lhs, rhs in CONTRACTIONS
    },
    **{
        case.__name__: (case,)
        for case in (mixed_types, boolean_result, control_flow, namesakes)
    },
}


def make_case(name):
    case, *arguments = CASES[name]
    build, inputs, expected = case(*arguments)
    return tenon.compile(program(build, *inputs)), inputs, expected


def fused_kernels(plan):
    """One does all the work. Another may add up the parts of a split product."""
    kernels = _testing.kernels(plan)
    assert sum(not k.schedule.startswith("combine for") for k in kernels) == 1
    return kernels


def run_one_kernel(gpu, function, *inputs):
    call = _testing.StagedCall(gpu, function, *inputs)
    fused_kernels(call.plan)
    call.launch()
    return call


def compile_unary(source, x):
    return tenon.compile(program(lambda b, x: b.device_call("f", source, x), x))


@matrix("name", CASES)
def test_assembles(assemble, name):
    toolkit = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"))
    if not any(toolkit.glob("lib*/libnvrtc.*")) and not ctypes.util.find_library(
        "nvrtc"
    ):
        pytest.skip("needs NVRTC")
    function, inputs, _ = make_case(name)
    target = _testing.Device.open_target("sm_90")
    for kernel in fused_kernels(_testing.plan(function, *inputs, device=target)):
        assemble("sm_90", kernel.image.decode().rstrip("\0"))


@matrix("name", CASES)
def test_values(gpu, name):
    function, inputs, expected = make_case(name)
    (result,) = run_one_kernel(gpu, function, *inputs).results()
    assert result.dtype == expected.dtype
    np.testing.assert_array_equal(result.astype(float), expected.astype(float))


def test_math_functions_beside_tenons_own(gpu):
    """Large arguments need a table that both copies of the math library have."""

    def build(b, x):
        return b.op("arith.addf", b.device_call("cos", "", x), b.op("math.sin", x))

    x = place(np.geomspace(1e-3, 1e15, 1031), "f64")
    (result,) = run_one_kernel(gpu, tenon.compile(program(build, x)), x).results()
    np.testing.assert_allclose(result, np.cos(x) + np.sin(x), rtol=0, atol=1e-15)


def test_example(gpu):
    function = tenon.compile((PROGRAMS.parent / "device_function.mlir").read_text())
    w, x = place(integers((65, 257), "f32") / 32, "bf16"), integers((257,), "bf16")
    (result,) = run_one_kernel(gpu, function, w, x).results()
    y = w.astype(float) @ x.astype(float)
    expected = y * np.tanh(np.log1p(np.exp(y)))
    np.testing.assert_allclose(result.astype(float), expected, rtol=2**-8)


def test_another_source_is_another_kernel(gpu):
    x = integers((33,), "i32")
    for factor in (2, 3):
        function = compile_unary(f"int f(int x) {{ return {factor} * x; }}", x)
        (result,) = run_one_kernel(gpu, function, x).results()
        np.testing.assert_array_equal(result, factor * x)


def test_another_header_is_another_kernel(gpu, tmp_path):
    x, header = integers((33,), "i32"), tmp_path / "f.h"
    for factor in (2, 3):
        header.write_text(f"int f(int x) {{ return {factor} * x; }}")
        function = compile_unary(f'#include "{header}"', x)
        (result,) = run_one_kernel(gpu, function, x).results()
        np.testing.assert_array_equal(result, factor * x)


def test_compile_error_has_the_log(gpu):
    x = integers((33,), "i32")
    function = compile_unary("int f(int x) { return oops; }", x)
    with pytest.raises(ValueError, match=r"(?s):2:8: device function 'f'.*oops"):
        _testing.StagedCall(gpu, function, x)


def test_reference_refuses(gpu):
    x = integers((33,), "i32")
    call = run_one_kernel(gpu, compile_unary("int f(int x) { return x; }", x), x)
    with pytest.raises(ValueError, match="does not run CUDA or HIP source"):
        call.check()
