"""Rows that vary against a fixed weight share a few kernels."""

import numpy as np
import pytest

import tenon
from support import (
    DTYPES,
    NAMES,
    contraction,
    integers,
    matrix,
    program,
    reduction,
    run,
)
from tenon import _testing
from tenon._builder import Builder

MOST_KERNELS = 32


def linear(b, x, w):
    dtype = "i32" if x.dtype == "i8" else x.dtype
    return b.contract("matmul", x, w, dtype)


def tokens(b, x, w):
    """As a framework writes it: sequences merged into rows, and an epilogue."""
    y = b.contract("matmul", b.collapse(x, [2, 1]), w)
    y = b.op("arith.maximumf", y, b.full(0, y))
    return b.expand(y, [b.sizes(x)[:2], [b.size(y, 1)]])


def fixed_weight(build, x, w):
    b = Builder()
    rows = b.tensor((None, x.shape[1]), NAMES[x.dtype])
    return b.finish(build(b, rows, b.tensor(w.shape, NAMES[w.dtype])))


def shape_of(build, rows, k):
    return (1, rows, k) if build is tokens else (rows, k)


@matrix(
    "target, name, dtype, n, k, layout, weight",
    [
        ("sm_90", "tokens", "bf16", 4096, 4096, "t", "dynamic"),
        ("sm_90", "linear", "f32", 256, 7168, "n", "dynamic"),
        ("sm_90", "linear", "f32", 256, 7168, "n", "static"),
        ("sm_90", "linear", "f32", 1024, 8192, "t", "static"),
        ("sm_90", "linear", "bf16", 136, 50000, "t", "static"),
        ("sm_90", "linear", "i8", 768, 3072, "t", "dynamic"),
        ("gfx942", "linear", "f16", 14336, 4096, "n", "dynamic"),
    ],
    always=lambda target, name, *_: name == "tokens",
)
def test_a_sweep_compiles_few_kernels(target, name, dtype, n, k, layout, weight):
    build = {"linear": linear, "tokens": tokens}[name]
    device = _testing.Device.open_target(target)
    x = np.empty(shape_of(build, 4096, k), DTYPES[dtype])
    w = np.empty((k, n), DTYPES[dtype], order="C" if layout == "n" else "F")
    text = program(build, x, w) if weight == "dynamic" else fixed_weight(build, x, w)
    function = tenon.compile(text)
    images = set()
    for rows in range(1, 4097):
        plan = _testing.plan(function, x[..., :rows, :], w, device=device)
        images.update(kernel.image for kernel in _testing.kernels(plan))
    assert len(images) == device.compile_count <= MOST_KERNELS


@pytest.mark.parametrize("dtype", ["bf16", "f32"])
@pytest.mark.parametrize("build", [linear, tokens])
def test_rows_that_share_a_kernel_get_their_own_results(device, build, dtype):
    w = integers((40, 136), dtype, seed=1, largest=1).T
    for group in [(2, 3, 4), (5, 8), (9, 12, 16)]:
        xs = [integers(shape_of(build, rows, 136), dtype, largest=1) for rows in group]
        outcomes = [run(device, build, x, w) for x in xs]
        assert len({outcome.kernels[0].image for outcome in outcomes}) == 1


@pytest.mark.parametrize("dtype", ["bf16", "f32"])
def test_numbers_of_splits_that_share_kernels_get_their_own_results(device, dtype):
    x = integers((33, 512), dtype, largest=1)
    w = integers((512, 40), dtype, seed=1, largest=1)
    text = fixed_weight(linear, x, w)
    tile = (
        "#tenon.tile<m = 32, n = 32, k = 16, thread_m = 4, thread_n = 4, splits = {}>"
    )
    outcomes = [run(device, text, x, w, schedule=tile.format(n)) for n in (2, 3, 4)]
    assert len({kernel.image for each in outcomes for kernel in each.kernels}) == 2


def test_a_sweep_of_a_batch_compiles_few_kernels():
    device = _testing.Device.open_target("sm_90")
    x = np.empty((1 << 17, 17, 17), DTYPES["bf16"])
    function = tenon.compile(program(contraction("batch_matmul"), x, x))
    for count in np.geomspace(1024, len(x), 100).astype(int):
        _testing.plan(function, x[:count], x[:count], device=device)
    assert device.compile_count <= 4


def _plan_rows(function, rows, device):
    x, w = (np.empty(shape, DTYPES["f16"]) for shape in [(rows, 1536), (1536, 1280)])
    return _testing.kernels(_testing.plan(function, x, w, device=device))


def test_what_a_device_has_planned_changes_no_later_plan():
    def normalised(b, x, w):
        return linear(b, b.op("arith.divf", x, b.broadcast(sums(b, x), [0], x)), w)

    sums = reduction("add", [1])
    like = np.empty((1, 1), DTYPES["f16"])
    function = tenon.compile(program(normalised, like, like))
    used = _testing.Device.open_target("sm_90")
    for rows in (1030, 2048, 1900, 1290):
        _plan_rows(function, rows, used)
    for rows in (1330, 2000):
        fresh = _testing.Device.open_target("sm_90")
        assert _plan_rows(function, rows, used) == _plan_rows(function, rows, fresh)


@pytest.mark.parametrize("rows", [1300, 2048])
def test_equal_kernels_keep_their_programs_options(rows):
    x, w = np.empty((rows, 1536), np.float32), np.empty((1536, 1280), np.float32)
    text = program(linear, x, w)
    device = _testing.Device.open_target("sm_80")

    def compile_to_ptx(precision="default", **overrides):
        function = tenon.compile(text, precision=precision)
        overridden = _testing.override(function, **overrides)
        (kernel,) = _testing.kernels(_testing.plan(overridden, x, w, device=device))
        return kernel.image

    plain = compile_to_ptx()
    assert b".tf32" not in plain
    assert b".tf32" in compile_to_ptx("tf32")
    assert compile_to_ptx(wide_index=True) != plain


def test_classes_that_share_their_launches_get_their_own_results(device):
    w = integers((16, 72), "f32", seed=1)
    schedule = "#tenon.tile<m=64, n=64, k=8, thread_m=4, thread_n=4>"
    text = program(linear, w, w)
    outcomes = [
        run(device, text, integers((rows, 16), "f32"), w, schedule=schedule)
        for rows in (257, 331, 511)
    ]
    assert [outcome.kernels[0].blocks for outcome in outcomes] == [10, 12, 16]
