"""The 8-bit floats, code by code, against ml_dtypes, PyTorch and the reference."""

import re
from itertools import product

import numpy as np
import pytest

import tenon
from support import (
    ALL_DTYPES,
    FLOAT8,
    FLOATS,
    arg_reduction,
    contraction,
    integers,
    matrix,
    one_in,
    place,
    program,
    reduction,
    run,
)
from test_code_objects import compile_checked, disassemble
from test_linalg import generic, wrap
from test_ptx import assemble_all, compile_kernels

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

SIGNED = [name for name in FLOAT8 if name != "f8E8M0FNU"]
NATIVE_TO = {
    "gfx90a": [],
    "gfx1100": [],
    "gfx942": ["f8E4M3FNUZ", "f8E5M2FNUZ"],
    "gfx950": ["f8E4M3FN", "f8E5M2"],
    "gfx1201": ["f8E4M3FN", "f8E5M2"],
}


def all_codes(dtype):
    return place(np.arange(256, dtype=np.uint8).view(FLOAT8[dtype]))


def all_halves(dtype):
    return place(np.arange(65536, dtype=np.uint16).view(ALL_DTYPES[dtype]))


def around_each_tie(dtype):
    """Each number and midpoint, with the f32s beside it, and the extremes."""
    numbers = all_codes(dtype).astype(np.float64)
    numbers = np.unique(abs(numbers[np.isfinite(numbers)]))
    numbers = np.append(numbers, 2 * numbers[-1] - numbers[-2])
    points = np.float32([*numbers, *(numbers[1:] + numbers[:-1]) / 2, 1.5 * 2.0**127])
    beside = [np.nextafter(points, np.float32(end)) for end in (0, np.inf)]
    extremes = np.float32([0, 1e-45, 1e-39, 3e38, np.inf, np.nan])
    sizes = np.concatenate([points, *beside, extremes])
    return place(np.concatenate([sizes, -sizes]))


def to(*dtypes):
    return lambda b, x: [
        b.convert(x, dtype, from_unsigned=False, to_unsigned=False) for dtype in dtypes
    ]


def assert_same(actual, expected):
    """Any NaN matches any other. The two zeros differ."""
    assert actual.dtype == expected.dtype
    actual, expected = actual.astype(np.float64), expected.astype(np.float64)
    np.testing.assert_array_equal(actual, expected)
    zeros = expected == 0
    assert (np.signbit(actual[zeros]) == np.signbit(expected[zeros])).all()


def rounded(x, dtype):
    if dtype != "f8E8M0FNU":
        return x.astype(np.float32).astype(FLOAT8[dtype])
    # PyTorch drops the sign and takes 0 for the least power, where this has NaN.
    fraction, exponent = np.frexp(np.maximum(abs(x.astype(np.float64)), 2.0**-127))
    codes = np.where(np.isfinite(fraction), exponent + 126 + (fraction >= 0.75), 255)
    return codes.clip(0, 255).astype(np.uint8).view(FLOAT8[dtype])


@matrix("dtype", FLOAT8)
def test_widening_every_code(device, dtype):
    x = all_codes(dtype)
    for wide, y in zip(FLOATS, run(device, to(*FLOATS), x).results, strict=True):
        assert_same(y, x.astype(np.float64).astype(ALL_DTYPES[wide]))


@matrix("dtype", FLOAT8)
def test_rounding_around_every_tie(device, dtype):
    x = around_each_tie(dtype)
    assert_same(run(device, to(dtype), x).result, rounded(x, dtype))


@matrix("half", ["f16", "bf16"])
def test_rounding_every_half(device, half):
    x = all_halves(half)
    for dtype, y in zip(FLOAT8, run(device, to(*FLOAT8), x).results, strict=True):
        assert_same(y, rounded(x, dtype))


def test_doubles_pass_through_f32(device):
    x = place([1.0625 + 2.0**-40, 1.0625 + 2.0**-20, 1e300], "f64")
    y = run(device, to("f8E4M3FN"), x).result
    assert_same(y, place([1, 1.125, np.nan], "f8E4M3FN"))


@matrix("dtype", FLOAT8)
def test_rounding_is_pytorchs(torch, dtype):
    x = torch.from_numpy(np.append(around_each_tie(dtype), all_halves("f16")))
    theirs = getattr(torch, np.dtype(FLOAT8[dtype]).name)
    # These are the two places where its releases differ from each other.
    if dtype == "f8E8M0FNU":
        x = x[~((x.abs() > 2.0**-127) & (x.abs() < 1.5 * 2.0**-127))]
    if dtype == "f8E4M3FN" and torch.tensor(1e3).to(theirs).float() == 448:
        x = x.clamp(-448, 448)
    y = tenon.compile(program(to(dtype), x.numpy()))(x)
    assert y.dtype == theirs
    assert_same(y.float().numpy(), x.to(theirs).float().numpy())


@matrix("dtype", FLOAT8)
def test_to_other_narrow_types(device, dtype):
    x, others = all_codes(dtype), [other for other in FLOAT8 if other != dtype]
    *floats, is_true = run(device, to(*others, "i1"), x).results
    for other, y in zip(others, floats, strict=True):
        assert_same(y, rounded(x, other))
    assert (is_true == (x.astype(np.float32) != 0)).all()


@matrix("source", ["i8", "i32"])
def test_from_integers(device, source):
    x = place(np.arange(-128, 128) * (1 if source == "i8" else 5), source)
    for dtype, y in zip(FLOAT8, run(device, to(*FLOAT8), x).results, strict=True):
        assert_same(y, rounded(x, dtype))


@matrix("dtype", FLOAT8)
def test_bits_are_kept(device, dtype):
    def build(b, bits):
        moved = b.transpose(b.bitcast(bits, dtype), [1, 0])
        return [moved, b.bitcast(moved, "i8")]

    bits = place(np.arange(-128, 128).reshape(8, 32), "i8")
    for y in run(device, build, bits, allow_undetermined=True).results:
        assert y.tobytes() == bits.T.tobytes()


@matrix("dtype", FLOAT8)
def test_arithmetic_on_every_code(device, dtype):
    def build(b, x, y):
        is_less = b.compare("olt", x, y)
        return [
            *(b.op(f"arith.{op}", x, y) for op in ("addf", "mulf", "maximumf")),
            b.op("arith.negf", x),
            b.select(is_less, x, b.full(2, x)),
            *(b.test(f"math.{op}", x) for op in ("isnan", "isinf", "isnormal")),
        ]

    x = np.tile(all_codes(dtype), 4)
    run(device, build, place(x), place(np.random.default_rng(0).permutation(x)))


@matrix(
    "kind, dtype",
    product(["add", "max", "min", "any", "all", "argmax"], FLOAT8),
    always=one_in(2),
)
def test_reductions(device, kind, dtype):
    codes = np.random.default_rng(0).permutation(all_codes(dtype)).reshape(32, 8)
    x = np.tile(codes, 5)
    if kind == "add":
        x = abs(integers((5, 300), "f32")).astype(x.dtype)
    build = arg_reduction("max", 1) if kind == "argmax" else reduction(kind, [1])
    run(device, build, place(x), exact=False)


@matrix("m, dtype", product([1, 5, 70], SIGNED), always=one_in(2))
def test_products_with_wider_factors(device, m, dtype):
    x, w = integers((m, 96), "bf16"), integers((40, 96), dtype, seed=1)
    y = run(device, contraction("matmul", "f32"), x, w.T).result
    assert (y == x.astype(np.float32) @ w.T.astype(np.float32)).all()


@matrix(
    "m, wide, dtype", product([1, 8, 70], ["f16", "bf16"], SIGNED), always=one_in(4)
)
def test_every_code_in_a_product(device, m, wide, dtype):
    """Products widen several codes at once. Each row here has one, amid zeros."""
    codes, w = all_codes(dtype), place(np.zeros((256, 128)), dtype)
    w[np.arange(256), np.arange(256) % 128] = codes

    def build(b, x, w):
        return b.contract("matmul", x, b.cast("arith.extf", w, wide), "f32")

    x = place(np.ones((m, 128)), wide)
    y = run(device, build, x, w.T, exact=False).result
    np.testing.assert_array_equal(y, np.tile(codes.astype(np.float32), (m, 1)))


@matrix("dtype", FLOAT8)
def test_indexing(device, dtype):
    def build(b, x, i):
        rows = b.gather(x, [0], i)
        return [b.concat([x, rows], 0), b.scatter(b.op("math.absf", rows), x, [0], i)]

    x, i = place(all_codes(dtype).reshape(8, 32)), place([7, 0, 3], "i64")
    joined, _ = run(device, build, x, i).results
    assert joined.tobytes() == x.tobytes() + x[i].tobytes()


@matrix("dtype", FLOAT8)
def test_linalg_skips_nan_without_an_infinity(device, dtype):
    x, least = place([[np.nan, 2, 0.5], [np.nan] * 3], dtype), place([1, 1], dtype)
    body = f"%r = arith.maxnumf %a, %b : {dtype} linalg.yield %r : {dtype}"
    (y,) = generic(device, "mk->m", body, [x], [least])
    assert_same(y, place([2, 1], dtype))


def test_linalg_products(device):
    x, w = integers((5, 64), "f8E4M3FN"), integers((64, 24), "f8E5M2", seed=1)
    zeros = place(np.zeros((5, 24)), "f32")
    y = run(
        device, wrap("linalg.matmul {} -> TYPES", [x, w], [zeros], False), x, w, zeros
    )
    assert (y.result == x.astype(np.float32) @ w.astype(np.float32)).all()


@matrix("dtype", FLOAT8)
def test_scalars_and_constants(device, dtype):
    t = f"tensor<3x{dtype}>"
    text = f"""func.func @f(%s: {dtype}) -> {t} {{
      %c = arith.constant dense<[0.5, 1.0, 4.0]> : {t}
      %x = tensor.splat %s : {t}
      %y = arith.mulf %x, %c : {t}
      return %y : {t}
    }}"""
    assert_same(run(device, text, 2.0).result, place([1, 2, 8], dtype))


def round_trips(b, *xs):
    wide = [b.cast("arith.extf", x, "bf16") for x in xs]
    return [
        b.cast("arith.truncf", b.op("arith.addf", y, y), x.dtype)
        for x, y in zip(xs, wide, strict=True)
    ]


@matrix("arch", ["sm_75", "sm_80", "sm_89", "sm_90", "sm_120"])
def test_nvidia_converts_in_hardware_from_sm_89(assemble, arch):
    inputs = [all_codes(dtype) for dtype in FLOAT8]
    kernels = compile_kernels(arch, round_trips, inputs)
    is_native = arch not in ("sm_75", "sm_80")
    for name in ("f16x2.e4m3x2", "satfinite.e4m3x2.f32", "satfinite.e5m2x2.f32"):
        assert (f"cvt.rn.{name}" in "".join(kernels)) == is_native
    assemble_all(assemble, kernels)


@matrix("chip, dtype", product(NATIVE_TO, FLOAT8), always=one_in(2))
def test_amd_converts_only_its_own_types_in_hardware(chip, dtype):
    (image,) = compile_checked(chip, round_trips, [all_codes(dtype)])
    converts = re.search(r"v_cvt_pk_(fp|bf)8_f32", disassemble(image))
    assert bool(converts) == (dtype in NATIVE_TO[chip])
