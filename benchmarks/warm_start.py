"""Times planning in new processes, with and without the disk cache."""

import argparse
import multiprocessing
import os
import statistics
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

import ml_dtypes
import numpy as np
from numpy.typing import DTypeLike

import tenon
from benchmarks import compile_time
from tenon._builder import Builder
from tenon._frameworks import view_ndarray
from tenon._testing import Device, Plan


class Case(NamedTuple):
    text: str
    dtype: DTypeLike
    shapes: list[tuple[int, ...]]


class Start(NamedTuple):
    parse_ms: float
    plan_ms: float
    kernels: int
    compiled: int


def example(name: str) -> str:
    return (Path(__file__).parents[1] / f"examples/programs/{name}.mlir").read_text()


def make_cases() -> dict[str, Case]:
    b = Builder()
    lhs, rhs = (b.tensor((None, None), "bf16") for _ in range(2))
    matmul = b.finish(b.contract("matmul", lhs, rhs))
    layers = compile_time.program_text(compile_time.distinct_layers, 100)
    bf16, weight = ml_dtypes.bfloat16, (4096, 4096)
    return {
        "f32 matvec": Case(example("unit_row"), np.float32, [(1, 4096), weight]),
        "`any`": Case(example("any_as_sum"), np.bool_, [(4, 128, 1024)]),
        "bf16 matmul, 16 rows": Case(matmul, bf16, [(16, 4096), weight]),
        "bf16 matmul, 4096 rows": Case(matmul, bf16, [weight, weight]),
        "f32 matmul": Case(example("unit_row"), np.float32, [weight, weight]),
        "distinct layers": Case(layers, np.float32, [(64, 64)]),
    }


def start(
    name: str, environment: dict[str, str], cases: list[Case]
) -> tuple[str, list[Start]]:
    """Parses and plans each case. It must be the process's first use of Tenon."""
    os.environ.update(environment)
    device = Device.open(name)
    starts = []
    for case in cases:
        arrays = [np.empty(shape, case.dtype) for shape in case.shapes]
        inputs = [view_ndarray(each, 0, device.location, each) for each in arrays]
        before = device.compile_count
        begun = time.perf_counter()
        program = tenon.compile(case.text)._program
        parsed = time.perf_counter()
        plan = Plan.create(device, program, inputs, [])
        planned = time.perf_counter()
        starts.append(
            Start(
                parse_ms=(parsed - begun) * 1e3,
                plan_ms=(planned - parsed) * 1e3,
                kernels=len({image for *_, image in plan.kernels}),
                compiled=device.compile_count - before,
            )
        )
    return device.name, starts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--runs", type=int, default=5, help="warm processes")
    args = parser.parse_args()
    cases = make_cases()

    with (
        tempfile.TemporaryDirectory() as folder,
        ProcessPoolExecutor(
            1, multiprocessing.get_context("spawn"), max_tasks_per_child=1
        ) as pool,
    ):

        def run(**variables: str) -> tuple[str, list[Start]]:
            variables["TENON_CACHE_DIR"] = f"{folder}/tenon"
            variables["CUDA_CACHE_PATH"] = f"{folder}/driver"
            work = pool.submit(start, args.device, variables, list(cases.values()))
            return work.result()

        device, cold = run()
        warm = [run()[1] for _ in range(args.runs)]
        columns = {"Cold": [cold], "Warm": warm}
        if device.startswith("cuda"):
            columns["Warm, no driver cache"] = [run(CUDA_CACHE_DISABLE="1")[1]]

    if any(each.compiled for starts in warm for each in starts):
        raise SystemExit("a warm start compiled a kernel")
    print(f"On {device}, in ms. Plans are for each distinct kernel.\n")
    print(f"| Program | Kernels | Parse | {' | '.join(columns)} |")
    print("| --- |" + " ---: |" * (2 + len(columns)))
    for index, name in enumerate(cases):
        kernels = cold[index].kernels
        times = [statistics.median(starts[index].parse_ms for starts in warm)] + [
            statistics.median(starts[index].plan_ms for starts in runs) / kernels
            for runs in columns.values()
        ]
        print(f"| {name} | {kernels} | {' | '.join(f'{ms:.2f}' for ms in times)} |")


if __name__ == "__main__":
    main()
