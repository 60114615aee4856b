"""A batch-invariant product gives a row the same bits, whatever runs it."""

import random
from functools import partial
from itertools import product

import numpy as np
import pytest

import tenon
from chips import skip_without
from invariance import noise, rearrange
from problems import attribute
from random_programs.schedules import PRODUCT_FIELDS, first_legal, random_schedule
from support import contraction, matrix, place, program, run
from tenon import _testing
from test_decoders import ALL, multiply, weights, write
from test_float8_products import Problem, get_pair
from test_preludes import center, normed

ROWS = [1, 2, 7, 19, 70]


def compute(device, text, *args, schedule="", invariant=True, precision="default"):
    """The bits of the result."""
    function = tenon.compile(text, precision=precision, batch_invariant=invariant)
    call = _testing.StagedCall(
        device, _testing.override(function, schedule=schedule), *args
    )
    print(call.plan.explanation)  # Shown only if the test fails.
    call.launch()
    result = call.results()[0]
    return result.view(f"u{result.itemsize}")


def matmul(*args, static=False):
    wide = "f64" if args[0].dtype == np.float64 else "f32"
    return program(contraction("matmul", wide), *args, static=static)


def count_patterns(device, text_of, x, *others, draw=None, rows=ROWS, **options):
    """How many results the first row has, among other rows and in any place."""
    patterns = set()
    for count in rows:
        at = draw.randrange(count) if draw else 0
        args = [place(np.roll(x[:count], at, axis=0)), *others]
        if draw and len(others) == 1:
            args = [rearrange(arg, draw) for arg in args]
        patterns.add(compute(device, text_of(*args), *args, **options)[at].tobytes())
    return len(patterns)


@matrix(
    "dtype, n, k",
    [
        *product(["bf16", "f16", "f32", "f64"], [1, 40], [5, 13, 256, 777, 2304]),
        ("bf16", 72, 1024),
    ],
    always=lambda *row: row in [("bf16", 72, 1024), ("f32", 1, 777), ("f16", 40, 5)],
)
def test_a_row_ignores_the_others_and_the_layouts(device, dtype, n, k):
    draw = random.Random(k + n)
    x, w = noise((ROWS[-1], k), dtype), noise((k, n), dtype, seed=1)
    run(device, matmul(x, w), x[:3], w, batch_invariant=True, exact=False)

    def text_of(*args):
        return matmul(*args, static=draw.random() < 0.5)

    assert count_patterns(device, text_of, x, w, draw=draw) == 1


@pytest.mark.parametrize("dtype", ["bf16", "f32"])
def test_without_the_option_a_row_has_several_results(device, dtype):
    x, w = noise((ROWS[-1], 1024), dtype), noise((72, 1024), dtype, seed=1).T
    assert count_patterns(device, matmul, x, w, invariant=False) > 1


def test_tf32_keeps_its_order_too(device):
    skip_without(device, "TF32")
    x, w = noise((ROWS[-1], 512)), noise((72, 512), seed=1).T
    assert count_patterns(device, matmul, x, w, precision="tf32") == 1


def test_the_ops_agree(device):
    x, w = noise((3, 2, 520), "bf16"), noise((3, 520, 24), "bf16", seed=1)

    def get(op, *args):
        return compute(device, program(contraction(op, "f32"), *args), *args)

    expected = get("batch_matmul", x, w)[1]
    np.testing.assert_array_equal(get("matmul", x[1], w[1]), expected)
    np.testing.assert_array_equal(get("matmul", w[1].T, x[1].T).T, expected)
    np.testing.assert_array_equal(get("vecmat", x[1, 0], w[1]), expected[0])
    np.testing.assert_array_equal(get("matvec", x[1], w[1, :, 5]), expected[:, 5])
    assert get("dot", x[1, 0], w[1, :, 5]) == expected[0, 5]


def test_steps_are_counted_as_the_program_has_them(device):
    x, w = noise((3, 6, 48), "bf16"), noise((6, 48, 24), "bf16", seed=1)

    def build(b, x, w):
        return b.contract("matmul", b.collapse(x, [1, 2]), b.collapse(w, [2, 1]), "f32")

    text = program(build, x, w, static=True)
    turned = place(x.swapaxes(1, 2)).swapaxes(1, 2), place(w.swapaxes(0, 1))
    np.testing.assert_array_equal(
        compute(device, text, turned[0], turned[1].swapaxes(0, 1)),
        compute(device, text, x, w),
    )


def test_a_sum_that_underflows_is_positive_zero(device):
    x, w = place(np.full((ROWS[-1], 64), -1e-30), "f32"), np.full((64, 8), 1e-30, "f4")
    for k, count in product([63, 64], [1, 20]):
        assert not compute(device, matmul(x, w), x[:count, :k], w[:k]).any()


@matrix("k", [33000, 1_050_000], always=lambda k: False)
def test_a_long_sum_has_more_chunks(device, k):
    x, w = noise((3, k), "bf16"), noise((2, k), "bf16", seed=1).T
    run(device, matmul(x, w), x, w, batch_invariant=True, exact=False)
    whole = "#tenon.mma<m=16, n=16, k=64, subgroup_m=16, subgroup_n=16>"
    np.testing.assert_array_equal(
        compute(device, matmul(x, w), x, w, schedule=whole),
        compute(device, matmul(x, w, static=True), x, w),
    )


def list_schedules(draw, generator, chunks):
    fields = PRODUCT_FIELDS[generator] | {"splits": [1, chunks], "blocks": [0]}
    fields |= {
        "skinny": {
            "threads": [256, 512],
            "slices": [1 << (chunks - 1).bit_length()],
            "vector": [1, 2, 4, 8, 16, 32],
            "splits": [1],
            "fold": [1],
            "peel": ["false"],
            "stage": ["false", "true"],
            "half": ["false", "true"],
        },
        "mma": {"slices": [1], "realign": ["false", "false", "true"]},
        "tile": {"slices": [1]},
        "warpgroup": {"sharers": [1], "decode": ["false", "true"]},
    }[generator]
    if generator == "warpgroup":
        del fields["blocks"]
    return (random_schedule(draw, generator, fields) for _ in range(3000))


def check_schedules(device, text, *args, generators, chunks, seed):
    expected, draw = compute(device, text, *args), random.Random(seed)

    def check(schedule):
        found = compute(device, text, *args, schedule=schedule)
        np.testing.assert_array_equal(found, expected, schedule)

    for generator in generators:
        if generator != "warpgroup" or device.arch.startswith("sm_90"):
            assert first_legal(list_schedules(draw, generator, chunks), check)


@matrix("seed", range(24), always=lambda seed: seed < 3)
def test_every_schedule_has_the_same_bits(device, seed):
    dtype = ["bf16", "f16", "f32"][seed % 3]
    k, chunks = [(1024, 4), (672, 3), (200, 1), (2320, 5), (515, 3)][seed % 5]
    x, w = noise((5, k), dtype, seed), noise((40, k), dtype, seed + 1).T
    w = place(w) if seed % 4 == 3 else w
    generators = ["tile"] * 2 if dtype == "f32" else ["skinny", "mma", "warpgroup"] * 2
    if dtype != "f32":
        skip_without(device, "matrix instructions")
    text = matmul(x, w, static=True)
    check_schedules(device, text, x, w, generators=generators, chunks=chunks, seed=seed)


def quantised(name, k, group):
    def text_of(*args):
        return write(lambda g, x, *w: multiply(g, name, x, w), *args)

    return text_of, noise((140, k), "bf16"), *weights(name, 72, k, group)


@matrix(
    "name, group",
    product(ALL, [32, 128]),
    always=lambda name, group: name in ("packed", "awq") and group == 128,
)
def test_a_quantised_weight_has_one_order(device, name, group):
    skip_without(device, "matrix instructions")
    text_of, x, *stored = quantised(name, 640, group)
    assert count_patterns(device, text_of, x, *stored, rows=[1, 140]) == 1
    text, args = text_of(x[:3], *stored), (x[:3], *stored)
    run(device, text, *args, batch_invariant=True, exact=False)
    expected = compute(device, text, *args)
    choices = ["vector=32, rows=2, stage=true", "vector=16, rows=1", "vector=8, rows=4"]
    if device.arch.startswith("sm_"):
        choices.append("vector=32, rows=1, half=true")
    for choice in choices:
        fields = ["threads=256", "slices=4", "columns=1", "unroll=2", choice]
        schedule = attribute("skinny", fields)
        found = compute(device, text, *args, schedule=schedule)
        np.testing.assert_array_equal(found, expected, schedule)


def test_without_the_option_a_quantised_weight_has_several(device):
    arguments = quantised("packed", 640, 128)
    assert count_patterns(device, *arguments, rows=[1, 140], invariant=False) > 1


@matrix("blocks", [(None, None), ((1, 128), (128, 128))])
def test_float8_on_both_sides(device, blocks):
    skip_without(device, "matrix instructions")
    patterns = set()
    for count in [1, 5, 130]:
        problem = Problem(count, 128, 384, blocks)
        args = problem.get_inputs(get_pair(device))
        # The first row's values do not depend on the count.
        for nth, arg in enumerate(args):
            values = noise((130, arg.shape[1]), seed=nth)[: len(arg)]
            arg[...] = values.clip(-200, 200)
        text = program(problem.build, *args, static=True)
        patterns.add(compute(device, text, *args)[0].tobytes())
    assert len(patterns) == 1


@matrix("m, n", [(1, 1), (33, 2), (2, 33)], always=lambda m, n: n == 2)
def test_narrow_scaled_factors_need_no_alignment(device, m, n):
    def build(b, x, w, scales):
        w = b.cast("arith.extf", w, "f32")
        w = b.op("arith.mulf", w, b.broadcast(scales, [1], w))
        return b.contract("matmul", x, w, "f32")

    x, w = (place(noise(s) / 8, "f8E4M3FN") for s in [(m, 192), (192, n)])
    scales = noise((n,))
    text, moved = program(build, x, w, scales), [place(y, offset=1) for y in (x, w)]
    run(device, text, *moved, scales, batch_invariant=True, exact=False)
    np.testing.assert_array_equal(
        compute(device, text, *moved, scales), compute(device, text, x, w, scales)
    )


@matrix("runs", [(64, 0), (32, 64)])
def test_a_product_ignores_the_scales_of_its_sibling(device, runs):
    def scaled(b, x, w, scales, run):
        w = b.cast("arith.extf", w, "f32")
        if run:
            scales = b.slice(scales, [0, 0], [256 // run, 64], [1, 1])
            w = b.op("arith.mulf", w, b.collapse(b.repeat(scales, {1: run}), [2, 1]))
        return b.contract("matmul", x, w, "f32")

    def both(b, x, v, w, scales):
        pair = zip((v, w), runs, strict=True)
        return b.op("arith.subf", *(scaled(b, x, y, scales, run) for y, run in pair))

    def result(build, *args):
        return compute(device, program(build, *args, static=True), *args).view("f4")

    x, scales = noise((40, 256), "bf16"), noise((8, 64))
    v, w = (place(noise((256, 64), seed=n) / 8, "f8E4M3FN") for n in (1, 2))
    first, second = (
        result(partial(scaled, run=run), x, y, scales)
        for y, run in zip((v, w), runs, strict=True)
    )
    np.testing.assert_array_equal(result(both, x, v, w, scales), first - second)


@matrix("narrow", ["bf16", "i8"], always=lambda narrow: narrow == "bf16")
def test_a_widened_factor_is_as_narrow_when_it_is_stored(device, narrow):
    """With this many rows, the kernel of the norm stores the factor."""
    if not device.arch.startswith("sm_"):
        pytest.skip("the partition is the same on every chip, and this is slow")

    def build(b, x, w):
        x = b.op("arith.subf", x, b.broadcast(b.reduce("max", x, [1]), [0], x))
        for dtype in (narrow, "f32"):
            x = b.convert(x, dtype, from_unsigned=False, to_unsigned=False)
        return b.contract("matmul", x, w, "f32")

    x, w = noise((1030, 256)).clip(-50, 50), noise((256, 512), "bf16")
    text = program(build, x, w)
    assert count_patterns(device, lambda *_: text, x, w, rows=[1, len(x)]) == 1


def test_a_norm_and_gated_products_ignore_how_they_are_fused(math_device):
    def build(b, x, scale, gate, up):
        y = normed(b, center, x, scale)
        return b.op(
            "arith.mulf", *(b.contract("matmul", y, w, "f32") for w in (gate, up))
        )

    def text_of(*args):
        return program(build, *args, static=True)

    x, scale = noise((ROWS[-1], 512), "bf16"), noise((512,), "bf16")
    gate, up = (noise((96, 512), "bf16", seed).T for seed in (1, 2))
    assert count_patterns(math_device, text_of, x, scale, gate, up) == 1


@pytest.mark.parametrize(
    "schedule, reason",
    [
        ("#tenon.row<threads=128, lanes=32>", "does not keep the order"),
        (
            "#tenon.skinny<threads=128, slices=2, rows=1, columns=1, vector=16>",
            "slices = 4",
        ),
        (
            "#tenon.mma<m=16, n=16, k=32, subgroup_m=16, subgroup_n=16, splits=2>",
            "1 or 4",
        ),
        ("#tenon.tile<m=8, n=8, k=4, thread_m=1, thread_n=1>", "matrix instruction"),
    ],
)
def test_a_schedule_with_another_order_is_refused(device, schedule, reason):
    skip_without(device, "matrix instructions")
    x, w = noise((2, 1024), "bf16"), noise((1024, 16), "bf16")
    with pytest.raises(ValueError, match=reason):
        compute(device, matmul(x, w), x, w, schedule=schedule)
