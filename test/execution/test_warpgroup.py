"""Hopper's pipeline, with forced schedules: its values, and that its PTX assembles."""

import re
from itertools import product

import numpy as np
import pytest

import tenon
from chips import skip_without
from problems import attribute
from support import (
    contraction,
    integers,
    matrix,
    one_in,
    place,
    program,
    run_forced,
    skip_without_libdevice,
)
from tenon import _testing


def padded(shape, dtype, seed=0, order="n"):
    """Rows that start on 16 bytes whatever their length, with 99 between them."""
    if order == "t":
        return padded((*shape[:-2], shape[-1], shape[-2]), dtype, seed).swapaxes(-1, -2)
    memory = place(np.full((*shape[:-1], shape[-1] // 16 * 16 + 16), 99), dtype)
    view = memory[..., : shape[-1]]
    view[...] = integers(shape, dtype, seed)
    return view


def matmul(m, n, k, layout="nt", dtype="bf16", result="f32", batch=()):
    shapes = (*batch, m, k), (*batch, k, n)
    inputs = [padded(shapes[i], dtype, i, layout[i]) for i in range(2)]
    return contraction("batch_matmul" if batch else "matmul", result), inputs


def unaligned(m, n, k, layout="nt", dtype="bf16", result="f32", batch=()):
    build, inputs = matmul(m, n, k, layout, dtype, result, batch)
    return build, [
        place(x, offset=1) if order == "n" else place(x.mT, offset=1).mT
        for x, order in zip(inputs, layout, strict=True)
    ]


def with_bias(m, n, k, finish):
    def build(b, x, w, bias):
        y = b.contract("matmul", x, w, "f32")
        return finish(b, b.op("arith.addf", y, b.broadcast(bias, [1], y)))

    return build, [*matmul(m, n, k)[1], integers((n,), "f32")]


def with_residual(m, n, k):
    def build(b, x, w, residual):
        y = narrowed(b, b.contract("matmul", x, w, "f32"))
        return b.op("arith.addf", y, residual)

    return build, [*matmul(m, n, k)[1], integers((m, n), "f16")]


def narrowed(b, y):
    return b.cast("arith.truncf", y, "f16")


def is_positive(b, y):
    return b.compare("ogt", y, b.full(0, y))


def many_ops(b, y):
    for _ in range(4):
        y = b.op("arith.addf", b.op("math.absf", y), b.full(-7, y))
    return narrowed(b, y)


def int8_weights(m, n, k):
    def build(b, x, w):
        return b.contract("matmul", x, b.cast("arith.sitofp", w, "bf16"), "f32")

    return build, [padded((m, k), "bf16"), padded((k, n), "i8", 1, "t")]


def gated(m, n, k, layout="t", finish=narrowed, dtype="bf16"):
    def build(b, x, *weights):
        if dtype == "i8":
            weights = [b.cast("arith.sitofp", w, "bf16") for w in weights]
        gate, up = (b.contract("matmul", x, w, "f32") for w in weights)
        return finish(b, b.op("arith.subf", b.op("math.absf", gate), up))

    weights = [padded((k, n), dtype, seed, layout) for seed in (1, 2)]
    return build, [padded((m, k), "bf16"), *weights]


def shared_weights():
    build, (x, w) = matmul(70, 72, 80, batch=(3,))
    return build, [x[:, :-1], np.broadcast_to(w[0], w.shape)]


def heads(layout):
    """The result splits both sides, which the operands have in one piece."""

    def build(b, x, w):
        y = b.expand(b.contract("matmul", x, w, "f32"), [[3, 40], [5, 24]])
        return b.transpose(y, [0, 2, 1, 3])

    return build, matmul(120, 120, 72, layout)[1]


PROBLEMS = {
    **{
        f"heads_{layout}": lambda layout=layout: heads(layout)
        for layout in ("nt", "tn")
    },
    **{
        layout: lambda layout=layout: matmul(200, 328, 203, layout, result="bf16")
        for layout in ("nn", "nt", "tn", "tt")
    },
    "one_tile": lambda: matmul(64, 64, 64),
    "tiny": lambda: matmul(9, 11, 17, dtype="f16"),
    "ragged": lambda: matmul(131, 197, 67, dtype="f16", result="f16"),
    "shallow_tn": lambda: matmul(136, 264, 10, "tn"),
    "shallow_nn": lambda: matmul(35, 264, 24, "nn", "f16"),
    "shallow_i8": lambda: matmul(70, 96, 23, dtype="i8", result="i32"),
    "long": lambda: matmul(65, 40, 1031, "tn"),
    "many_tiles": lambda: matmul(17, 40, 72, batch=(421,)),
    "batch": lambda: matmul(130, 136, 40, "tn", "f16", batch=(3,)),
    "shared_weights": shared_weights,
    "i8": lambda: matmul(131, 96, 263, dtype="i8", result="i32"),
    "i8_across": lambda: matmul(72, 67, 131, "tn", "i8", "i32"),
    "odd_nt": lambda: unaligned(65, 63, 131),
    "odd_tn": lambda: unaligned(67, 131, 33, "tn", "f16", "f16", batch=(2,)),
    "int8_weights": lambda: int8_weights(70, 72, 144),
    "bias": lambda: with_bias(70, 136, 80, narrowed),
    "bias_odd": lambda: with_bias(70, 131, 80, narrowed),
    "many_ops": lambda: with_bias(70, 200, 80, many_ops),
    "many_ops_odd": lambda: with_bias(70, 131, 80, many_ops),
    "many_halves": lambda: matmul(41, 136, 24, result="f16", batch=(150,)),
    "residual": lambda: with_residual(100, 200, 40),
    "odd_rows": lambda: matmul(83, 523, 24, result="bf16", batch=(2,)),
    "odd_bools": lambda: with_bias(70, 301, 24, is_positive),
    "deep": lambda: matmul(70, 72, 2600, result="bf16"),
    "deep_i8": lambda: matmul(64, 48, 2600, dtype="i8", result="i32"),
    "gated": lambda: gated(70, 200, 136),
    "gated_nn": lambda: gated(131, 136, 72, "n"),
    "gated_odd": lambda: gated(70, 131, 72),
    "gated_many_ops": lambda: gated(70, 200, 72, finish=many_ops),
    "gated_i8": lambda: gated(70, 72, 144, dtype="i8"),
    "two_results": lambda: with_bias(70, 72, 80, lambda b, y: [y, narrowed(b, y)]),
}

_TABLE = """
one_tile        m=64 n=64 stages=2
tiny            m=64 n=16 stages=2
tiny            m=128 n=64 stages=2 cluster_m=2 cluster_n=2
nt              m=128 n=256 consumers=2 stages=4 cluster_m=2 band=8
nt              m=64 n=96 teams=2 stages=3 cluster_n=2
nt              m=192 n=192 consumers=3 stages=3 cluster_m=2 cluster_n=2
nn              m=128 n=128 teams=2 stages=2 cluster_m=2
nn              m=64 n=64 stages=5 band=3
tn              m=256 n=128 consumers=2 stages=3 cluster_n=2
tn              m=64 n=64 stages=2 cluster_m=2 cluster_n=2 splits=2
tt              m=128 n=48 consumers=2 stages=3 cluster_n=4
ragged          m=128 n=64 stages=3
ragged          m=64 n=32 teams=2 stages=2 band=2
shallow_tn      m=128 n=128 teams=2 stages=2
shallow_tn      m=64 n=64 stages=2 cluster_n=4
shallow_nn      m=64 n=128 stages=3
shallow_nn      m=64 n=64 stages=2 cluster_m=2 cluster_n=2
shallow_i8      m=64 n=32 stages=2
long            m=64 n=64 stages=4 splits=5
long            m=64 n=64 teams=2 stages=2 splits=40
many_tiles      m=64 n=32 stages=3
many_tiles      m=64 n=32 teams=2 stages=3 cluster_n=2
batch           m=128 n=64 consumers=2 stages=2 cluster_m=2
shared_weights  m=64 n=32 stages=2
i8              m=128 n=96 consumers=2 stages=2
i8_across       m=64 n=32 stages=2 repack_m=true repack_n=true
odd_nt          m=64 n=64 stages=2 splits=2 repack_m=true repack_n=true
odd_tn          m=64 n=128 stages=2 cluster_m=2 repack_m=true repack_n=true
nt              m=128 n=64 stages=2 repack_m=true
int8_weights    m=64 n=64 stages=2 repack_n=true
bias            m=64 n=64 stages=2
bias_odd        m=64 n=64 stages=2
many_ops        m=64 n=192 stages=2
many_ops        m=128 n=64 teams=2 stages=2
many_ops_odd    m=128 n=96 stages=2
heads_nt        m=64 n=96 stages=2
heads_tn        m=64 n=64 stages=2 cluster_m=2
two_results     m=64 n=64 stages=2
nt              m=64 n=24 stages=2
nt              m=128 n=104 consumers=2 stages=3 cluster_n=2
tt              m=64 n=168 teams=2 stages=2 band=2
tt              m=128 n=40 stages=2 splits=3
tiny            m=64 n=8 stages=2
ragged          m=64 n=104 stages=2
many_tiles      m=64 n=24 teams=2 stages=2
odd_nt          m=64 n=24 stages=2 repack_m=true repack_n=true
bias            m=64 n=56 stages=2
many_ops        m=64 n=168 stages=2
two_results     m=64 n=24 stages=2
heads_nt        m=64 n=104 stages=2
one_tile        m=64 n=64 stages=2 swap=true
tiny            m=64 n=8 stages=2 swap=true
tiny            m=128 n=16 stages=2 cluster_m=2 cluster_n=2 swap=true
nt              m=128 n=104 consumers=2 stages=4 swap=true
nt              m=256 n=168 consumers=2 stages=3 cluster_n=2 swap=true
nt              m=192 n=200 consumers=3 stages=2 swap=true
nt              m=128 n=208 consumers=2 stages=2 cluster_m=2 swap=true
nt              m=64 n=24 teams=2 stages=3 band=2 swap=true
nt              m=64 n=104 stages=2 splits=3 swap=true
nn              m=128 n=168 stages=2 swap=true
nn              m=64 n=48 teams=2 stages=2 cluster_m=2 splits=2 swap=true
tn              m=128 n=64 consumers=2 stages=2 cluster_n=2 swap=true
tt              m=64 n=128 stages=3 cluster_m=2 swap=true
ragged          m=128 n=24 stages=3 swap=true
ragged          m=64 n=168 stages=2 cluster_n=2 swap=true
shallow_nn      m=128 n=40 stages=2 swap=true
shallow_tn      m=64 n=192 stages=2 swap=true
long            m=64 n=128 stages=4 splits=5 swap=true
many_tiles      m=64 n=40 stages=3 swap=true
batch           m=128 n=64 teams=2 stages=2 swap=true
shared_weights  m=64 n=24 stages=2 swap=true
i8              m=64 n=48 stages=2 swap=true
odd_nt          m=64 n=24 stages=2 splits=2 repack_m=true repack_n=true swap=true
odd_tn          m=64 n=64 stages=2 repack_m=true repack_n=true swap=true
int8_weights    m=64 n=72 stages=2 repack_m=true swap=true
bias            m=64 n=24 stages=2 swap=true
bias_odd        m=128 n=104 stages=2 swap=true
many_ops        m=64 n=72 teams=2 stages=2 swap=true
many_ops_odd    m=64 n=24 stages=2 swap=true
heads_nt        m=64 n=104 stages=2 swap=true
heads_tn        m=64 n=64 stages=2 cluster_m=2 swap=true
two_results     m=64 n=40 stages=2 swap=true
nt              m=64 n=32 stages=2 band=0
nt              m=128 n=232 consumers=2 stages=2 cluster_n=2 swap=true
nn              m=128 n=72 stages=2 cluster_n=2 swap=true
many_halves     m=64 n=40 teams=2 stages=2 swap=true
many_halves     m=128 n=72 stages=2
residual        m=64 n=72 stages=2
residual        m=64 n=40 stages=2 swap=true
batch           m=64 n=64 stages=2 band=0 swap=true
odd_rows        m=64 n=64 stages=2
odd_rows        m=128 n=256 consumers=2 stages=2
odd_rows        m=128 n=192 teams=2 stages=2 cluster_n=2
odd_rows        m=64 n=248 stages=2 cluster_n=4
odd_rows        m=64 n=104 stages=2 sharers=2
odd_bools       m=64 n=128 stages=2
odd_bools       m=64 n=256 stages=2
one_tile        m=64 n=64 stages=2 sharers=2
deep            m=128 n=64 consumers=2 stages=3 sharers=2
deep            m=64 n=64 stages=4 cluster_m=2 sharers=4
deep            m=128 n=72 teams=2 stages=3 sharers=16 swap=true
deep            m=128 n=256 consumers=2 stages=4 sharers=3
deep_i8         m=64 n=48 stages=2 sharers=3
long            m=64 n=64 stages=2 sharers=5
many_tiles      m=64 n=32 teams=2 stages=3 sharers=4
gated           m=128 n=128 consumers=2 stages=3
gated           m=64 n=64 teams=2 stages=2 cluster_m=2
gated           m=64 n=40 stages=2
gated           m=64 n=64 stages=2 splits=2
gated           m=128 n=72 consumers=2 stages=2 cluster_n=2 swap=true
gated           m=64 n=24 stages=2 sharers=2 swap=true
gated_nn        m=64 n=64 stages=2 cluster_m=2
gated_nn        m=128 n=48 stages=2 swap=true
gated_odd       m=64 n=72 stages=2
gated_many_ops  m=64 n=128 stages=2
gated_i8        m=64 n=64 stages=2 repack_n=true
"""
FORCED = [
    (problem, attribute("warpgroup", fields))
    for problem, *fields in map(str.split, _TABLE.strip().splitlines())
]


def compile_for_hopper(build, inputs, schedule="", static=False):
    function = tenon.compile(program(build, *inputs, static=static))
    function = _testing.override(function, schedule=schedule)
    return _testing.plan(function, *inputs, device=_testing.Device.open_target("sm_90"))


def get_ptx(plan):
    return [kernel.image.decode().rstrip("\0") for kernel in _testing.kernels(plan)]


@matrix(
    "problem, schedule, variant",
    [(*pair, variant) for pair in FORCED for variant in ("plain", "static", "wide")],
    always=lambda problem, schedule, variant: variant == "plain",
)
def test_forced(device, problem, schedule, variant):
    build, inputs = PROBLEMS[problem]()
    options = {"static": variant == "static", "wide_index": variant == "wide"}
    run_forced(device, build, *inputs, schedule=schedule, **options)


@matrix(
    "n, order, fields",
    product([67, 70, 72], "nt", ["n=128", "n=64", "n=24", "n=40,swap=true"]),
)
def test_stores_only_the_result(device, n, order, fields):
    build, inputs = matmul(67, n, 40, result="f16")
    frame = place(np.full((80, 80 + n % 2), 99), "f16")
    out = (frame if order == "n" else frame.T)[:67, :n]
    schedule = f"#tenon.warpgroup<m=128, {fields}, stages=2>"
    run_forced(device, build, *inputs, out=out, schedule=schedule)
    out[...] = 99
    assert (frame == 99).all()


@matrix("extremes", [False, True])
def test_divisions_are_rounded_as_ever(device, extremes):
    """They share one branch for the operands that are out of range."""
    skip_without(device, "warpgroups")
    _, (x, w) = matmul(128, 192, 64)
    random = np.random.default_rng(0)
    scale = 2.0 ** random.integers(-50, 50, (128, 192))
    divisors = place(random.uniform(1, 2, scale.shape) * scale, "f32")
    divisors.view(np.uint32)[::2, ::3] |= 0x7FFFFF
    if extremes:
        divisors[::5, ::7] = random.choice([0, 1e-40, 3e38, np.inf, np.nan], (26, 28))
    # No sum is 0 then.
    x[...], w[...] = abs(x), abs(w)

    def build(b, x, w, divisors):
        return b.op("arith.divf", b.contract("matmul", x, w, "f32"), divisors)

    function = tenon.compile(program(build, x, w, divisors))
    function = _testing.override(
        function, schedule="#tenon.warpgroup<m=64, n=64, stages=2>"
    )
    call = _testing.StagedCall(device, function, x, w, divisors)
    call.launch()
    with np.errstate(all="ignore"):
        expected = x.astype("f4") @ w.astype("f4") / divisors
    np.testing.assert_array_equal(call.results()[0], expected)


@matrix("fields", ["n=64", "n=72", "n=40,swap=true"])
def test_a_result_in_place_of_its_residual_is_added_once(device, fields):
    build, (x, w, residual) = with_residual(100, 200, 40)
    expected = x.astype("f4") @ w.astype("f4") + residual
    schedule = f"#tenon.warpgroup<m=64, {fields}, stages=2>"
    skip_without(device, "warpgroups")
    function = tenon.compile(program(build, x, w, residual))
    function = _testing.override(function, schedule=schedule)
    call = _testing.StagedCall(device, function, x, w, residual, out=residual)
    call.launch()
    assert (call.results()[0] == expected).all()


@matrix("tiles", [1, 44, 45, 66, 67, 88, 100, 132, 133, 200], always=one_in(3))
def test_the_last_wave_is_shared(device, tiles):
    """However the tiles are cut, each K tile counts once."""
    skip_without(device, "warpgroups")
    build, (x, w) = matmul(9, 8, 1216, batch=(1,))
    x = np.broadcast_to(x, (tiles, *x.shape[1:]))
    w = np.broadcast_to(w, (tiles, *w.shape[1:]))
    schedule = "#tenon.warpgroup<m=128, n=128, stages=3, sharers=3>"
    function = _testing.override(tenon.compile(program(build, x, w)), schedule=schedule)
    call = _testing.StagedCall(device, function, x, w)
    call.launch()
    assert (call.results()[0] == x[0].astype("f4") @ w[0].astype("f4")).all()


@matrix("m, layout", product([40, 176, 321], ["nt", "nn"]), always=one_in(2))
def test_chosen_as_for_the_chip(device, m, layout):
    """Against NumPy, since the reference evaluator would take long."""
    skip_without(device, "warpgroups")
    build, (x, w) = matmul(m, 2048, 512, layout)
    call = _testing.StagedCall(device, tenon.compile(program(build, x, w)), x, w)
    call.launch()
    assert np.array_equal(call.results()[0], x.astype("f4") @ w.astype("f4"))
    if device.name == "sim:sm_90":
        plans = call.plan, compile_for_hopper(build, [x, w])
        ours, theirs = ([k.schedule for k in _testing.kernels(p)] for p in plans)
        assert ours == theirs


@matrix(
    "problem, schedule, static",
    [(*pair, static) for pair in FORCED for static in (False, True)],
    always=lambda *row: (
        "consumers=3" in row[1] or row[0] == "residual" or one_in(16)(*row)
    ),
)
def test_assembles(assemble, problem, schedule, static):
    for ptx in get_ptx(compile_for_hopper(*PROBLEMS[problem](), schedule, static)):
        # ptxas warns if it has to wait for each product, or cannot move registers.
        assert assemble("sm_90a", ptx) == ""


def test_sides_that_only_the_result_splits_need_no_repacking():
    plan = compile_for_hopper(*heads("nt"), "#tenon.warpgroup<m=64, n=96, stages=2>")
    assert [kernel.blocks for kernel in _testing.kernels(plan)] == [4]


def test_math_in_the_epilogue_is_not_unrolled(assemble):
    skip_without_libdevice()
    build, inputs = with_bias(128, 256, 64, lambda b, y: b.op("math.tanh", y))
    schedule = "#tenon.warpgroup<m=128, n=256, consumers=2, stages=4>"
    (ptx,) = get_ptx(compile_for_hopper(build, inputs, schedule))
    assert len(re.findall(r"\bex2\.approx", ptx)) == 16
    assert assemble("sm_90a", ptx) == ""


def test_odd_rows_leave_in_whole_vectors():
    build, inputs = matmul(4096, 50257, 64, result="bf16")
    (ptx,) = get_ptx(compile_for_hopper(build, inputs))
    assert "st.global.v4" in ptx


def test_a_dense_gated_layer_is_one_kernel():
    (kernel,) = _testing.kernels(compile_for_hopper(*gated(700, 2048, 512)))
    assert kernel.schedule.startswith("#tenon.warpgroup")


def test_repacking_is_explained_and_is_all_the_workspace():
    build, inputs = unaligned(1025, 1023, 1025, "nn", result="bf16")
    plan = compile_for_hopper(build, inputs)
    assert "repack for #tenon.warpgroup" in plan.explanation
    operands = sum(x.nbytes for x in inputs)
    assert operands <= plan.workspace_size < 1.07 * operands


@matrix(
    "problem, fields, complaint",
    [
        ("nt", "m=96 n=64 stages=2", "multiple of 64 for each consumer"),
        ("nt", "m=64 n=20 stages=2", "n = 20 must be a multiple of 8"),
        ("nt", "m=64 n=24 stages=2 cluster_m=2", "n = 24 must be a multiple of 16"),
        ("tn", "m=64 n=24 stages=2 swap=true", "n = 24 must be a multiple of 64"),
        ("i8", "m=64 n=40 stages=2", "n must be a multiple of 16 for integers"),
        ("nn", "m=64 n=96 stages=2", "n = 96 must be a multiple of 64"),
        ("nt", "m=128 n=256 stages=2", "256 sums"),
        ("nt", "m=192 n=208 consumers=3 stages=2", "104 sums"),
        ("nt", "m=64 n=64 stages=1", "at least 2"),
        ("nt", "m=128 n=256 consumers=2 stages=5", "bytes of shared memory"),
        ("nt", "m=128 n=64 consumers=2 teams=2 stages=2", "teams = 2"),
        ("nt", "m=64 n=64 stages=2 cluster_m=4 cluster_n=2", "cluster_n = 2"),
        ("nt", "m=64 n=64 stages=2 splits=2 sharers=2", "sharers = 2"),
        ("gated", "m=64 n=192 stages=2", "n = 192"),
        ("odd_nt", "m=64 n=64 stages=2 repack_m=true", "needs repack_n"),
    ],
)
def test_illegal(problem, fields, complaint):
    with pytest.raises(ValueError, match=complaint):
        compile_for_hopper(*PROBLEMS[problem](), attribute("warpgroup", fields.split()))
