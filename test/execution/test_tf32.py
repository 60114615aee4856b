"""TF32 is used only if it is asked for, and only then does the reference allow it."""

import numpy as np
import pytest

import tenon
from problems import attribute
from support import contraction, integers, matrix, place, program, run_forced
from tenon import _testing
from tenon._frameworks import NUMPY

MATMUL = contraction("matmul")
BOTH_REPACKED = "repack_m=true repack_n=true"


def warpgroup(fields):
    return attribute("warpgroup", fields.split())


SCHEDULES = {
    "mma": "#tenon.mma<m = 32, n = 32, k = 16, subgroup_m = 16, subgroup_n = 32>",
    "warpgroup": warpgroup(f"m=64 n=32 stages=2 {BOTH_REPACKED}"),
    "warpgroup_split": warpgroup(
        f"m=128 n=64 consumers=2 stages=3 splits=2 {BOTH_REPACKED}"
    ),
}


def plan_for_hopper(x, y, schedule=""):
    function = tenon.compile(program(MATMUL, x, y), precision="tf32")
    function = _testing.override(function, schedule=schedule)
    return _testing.plan(function, x, y, device=_testing.Device.open_target("sm_90"))


def normal(*shape):
    return place(np.random.default_rng(shape).normal(size=shape), "f32")


def to_tf32(x, bias=0x1000):
    return ((x.view(np.uint32) + bias) & 0xFFFFE000).view(np.float32)


def product(x, y):
    return (x.astype(float) @ y.astype(float)).astype(np.float32)


def check(precision, x, y, result):
    function = tenon.compile(program(MATMUL, x, y), precision=precision)
    function._program.check([NUMPY.view(x), NUMPY.view(y)], [NUMPY.view(result)])


def test_the_reference_allows_rounding_only_with_the_option():
    x, y = normal(9, 33), normal(33, 17)
    rounded = product(to_tf32(x), to_tf32(y))
    check("tf32", x, y, rounded)
    check("tf32", x, y, product(x, y))
    with pytest.raises(RuntimeError, match="expected"):
        check("default", x, y, rounded)


def test_the_reference_does_not_allow_truncation():
    x, y = abs(normal(9, 33)), abs(normal(33, 17))
    with pytest.raises(RuntimeError, match="expected"):
        check("tf32", x, y, product(to_tf32(x, bias=0), to_tf32(y, bias=0)))


def test_the_reference_allows_nothing_for_factors_that_tf32_holds():
    x, y = integers((9, 33), "f32"), integers((33, 17), "f32")
    with pytest.raises(RuntimeError, match="within 0"):
        check("tf32", x, y, np.nextafter(product(x, y), np.float32(np.inf)))


def run_tf32(device, schedule, x, y):
    """On the matrix unit, if the device has one for TF32."""
    options = {"precision": "tf32", "schedule": schedule, "exact": False}
    return run_forced(device, MATMUL, x, y, **options)


@matrix(
    "schedule, layout, tie",
    [
        (SCHEDULES["mma"], "n", 2050),
        (SCHEDULES["warpgroup"], "n", 2048),
        (warpgroup("m=64 n=32 stages=2"), "n", 2048),
        (warpgroup("m=64 n=32 stages=2"), "t", 2048),
    ],
)
def test_factors_are_rounded_to_nearest(device, schedule, layout, tie):
    x = normal(36, 32) if layout == "n" else normal(32, 36).T
    x[0, :4] = 2049, -2049, 2051, 1 + 2**-12
    # Rounding by adding to the bits would make a zero and an infinity of these.
    x.view(np.uint32)[1:3, 0] = 0x7FFFFFFF, 0x7F800001
    result = run_tf32(device, schedule, x, place(np.eye(32), "f32").T).result
    assert result[0, :4].tolist() == [tie, -tie, 2052, 1]
    assert np.isnan(result[1:3]).all()
    assert (result[3:] == to_tf32(x[3:])).all()


@matrix("lhs, rhs", [("f32", "f32"), ("f16", "f32"), ("f16", "bf16")])
@matrix("name", SCHEDULES)
def test_products(device, name, lhs, rhs):
    x, y = place(normal(65, 131), lhs), place(normal(131, 33), rhs)
    run_tf32(device, SCHEDULES[name], x, y)


IN_PLACE = [
    ("nt", "m=64 n=40 stages=2"),
    ("nt", "m=128 n=64 consumers=2 stages=3 cluster_m=2 swap=true"),
    ("tt", "m=64 n=40 stages=2"),
    ("tt", "m=128 n=80 teams=2 stages=3 cluster_n=2"),
    ("tt", "m=256 n=32 consumers=2 stages=2 splits=2"),
    ("nn", "m=128 n=256 consumers=2 stages=4 swap=true"),
    ("nn", "m=192 n=48 consumers=3 stages=2 sharers=3 swap=true"),
    ("tn", "m=128 n=48 consumers=2 stages=2 repack_n=true"),
]


def lay_out(layout, m, n, k):
    x = normal(m, k) if layout[0] == "n" else normal(k, m).T
    return x, normal(k, n) if layout[1] == "n" else normal(n, k).T


@matrix("steps", [12, 72])
@matrix(
    "layout, fields",
    IN_PLACE
    + [(a + b, f"m=64 n=32 stages=2 {BOTH_REPACKED}") for a in "nt" for b in "nt"],
)
def test_aligned_layouts(device, layout, fields, steps):
    run_tf32(device, warpgroup(fields), *lay_out(layout, 136, 80, steps))


@matrix("layout, launches", [("nt", 1), ("nn", 1), ("tt", 1), ("tn", 2)])
def test_only_a_second_factor_across_the_steps_is_repacked(layout, launches):
    x = np.empty((2048, 2048), np.float32)
    inputs = [x if order == "n" else x.T for order in layout]
    kernels = _testing.kernels(plan_for_hopper(*inputs))
    assert len(kernels) == launches
    assert kernels[-1].schedule.count("repack") == launches - 1


@matrix("precision", ["default", "exact", "tf32"])
@matrix(
    "arch, generator",
    [("sm_80", "mma"), ("sm_90", "warpgroup"), ("gfx942", "mma"), ("gfx950", "tile")],
)
def test_the_model_takes_tf32_only_if_allowed(arch, generator, precision):
    x = np.empty((2048, 2048), np.float32)
    function = tenon.compile(program(MATMUL, x, x), precision=precision)
    plan = _testing.plan(function, x, x, device=_testing.Device.open_target(arch))
    expected = generator if precision == "tf32" else "tile"
    assert _testing.kernels(plan)[-1].schedule.startswith(f"#tenon.{expected}<")


@matrix("layout, fields", IN_PLACE)
def test_warpgroups_multiply_tf32(assemble, layout, fields):
    plan = plan_for_hopper(*lay_out(layout, 136, 80, 72), warpgroup(fields))
    (ptx,) = [
        ptx
        for kernel in _testing.kernels(plan)
        if "k8.f32.tf32.tf32" in (ptx := kernel.image.decode().rstrip("\0"))
    ]
    assert assemble("sm_90a", ptx) == ""
