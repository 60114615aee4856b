"""Data, programs and the checked run that the execution tests share."""

import json
import math
import os
import shutil
import zlib
from pathlib import Path
from typing import NamedTuple

import ml_dtypes
import numpy as np
import pytest

import tenon
from chips import list_needs, skip_without
from tenon import _testing
from tenon._arguments import bind
from tenon._builder import Builder

DTYPES = {
    "i1": np.bool_,
    "i8": np.int8,
    "i16": np.int16,
    "i32": np.int32,
    "i64": np.int64,
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "f32": np.float32,
    "f64": np.float64,
}
FLOAT8 = {
    "f8E4M3FN": ml_dtypes.float8_e4m3fn,
    "f8E4M3FNUZ": ml_dtypes.float8_e4m3fnuz,
    "f8E5M2": ml_dtypes.float8_e5m2,
    "f8E5M2FNUZ": ml_dtypes.float8_e5m2fnuz,
    "f8E8M0FNU": ml_dtypes.float8_e8m0fnu,
}
ALL_DTYPES = DTYPES | FLOAT8
FLOATS = ["f16", "bf16", "f32", "f64"]
INTEGERS = ["i8", "i16", "i32", "i64"]
PROGRAMS = Path(__file__).parents[2] / "examples" / "programs"

NAMES = {np.dtype(dtype): name for name, dtype in ALL_DTYPES.items()}


def label(value):
    """A parameter as it appears in a test's name."""
    return "x".join(map(str, value)) if isinstance(value, tuple) else str(value)


def matrix(names, rows, always=lambda *row: True):
    """Parametrises a test. The rows that `always` rejects run only with --deep."""
    rows = [row if "," in names else (row,) for row in rows]
    return pytest.mark.parametrize(
        names,
        [
            pytest.param(
                *row,
                id="-".join(map(label, row)),
                marks=() if always(*row) else pytest.mark.deep,
            )
            for row in rows
        ],
    )


def one_in(count):
    """For `matrix`: a fixed, scattered share of its rows."""
    return lambda *row: zlib.crc32(repr(row).encode()) % count == 0


# Data


def place(values, dtype=None, offset=0):
    """A dense copy that starts `offset` elements after a 256-byte boundary."""
    values = np.asarray(values, ALL_DTYPES.get(dtype))
    memory = np.zeros(values.nbytes + 512, np.uint8)
    start = -memory.ctypes.data % 256 + offset * values.itemsize
    copy = np.ndarray(values.shape, values.dtype, memory, start)
    copy[...] = values
    return copy


def integers(shape, dtype, seed=0, largest=3):
    """Small integers, so that sums are exact; none is 0, so that each counts."""
    random = np.random.default_rng([seed, *shape])
    signs = random.choice([-1, 1], shape)
    values = signs * random.integers(1, largest + 1, shape)
    return place(signs > 0 if dtype == "i1" else values, dtype)


def data_for(kind, shape, axes, dtype):
    """Data on which a reduction notices an element that it skips or repeats."""
    length = max(1, math.prod(shape[axis] for axis in axes))
    rare = np.random.default_rng(shape).random(shape) < 0.7 / length
    if dtype == "i1" and kind in ("max", "umax", "or", "any"):
        return place(rare)
    if dtype == "i1" and kind in ("min", "umin", "and", "all", "mul"):
        return place(~rare)
    if kind in ("add", "xor"):
        return integers(shape, dtype)
    if kind == "mul":
        return place(integers(shape, "i8", largest=1) * np.where(rare, 2, 1), dtype)
    values = integers(shape, "i8", largest=127)
    common = {"or": 0, "any": 0, "and": -1}
    if kind in common:
        return place(np.where(rare, values, common[kind]), dtype)
    return place(np.where(rare, 0, values) if kind == "all" else values, dtype)


# Programs


def program(build, *arrays, static=False):
    """The text of `build(builder, *values)`, with arguments typed like `arrays`."""
    builder = Builder()
    values = [
        builder.tensor((n if static else None for n in x.shape), NAMES[x.dtype])
        for x in arrays
    ]
    results = build(builder, *values)
    return builder.finish(*(results if isinstance(results, list) else [results]))


def list_candidates(device, build, *arrays, **options):
    """The legal schedules that generators offer when timings will choose."""
    compiled = tenon.compile(program(build, *arrays), **options)._program
    tensors = bind(compiled, arrays, (), None).inputs
    target = _testing.Device.open_target(device.arch)
    survey = json.loads(compiled.survey(target, tensors, "", 0, 0, 0))
    return sorted(survey["schedules"])


def contraction(op, dtype=""):
    return lambda b, x, y: b.contract(op, x, y, dtype)


def reduction(kind, axes, dtype=""):
    return lambda b, x: b.reduce(kind, x, axes, dtype)


def arg_reduction(kind, axis):
    return lambda b, x: b.arg_reduce(kind, x, axis)


def elementwise(op):
    return lambda b, *operands: b.op(op, *operands)


def every_math_function(b, x):
    """What needs a vendor's library, or might by mistake."""
    unary = """exp exp2 expm1 log log2 log10 log1p sin cos tan asin acos atan sinh cosh
        tanh asinh acosh atanh erf erfc cbrt rsqrt sqrt round"""
    n = b.cast("arith.fptosi", x, "i64")
    return [
        *(b.op(f"math.{name}", x) for name in unary.split()),
        *(b.op(name, x, x) for name in ("math.powf", "math.atan2", "arith.remf")),
        b.op("math.ipowi", n, n),
        b.test("math.isnormal", x),
    ]


def _operand_shapes(op, m, n, k, batch=3):
    return {
        "batch_matmul": [(batch, m, k), (batch, k, n)],
        "matmul": [(m, k), (k, n)],
        "matvec": [(m, k), (k,)],
        "vecmat": [(k,), (k, n)],
        "dot": [(k,), (k,)],
    }[op]


def operands(op, m, n, k, dtype="f32", rhs_dtype=None, batch=3):
    lhs, rhs = _operand_shapes(op, m, n, k, batch)
    return integers(lhs, dtype), integers(rhs, rhs_dtype or dtype, seed=1)


# Running


class Outcome(NamedTuple):
    results: list
    kernels: list
    explanation: str

    @property
    def result(self):
        (result,) = self.results
        return result


def run(
    device,
    source,
    *args,
    static=False,
    out=None,
    exact=True,
    allow_undetermined=False,
    kernels=None,
    precision="default",
    batch_invariant=False,
    **overrides,
):
    """Runs text, or a builder's function, and compares with the reference.

    Results must be equal to the reference evaluator's, or with `exact=False`
    within its tolerance. `kernels` is the number that must be launched, not
    counting those that repack or combine for a product.
    """
    text = source if isinstance(source, str) else program(source, *args, static=static)
    print(text)  # Shown only if the test fails.
    function = tenon.compile(text, precision=precision, batch_invariant=batch_invariant)
    function = _testing.override(function, **overrides)
    call = _testing.StagedCall(device, function, *args, out=out)
    print(call.plan.explanation)
    call.launch()
    error = call.check(allow_undetermined=allow_undetermined)
    if exact:
        assert error == 0
    launched = _testing.kernels(call.plan)
    if kernels is not None:
        assert sum(kernel.schedule.startswith("#") for kernel in launched) == kernels
    return Outcome(call.results(), launched, call.plan.explanation)


def run_forced(device, source, *args, schedule, precision="default", **options):
    """Like `run`, but skips the test if the chip lacks what `schedule` needs."""
    skip_without(device, *list_needs(schedule, precision))
    return run(device, source, *args, schedule=schedule, precision=precision, **options)


def find_tool(name):
    """The path of a tool of this build or archive. Skips the test if there is none."""
    top = Path(__file__).parents[2]
    folders = [top / "build" / "bin", top / "bin", *os.get_exec_path()]
    path = shutil.which(name, path=os.pathsep.join(map(str, folders)))
    return path or pytest.skip(f"needs {name}")


def skip_without_libdevice():
    roots = [os.environ.get(name) for name in ("CUDA_HOME", "CUDA_PATH")]
    if not os.environ.get("TENON_LIBDEVICE") and not any(
        Path(root, "nvvm/libdevice/libdevice.10.bc").exists()
        for root in [*filter(None, roots), "/usr/local/cuda"]
    ):
        pytest.skip("needs CUDA's libdevice")


def skip_without_ocml():
    root = Path(os.environ.get("ROCM_PATH", "/opt/rocm"))
    if not os.environ.get("TENON_OCML") and not any(
        (root / folder / "amdgcn/bitcode/ocml.bc").exists() for folder in (".", "lib")
    ):
        pytest.skip("needs ROCm's ocml")


def skip_without_math_library(device):
    if device.location[0] == _testing.CUDA:
        skip_without_libdevice()
    elif device.location[0] == _testing.HIP:
        skip_without_ocml()
