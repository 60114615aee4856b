"""Times cases with `batch_invariant`, beside the default and eager."""

import argparse
import sys
from itertools import product
from pathlib import Path

import torch

import tenon
from benchmarks import cases, peers, results
from benchmarks.cases import Case
from benchmarks.measure import Bench, schedules_of
from benchmarks.programs import program_text
from benchmarks.results import Row
from benchmarks.timing import settle
from benchmarks.workers import Failure, run_each

_WEIGHTS = [(4096, 4096), (14336, 4096), (2048, 8192)]
_DEFAULT_CASES = [
    *(
        f"invariant,1,{m},{n},{k},nt,bf16,bf16"
        for (n, k), m in product(_WEIGHTS, [1, 16, 128, 2048])
    ),
    *("middle", "reduce", "fused"),
]


def _measure(case: Case) -> Row:
    bench, text = Bench(case), program_text(case, static=False)
    functions = {
        "invariant": tenon.compile(text, batch_invariant=True),
        "tenon": tenon.compile(text),
    }
    for function in functions.values():
        bench.check(function)
    eager = peers.eager(case)
    bench.warm_up(eager)

    graphs = {name: bench.capture(function) for name, function in functions.items()}
    peer = bench.capture_peer(eager)
    settle()
    times = {name: bench.time_and_check(graph) for name, graph in graphs.items()}
    times["eager"] = peer.microseconds()
    return {
        "family": case.family,
        "case": case.name,
        **{f"{name}_us": f"{us:.2f}" for name, us in times.items()},
        "schedule": schedules_of(bench.plan(functions["invariant"])),
        "gpu": torch.cuda.get_device_name(),
    }


def main() -> int:
    parser = argparse.ArgumentParser(
        "python -m benchmarks.invariant", description=__doc__
    )
    parser.add_argument(
        "cases", nargs="*", default=_DEFAULT_CASES, help="as for the benchmarks"
    )
    parser.add_argument(
        "-o", "--output", type=Path, default=Path("build/benchmarks/invariant.csv")
    )
    options = parser.parse_args()
    try:
        wanted = cases.select(options.cases)
    except ValueError as error:
        parser.error(str(error))

    rows = []
    for case, outcome in run_each(_measure, wanted, timeout=120):
        if isinstance(outcome, Failure):
            print(f"{case}: FAILED: {outcome.message[:400]}", flush=True)
            continue
        rows.append(outcome)
        results.write(options.output, results.INVARIANT_COLUMNS, rows)
    print(results.invariance(rows), end="")
    return int(len(rows) < len(wanted))


if __name__ == "__main__":
    sys.exit(main())
