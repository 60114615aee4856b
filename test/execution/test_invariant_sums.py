"""A batch-invariant sum has the bits of one tree, whatever runs it."""

import math
import random
from itertools import product

import numpy as np
import pytest

import tenon
from chips import list_needs, skip_without
from invariance import compute, have_same_bits, launch, noise, rearrange
from support import (
    DTYPES,
    contraction,
    list_candidates,
    matrix,
    place,
    program,
    reduction,
)
from tenon import _testing


def tree(x, axes, kind="add"):
    """Neighbours, then neighbouring pairs, and so on, in at least f32."""
    join = {"add": np.add, "mul": np.multiply}[kind]
    x = np.moveaxis(x, axes, range(-len(axes), 0))
    x = x.reshape(*x.shape[: -len(axes)], -1)
    x = x.astype(np.float64 if x.dtype == np.float64 else np.float32)
    while x.shape[-1] > 1:
        odd = [(0, 0)] * (x.ndim - 1) + [(0, x.shape[-1] % 2)]
        x = np.pad(x, odd, constant_values=join.identity)
        x = join(x[..., 0::2], x[..., 1::2])
    return join(x[..., 0], x.dtype.type(join.identity))


def wide(dtype):
    return "f64" if dtype == "f64" else "f32"


def total(axes, kind="add"):
    return lambda b, x: b.reduce(kind, x, axes, wide(x.dtype))


def draw_problem(seed):
    """Up to some 60,000 elements, shared at random among up to four axes."""
    draw = random.Random(seed)
    cuts = sorted(draw.uniform(0, 11) for _ in range(draw.choice([1, 2, 2, 2, 3, 4])))
    sizes = np.exp(np.diff([0, *cuts[:-1], draw.uniform(cuts[-1], 11)]))
    unit = draw.choice([1, 8])
    shape = [math.ceil(n / unit) * unit if n > 8 else round(n) for n in sizes]
    axes = sorted(
        draw.sample(range(len(shape)), draw.randint(1, max(len(shape) - 1, 1)))
    )
    x = noise(shape, draw.choice(["f16", "bf16", "f32", "f32", "f64"]), seed)
    return draw, x, axes


@matrix("seed", range(200), always=lambda seed: seed < 14)
def test_any_shape_and_layout(device, seed):
    draw, x, axes = draw_problem(seed)
    expected = tree(x, axes)
    assert have_same_bits(compute(device, total(axes), x), expected)
    moved = compute(device, total(axes), rearrange(x, draw), static=seed % 2 == 0)
    assert have_same_bits(moved, expected)


@matrix("order", ["C", "F"])
def test_only_the_option_makes_a_row_independent_of_its_batch(device, order):
    x = noise((300, 2056))

    def sum_last_rows(invariant):
        batches = [np.array(x[-rows:], order=order) for rows in (4, 37, 300)]
        batches.append(place(x[-4:], offset=1))
        return {
            compute(device, total([1]), each, invariant=invariant)[-4:].tobytes()
            for each in batches
        }

    assert sum_last_rows(invariant=True) == {tree(x[-4:], [1]).tobytes()}
    assert len(sum_last_rows(invariant=False)) > 1


ROW, COLUMN = "row<threads = {}, lanes = {}, ", "column<threads = {}, lanes = {}, "
FORCED = [
    ((40, 61), 1, "map<threads = 64, unroll = 2>"),
    ((37, 1000), 1, ROW.format(64, 1) + "vector = 4, unroll = 2>"),
    ((37, 1000), 1, ROW.format(64, 4) + "vector = 2, unroll = 8, rows = 4>"),
    ((37, 1000), 1, ROW.format(256, 256) + "vector = 4, rows = 3>"),
    ((37, 352), 1, ROW.format(64, 32) + "vector = 4, unroll = 3>"),
    ((5, 9001), 1, ROW.format(256, 128) + "unroll = 4, rows = 2>"),
    ((5, 9001), 1, ROW.format(128, 128) + "unroll = 2, splits = 5, combine = tagged>"),
    ((2, 9001), 1, ROW.format(64, 64) + "splits = 190, combine = tagged>"),
    ((40, 3001), 1, ROW.format(64, 4) + "unroll = 4, splits = 300>"),
    ((3, 40000), 1, ROW.format(1024, 1024) + "splits = 4, combine = cluster>"),
    ((1000, 37), 0, ROW.format(64, 16) + "unroll = 2>"),
    ((1000, 72), 0, COLUMN.format(64, 64) + "vector = 2, unroll = 4>"),
    ((1000, 72), 0, COLUMN.format(256, 4) + "vector = 4, unroll = 2, splits = 3>"),
    ((1000, 72), 0, COLUMN.format(64, 16) + "vector = 4, splits = 77>"),
    (
        (9001, 3),
        0,
        COLUMN.format(128, 4) + "unroll = 16, splits = 6, combine = tagged>",
    ),
    ((9001, 8), 0, COLUMN.format(256, 2) + "vector = 4, unroll = 4>"),
    ((37, 1000), 1, COLUMN.format(128, 8) + "unroll = 8>"),
]


@matrix(
    "nth, static",
    product(range(len(FORCED)), [False, True]),
    always=lambda nth, static: static == (nth % 2 == 0),
)
def test_forced_schedules(device, nth, static):
    shape, axis, schedule = FORCED[nth]
    skip_without(device, *list_needs(schedule, "default"))
    x = noise(shape)
    # Only a size that is written in a type is certain to be short or even.
    static |= schedule.startswith("map") or "unroll = 3" in schedule
    options = {"static": static, "schedule": f"#tenon.{schedule}"}
    assert have_same_bits(compute(device, total([axis]), x, **options), tree(x, [axis]))


@matrix(
    "shape, axes, seed",
    [
        (shape, axes, seed)
        for shape, axes in [
            ((24, 2500), (1,)),
            ((700, 72), (0,)),
            ((9, 6, 520), (0, 2)),
        ]
        for seed in range(12)
    ],
    always=lambda shape, axes, seed: seed == 0,
)
def test_listed_schedules(device, shape, axes, seed):
    x = noise(shape, "bf16")
    listed = list_candidates(device, total(axes), x, batch_invariant=True)
    for schedule in random.Random(seed).sample(listed, min(len(listed), 3)):
        actual = compute(device, total(axes), x, schedule=schedule)
        assert have_same_bits(actual, tree(x, axes))


def test_a_product_of_elements(device):
    x = place(1 + noise((9, 3000)) / 4096, "f32")
    for each in (x, np.asfortranarray(x), x[:, :7]):
        actual = compute(device, total([1], "mul"), each)
        assert have_same_bits(actual, tree(each, [1], "mul"))


def test_zeros_at_the_end_change_nothing(device):
    x = noise((6, 7))
    x[0] = -0.0
    expected = tree(x, [1])
    assert not np.signbit(expected[0])
    for length, zero in [(7, 0), (8, -0.0), (100, 0), (4096, -0.0), (70000, 0)]:
        padded = np.pad(x, [(0, 0), (0, length - 7)], constant_values=zero)
        assert have_same_bits(compute(device, total([1]), padded), expected)


@matrix("kind", ["max", "min"])
def test_an_extreme_tells_zeros_apart_wherever_they_are(device, kind):
    wanted = np.float32(0.0 if kind == "max" else -0.0)
    x = np.where(np.eye(100, dtype=bool), wanted, -wanted)
    for each in (x, x.T, x[:5, :5]):
        actual = compute(device, reduction(kind, [1]), each)
        assert have_same_bits(actual, np.full(len(each), wanted))


def by_rows(b, op, x, totals):
    return b.op(f"arith.{op}", x, b.broadcast(totals, [0], x))


def standardize(b, x):
    """Three passes over a row, the first with an extreme beside its sum."""
    shift = b.op("arith.addf", b.reduce("add", x, [1]), b.reduce("max", x, [1]))
    x = by_rows(b, "subf", x, b.op("arith.divf", shift, b.full(4096, shift)))
    return by_rows(b, "divf", x, b.reduce("add", b.op("arith.mulf", x, x), [1]))


def standardized(x):
    x = x - ((tree(x, [1]) + x.max(1)) / np.float32(4096))[:, None]
    return x / tree(x * x, [1])[:, None]


@matrix(
    "shape, static",
    product(
        [(50, 6), (50, 24), (9, 768), (5, 1001), (3, 12288), (2, 50257), (1, 140000)],
        [False, True],
    ),
    always=lambda shape, static: static == (shape[1] in (768, 12288)),
)
def test_chained_sums(device, shape, static):
    x = noise(shape)
    actual = compute(device, standardize, x, static=static)
    assert have_same_bits(actual, standardized(x))


def test_a_softmax_ignores_masked_slots_at_the_end(math_device):
    x = noise((5, 300)) / 64

    def softmax(length):
        def build(b, x):
            powers = b.op("math.exp", by_rows(b, "subf", x, b.reduce("max", x, [1])))
            return by_rows(b, "divf", powers, b.reduce("add", powers, [1]))

        padded = np.pad(x, [(0, 0), (0, length - 300)], constant_values=-np.inf)
        return compute(math_device, build, padded)[:, :300].tobytes()

    assert len({softmax(length) for length in (300, 301, 1024, 20000)}) == 1


def test_sums_beside_other_reductions(device):
    def build(b, x):
        return [b.reduce("add", x, [1]), b.arg_reduce("max", x, 1)]

    x = noise((20, 5000))
    for each in (x, np.asfortranarray(x), x[:, :5]):
        call = launch(device, build, each)
        assert len(call.plan.kernels) == 1
        sums, positions = call.results()
        assert have_same_bits(sums, tree(each, [1]))
        assert (positions == each.argmax(1)).all()


@matrix("rows, length", [(1, 264), (1, 2048), (3, 264), (8, 520)])
def test_a_prelude(device, rows, length):
    def build(b, x, w):
        y = standardize(b, x)
        return [y, b.contract("matmul", b.cast("arith.truncf", y, "bf16"), w, "f32")]

    x, w = noise((rows, length)), noise((32, length), "bf16").T
    call = launch(device, build, x, w)
    assert have_same_bits(call.results()[0], standardized(x))
    # Other chips may find two launches faster.
    assert len(call.plan.kernels) == 1 or device.arch != "sm_90"


@pytest.mark.parametrize(
    "build, shapes, schedule, reason",
    [
        (total([1]), [(4, 999)], ROW + "vector = 4, peel = true>", "peel would"),
        (total([0]), [(999, 9)], COLUMN + "vector = 4, peel = true>", "peel would"),
        (total([1]), [(4, 999)], ROW + "unroll = 3>", "power of two"),
        (total([0]), [(999, 9)], COLUMN + "unroll = 6>", "power of two"),
        (total([1]), [(4, 999)], ROW + "splits = 4, blocks = 9>", "from its length"),
        (contraction("matvec"), [(4, 99), (99,)], ROW + "unroll = 2>", "this length"),
        (contraction("vecmat"), [(8,), (8, 9)], COLUMN + "unroll = 2>", "neither row"),
        (contraction("matvec"), [(4, 9), (9,)], "map<threads = 64>", "this length"),
    ],
)
def test_schedules_that_leave_the_order_are_refused(build, shapes, schedule, reason):
    args = [np.empty(shape, DTYPES["f32"]) for shape in shapes]
    device = _testing.Device.open_target("sm_90")

    def plan(invariant):
        text = program(build, *args, static=True)
        function = _testing.override(
            tenon.compile(text, batch_invariant=invariant),
            schedule=f"#tenon.{schedule.format(64, 8)}",
        )
        _testing.plan(function, *args, device=device)

    plan(invariant=False)
    with pytest.raises(ValueError, match=reason):
        plan(invariant=True)
