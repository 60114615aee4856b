"""Checks and times Tenon beside PyTorch and the memory limit."""

import argparse
import os
import sys
import tempfile
from pathlib import Path

from benchmarks import cases, results
from benchmarks.cases import Case
from benchmarks.measure import measure, precompile_inductor
from benchmarks.results import Row
from benchmarks.workers import DEFAULT_JOBS, Failure, run_each

_INDUCTOR_MAX_BYTES = 2e9


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add(
        "cases",
        nargs="*",
        default=cases.DEFAULT_FAMILIES,
        help="families, globs over 'family case', or CSV rows; '*' is every listed "
        f"case (default: {' '.join(cases.DEFAULT_FAMILIES)})",
    )
    add(
        "-o",
        "--output",
        type=Path,
        default=Path("build/benchmarks/results.csv"),
        help="the CSV file; the tables go beside it as .md (default: %(default)s)",
    )
    add("--resume", action="store_true", help="keep what the CSV file already has")
    add("--static", action="store_true", help="write the sizes into Tenon's types")
    add("--inductor", action="store_true", help="also time Inductor, up to 2 GB")
    add(
        "--jobs",
        type=int,
        default=DEFAULT_JOBS,
        help="processes that compile for Inductor (default: %(default)s)",
    )
    return parser


def precompile(wanted: list[Case], jobs: int) -> set[Case]:
    """Returns the cases that Inductor could compile."""
    compiled = set()
    with tempfile.NamedTemporaryFile() as lock:
        for case, outcome in run_each(
            lambda case: precompile_inductor(case, Path(lock.name)),
            wanted,
            timeout=600,
            processes=max(1, jobs),
        ):
            if isinstance(outcome, Failure):
                print(f"Inductor failed on {case}: {outcome.message}", flush=True)
            else:
                compiled.add(case)
                print(
                    f"Inductor has compiled {len(compiled)}/{len(wanted)}", flush=True
                )
    return compiled


def progress_line(case: Case, row: Row) -> str:
    if row["failure"]:
        return f"{case!s:44} FAILED: {row['failure'][:200]}"
    times = " ".join(
        f"{name} {float(row[f'{name}_us']):7.2f}"
        for name in ("tenon", "overlap", "eager", "inductor", "limit")
        if row[f"{name}_us"]
    )
    return (
        f"{case!s:44} {times}  {float(row['tenon_us']) / float(row['limit_us']):.2f}x"
    )


def main() -> int:
    parser = make_parser()
    options = parser.parse_args()
    try:
        selected = cases.select(options.cases)
        resuming = options.resume and options.output.exists()
        kept = results.read(options.output) if resuming else []
    except (OSError, ValueError) as error:
        parser.error(str(error))
    rows = {(row["family"], row["case"]): row for row in kept}
    os.environ["CUDA_CACHE_DISABLE"] = "1"  # Cold plans must really be cold.
    os.environ["TENON_CACHE_DIR"] = "off"
    sizes = "static" if options.static else "dynamic"

    def wants_inductor(case: Case) -> bool:
        return options.inductor and case.bytes <= _INDUCTOR_MAX_BYTES

    def is_done(case: Case) -> bool:
        row = rows.get((case.family, case.name))
        if not row or row["failure"] or row["sizes"] != sizes:
            return False
        return bool(row["inductor_us"]) or not wants_inductor(case)

    pending = [case for case in selected if not is_done(case)]
    compiled = precompile(list(filter(wants_inductor, pending)), options.jobs)
    for case, outcome in run_each(
        lambda case: measure(
            case, static=options.static, with_inductor=case in compiled
        ),
        pending,
        timeout=120,
    ):
        row = dict.fromkeys(results.COLUMNS, "")
        row |= {"family": case.family, "case": case.name, "sizes": sizes}
        row |= {"failure": outcome.message} if isinstance(outcome, Failure) else outcome
        rows[case.family, case.name] = row
        results.write(options.output, results.COLUMNS, rows.values())
        print(progress_line(case, row), flush=True)

    table = list(rows.values())
    options.output.with_suffix(".md").write_text(results.markdown(table), "utf-8")
    print(f"\n{results.summary(table)}\nEvery case is in {options.output} and .md")
    return int(any(row["failure"] for row in table))


if __name__ == "__main__":
    sys.exit(main())
