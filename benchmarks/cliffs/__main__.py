"""Times sweeps and random shapes beside eager and the memory limit."""

import argparse
import os
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks import results
from benchmarks.cliffs import report
from benchmarks.cliffs.measure import measure, precompile
from benchmarks.cliffs.probes import SWEEPS, Probe, list_probes
from benchmarks.results import Row
from benchmarks.workers import DEFAULT_JOBS, Failure, run_each

_GROUP = 20
_TIMEOUT = 60


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.cliffs", description=__doc__
    )
    add = parser.add_argument
    add("sweeps", nargs="*", help=f"some of {', '.join(SWEEPS)} (default: all)")
    add("--seed", type=int, default=0, help="of the random cases (default: 0)")
    add(
        "-o",
        "--output",
        type=Path,
        default=Path("build/benchmarks/cliffs.csv"),
        help="the CSV file; the summary goes beside it as .md (default: %(default)s)",
    )
    return parser


def run(probes: list[Probe]) -> Iterator[list[Row]]:
    """Compiles on all cores, then times one case at a time. Yields groups' rows."""
    groups = [probes[start : start + _GROUP] for start in range(0, len(probes), _GROUP)]
    # What fails here fails again below, and is reported there.
    for _ in run_each(precompile, groups, timeout=_TIMEOUT, processes=DEFAULT_JOBS):
        pass
    for group, outcome in run_each(measure, groups, timeout=_TIMEOUT):
        if isinstance(outcome, Failure):
            outcome = [{"failure": outcome.message}] * len(group)
        yield [
            dict.fromkeys(report.COLUMNS, "")
            | {"family": case.family, "case": case.name, "bytes": str(case.bytes)}
            | {"smaller": smaller.name if smaller else ""}
            | row
            for (case, smaller, _), row in zip(group, outcome, strict=True)
        ]


def main() -> int:
    parser = make_parser()
    options = parser.parse_args()
    sweeps = options.sweeps or SWEEPS
    if unknown := sorted(set(sweeps) - set(SWEEPS)):
        parser.error(f"no sweep is called '{unknown[0]}'; sweeps: {', '.join(SWEEPS)}")
    probes = [probe for sweep in sweeps for probe in list_probes(sweep, options.seed)]

    rows: list[Row] = []
    start = time.monotonic()
    with tempfile.TemporaryDirectory() as caches:
        os.environ["TENON_CACHE_DIR"] = str(Path(caches, "tenon"))
        os.environ["CUDA_CACHE_PATH"] = str(Path(caches, "driver"))
        os.environ["CUDA_CACHE_DISABLE"] = "0"
        for group in run(probes):
            rows += [row | {"seed": str(options.seed)} for row in group]
            results.write(options.output, report.COLUMNS, rows)
            seconds = time.monotonic() - start
            print(f"{len(rows)}/{len(probes)} in {seconds:.0f} s", flush=True)

    for row in rows:
        if row["failure"]:
            print(f"{row['family']} {row['case']} FAILED: {row['failure'][:200]}")
    summary = report.summary(rows)
    options.output.with_suffix(".md").write_text(summary, "utf-8")
    print(f"\n{summary}\nEvery case is in {options.output}")
    return int(any(row["failure"] for row in rows))


if __name__ == "__main__":
    sys.exit(main())
