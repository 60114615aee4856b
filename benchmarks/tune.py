"""Times forced schedules beside the one that Tenon's model chooses."""

import argparse
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import tenon
from benchmarks import cases, peers, results, sweeps
from benchmarks.cases import Case
from benchmarks.limit import Limit
from benchmarks.measure import Bench, schedules_of
from benchmarks.programs import program_text
from benchmarks.results import Row
from benchmarks.timing import Graph, settle
from benchmarks.workers import DEFAULT_JOBS, Failure, describe, gpu_works, run_each
from tenon import _testing

_MODEL = ""
"""The schedule that leaves the choice to the model."""

_COLUMNS = (
    *("family", "case", "forced", "schedule", "blocks", "workspace_bytes"),
    *("us", "limit_us", "eager_us", "illegal", "failure"),
)


def compile_all(
    bench: Bench, case: Case, schedules: list[str], *, static: bool
) -> tuple[list[Row], list[tenon.Function | None]]:
    """A row and a function for the model's schedule, then for each forced one."""
    original = tenon.compile(program_text(case, static=static))
    rows = [
        dict.fromkeys(_COLUMNS, "")
        | {"family": case.family, "case": case.name, "forced": schedule}
        for schedule in (_MODEL, *schedules)
    ]

    def compile_variant(row: Row) -> tenon.Function | None:
        try:
            function = _testing.override(original, schedule=row["forced"])
            plan = bench.plan(function)
        except Exception as error:
            refused = isinstance(error, ValueError | NotImplementedError)
            row["illegal" if refused and row["forced"] else "failure"] = describe(error)
            return None
        row["schedule"] = schedules_of(plan)
        row["blocks"] = str(sum(kernel.blocks for kernel in _testing.kernels(plan)))
        row["workspace_bytes"] = str(plan.workspace_size)
        return function

    with ThreadPoolExecutor() as pool:
        return rows, list(pool.map(compile_variant, rows))


def fill_driver_cache(case: Case, schedules: list[str], *, static: bool) -> None:
    """The driver compiles one kernel at a time in a process, but keeps it on disk."""
    compile_all(Bench(case), case, schedules, static=static)


def tune(case: Case, schedules: list[str], *, static: bool) -> list[Row]:
    bench = Bench(case)
    rows, functions = compile_all(bench, case, schedules, static=static)
    eager = peers.eager(case)
    bench.warm_up(eager)
    others: dict[str, Graph | Limit] = {
        "limit": Limit(case),
        "eager": bench.capture_peer(eager),
    }
    settle()
    times = {f"{name}_us": f"{o.microseconds():.3f}" for name, o in others.items()}
    for row, function in zip(rows, functions, strict=True):
        row |= times
        if function is None:
            continue
        try:
            bench.check(function)
            row["us"] = f"{bench.time_and_check(bench.capture(function)):.3f}"
        except Exception as error:
            if not gpu_works():
                error.add_note(f"with {row['schedule']}")
                raise
            row["failure"] = describe(error)
    return rows


def report(case: Case, rows: list[Row], best: int) -> str:
    timed = sorted((row for row in rows if row["us"]), key=lambda row: float(row["us"]))
    illegal = [row for row in rows if row["illegal"]]
    failed = [row for row in rows if row["failure"]]
    limit = float(rows[0]["limit_us"])
    lines = [
        f"{case}: limit {limit:.2f} us, eager {float(rows[0]['eager_us']):.2f}; "
        f"{len(timed)} timed, {len(illegal)} illegal, {len(failed)} failed"
    ]
    for rank, row in enumerate(timed):
        if rank < best or row["forced"] == _MODEL:
            us = float(row["us"])
            brief = row["schedule"].replace("#tenon.", "").replace(" ", "")
            mark = " (model)" if row["forced"] == _MODEL else ""
            lines.append(f" {us:8.2f} {us / limit:.2f}x {brief}{mark}")
    if failed:
        first = failed[0]
        lines.append(f"  FAILED {first['forced'] or 'model'}: {first['failure'][:200]}")
    if illegal and len(illegal) == len(rows) - 1:
        lines.append(f"  {illegal[0]['illegal'][:200]}")
    return "\n".join(lines)


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.tune", description=__doc__
    )
    add = parser.add_argument
    add(
        "cases",
        nargs="*",
        help="families, globs over 'family case', or CSV rows "
        "(default: those that the schedules are for)",
    )
    add(
        "-f",
        "--file",
        type=Path,
        help="lines of cases and a schedule (default, without -s: schedules.txt)",
    )
    add("-s", "--schedule", action="append", default=[], help="one such line")
    add(
        "-o",
        "--output",
        type=Path,
        default=Path("build/benchmarks/tuning.csv"),
        help="the CSV file (default: %(default)s)",
    )
    add("--best", type=int, default=3, help="schedules to print for each case")
    add("--timeout", type=float, default=300, help="seconds for each case")
    add("--static", action="store_true", help="write the sizes into Tenon's types")
    return parser


def main() -> int:
    parser = make_parser()
    options = parser.parse_args()
    if not options.file and not options.schedule:
        options.file = Path(__file__).with_name("schedules.txt")
    try:
        wanted = sweeps.parse("\n".join(options.schedule), "--schedule")
        if options.file:
            wanted += sweeps.parse(options.file.read_text(), str(options.file))
        selected = cases.select(options.cases or [sweep.selector for sweep in wanted])
        schedules = {
            case: dict.fromkeys(
                schedule
                for sweep in wanted
                if cases.matches(case, sweep.selector)
                for schedule in sweep.schedules
            )
            for case in selected
        }
    except (OSError, ValueError) as error:
        parser.error(str(error))

    # What fails here fails again below, and is reported there.
    for _ in run_each(
        lambda case: fill_driver_cache(
            case, list(schedules[case]), static=options.static
        ),
        sorted(selected, key=lambda case: -len(schedules[case])),
        timeout=300,
        processes=DEFAULT_JOBS,
    ):
        pass

    rows: list[Row] = []
    for case, outcome in run_each(
        lambda case: tune(case, list(schedules[case]), static=options.static),
        selected,
        timeout=options.timeout,
    ):
        if isinstance(outcome, Failure):
            print(f"{case}: FAILED: {outcome.message[:400]}", flush=True)
            rows.append(
                {"family": case.family, "case": case.name, "failure": outcome.message}
            )
        else:
            print(report(case, outcome, options.best), flush=True)
            rows += outcome
        results.write(options.output, _COLUMNS, rows)
    return int(any(row["failure"] for row in rows))


if __name__ == "__main__":
    sys.exit(main())
