"""Attention in one pass: values, masks, forced schedules, and what stays apart."""

import math
import random

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tenon
from chips import list_features, skip_without
from support import (
    NAMES,
    matrix,
    one_in,
    place,
    run,
    skip_without_libdevice,
    skip_without_ocml,
)
from tenon import _testing
from tenon._graph import Graph
from test_chips import NVIDIA
from test_code_objects import CHIPS


def normal(shape, dtype, seed):
    return place(np.random.default_rng([seed, *shape]).normal(size=shape), dtype)


def operands(dtype, batch, group, queries, keys, width, value_width=None):
    return (
        normal((batch, group, queries, width), dtype, 0),
        normal((batch, keys, width), dtype, 1),
        normal((batch, keys, value_width or width), dtype, 2),
    )


def write(build, *arrays, static=True):
    """The text of `build`, whose result is rounded to the first array's type."""
    g = Graph()
    values = [
        g.tensor((n if static else None for n in x.shape), NAMES[x.dtype])
        for x in arrays
    ]
    return g.finish(g.cast("arith.truncf", build(g, *values), values[0].dtype))


def attention(g, q, k, v, mask=None, is_causal=False):
    return g.attention(q, k, v, mask, 0.2, is_causal=is_causal)


def causal(g, *values):
    return attention(g, *values, is_causal=True)


def fused(device, build, *arrays, static=True, **options):
    """Checks the one kernel against the reference, and returns its result."""
    text = write(build, *arrays, static=static)
    outcome = run(device, text, *arrays, exact=False, **options)
    (kernel,) = outcome.kernels
    assert kernel.schedule.startswith("#tenon.attention"), outcome.explanation
    return outcome.result


def lanes(device):
    return 64 if device.arch.startswith("gfx9") else 32


def forced(device, subgroups, slices, keys=32, columns=64, more=""):
    if "cluster" in more:
        skip_without(device, "clusters")
    threads = subgroups * lanes(device)
    fields = f"threads = {threads}, slices = {slices}, keys = {keys}"
    return f"#tenon.attention<{fields}, columns = {columns}{more and ', '}{more}>"


SHAPES = [  # batch, group, queries, keys, width, the values' width
    (2, 4, 1, 200, 64, 64),
    (1, 1, 1, 33, 32, 32),
    (3, 1, 1, 2, 8, 8),
    (1, 7, 3, 65, 80, 40),
    (1, 2, 64, 31, 16, 24),
    (1, 2, 1, 48, 256, 256),
    (1, 3, 1, 1031, 96, 96),
    (2, 2, 3, 45, 13, 7),
    (1, 2, 150, 70, 16, 16),
    (1, 1, 2, 40, 30, 300),
    (2, 3, 1, 50, 2, 1),
]


@matrix(
    "dtype,shape,static",
    [(t, s, x) for t in ("bf16", "f16", "f32") for s in SHAPES for x in (True, False)],
    lambda dtype, shape, static: (
        SHAPES.index(shape) % 3 == ("bf16", "f16", "f32").index(dtype)
        and static == (shape[3] != 65)
    ),
)
def test_shapes(math_device, dtype, shape, static):
    fused(math_device, attention, *operands(dtype, *shape), static=static)


SCHEDULES = [  # subgroups, slices, keys, columns, and other fields
    (1, 1, 32, 64, ""),
    (4, 2, 32, 32, "splits = 3"),
    (2, 2, 16, 48, "stream = true, splits = 4, combine = cluster"),
    (4, 1, 32, 16, "splits = 3, combine = cluster"),
    (1, 1, 16, 64, "splits = 40"),
    (2, 2, 16, 128, "splits = 8, blocks = 20"),
    (8, 1, 16, 48, ""),
    (2, 1, 32, 64, "splits = 2"),
]


@matrix(
    "dtype,is_masked,schedule",
    [(t, m, s) for t in ("bf16", "f32") for m in (False, True) for s in SCHEDULES],
    lambda dtype, is_masked, schedule: (
        is_masked == (SCHEDULES.index(schedule) % 2 == 1) and dtype == "bf16"
    ),
)
def test_forced_schedules(math_device, dtype, is_masked, schedule):
    arrays = operands(dtype, 2, 3, 7, 150, 40, 56)
    if is_masked:
        mask = np.random.default_rng(0).random((2, 3, 7, 150)) < 0.3
        mask[..., 32:100] = False
        arrays += (place(mask),)
    fused(math_device, attention, *arrays, schedule=forced(math_device, *schedule))


def test_wide_indices(math_device):
    schedule = forced(math_device, 2, 2, more="splits = 2")
    arrays = operands("f16", 2, 2, 2, 70, 16)
    fused(math_device, causal, *arrays, schedule=schedule, wide_index=True)


def test_each_key_reaches_its_own_row_and_column(math_device):
    """Each query picks one key by far, so the result is that key's value."""
    keys = 50
    q, k, v = operands("f16", 2, 5, 4, keys, 64)
    k[:] = np.eye(keys, 64)
    picked = np.random.default_rng(0).integers(0, keys, (2, 5, 4))
    q[:] = 1000 * np.eye(64)[picked]
    result = fused(math_device, attention, q, k, v)
    assert_array_equal(result, v[np.arange(2)[:, None, None], picked])


@matrix(
    "dtype,kind,by_row",
    [
        (dtype, kind, by_row)
        for dtype in ("bf16", "f16", "f32")
        for kind in ("boolean", "additive")
        for by_row in (False, True)
    ],
    one_in(3),
)
def test_masked_keys_contribute_nothing(math_device, dtype, kind, by_row):
    q, k, v = operands(dtype, 2, 2, 3, 140, 32)
    rng = np.random.default_rng(1)
    is_used = rng.random((2, 140)) < 0.6
    is_used[:, 40:110] = False
    seen = np.broadcast_to(is_used[:, None, None], (2, 2, 3, 140))
    if by_row:
        seen = seen & (rng.random(seen.shape) < 0.7)
        seen[0, 1, 2] = False
    mask = seen if by_row else seen[:, :1, :1]
    if kind == "additive":
        mask = np.where(mask, rng.normal(size=mask.shape), -math.inf)
    mask = np.broadcast_to(
        place(mask, None if kind == "boolean" else dtype), seen.shape
    )
    clean = fused(math_device, attention, q, k, v, mask)
    if by_row:
        assert not clean[0, 1, 2].any()

    for x in (k, v):
        junk = rng.choice([math.nan, math.inf, -math.inf], x.shape)
        x[~is_used] = junk[~is_used]
    dirty = fused(math_device, attention, q, k, v, mask)
    assert_array_equal(dirty.view(np.uint8), clean.view(np.uint8))


@pytest.mark.parametrize("splits", [1, 5])
def test_a_nearly_empty_cache(math_device, splits):
    """A subgroup has more tiles than it can look at in one go."""
    q, k, v = operands("bf16", 2, 2, 1, 3000, 16)
    mask = np.zeros((2, 1, 1, 3000), bool)
    mask[0, ..., :20] = mask[0, ..., 2999] = True
    schedule = forced(math_device, 1, 1, 16, 16, f"splits = {splits}")
    mask = np.broadcast_to(place(mask), (2, 2, 1, 3000))
    result = fused(math_device, attention, q, k, v, mask, schedule=schedule)
    assert result[0].any()
    assert not result[1].any()


def launched(device, build, *arrays, is_fused):
    outcome = run(
        device, write(build, *arrays), *arrays, exact=False, allow_undetermined=True
    )
    assert ("#tenon.attention" in outcome.explanation) == is_fused, outcome.explanation
    return outcome.result.astype(float)


LAUNCHES = [  # type, width, queries, and whether they are one kernel
    ("bf16", 16, 21, True),
    ("f32", 16, 21, True),
    ("f16", 11, 21, True),
    ("f16", 8, 90, True),
    ("f64", 8, 21, False),
    ("bf16", 264, 21, False),
]


@matrix("dtype,width,queries,is_fused", LAUNCHES, lambda *_: True)
def test_a_query_sees_nothing_of_later_keys(
    math_device, dtype, width, queries, is_fused
):
    q, k, v = operands(dtype, 1, 2, queries, queries, width, 8)
    expected = launched(math_device, causal, q, k, v, is_fused=is_fused)
    k[0, 19] = v[0, 17, 2] = math.nan
    v[0, 13, 5], v[0, 15, 5], v[0, 3, 7] = math.inf, -math.inf, -math.inf
    expected[:, :, 13:, 5], expected[:, :, 3:, 7] = math.inf, -math.inf
    expected[:, :, 15:, 5] = expected[:, :, 17:, 2] = expected[:, :, 19:] = math.nan
    result = launched(math_device, causal, q, k, v, is_fused=is_fused)
    assert_array_equal(result, expected)


@matrix(
    "dtype,width,queries,is_plain",
    [
        (dtype, width, queries, is_plain)
        for dtype, width in [("f64", 16), ("f16", 264), ("f32", 257)]
        for queries in (1, 3)
        for is_plain in (False, True)
    ],
    one_in(5),
)
def test_a_bias_masks_where_the_ops_run_apart(
    math_device, dtype, width, queries, is_plain
):
    q, k, v = operands(dtype, 2, 2, queries, 20, width)
    bias = normal((2, queries, 20), dtype, 3)
    bias[..., 11:] = bias[0, 0, 4] = -math.inf
    build = repeated if is_plain else attention
    if not is_plain:
        bias = np.broadcast_to(bias[:, None], (2, 2, queries, 20))
    clean = launched(math_device, build, q, k, v, bias, is_fused=False)
    k[:, 11::2], v[:, 12:16], v[:, 16:] = math.nan, math.inf, math.nan
    dirty = launched(math_device, build, q, k, v, bias, is_fused=False)
    assert np.isfinite(clean).all()
    assert_array_equal(dirty, clean)


def unchecked(device, build, arrays, schedule):
    """The reference would read every page."""
    function = tenon.compile(write(build, *arrays))
    function = _testing.override(function, schedule=schedule)
    call = _testing.StagedCall(device, function, *arrays)
    call.launch()
    return call.results()[0]


def test_causally_masked_pages_are_not_read(math_device):
    """With many queries, of which the last sees only six of the pages."""

    def build(g, q, k, v, table):
        k, v = (g.collapse(g.gather(x, [0], table), [1, 2, 1]) for x in (k, v))
        return causal(g, q, k, v)

    q = normal((1, 2, 96, 16), "bf16", 0)
    k, v = (normal((8, 16, 16), "bf16", seed) for seed in (1, 2))
    table = place([[5, 2, 7, 1, 0, 3, 0, 0]], "i32")
    arrays, schedule = (q, k, v, table), forced(math_device, 2, 1, 32, 16)
    expected = fused(math_device, build, *arrays, schedule=schedule)
    table[0, 6:] = -1
    assert_array_equal(unchecked(math_device, build, arrays, schedule), expected)


def test_what_counts_still_propagates(math_device):
    q, k, v = operands("f16", 3, 2, 1, 40, 16)
    k[0, 7, 0], v[1, 39, 3] = math.nan, math.inf
    result = fused(math_device, attention, q, k, v, allow_undetermined=True)
    assert np.isnan(result[0]).all()
    assert_array_equal(np.argwhere(np.isposinf(result))[:, [0, 3]], [[1, 3]] * 2)
    assert np.isfinite(result[2]).all()


def paged(g, q, k, v, table, lengths):
    """A cache of (pages, 16, width), of which each sequence has its own `table`."""
    k, v = (g.collapse(g.gather(x, [0], table), [1, 2, 1]) for x in (k, v))
    position = g.iota([*g.sizes(q)[:3], g.size(k, 1)], 3, "i32")
    mask = g.compare("slt", position, g.broadcast(lengths, [0], position))
    return attention(g, q, k, v, mask)


@pytest.mark.parametrize("static", [True, False])
def test_a_page_table(math_device, static):
    q = normal((3, 4, 1, 32), "bf16", 0)
    k, v = (normal((40, 16, 32), "bf16", seed) for seed in (1, 2))
    table = place(np.random.default_rng(0).permutation(40)[:36].reshape(3, 12), "i32")
    lengths = place([192, 17, 100], "i32")
    fused(math_device, paged, q, k, v, table, lengths, static=static)


def test_pages_that_are_masked_are_not_read(math_device):
    """Their entries of the table would be an error."""
    q = normal((1, 4, 1, 32), "bf16", 0)
    k, v = (normal((8, 16, 32), "bf16", seed) for seed in (1, 2))
    table, lengths = place([[5, 2, 0, 0, 0, 0, 0, 0]], "i32"), place([20], "i32")
    arrays, schedule = (q, k, v, table, lengths), forced(math_device, 2, 2)
    expected = fused(math_device, paged, *arrays, schedule=schedule)

    table[0, 2:] = -1
    assert_array_equal(unchecked(math_device, paged, arrays, schedule), expected)


def packed(g, q, k, v, table, ids):
    """As transformers masks sequences that share a row: by a bias, from a look-up."""
    n, owner = g.size(k, 1), g.gather(table, [0], ids)
    mine, theirs = (
        g.broadcast(owner, [axis], g.iota([n, n], 0, "i32")) for axis in (0, 1)
    )
    is_seen = g.apply("andi", g.causal([n, n]), g.compare("eq", mine, theirs))
    zeros = g.splat(g.constant(0, q.dtype), [n, n])
    bias = g.repeat(g.hide(zeros, is_seen), {0: 1, 1: g.size(q, 1)})
    return attention(g, q, k, v, bias)


def packed_operands(length):
    ids = place(np.arange(length) * 4 // length, "i32")
    return *operands("bf16", 1, 4, length, length, 8), place([0, 0, 1, 2], "i32"), ids


@matrix("length", [70, 512], lambda length: length == 70)
def test_packed_sequences(math_device, length):
    arrays = packed_operands(length)
    run(math_device, write(packed, *arrays), *arrays, exact=False)


@pytest.mark.parametrize("length", [70, 512])
def test_a_large_mask_is_looked_up_once(math_device, length):
    arrays = packed_operands(length)
    call = _testing.StagedCall(
        math_device, tenon.compile(write(packed, *arrays)), *arrays
    )
    *others, _ = _testing.kernels(call.plan)
    # It is stored as booleans, and not as the bias.
    assert [kernel.bytes_moved // length**2 for kernel in others] == [1] * (length > 70)


def rotated(g, x):
    *outer, width = x.shape
    half = [*outer, width // 2]
    low, high = (
        g.slice(x, [*[0] * len(outer), at], half, [1] * len(half))
        for at in (0, width // 2)
    )
    return g.concat([g.op("arith.negf", high), low], len(outer))


def capped(g, q, k, v, gate):
    """A rotation, a cache of bytes, soft-capping, and a gate on another layout."""
    k, v = (g.cast("arith.sitofp", x, q.dtype) for x in (k, v))
    rows = g.collapse(rotated(g, q), [1, 2, 1])
    scores = g.contract("batch_matmul", rows, g.transpose(k, [0, 2, 1]), "f32")
    scores = g.apply("mulf", g.op("math.tanh", g.apply("divf", scores, 900)), 5)
    y = g.collapse(g.transpose(g.mix(scores, v), [1, 0, 2]), [1, 2])
    return g.apply("mulf", y, gate)


def test_prologues_and_an_epilogue(math_device):
    q, k, v = operands("bf16", 3, 2, 2, 90, 32)
    k, v = (place(x.astype(np.float32).clip(-3, 3) * 40, "i8") for x in (k, v))
    fused(math_device, capped, q, k, v, normal((4, 96), "f32", 3))


def repeated(g, q, k, v, bias):
    """As transformers writes it, with each head's keys repeated."""
    batch, group, queries, width = q.shape
    k, v = (g.collapse(g.repeat(x, {1: group}), [2, 1, 1]) for x in (k, v))
    scores = g.contract(
        "batch_matmul", g.collapse(q, [2, 1, 1]), g.transpose(k, [0, 2, 1])
    )
    scores = g.expand(scores, [[batch, group], [queries], [k.shape[1]]])
    scores = g.apply("mulf", scores, width**-0.5)
    scores = g.apply("addf", scores, g.broadcast(bias, [0, 2, 3], scores))
    wide = scores if q.dtype == "f64" else g.cast("arith.extf", scores, "f32")
    weights = g.softmax(wide, [3])
    weights = g.collapse(g.cast("arith.truncf", weights, v.dtype), [2, 1, 1])
    return g.contract("batch_matmul", weights, v)


def test_a_plain_softmax_makes_nan_of_a_masked_row(math_device):
    bias = normal((2, 2, 50), "f16", 3)
    bias[1, 0] = bias[..., 40:] = -math.inf
    result = fused(math_device, repeated, *operands("f16", 2, 3, 2, 50, 16), bias)
    assert_array_equal(np.argwhere(np.isnan(result).any(2)), [[3, 0], [4, 0], [5, 0]])


def score(g, q, k):
    return g.contract("batch_matmul", q, g.transpose(k, [0, 2, 1]), "f32")


def stacked(g, q, k, v):
    first = g.cast("arith.truncf", g.mix(score(g, q, k), v), "f16")
    return g.mix(score(g, first, v), k)


def equal_scores(g, q, k, v):
    return g.apply("subf", *(g.mix(score(g, q, k), x) for x in (k, v)))


def bias_from_a_product(g, q, k, v):
    return g.mix(g.apply("addf", score(g, q, v), score(g, q, k)), v)


def scores_used_twice(g, q, k, v):
    s = score(g, q, k)
    return g.mix(g.apply("mulf", s, g.op("math.tanh", s)), v)


def mask_from_a_reduction(g, q, k, v):
    s, sums = score(g, q, k), g.reduce("add", k, [2], "f32")
    is_seen = g.compare("ogt", g.broadcast(sums, [0, 2], s), g.full(-1, s))
    return g.mix(g.hide(s, is_seen), v)


def constant_operands(g, q, k, v):
    return g.mix(score(g, g.full(0.25, q), k), g.full(2, v))


def keys_on_the_left(g, q, k, v):
    return g.mix(g.transpose(score(g, k, q), [0, 2, 1]), v)


def normed_afterwards(g, q, k, v):
    return g.rms_norm(g.mix(score(g, q, k), v), [2], 16, 1e-5)


@pytest.mark.parametrize(
    "build",
    [
        stacked,
        equal_scores,
        bias_from_a_product,
        scores_used_twice,
        mask_from_a_reduction,
        constant_operands,
        keys_on_the_left,
        normed_afterwards,
    ],
)
@matrix("batch,queries", [(2, 3), (1, 1)], lambda batch, _: batch == 2)
def test_among_other_ops(math_device, build, batch, queries):
    q, k, v = operands("f16", batch, 1, queries, 16, 16)
    arrays = q[:, 0], k, v
    outcome = run(math_device, write(build, *arrays), *arrays, exact=False)
    count = 2 if build in (stacked, equal_scores) else 1
    assert outcome.explanation.count("#tenon.attention") == count


def test_any_layout(math_device):
    q, k, v = operands("f16", 2, 2, 1, 37, 16)
    k = place(k.transpose(0, 2, 1)).transpose(0, 2, 1)
    fused(math_device, attention, q[:, ::-1], k, place(v, offset=1))


@pytest.mark.parametrize(
    ("shape", "precision", "reason"),
    [
        ((1, 1, 2, 20, 264), "default", "more than 256 elements"),
        ((2, 2, 1, 20, 16), "exact", None),
    ],
)
def test_other_launches_run_as_several_kernels(math_device, shape, precision, reason):
    arrays = operands("f16", *shape)
    text = write(causal, *arrays, static=False)
    outcome = run(math_device, text, *arrays, exact=False, precision=precision)
    assert len(outcome.kernels) > 1
    assert "#tenon.attention" not in outcome.explanation
    assert (reason or "") in outcome.explanation
    assert ("online-softmax" in outcome.explanation) == bool(reason)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ("keys = 8, columns = 16", "keys = 8 must be a power of two from 16"),
        ("keys = 16, columns = 20", "columns must be a multiple of"),
        ("keys = 16, columns = 16, combine = tagged", "must be fenced or cluster"),
    ],
)
def test_illegal_schedules(math_device, fields, message):
    schedule = f"#tenon.attention<threads = 64, slices = 1, {fields}>"
    with pytest.raises(ValueError, match=message):
        fused(
            math_device, attention, *operands("f16", 1, 2, 1, 20, 16), schedule=schedule
        )


@matrix("seed", range(60), lambda seed: seed < 4)
def test_random_programs_and_schedules(math_device, seed):
    draw = random.Random(seed)
    dtype = draw.choice(["bf16", "f16", "f32"])
    shape = [draw.choice(sizes) for sizes in [(1, 3), (1, 2, 5), (1, 2, 9, 17, 70)]]
    keys, *widths = draw.randint(2, 200), *draw.choices([3, 8, 20, 24, 32, 64, 72], k=2)
    q, k, v = operands(dtype, *shape, keys, *widths)
    own = [draw.choice([1, n]) for n in shape]
    mask = place(np.random.default_rng(seed).random((*own, keys)) < draw.random())
    mask[..., 0] = True
    masks = draw.choice([[], [np.broadcast_to(mask, (*shape, keys))]])
    is_causal, view = draw.random() < 0.3, draw.randrange(4)

    def build(g, *values):
        y = attention(g, *values, is_causal=is_causal)
        if view == 1:
            return g.collapse(g.transpose(y, [2, 0, 3, 1]), [1, 3])
        if view == 2:
            return g.slice(y, [0, 0, 0, 1], [*g.sizes(y)[:3], 3], [1, 1, 1, 2])
        # Repeating a larger result would be left to a kernel of its own.
        return g.repeat(y, {1: 2}) if view == 3 and q.size * keys < 1e5 else y

    subgroups, splits = draw.choice([1, 2, 4]), draw.choice([1, 2, 3, 8])
    more = f"splits = {splits}"
    if splits > 1 and "clusters" in list_features(math_device) and draw.random() < 0.5:
        more += ", combine = cluster"
    slices, columns = draw.choice([1, subgroups]), draw.choice([16, 48, 64])
    schedule = forced(math_device, subgroups, slices, 32, columns, more)
    options = {"static": draw.random() < 0.5, "schedule": draw.choice([schedule, ""])}
    fused(math_device, build, q, k, v, *masks, **options)


@matrix("chip", NVIDIA + CHIPS, lambda chip: chip in ("sm_75", "gfx950", "gfx1201"))
def test_other_chips(chip, assemble):
    """Each has its own instruction, or none."""
    arrays = operands("bf16", 1, 2, 5, 70, 32)
    fused(_testing.Device.open_checked(f"sim:{chip}"), causal, *arrays)

    (skip_without_libdevice if chip in NVIDIA else skip_without_ocml)()
    function = tenon.compile(write(causal, *arrays))
    plan = _testing.plan(function, *arrays, device=_testing.Device.open_target(chip))
    (kernel,) = _testing.kernels(plan)
    if chip in NVIDIA:
        assemble(chip, kernel.image.decode().rstrip("\0"))
    else:
        assert kernel.image.startswith(b"\x7fELF")
