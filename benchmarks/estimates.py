"""Holds Tenon's estimates against measured times. It needs no GPU."""

import argparse
import statistics
from collections import defaultdict
from pathlib import Path

import tenon
from benchmarks import results
from benchmarks.cases import Case, listed_cases
from benchmarks.fit.survey import describe
from benchmarks.programs import program_text
from benchmarks.results import Row
from tenon import _testing


def estimate(case: Case, device: _testing.Device) -> float:
    """In microseconds."""
    program = tenon.compile(program_text(case, static=False))._program
    return program.estimate(device, [describe(x) for x in case.inputs], [])[-1]


def summary(rows: list[Row], target: str) -> str:
    device = _testing.Device.open_target(target)
    cases = {str(case): case for case in listed_cases()}
    errors = defaultdict(list)
    for row in rows:
        if row["tenon_us"] and (case := cases.get(f"{row['family']} {row['case']}")):
            error = estimate(case, device) / float(row["tenon_us"]) - 1
            errors[case.family].append(error)
    errors["**all**"] = [error for family in errors.values() for error in family]

    lines = []
    for family, found in errors.items():
        median = statistics.median(map(abs, found))
        extremes = f"{min(found):+z.0%}", f"{max(found):+z.0%}"
        lines.append([family, str(len(found)), f"{median:.0%}", *extremes])
    header = ["Family", "Cases", "Median error", "Lowest", "Highest"]
    return results.table(header, lines, labels=1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    recorded = Path(__file__).parent / "h100.csv"
    parser.add_argument("results", nargs="?", type=Path, default=recorded)
    parser.add_argument("--target", default="sm_90")
    args = parser.parse_args()
    print(summary(results.read(args.results), args.target), end="")


if __name__ == "__main__":
    main()
