"""The sweeps' CSV file, and its summary.

`python -m benchmarks.cliffs.report FILE.csv` prints the summary.
"""

import argparse
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple

from benchmarks import results
from benchmarks.results import Row

COLUMNS = (
    *("family", "case", "bytes", "smaller"),
    *("tenon_us", "static_us", "eager_us", "limit_us"),
    *("schedule", "seed", "gpu", "failure"),
)

_MOST_GROWTH = 1.25
_WORST = 5


class Step(NamedTuple):
    """From one case to the next larger."""

    growth: float
    """The ratio of their times, less the share of work that was added."""
    smaller: Row
    larger: Row


def ratio(row: Row, name: str, base: str) -> float:
    return float(row[f"{name}_us"]) / float(row[f"{base}_us"])


def with_peers(rows: list[Row]) -> list[Row]:
    """Leaves out failures, and the neighbours that only Tenon ran."""
    return [row for row in rows if row["limit_us"] and not row["failure"]]


def list_steps(rows: list[Row]) -> list[Step]:
    timed = [row for row in rows if not row["failure"]]
    by_name = {(row["family"], row["case"]): row for row in timed}
    steps = []
    for row in timed:
        if smaller := by_name.get((row["family"], row["smaller"])):
            added = max(int(row["bytes"]) / int(smaller["bytes"]) - 1, 0)
            slower = float(row["tenon_us"]) / float(smaller["tenon_us"])
            steps.append(Step(slower - added, smaller, row))
    return steps


def _mean(rows: list[Row], name: str, base: str) -> float:
    return geometric_mean(ratio(row, name, base) for row in rows)


def _share_ahead(rows: list[Row]) -> float:
    return sum(ratio(row, "eager", "tenon") >= 1 for row in rows) / len(rows)


def _lowest_speed(rows: list[Row]) -> float:
    return min(ratio(row, "eager", "tenon") for row in rows)


def _sweeps(rows: list[Row]) -> str:
    lines = []
    for sweep, members in results.by_family(rows).items():
        if not (compared := with_peers(members)):
            continue
        steps = list_steps(members)
        lines.append(
            [
                sweep,
                str(len(compared)),
                f"{_mean(compared, 'tenon', 'limit'):.2f}",
                f"{_mean(compared, 'eager', 'limit'):.2f}",
                f"{_share_ahead(compared):.0%}",
                f"{_lowest_speed(compared):.2f}",
                f"{_mean(compared, 'tenon', 'static'):.3f}",
                f"{sum(step.growth > _MOST_GROWTH for step in steps)} of {len(steps)}",
            ]
        )
    header = ["Sweep", "Cases", "Tenon ÷ limit", "Eager ÷ limit", "As fast as eager"]
    header += ["Lowest speed ÷ eager", "`?` ÷ static", "Cliffs"]
    return results.table(header, lines, labels=1)


def _slowest(rows: list[Row]) -> str:
    worst = sorted(with_peers(rows), key=lambda row: ratio(row, "eager", "tenon"))
    lines = [
        [results.describe(row["case"])]
        + [f"{float(row[f'{name}_us']):.2f}" for name in ("tenon", "eager", "limit")]
        for row in worst[:_WORST]
    ]
    return results.table(["Case", "Tenon", "Eager", "Limit"], lines, labels=1)


def _steepest(rows: list[Row]) -> str:
    steps = sorted(list_steps(rows), key=lambda step: -step.growth)
    lines = [
        [
            *(results.describe(row["case"]) for row in pair),
            *(f"{float(row['tenon_us']):.2f}" for row in pair),
            f"{growth:.2f}",
        ]
        for growth, *pair in steps[:_WORST]
    ]
    return results.table(["From", "To", "Before", "After", "Growth"], lines, labels=2)


def summary(rows: list[Row]) -> str:
    gpus = ", ".join(sorted({row["gpu"] for row in rows} - {""}))
    seeds = ", ".join(sorted({row["seed"] for row in rows}))
    text = (
        f"On {gpus}, with seed {seeds}. Ratios are geometric means, and times in µs.\n"
        f"\n{_sweeps(rows)}"
        f"\nThe slowest against eager:\n\n{_slowest(rows)}"
        f"\nThe steepest steps:\n\n{_steepest(rows)}"
    )
    if failed := sum(bool(row["failure"]) for row in rows):
        text += f"\n**{failed} of {len(rows)} cases failed**, and are left out.\n"
    return text


def main() -> None:
    parser = argparse.ArgumentParser(description="Prints a summary as Markdown.")
    parser.add_argument("csv", type=Path)
    try:
        print(summary(results.read(parser.parse_args().csv, COLUMNS)), end="")
    except (OSError, ValueError) as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
