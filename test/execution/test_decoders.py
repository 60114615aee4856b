"""Weights that are decoded inside their product, by every generator."""

from itertools import product

import numpy as np
import pytest

import tenon
from benchmarks.quantized.formats import FORMATS, Format, Stored
from chips import skip_without
from support import ALL_DTYPES, NAMES, integers, matrix, one_in, place, run, run_forced
from tenon import _testing
from tenon._graph import Graph
from test_code_objects import CHIPS
from test_indexing import rotate_halves
from test_preludes import center, normed
from test_ptx import open_target


def flatten(g, x):
    return g.collapse(x, [1, len(x.shape) - 1])


def by_groups(g, op, x, groups):
    return g.apply(
        op, x, flatten(g, g.repeat(groups, {2: x.shape[1] // groups.shape[1]}))
    )


def fields(word, field, signed=False, zero=0):
    """Rows of words, whose fields lose an integer before they become floats."""
    each = np.dtype(ALL_DTYPES[word]).itemsize * 8 // int(field[1:])

    def decode(g, dtype, words, scales):
        codes = flatten(g, g.unpack(words, field))
        codes = g.cast("arith.extsi" if signed else "arith.extui", codes, "i32")
        codes = g.cast("arith.sitofp", g.apply("subi", codes, zero), "f32")
        codes = g.cast("arith.truncf", codes, dtype)
        return by_groups(g, "mulf", codes, scales)

    def tensors(n, k, groups, dtype):
        return [Stored((n, k // each), word), Stored((n, groups), dtype, True)]

    return Format(tensors, decode)


def _in_f32(g, dtype, words, scales, offsets):
    codes = g.cast("arith.sitofp", flatten(g, g.unpack(words, "i4")), "f32")
    values = by_groups(g, "addf", by_groups(g, "mulf", codes, scales), offsets)
    return g.cast("arith.truncf", values, dtype)


def _scattered(g, dtype, words, scales, order):
    """Each column names its group, as under GPTQ's `g_idx`."""
    codes = flatten(g, g.unpack(g.transpose(words, [1, 0]), "i4"))
    groups = g.apply("remui", order, scales.shape[0])
    spread = g.transpose(g.gather(scales, [0], groups), [1, 0])
    return g.apply("mulf", g.cast("arith.uitofp", codes, dtype), spread)


def _halves(g, dtype, blocks, scales):
    """Blocks of 18 bytes, whose last 16 have low nibbles and then high ones."""
    n, count, _ = blocks.shape
    packed = g.slice(blocks, [0, 0, 2], [n, count, 16], [1, 1, 1])
    codes = flatten(g, g.transpose(g.unpack(packed, "i4"), [0, 1, 3, 2]))
    return by_groups(g, "mulf", g.cast("arith.sitofp", codes, dtype), scales)


def _turned_bytes(g, dtype, codes, scales):
    codes = g.cast("arith.uitofp", g.transpose(codes, [1, 0]), dtype)
    return by_groups(g, "mulf", g.apply("subf", codes, 131), scales)


def scales_of(n, groups, dtype):
    return Stored((n, groups), dtype, True)


ALL = FORMATS | {
    "signed": fields("i32", "i4", signed=True),
    "two-bit": fields("i8", "i2", zero=1),
    "long": fields("i64", "i4", zero=-3),
    "short": fields("i16", "i4", zero=200),
    "bytes": fields("i32", "i8", zero=128),
    "rounded": fields("i32", "i8", signed=True, zero=2500),
    "in-f32": Format(
        lambda n, k, g, _: [Stored((n, k // 8), "i32"), *[scales_of(n, g, "f32")] * 2],
        _in_f32,
    ),
    "scattered": Format(
        lambda n, k, g, t: [
            Stored((k // 8, n), "i32"),
            scales_of(g, n, t),
            Stored((k,), "i32"),
        ],
        _scattered,
    ),
    "halves": Format(
        lambda n, k, g, t: [Stored((n, k // 32, 18), "i8"), scales_of(n, g, t)], _halves
    ),
    "turned": Format(
        lambda n, k, g, t: [Stored((k, n), "i8"), scales_of(n, g, t)], _turned_bytes
    ),
}


def fill(stored, seed):
    """Products of these are rounded, but their sums are exact in f32."""
    random = np.random.default_rng(seed)
    if stored.dtype == "f8E8M0FNU":
        values = 2.0 ** random.integers(-2, 3, stored.shape)
    elif stored.is_scale:
        values = random.integers(128, 256, stored.shape) / 128
    elif stored.dtype.startswith("i"):
        values = random.integers(-(2**63), 2**63 - 1, stored.shape)
        values = values.astype(ALL_DTYPES[stored.dtype])
    else:
        values = random.integers(-30, 31, stored.shape) / 2
    return place(values, stored.dtype)


def weights(name, n, k, group, dtype="bf16", seed=0):
    tensors = ALL[name].list_tensors(n, k, k // group, dtype)
    return [fill(stored, [seed, nth]) for nth, stored in enumerate(tensors)]


def write(build, *arrays, static=False):
    """Only the first array's rows may be a `?`."""
    g = Graph()
    shapes = [x.shape for x in arrays]
    shapes[0] = shapes[0] if static else (None, *shapes[0][1:])
    values = [g.tensor(s, NAMES[x.dtype]) for s, x in zip(shapes, arrays, strict=True)]
    results = build(g, *values)
    return g.finish(*(results if isinstance(results, list) else [results]))


def multiply(g, name, x, stored):
    w = ALL[name].decode(g, x.dtype, *stored)
    return g.contract("matmul", x, g.transpose(w, [1, 0]), "f32")


def linear(name, m, n, k, group=32, dtype="bf16"):
    inputs = [integers((m, k), dtype, largest=1), *weights(name, n, k, group, dtype)]
    return write(lambda g, x, *w: multiply(g, name, x, w), *inputs), *inputs


@matrix(
    "name, dtype, m",
    product(ALL, ["bf16", "f16"], [1, 5]),
    always=lambda name, dtype, m: (dtype, m) == ("bf16", 5),
)
def test_a_weight_has_the_value_that_the_program_gives_it(device, name, dtype, m):
    if dtype == "f16" and name == "mxfp4":
        pytest.skip("a scale of e8m0 may not fit f16")
    schedule = "#tenon.skinny<threads=128, slices=2, rows=1, columns=1, vector=32>"
    run_forced(device, *linear(name, m, 40, 320, dtype=dtype), schedule=schedule)


@matrix("name, m", product(FORMATS, [1, 3, 20, 70]), always=one_in(5))
def test_a_product_is_one_kernel(device, name, m):
    run(device, *linear(name, m, 136, 384, group=64), kernels=1)


@matrix("group, k", [(96, 192), (8, 72), (200, 200), (256, 512)])
def test_groups_of_any_size(device, group, k):
    run(device, *linear("gptq", 2, 24, k, group), kernels=1)
    run(device, *linear("packed", 2, 21, k, group), kernels=1)


@matrix("group, offset", product([3, 4, 6], [1, 3]))
def test_groups_along_rows_that_start_off_a_vector(device, group, offset):
    def scale(g, x, scales):
        return by_groups(g, "mulf", x, scales)

    def sum_along(axis):
        return lambda g, *inputs: g.reduce("add", scale(g, *inputs), [axis])

    x = place(integers((67, 41 * group), "f32"), offset=offset)
    scales = integers((67, 41), "f32", largest=50)
    for build in (scale, sum_along(0), sum_along(1)):
        run(device, write(build, x, scales, static=True), x, scales, kernels=1)


SKINNY = [
    "threads=128, slices=1, rows=4, columns=1, vector=16, unroll=2, stream=true",
    "threads=256, slices=4, rows=2, columns=1, vector=32, stage=true",
    "threads=128, slices=2, rows=2, columns=1, vector=8, unroll=2, splits=2",
    "threads=128, slices=1, rows=1, columns=1, vector=1, unroll=16",
]
OTHERS = [
    "mma<m=64, n=64, k=32, subgroup_m=32, subgroup_n=32, stages=2>",
    "tile<m=32, n=32, k=16, thread_m=2, thread_n=2>",
    "row<threads=128, lanes=32, vector=8>",
    "column<threads=128, lanes=32, vector=2>",
]


@matrix(
    "name, schedule",
    product(
        ["packed", "gptq", "awq", "nf4", "fp8"],
        [*(f"skinny<{fields}>" for fields in SKINNY), *OTHERS],
    ),
    always=one_in(4),
)
def test_every_generator_decodes(device, name, schedule):
    run_forced(device, *linear(name, 3, 72, 448, 64), schedule=f"#tenon.{schedule}")


FILLED = [
    "m=64, n=24, swap=true",
    "m=128, n=32, consumers=2, swap=true, cluster_m=2",
    "m=64, n=128, splits=2",
    "m=64, n=64, sharers=2",
    "m=256, n=16, consumers=2, swap=true",
]


@matrix(
    "name, fields",
    product([*FORMATS, "turned", "scattered"], FILLED),
    always=one_in(6),
)
def test_warps_decode_into_the_stages(device, name, fields):
    """The last slab is short, and the last tile of weights sticks out."""
    schedule = f"#tenon.warpgroup<{fields}, stages=4, decode=true>"
    run_forced(device, *linear(name, 20, 200, 608), schedule=schedule)


@matrix("name", ["packed", "gptq", "awq"])
def test_weights_may_pass_through_the_workspace(device, name):
    schedule = "#tenon.warpgroup<m=64, n=64, stages=3, repack_n=true>"
    run_forced(device, *linear(name, 20, 72, 160), schedule=schedule)


@matrix(
    "schedule",
    [
        "skinny<threads=128, slices=2, rows=1, columns=1, vector=16>",
        "warpgroup<m=64, n=16, swap=true, stages=4, decode=true>",
    ],
)
def test_steps_past_the_end_repeat_no_infinity(device, schedule):
    text, x, codes, scales = linear("int8", 9, 64, 80, group=16)
    x[...], codes[...] = abs(x), abs(codes) // 2 | 1
    scales[:, -1] = np.inf
    outcome = run_forced(
        device, text, x, abs(codes), scales, schedule=f"#tenon.{schedule}"
    )
    assert np.isposinf(outcome.result).all()


@matrix("code, dtype", product(["f8E4M3FN", "f8E5M2", "i8"], ["bf16", "f16"]))
def test_every_byte(device, code, dtype):
    """Each row has one code, at a place of its own in a word and a lane."""
    every = np.arange(256, dtype=np.uint8)
    codes = np.zeros((256, 64), np.uint8)
    codes[every, every * 7 % 64] = every
    codes = place(codes.view(ALL_DTYPES[code]))
    inputs = place(np.ones((2, 64)), dtype), codes, place(np.ones((256, 1)), dtype)
    text = write(lambda g, x, *w: multiply(g, "fp8", x, w), *inputs)
    schedule = "#tenon.skinny<threads=128, slices=1, rows=1, columns=1, vector=16>"
    result = run_forced(device, text, *inputs, schedule=schedule).result
    np.testing.assert_array_equal(result[0], every.view(codes.dtype).astype("f4"))


def layer(name, m, widths, k, rotates=False):
    """Products of one normed input, each with weights of its own."""
    stored = [weights(name, n, k, 64, seed=seed) for seed, n in enumerate(widths)]

    def build(g, x, scale, *rest):
        y, count = normed(g, center, x, scale), len(stored[0])
        results = [
            multiply(g, name, y, rest[first : first + count])
            for first in range(0, len(rest), count)
        ]
        if rotates:
            heads = g.expand(results[0], [[1, m], [widths[0] // 64, 64]])
            results[0] = rotate_halves(g, heads)
        return results

    inputs = [integers((m, k), "bf16", largest=1), integers((k,), "bf16", 1, 1)]
    inputs += [x for own in stored for x in own]
    return write(build, *inputs, static=True), *inputs


@matrix(
    "name, m, stage",
    product(["packed", "gptq", "awq"], [1, 3], ["", ", stage=true"]),
    always=one_in(3),
)
def test_a_norm_joins_products_of_several_widths(device, name, m, stage):
    skip_without(device, "warpgroups")
    schedule = (
        f"#tenon.skinny<threads=128, slices=2, rows=2, columns=1, vector=16{stage}>"
    )
    program = layer(name, m, [128, 64], 128, rotates=True)
    run(device, *program, schedule=schedule, kernels=1, exact=False)


@matrix(
    "chip, name, m",
    product(["sm_80", "sm_90", *CHIPS], ["packed", "awq", "nf4", "fp8"], [1, 48, 128]),
    always=one_in(12),
)
def test_few_rows_need_no_copy_of_the_weights(chip, name, m):
    n, k = 4096, 2048
    text, *inputs = linear(name, m, n, k, 128)
    plan = _testing.plan(tenon.compile(text), *inputs, device=open_target(chip))
    assert all("repack" not in kernel.schedule for kernel in _testing.kernels(plan))
    assert plan.workspace_size < 2 * n * k
