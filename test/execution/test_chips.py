"""Every chip's own schedules compile, and give the right values."""

import ml_dtypes
import numpy as np
import pytest

import tenon
from support import contraction, integers, matrix, place, program, reduction, run
from tenon import _testing
from test_code_objects import CHIPS, KIN, compile_checked

NVIDIA = [f"sm_{number}" for number in (75, 80, 86, 87, 89, 100, 103, 110, 120, 121)]
MATMUL = contraction("matmul", "f32")
MMA = "#tenon.mma<m = 32, n = 32, k = 16, subgroup_m = 16, subgroup_n = 32>"


def problems():
    yield MATMUL, [integers((65, 96), "f16"), integers((96, 80), "f16")]
    for shape in [(100_003,), (300, 130)]:
        yield reduction("add", [0]), [integers(shape, "f32")]


def simulator(chip):
    return _testing.Device.open_checked(f"sim:{chip}")


@matrix("chip", NVIDIA + CHIPS + KIN)
def test_values(chip):
    for build, inputs in problems():
        run(simulator(chip), build, *inputs)


@matrix("chip", KIN)
def test_code_objects(chip):
    for problem in problems():
        compile_checked(chip, *problem)


@matrix("chip", NVIDIA)
def test_ptx(assemble, chip):
    device = _testing.Device.open_target(chip)
    for build, inputs in problems():
        function = tenon.compile(program(build, *inputs))
        for kernel in _testing.kernels(_testing.plan(function, *inputs, device=device)):
            ptx = kernel.image.decode().rstrip("\0")
            assert f".target {chip}\n" in ptx
            assemble(chip, ptx)


def tiny_products(dtype, rows=64):
    """Factors, and their product. Its rows come of a subnormal factor, a subnormal
    sum if the type can give one, and then of neither."""
    least_normal = ml_dtypes.finfo(place([], dtype).dtype).smallest_normal
    x = np.ones((rows, 64))
    x[0], x[1] = least_normal / 4, least_normal
    y = np.eye(64) / 2
    return place(x, dtype), place(y, dtype), x @ y


@matrix("dtype", ["f16", "bf16"])
@matrix("rows", [4, 16, 64])
def test_gfx90a_keeps_subnormals(dtype, rows):
    x, y, expected = tiny_products(dtype, rows)
    assert (run(simulator("gfx90a"), MATMUL, x, y).result == expected).all()


@matrix("dtype", ["f16", "bf16"])
def test_gfx90a_flushes_them_only_with_permission(dtype):
    x, y, expected = tiny_products(dtype)
    with pytest.raises(ValueError, match="matrix instruction"):
        run(simulator("gfx90a"), MATMUL, x, y, schedule=MMA)

    options = {"schedule": MMA, "precision": "tf32", "exact": False}
    assert (run(simulator("gfx942"), MATMUL, x, y, **options).result == expected).all()
    expected[: 1 if dtype == "f16" else 2] = 0
    assert (run(simulator("gfx90a"), MATMUL, x, y, **options).result == expected).all()
