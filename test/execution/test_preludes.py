"""Norms in the blocks of their products, and products of different widths in one."""

from itertools import product

import pytest

import tenon
from support import integers, matrix, one_in, place, program, run, run_forced
from tenon import _testing
from test_code_objects import CHIPS
from test_indexing import numbered, rotate_halves, write
from test_ptx import open_target


def by_rows(b, op, x, total):
    return b.op(op, x, b.broadcast(total, range(len(total.shape)), x))


def center(b, x):
    """Like a norm, but exact. Each row has a total of its own."""
    last = [len(x.shape) - 1]
    total = b.reduce("add", x, last)
    return by_rows(b, "arith.subf", x, b.op("arith.remf", total, b.full(5, total)))


def center_twice(b, x):
    """Two stages, the second with two totals."""
    x = center(b, x)
    spread = b.op("arith.subf", b.reduce("max", x, [1]), b.reduce("min", x, [1]))
    return by_rows(b, "arith.addf", x, spread)


def rms_norm(b, x):
    squares = b.reduce("add", b.op("arith.mulf", x, x), [1])
    mean = b.op("arith.divf", squares, b.full(256, squares))
    return by_rows(b, "arith.mulf", x, b.op("math.rsqrt", mean))


def normed(b, norm, x, scale):
    y = norm(b, b.cast("arith.extf", x, "f32"))
    y = b.op("arith.mulf", y, b.broadcast(b.cast("arith.extf", scale, "f32"), [1], y))
    return b.cast("arith.truncf", y, x.dtype)


def weights(k, n, layout, seed=0):
    w = integers((n, k), "bf16", seed + 2)
    return w.T if layout == "rows" else place(w.T)


def layer(m, widths, k, layout="rows", norm=center, keeps=False):
    """Products of one normed input, which it `keeps` as the first result."""

    def build(b, x, scale, *matrices):
        y = normed(b, norm, x, scale)
        return [y] * keeps + [b.contract("matmul", y, w, "f32") for w in matrices]

    inputs = [integers((m, k), "bf16"), integers((k,), "bf16", 1)]
    inputs += [weights(k, n, layout, seed) for seed, n in enumerate(widths)]
    return build, inputs


@matrix("m, layout, static", product([1, 2, 5], ["rows", "columns"], [True, False]))
def test_a_norm_joins_its_product(device, m, layout, static):
    build, inputs = layer(m, [200], 264, layout)
    run(device, build, *inputs, static=static, kernels=1)


@matrix("m", [1, 4])
def test_a_factor_is_rounded_as_written(device, m):
    build, inputs = layer(m, [96], 256, norm=rms_norm, keeps=True)
    y, z = run(device, build, *inputs, exact=False, kernels=1).results
    # Without the rounding to bf16, the error would be a hundred times this.
    expected = y.astype("float64") @ inputs[2].astype("float64")
    assert z == pytest.approx(expected, abs=5e-4)


def test_a_norm_is_stored_once_for_dense_products():
    build, inputs = layer(2048, [1024, 512], 256, norm=rms_norm)
    function = tenon.compile(program(build, *inputs))
    plan = _testing.plan(function, *inputs, device=open_target("sm_90"))
    norm, *products = _testing.kernels(plan)
    assert norm.bytes_moved >= 2 * inputs[0].nbytes
    assert [x.schedule.partition("<")[0] for x in products] == ["#tenon.warpgroup"] * 2


SKINNY = "skinny<threads = 256, vector = 8, "
SCHEDULES = {
    "rows": [
        "row<threads = 128, lanes = 128, vector = 1, unroll = 4, rows = 3>",
        "row<threads = 64, lanes = 8, vector = 8, columns = 2, peel = true>",
        "row<threads = 64, lanes = 64, vector = 1, unroll = 1, splits = 3>",
        SKINNY + "slices = 2, rows = 1, columns = 3, unroll = 2, splits = 2>",
        SKINNY + "slices = 1, rows = 1, columns = 1, unroll = 2, peel = true>",
        SKINNY + "slices = 4, rows = 1, columns = 2, unroll = 6>",
    ],
    "columns": [
        "column<threads = 256, lanes = 4, vector = 1, unroll = 8, columns = 2>",
        "column<threads = 64, lanes = 8, vector = 4, splits = 3, peel = true>",
        SKINNY + "slices = 2, rows = 2, columns = 1, unroll = 2>",
    ],
}


@matrix(
    "layout, nth, m, norm, keeps",
    [
        (layout, nth, m, norm, keeps)
        for layout, schedules in SCHEDULES.items()
        for nth, schedule in enumerate(schedules)
        for m, norm, keeps in product([1, 3, 7], ["once", "twice"], [False, True])
        if not schedule.startswith("skinny")
        or (m > 1 and not (keeps and "splits" in schedule))
    ],
    always=one_in(3),
)
def test_schedules(device, layout, nth, m, norm, keeps):
    norm = {"once": center, "twice": center_twice}[norm]
    length = 331 if "peel" in SCHEDULES[layout][nth] else 328
    build, inputs = layer(m, [67], length, layout, norm, keeps)
    schedule = f"#tenon.{SCHEDULES[layout][nth]}"
    run_forced(device, build, *inputs, schedule=schedule, kernels=1)


@pytest.mark.parametrize(
    "schedule, reason",
    [
        ("tile<m = 8, n = 8, k = 4, thread_m = 1, thread_n = 1>", "rows first"),
        (SCHEDULES["rows"][3], "splits need every block"),
    ],
)
def test_illegal_schedules(device, schedule, reason):
    build, inputs = layer(4, [64], 128, keeps=True)
    with pytest.raises(ValueError, match=reason):
        run_forced(device, build, *inputs, schedule=f"#tenon.{schedule}")


@matrix("m", [1, 5])
def test_a_residual_between_two_norms(device, m):
    def build(b, x, residual, scale, w):
        residual = b.op("arith.addf", normed(b, center, x, scale), residual)
        y = b.contract("matmul", normed(b, center, residual, scale), w, "f32")
        return [y, residual]

    # The product is square, so the residual could also pass for an output.
    _, (x, scale, w) = layer(m, [128], 128)
    run(device, build, x, integers(x.shape, "bf16", 9), scale, w, kernels=1)


def test_a_residual_stays_free_to_be_replaced():
    def build(b, x, scale, w):
        y = b.contract("matmul", normed(b, rms_norm, x, scale), w)
        return b.op("arith.addf", x, y)

    # A smaller product would apply the norm itself, and so read all of `x`.
    _, inputs = layer(1, [2048], 2048)
    function, device = tenon.compile(write(build, *inputs)), open_target("sm_90")
    plan = _testing.plan(function, *inputs, out=inputs[0], device=device)
    assert "could no longer replace the input" in plan.explanation


@matrix(
    "m, widths, layout",
    product([1, 4, 12], [(128, 32, 32), (96, 64)], ["rows", "columns"]),
)
def test_different_widths(device, m, widths, layout):
    def build(b, x, *matrices):
        return [b.contract("matmul", x, w, "f32") for w in matrices]

    _, (x, _, *matrices) = layer(m, widths, 256, layout)
    run(device, build, x, *matrices, static=True, kernels=1)


def attention_inputs(m):
    """A norm, three products, two rotations and the updates of two caches."""

    def build(b, x, scale, wq, wk, wv, angles, position, *caches):
        x = normed(b, center, x, scale)

        def project(w, rotates):
            y = b.contract("matmul", x, w, "f32")
            y = b.expand(y, [[m], [w.shape[1] // 32, 1, 32]])
            if not rotates:
                return y
            turned = rotate_halves(b, y), b.broadcast(angles, [3], y)
            return b.op("arith.addf", y, b.op("arith.mulf", *turned))

        return [
            project(wq, True),
            b.scatter(project(wk, True), caches[0], [2], position),
            b.scatter(project(wv, False), caches[1], [2], position),
        ]

    _, inputs = layer(m, [192, 64, 64], 256)
    caches = [numbered((m, 2, 9, 32), start=start) for start in (0, 5000)]
    inputs += [integers((32,), "f32"), place([5], "i64"), *caches]
    text = write(build, *inputs, static=True, in_place={1: 7, 2: 8})
    return text, inputs, [numbered((m, 6, 1, 32)), *caches]


@matrix(
    "m, schedule",
    [
        (1, ""),
        (4, ""),
        *[(m, "slices = 4, rows = 1, unroll = 2") for m in (2, 7)],
        (4, "slices = 1, rows = 1, unroll = 4, fold = 2"),
        (4, "slices = 2, rows = 2, unroll = 2"),
    ],
)
def test_from_a_norm_to_the_caches(device, m, schedule):
    text, inputs, out = attention_inputs(m)
    if schedule:
        schedule = f"#tenon.{SKINNY}columns = 1, {schedule}>"
    run_forced(device, text, *inputs, out=out, schedule=schedule, kernels=1)


@matrix("m", [1, 3])
def test_norms_of_different_numbers_of_heads(device, m):
    def build(b, q, k, angles):
        def turn(y):
            y = center(b, y)
            turned = rotate_halves(b, y), b.broadcast(angles, [3], y)
            return b.op("arith.addf", y, b.op("arith.mulf", *turned))

        return [turn(q), turn(k)]

    inputs = [integers((m, heads, 1, 64), "f32") for heads in (6, 2)]
    run(device, build, *inputs, integers((64,), "f32"), static=True, kernels=1)


@matrix("arch, m", product(["sm_80", "sm_90", CHIPS[-1]], [1, 4]))
def test_compiles_for(arch, m):
    text, inputs, out = attention_inputs(m)
    function = tenon.compile(text)
    plan = _testing.plan(function, *inputs, out=out, device=open_target(arch))
    assert all(arch.encode() in kernel.image for kernel in _testing.kernels(plan))
