"""TF32 is used only if it is asked for, and only then does the reference allow it."""

import numpy as np
import pytest

import tenon
from support import contraction, integers, matrix, place, program, run_forced
from tenon import _testing
from tenon._frameworks import NUMPY

MATMUL = contraction("matmul")
REPACKED = "repack_m = true, repack_n = true"
SCHEDULES = {
    "mma": "#tenon.mma<m = 32, n = 32, k = 16, subgroup_m = 16, subgroup_n = 32>",
    "warpgroup": f"#tenon.warpgroup<m = 64, n = 32, stages = 2, {REPACKED}>",
    "warpgroup_split": "#tenon.warpgroup<m = 128, n = 64, consumers = 2, stages = 3, "
    f"splits = 2, {REPACKED}>",
}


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


def run_tf32(device, name, x, y):
    """On the matrix unit, if the device has one for TF32."""
    options = {"precision": "tf32", "schedule": SCHEDULES[name], "exact": False}
    return run_forced(device, MATMUL, x, y, **options)


@matrix("name", ["mma", "warpgroup"])
def test_factors_are_rounded_to_nearest(device, name):
    x = normal(33, 31)
    x[0, :3] = 2049, -2049, 1 + 2**-12
    # Rounding by adding to the bits would make a zero and an infinity of these.
    x.view(np.uint32)[1:3, 0] = 0x7FFFFFFF, 0x7F800001
    result = run_tf32(device, name, x, place(np.eye(31), "f32")).result
    assert result[0, :3].tolist() == [2050, -2050, 1]
    assert np.isnan(result[1:3]).all()
    assert (result[3:] == to_tf32(x[3:])).all()


@matrix("lhs, rhs", [("f32", "f32"), ("f16", "f32"), ("f16", "bf16")])
@matrix("name", SCHEDULES)
def test_products(device, name, lhs, rhs):
    run_tf32(device, name, place(normal(65, 131), lhs), place(normal(131, 33), rhs))


@matrix("lhs", "nt")
@matrix("rhs", "nt")
@matrix("steps", [12, 72])
def test_aligned_layouts(device, lhs, rhs, steps):
    x = normal(136, steps) if lhs == "n" else normal(steps, 136).T
    y = normal(steps, 80) if rhs == "n" else normal(80, steps).T
    run_tf32(device, "warpgroup", x, y)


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


def test_warpgroups_multiply_tf32(assemble):
    x = normal(128, 128)
    function = tenon.compile(program(MATMUL, x, x), precision="tf32")
    function = _testing.override(function, schedule=SCHEDULES["warpgroup"])
    plan = _testing.plan(function, x, x, device=_testing.Device.open_target("sm_90"))
    ptx = _testing.kernels(plan)[-1].image.decode().rstrip("\0")
    assert "m64n32k8.f32.tf32.tf32" in ptx
    assert assemble("sm_90a", ptx) == ""
