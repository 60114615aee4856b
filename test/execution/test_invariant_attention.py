"""A query's attention has the same bits in any launch of a batch-invariant program.

Each test has one sequence, and runs some of its queries in launches that differ in
everything else. The results are left in f32, which shows any change of order.
"""

import math
import random

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tenon
from chips import list_features
from support import NAMES, matrix, place, run
from tenon import _testing
from tenon._graph import Graph
from test_attention import attention, lanes, normal, operands, paged, write

FORMS = ["iota", "boolean", "additive"]


def launch(device, build, arrays, *, static=True, schedule="", is_checked=False, **how):
    """Returns the bits of the result."""
    g, how = Graph(), {"batch_invariant": True} | how
    values = [
        g.tensor((n if static else None for n in x.shape), NAMES[x.dtype])
        for x in arrays
    ]
    text = g.finish(build(g, *values))
    if is_checked:
        outcome = run(device, text, *arrays, exact=False, schedule=schedule, **how)
        result, kernels = outcome.result, outcome.kernels
    else:
        function = _testing.override(tenon.compile(text, **how), schedule=schedule)
        call = _testing.StagedCall(device, function, *arrays)
        print(call.plan.explanation)
        call.launch()
        (result,), kernels = call.results(), _testing.kernels(call.plan)
    if arrays[1].shape[1] > 1:
        (kernel,) = kernels
        assert kernel.schedule.startswith("#tenon.attention")
    return result.view(np.uint32)


def up_to(g, q, k, v, lead):
    """Query i sees the keys up to i + `lead`."""
    sizes = [*g.sizes(q)[:3], g.size(k, 1)]
    lead = g.broadcast(lead, [0], g.iota(sizes, 0, "i64"))
    return attention(g, q, k, v, g.causal(sizes, lead))


def tile_of(device, dtype):
    """The keys in a tile: the steps of two matrix instructions, or fewer for FMAs."""
    if dtype == "f32":
        return lanes(device) // 4
    return 64 if device.arch.startswith("gfx950") else 32


def force(device, dtype, subgroups, slices, columns=16, splits=1, is_cluster=False):
    is_cluster &= 1 < splits <= 8 and "clusters" in list_features(device)
    return (
        f"#tenon.attention<threads = {subgroups * lanes(device)}, slices = {slices}, "
        f"keys = {tile_of(device, dtype)}, columns = {columns}, splits = {splits}, "
        f"combine = {'cluster' if is_cluster else 'fenced'}>"
    )


def scatter(x, draw):
    """A copy at another address, or with other strides."""
    match draw.randrange(4):
        case 0:
            return place(x, offset=1)
        case 1:
            wide = place(np.zeros((*x.shape[:-1], x.shape[-1] + 8), x.dtype))
            wide[..., :-8] = x
            return wide[..., :-8]
        case 2:
            return place(x.swapaxes(-1, -2)).swapaxes(-1, -2)
    return place(x)


class Sequence:
    """Its last tokens are the queries, and each sees the keys up to its own."""

    def __init__(self, dtype, heads, queries, keys, width, value_width=None):
        shape = (1, heads, queries, keys, width, value_width)
        self.dtype, self.lead = dtype, keys - queries
        self.q, self.k, self.v = (x[0] for x in operands(dtype, *shape))

    def prefill(self, device, **options):
        arrays = self.q[None], self.k[None], self.v[None], place([self.lead], "i64")
        return launch(device, up_to, arrays, **options)[0]

    def _cache(self, x, batch, at, used, slots, rng):
        """What no query of the sequence sees is junk."""
        cache = normal((batch, slots, x.shape[-1]), self.dtype, 4)
        largest = 6e4 if self.dtype == "f16" else 3e38
        junk = [largest, -largest, 1, *rng.choice([[1, 1], [math.nan, -math.inf]])]
        cache[at] = rng.choice(junk, cache[at].shape)
        cache[at, :used] = x[:used]
        return cache

    def replay(self, device, draw, heads, queries, **options):
        """Those slices of the prefill, among other sequences in a longer cache."""
        rng, batch = np.random.default_rng(draw.getrandbits(32)), draw.choice([1, 2])
        own, at = self.q[heads, queries], draw.randrange(batch)
        used = self.lead + queries.stop
        slots = used + draw.choice([0, 1, 30, 300, 1200])
        q = normal((batch, *own.shape), self.dtype, 3)
        q[at] = own
        k, v = (self._cache(x, batch, at, used, slots, rng) for x in (self.k, self.v))
        leads = rng.integers(0, slots, batch)
        leads[at] = self.lead + queries.start

        form, mask = draw.choice(FORMS), place(leads, "i64")
        if form != "iota":
            last = leads[:, None, None, None] + np.arange(own.shape[1])[:, None]
            mask = place(np.arange(slots) <= last)
            if form == "additive":
                mask = place(np.where(mask, 0, -math.inf), self.dtype)
            mask = np.broadcast_to(mask, (*q.shape[:3], slots))
        arrays = *(scatter(x, draw) for x in (q, k, v)), mask
        build = up_to if form == "iota" else attention
        return launch(device, build, arrays, static=draw.random() < 0.5, **options)[at]


def draw_slice(draw, size, lengths):
    length = min(size, draw.choice(lengths))
    start = draw.randint(0, size - length)
    return slice(start, start + length)


def draw_schedule(device, dtype, draw):
    slices, splits = draw.choice([(1, 1), (1, 1), (2, 1), (4, 8), (1, 2), (2, 16)])
    teams = draw.choice([1, 2, 4]) if slices == 1 else 1
    columns, is_cluster = draw.choice([16, 32]), draw.random() < 0.5
    if slices * splits > 1:
        teams, columns = min(teams, 2) if splits == 1 else 1, 16
    return force(device, dtype, slices * teams, slices, columns, splits, is_cluster)


@matrix("seed", range(48), lambda seed: seed < 3)
def test_any_launch_repeats_the_prefill(math_device, seed):
    draw, dtype = random.Random(seed), ["bf16", "f16", "f32"][seed % 3]
    tile = tile_of(math_device, dtype)
    # With over 32 tiles, strands have more than one.
    keys = draw.randint(*([34 * tile, 70 * tile] if seed % 4 < 3 else [2, 32 * tile]))
    heads, queries = draw.choice([1, 2, 3]), min(keys, draw.choice([9, 20, 35]))
    widths = draw.choices([8, 16, 20, 40] if seed < 3 else [3, 16, 64, 72, 128], k=2)
    sequence = Sequence(dtype, heads, queries, keys, *widths)
    whole = sequence.prefill(math_device, is_checked=True)
    for is_forced, lengths in [(False, [1]), (True, [1, 5]), (True, [17, 35])]:
        part = draw_slice(draw, heads, [1, 3]), draw_slice(draw, queries, lengths)
        schedule = draw_schedule(math_device, dtype, draw) if is_forced else ""
        again = sequence.replay(math_device, draw, *part, schedule=schedule)
        assert_array_equal(again, whole[part])


@pytest.mark.parametrize("batch_invariant", [True, False])
def test_only_the_option_makes_schedules_agree(math_device, batch_invariant):
    """One subgroup folds its strands; then come a block, a cluster and a grid."""
    sequence = Sequence("bf16", 2, 1, 1100, 16)
    first, *others = (
        sequence.prefill(
            math_device,
            schedule=force(math_device, "bf16", *fields),
            batch_invariant=batch_invariant,
        )
        for fields in [(1, 1), (4, 4), (2, 2, 16, 4, True), (1, 1, 16, 32)]
    )
    for other in others:
        assert np.array_equal(first, other) == batch_invariant


def test_the_first_tokens(math_device):
    """With one key, the ops may run apart."""
    sequence = Sequence("bf16", 1, 9, 9, 16)
    sequence.v[0, 3] = -0.0
    whole = sequence.prefill(math_device)
    for count in (1, 2):
        arrays = sequence.q[None, :, count - 1 : count], sequence.k[None, :count]
        arrays += (sequence.v[None, :count],)
        result = launch(math_device, attention, arrays)
        assert_array_equal(result[0], whole[:, count - 1 : count])


def test_pages_in_any_layout(math_device):
    sequence = Sequence("bf16", 2, 1, 90, 16)
    table = np.random.default_rng(0).permutation(8)
    caches = []
    for x in (sequence.k, sequence.v):
        # A page's keys are further apart than the pages.
        cache = place(np.full((16, 8, 16), math.nan), "bf16").swapaxes(0, 1)
        cache[table[np.arange(90) // 16], np.arange(90) % 16] = x
        caches.append(cache)
    arrays = sequence.q[None], *caches, place([table], "i32"), place([90], "i32")
    result = launch(math_device, paged, arrays)
    assert_array_equal(result[0], sequence.prefill(math_device))


@pytest.mark.parametrize(
    ("tiles", "more", "message"),
    [
        (2, "splits = 1", "batch invariance needs keys = {keys}"),
        (1, "splits = 3", r"slices \* splits to divide 32"),
        (1, "splits = 64", r"slices \* splits to divide 32"),
        (1, "splits = 4, blocks = 20", "and no blocks"),
    ],
)
def test_schedules_that_would_leave_the_order(math_device, tiles, more, message):
    keys = tile_of(math_device, "f16")
    fields = f"threads = 64, slices = 1, columns = 16, keys = {tiles * keys}, {more}"
    schedule = f"#tenon.attention<{fields}>"
    with pytest.raises(ValueError, match=message.format(keys=keys)):
        Sequence("f16", 2, 1, 200, 16).prefill(math_device, schedule=schedule)


def plan(device, build, arrays, **options):
    function = tenon.compile(write(build, *arrays), **options)
    return _testing.StagedCall(device, function, *arrays).plan


def test_it_is_one_kernel_even_where_that_is_slower(math_device):
    arrays = operands("bf16", 20000, 1, 1, 4, 64)
    assert len(_testing.kernels(plan(math_device, attention, arrays))) > 1
    invariant = plan(math_device, attention, arrays, batch_invariant=True)
    assert len(_testing.kernels(invariant)) == 1


def test_caches_that_many_queries_choose_are_not_grouped(math_device):
    def build(g, q, k, v, ids):
        return attention(g, q, *(g.gather(x, [0], ids) for x in (k, v)))

    q, k = normal((512, 1, 1, 64), "bf16", 0), normal((2, 4096, 64), "bf16", 1)
    arrays = q, k, k, place([0] * 512, "i32")
    assert "gather-to-grouped" in plan(math_device, build, arrays).explanation
    invariant = plan(math_device, build, arrays, batch_invariant=True)
    assert len(_testing.kernels(invariant)) == 1


def test_heads_that_are_too_wide_are_refused(math_device):
    message = "needs attention to be one kernel, but a key may have more than 256"
    with pytest.raises(NotImplementedError, match=message):
        Sequence("f16", 1, 2, 20, 264).prefill(math_device)
