"""Products in f64, by the matrix instructions of the chips that have fast ones."""

import re
from itertools import cycle, product

import numpy as np
import pytest

from support import contraction, integers, matrix, one_in, place, run
from tenon import _testing
from test_code_objects import compile_checked, compile_for, disassemble
from test_ptx import compile_ptx
from test_tiles import LAYOUTS, factors

INSTRUCTIONS = {
    "sm_80": r"m8n8k4\.row\.col\.f64",
    "sm_90": r"m16n8k8\.row\.col\.f64",
    **dict.fromkeys(["gfx90a", "gfx942", "gfx950"], r"v_mfma_f64_16x16x4_?f64"),
}
SCHEDULES = {
    "mma": "mma<m=32, n=32, k=16, subgroup_m=16, subgroup_n=16, stages=3, band=2>",
    "mma_wide": "mma<m=64, n=64, k=16, subgroup_m=32, subgroup_n=64>",
    "mma_sliced": "mma<m=16, n=32, k=32, subgroup_m=16, subgroup_n=32, slices=2>",
    "mma_split": "mma<m=32, n=16, k=8, subgroup_m=32, subgroup_n=16, splits=3>",
    "skinny": "skinny<threads=128, slices=2, rows=2, columns=2, vector=1, unroll=4>",
    "skinny_split": "skinny<threads=64, slices=1, rows=1, columns=2, vector=1, "
    "unroll=4, fold=2, splits=2>",
    "batch": "batch<matrices=1, turns=2, rows=16, columns=16, vector=2>",
    "batch_spaced": "batch<matrices=2, rows=32, columns=32, unroll=3, spacing_m=2, "
    "spacing_k=3>",
}
# m, n and k: whole vectors, nothing aligned, and less than an instruction.
SHAPES = [(40, 24, 48), (33, 19, 37), (5, 7, 3)]
MATMUL = contraction("matmul", "f64")


@pytest.fixture(params=["sim:sm_80", "sim:sm_90", "sim:gfx942", "gpu"])
def chip(request):
    """A simulator of each instruction, and the GPU if it has one."""
    if request.param != "gpu":
        return _testing.Device.open_checked(request.param)
    gpu = request.getfixturevalue("gpu")
    if gpu.arch.partition(":")[0] not in INSTRUCTIONS:
        pytest.skip("this GPU has no fast matrix instruction for f64")
    return gpu


def force(chip, name, build, *arrays, **options):
    schedule = f"#tenon.{SCHEDULES[name]}"
    static = name.startswith("batch")
    return run(chip, build, *arrays, schedule=schedule, static=static, **options).result


@matrix(
    "name, layout, shape",
    [(*row, shape) for row, shape in zip(product(SCHEDULES, LAYOUTS), cycle(SHAPES))],
    one_in(2),
)
def test_layouts(chip, name, layout, shape):
    inputs = factors(shape, "f64", layout, batch=(3,))
    force(chip, name, contraction("batch_matmul"), *inputs)


@matrix("steps, peel", [(70, "false"), (71, "true")])
def test_skinny_in_vectors(chip, steps, peel):
    schedule = SCHEDULES["skinny"].replace("vector=1", f"vector=2, peel={peel}")
    run(
        chip,
        MATMUL,
        *factors((9, 65, steps), "f64", "nt"),
        schedule=f"#tenon.{schedule}",
    )


@matrix("name", ["mma", "skinny", "batch"])
def test_every_bit_counts(chip, name):
    random = np.random.default_rng(0)
    x, w = (place(random.normal(size=(2, *sides))) for sides in [(19, 70), (70, 21)])
    y = force(chip, name, contraction("batch_matmul"), x, w, exact=False)
    assert np.abs(y - x @ w).max() < 1e-12


@matrix("name", ["mma", "skinny"])
def test_subnormals_and_infinities(chip, name):
    x, w = factors((17, 19, 21), "f64")
    x[0] *= np.finfo(np.float64).smallest_subnormal
    x[-1, -1] = np.inf
    y = force(chip, name, MATMUL, x, w)
    assert y[0].any()
    assert np.isinf(y[-1]).all()
    assert np.isfinite(y[:-1]).all()


@matrix("name, lhs, rhs", [("mma", "f16", "f32"), ("skinny", "f64", "bf16")])
def test_narrower_factors(chip, name, lhs, rhs):
    force(chip, name, MATMUL, integers((17, 40), lhs), integers((40, 33), rhs))


def test_prologue_and_epilogue(chip):
    def build(b, x, w, bias):
        y = b.contract("matmul", b.op("arith.addf", x, b.full(1, x)), w)
        return b.op("arith.addf", y, b.broadcast(bias, [1], y))

    force(chip, "mma", build, *factors((33, 35, 70), "f64"), integers((35,), "f64"))


@matrix(
    "schedule",
    [
        "mma<m=16, n=16, k=32, subgroup_m=16, subgroup_n=8>",
        "skinny<threads=64, slices=1, rows=1, columns=1, vector=1, unroll=4>",
        "batch<matrices=1, rows=16, columns=8>",
    ],
)
def test_a_lone_sum_is_refused(schedule):
    """The simulator would get it right, but not a GPU after ptxas."""
    with pytest.raises(ValueError, match="needs two sums of mma"):
        run(
            _testing.Device.open_checked("sim:sm_90"),
            contraction("batch_matmul"),
            *factors((16, 8, 128), "f64", batch=(3,)),
            schedule=f"#tenon.{schedule}",
            static=True,
        )


@matrix(
    "schedule",
    [
        "mma<m=64, n=64, k=32, subgroup_m=32, subgroup_n=16, occupancy={}>",
        "skinny<threads=256, slices=1, rows=1, columns=2, vector=1, unroll=4, "
        "occupancy={}>",
        "batch<matrices=8, rows=16, columns=16, occupancy={}>",
    ],
)
def test_ptxas_takes_the_highest_occupancy(assemble, schedule):
    def compile_at(occupancy):
        forced = "#tenon." + schedule.format(occupancy)
        inputs = factors((16, 16, 16), "f64", batch=(64,))
        return compile_ptx("sm_90", contraction("batch_matmul"), inputs, forced)

    assemble("sm_90", compile_at(4))
    with pytest.raises(ValueError, match="occupancy"):
        compile_at(5)


@matrix("shape, layout", [((192, 160, 128), "nn"), ((8, 1031, 515), "nt")])
def test_chosen(chip, shape, layout):
    run(chip, MATMUL, *factors(shape, "f64", layout))


def large(size, layout):
    """Planning reads no data, so the pages of these arrays are never mapped."""
    x = np.empty((size, size))
    return [x if order == "n" else x.T for order in layout]


@matrix("layout", LAYOUTS)
def test_large_on_a_gpu(gpu, layout):
    x, w = factors((1024, 1024, 1024), "f64", layout)
    assert (run(gpu, MATMUL, x, w).result == x @ w).all()


@matrix(
    "arch, size, layout",
    product(["sm_80", "sm_90"], [1024, 4096], LAYOUTS),
    always=lambda arch, size, layout: (size, layout) in [(1024, "nn"), (4096, "tn")],
)
def test_ptx(assemble, arch, size, layout):
    ptx = compile_ptx(arch, MATMUL, large(size, layout))
    assert re.search(INSTRUCTIONS[arch], ptx)
    assemble(arch, ptx)


@matrix("arch", ["gfx90a", "gfx942", "gfx950"])
def test_code_objects(arch):
    (image,) = compile_checked(arch, MATMUL, large(4096, "nn"))
    assert re.search(INSTRUCTIONS[arch], disassemble(image))


@matrix("arch", ["sm_86", "sm_120", "gfx908", "gfx1100"])
def test_other_chips_keep_to_fma(arch):
    device = _testing.Device.open_target(arch)
    with pytest.raises(ValueError, match="has none for these factors"):
        compile_for(device, MATMUL, large(256, "nn"), f"#tenon.{SCHEDULES['mma']}")


def test_warpgroups_have_no_f64():
    with pytest.raises(ValueError, match="bf16, fp8, i8 or TF32"):
        compile_ptx(
            "sm_90", MATMUL, large(256, "nt"), "#tenon.warpgroup<m=64, n=32, stages=2>"
        )
