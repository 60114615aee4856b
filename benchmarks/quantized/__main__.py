"""Checks and times products with quantised weights.

Beside each are the memory limit, cuBLAS on weights of 16 bits, and for up to 128 rows
PyTorch's own kernel of that width: tinygemm for int4, and `_scaled_mm` for fp8, whose
activations have 8 bits already.
"""

import argparse
import sys
from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor

import tenon
from benchmarks import cases, data, results
from benchmarks.cases import Case, Operand
from benchmarks.limit import Limit
from benchmarks.measure import Bench, schedules_of
from benchmarks.programs import program_text
from benchmarks.quantized.table import COLUMNS, FEW_ROWS, markdown
from benchmarks.timing import Graph, Rotation, settle
from benchmarks.workers import Failure, run_each

_TINYGEMM_GROUP = 128
_KEPT: list[object] = []
"""What this case's graphs read."""


def _capture(case: Case, call: Callable[..., Tensor], *operands: Operand) -> Graph:
    rotation = Rotation.of(case)
    sets = list(zip(*(data.allocate(x, rotation.sets) for x in operands), strict=True))
    call(*sets[0])
    _KEPT.append(sets)
    return Graph(rotation, lambda turn: call(*sets[turn]))


def _capture_peers(case: Case) -> dict[str, Graph]:
    dtype, (m, k), n = case.result.dtype, case.inputs[0].shape, case.result.shape[1]
    dense = cases.parse_row(f"dense,1,{m},{n},{k},nt,{dtype},{dtype}")
    x, w = Operand((m, k), dtype), Operand((n, k), dtype)
    graphs = {"cublas": _capture(dense, torch.nn.functional.linear, x, w)}
    if m <= FEW_ROWS and case.family.startswith("int4"):
        graphs["peer"] = _capture(
            case,
            lambda x, w, scales: torch._weight_int4pack_mm(
                x, w, _TINYGEMM_GROUP, scales
            ),
            Operand((m, k), "bf16"),
            Operand((n // 8, k // 128, 32, 4), "i32"),
            Operand((k // _TINYGEMM_GROUP, n, 2), "bf16"),
        )
    if m <= FEW_ROWS and case.format == "fp8":
        graphs["peer"] = _capture(
            case,
            lambda x, w, *scales: torch._scaled_mm(
                x, w.T, *scales, out_dtype=torch.bfloat16
            ),
            *(Operand((rows, k), "f8E4M3FN") for rows in (m, n)),
            *(Operand(shape, "f32") for shape in [(m, 1), (1, n)]),
        )
    return graphs


def _measure(case: Case) -> results.Row:
    _KEPT.clear()
    bench, function = Bench(case), tenon.compile(program_text(case, static=False))
    row = {"gpu": torch.cuda.get_device_name()}
    row["schedule"] = schedules_of(bench.plan(function))
    bench.check(function)
    own = bench.capture(function)
    others: dict[str, Graph | Limit] = {"limit": Limit(case), **_capture_peers(case)}
    settle()
    row["tenon_us"] = f"{bench.time_and_check(own):.2f}"
    return row | {f"{x}_us": f"{y.microseconds():.2f}" for x, y in others.items()}


def main() -> int:
    parser = argparse.ArgumentParser(
        "python -m benchmarks.quantized", description=__doc__
    )
    parser.add_argument("cases", nargs="*", default=["*"], help="as for the benchmarks")
    parser.add_argument(
        "-o", "--output", type=Path, default=Path("build/benchmarks/quantized.csv")
    )
    options = parser.parse_args()
    try:
        selected = cases.select(options.cases)
    except ValueError as error:
        parser.error(str(error))

    wanted = [case for case in selected if case.graph == "quantized_linear"]
    rows = []
    for case, outcome in run_each(_measure, wanted, timeout=120):
        if isinstance(outcome, Failure):
            print(f"{case}: FAILED: {outcome.message[:400]}", flush=True)
            continue
        labels = {"family": case.family, "case": case.name}
        rows.append(dict.fromkeys(COLUMNS, "") | labels | outcome)
        results.write(options.output, COLUMNS, rows)
    print(markdown(rows), end="")
    return int(len(rows) < len(wanted))


if __name__ == "__main__":
    sys.exit(main())
