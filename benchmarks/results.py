"""The benchmark's CSV file, and the Markdown tables made from it.

`python -m benchmarks.results FILE.csv` prints the tables.
"""

import argparse
import csv
import statistics
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TypeAlias

Row: TypeAlias = dict[str, str]

COLUMNS = (
    *("family", "case", "sizes"),
    *("tenon_us", "overlap_us", "eager_us", "inductor_us", "limit_us"),
    *("workspace_bytes", "cold_plan_ms"),
    *("tenon_error", "eager_error", "inductor_error"),
    *("schedule", "gpu", "failure"),
)
INVARIANT_COLUMNS = (
    *("family", "case", "invariant_us", "tenon_us", "eager_us", "schedule", "gpu"),
)


def read(path: Path, columns: Sequence[str] = COLUMNS) -> list[Row]:
    with path.open(newline="") as file:
        reader = csv.DictReader(file)
        if tuple(reader.fieldnames or ()) != tuple(columns):
            raise ValueError(f"{path} was not written by this benchmark")
        return list(reader)


def write(path: Path, columns: Sequence[str], rows: Iterable[Row]) -> None:
    """Replaces the file in one step, so that an interrupted run loses nothing."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(path.name + ".partial")
    with partial.open("w", newline="") as file:
        writer = csv.DictWriter(file, columns, lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)
    partial.replace(path)


def _time(row: Row, name: str) -> float:
    if name == "best peer":
        return min(float(row[key]) for key in ("eager_us", "inductor_us") if row[key])
    return float(row[f"{name}_us"])


def ratio(
    rows: list[Row], name: str, base: str, combine: Callable[[list[float]], float]
) -> str:
    return f"{combine([_time(row, name) / _time(row, base) for row in rows]):.2f}"


def table(header: Sequence[str], lines: Iterable[Sequence[str]], labels: int) -> str:
    rule = ["---"] * labels + ["---:"] * (len(header) - labels)
    return "".join(f"| {' | '.join(line)} |\n" for line in (header, rule, *lines))


def by_family(rows: list[Row]) -> dict[str, list[Row]]:
    families = dict.fromkeys(row["family"] for row in rows)
    return {name: [row for row in rows if row["family"] == name] for name in families}


def steps_by_model(rows: list[Row]) -> dict[str, dict[str, float]]:
    """Each compiler's µs, for the models that both Tenon and Inductor ran."""
    models: dict[str, dict[str, float]] = {}
    for row in rows:
        models.setdefault(row["model"], {})[row["compiler"]] = float(row["step_us"])
    return {name: us for name, us in models.items() if {"tenon", "inductor"} <= {*us}}


def describe(case: str) -> str:
    """A case's name in words."""

    def name_type(text: str) -> str:
        dtype, _, offset = text.partition("+")
        return f"unaligned {dtype}" if offset else dtype

    def name_sizes(sizes: Sequence[str]) -> str:
        return " ".join(map("=".join, zip("MNK", sizes, strict=False)))

    match case.split():
        case [batch, heads, key_heads, width, keys, dtype] if (batch + keys).isdigit():
            shape = f"{heads} heads of {width} on {key_heads}, {keys} keys"
            return f"{dtype} attention, batch of {batch}, {shape}"
        case [batch, *sizes, layout, dtype, result] if batch.isdigit():
            what = "product" if batch == "1" else f"batch of {batch}"
            into = "" if dtype.startswith(result) else f" into {result}"
            return f"{name_type(dtype)} {what}{into}, {name_sizes(sizes)}, {layout}"
        case [op, dtype, shape, *axes] if "x" in shape or axes == ["all"]:
            over = "all axes" if axes == ["all"] else f"axis {', '.join(axes)}"
            return f"{op} of {name_type(dtype)} {shape} over {over}"
        case [graph, dtype, *sizes] if sizes:
            return f"{dtype} {graph}, {name_sizes(sizes)}"
    return case


def is_dense(row: Row) -> bool:
    """Bound by arithmetic, so that the memory limit says nothing."""
    return row["family"].startswith(("dense", "middle", "fp8-dense", "fp8-blocks"))


def _against_limit(rows: list[Row]) -> str:
    lines = []
    for family, members in (by_family(rows) | {"**all**": rows}).items():
        means = [
            ratio(members, name, "limit", statistics.geometric_mean)
            for name in ("tenon", "overlap", "eager", "best peer")
        ]
        worst = [ratio(members, "tenon", peer, max) for peer in ("eager", "best peer")]
        workspace = max(int(row["workspace_bytes"]) for row in members)
        lines.append([family, str(len(members)), *means, *worst, str(workspace)])

    header = ["Family", "Cases", "Tenon", "With overlap", "Eager", "Best peer"]
    header += ["Worst ÷ eager", "Worst ÷ best peer", "Most workspace, bytes"]
    return (
        "Time ÷ limit, as a geometric mean over each family; lower is better.\n\n"
    ) + table(header, lines, labels=1)


def _against_eager(rows: list[Row]) -> str:
    lines = [
        [
            family,
            str(len(members)),
            *(
                ratio(members, "eager", name, statistics.geometric_mean)
                for name in ("tenon", "overlap", "best peer")
            ),
            ratio(members, "eager", "tenon", min),
        ]
        for family, members in by_family(rows).items()
    ]
    header = ["Family", "Cases", "Tenon", "With overlap", "Best peer", "Tenon's lowest"]
    return (
        "Speed ÷ eager (cuBLAS), as a geometric mean; higher is better.\n\n"
    ) + table(header, lines, labels=1)


def summary(rows: list[Row]) -> str:
    """A line for each family, then the cold plan time and any failures."""
    timed = [row for row in rows if not row["failure"]]
    text = ""
    if streaming := [row for row in timed if not is_dense(row)]:
        text += _against_limit(streaming) + "\n"
    if dense := [row for row in timed if is_dense(row)]:
        text += _against_eager(dense) + "\n"
    with_inductor = sum(bool(row["inductor_us"]) for row in timed)
    text += f"Inductor ran on {with_inductor} of {len(timed)} cases.\n"

    if cold := [float(row["cold_plan_ms"]) for row in timed if row["cold_plan_ms"]]:
        text += (
            f"\nA first call compiles and loads its kernels. Over {len(cold)} cases: "
            f"median {statistics.median(cold):.0f} ms, longest {max(cold):.0f} ms.\n"
        )
    if failed := len(rows) - len(timed):
        text += f"\n**{failed} of {len(rows)} cases failed**, and are left out.\n"
    return text


def _show_times(row: Row, *names: str) -> list[str]:
    return [f"{_time(row, n):.2f}" if row[f"{n}_us"] else "not run" for n in names]


def losses(rows: list[Row], count: int = 8) -> str:
    """The cases in which Tenon is furthest behind the best peer."""
    timed = [row for row in rows if not row["failure"]]
    timed.sort(key=lambda row: _time(row, "best peer") / _time(row, "tenon"))
    lines = [
        [
            describe(row["case"]),
            *_show_times(row, "tenon", "eager", "inductor"),
            ratio([row], "best peer", "tenon", max),
        ]
        for row in timed[:count]
    ]
    header = ["Case", "Tenon, µs", "Eager, µs", "Inductor, µs", "Speed ÷ best peer"]
    return table(header, lines, labels=1)


def beside_eager(rows: list[Row]) -> str:
    lines = [
        [
            describe(row["case"]),
            *_show_times(row, "tenon", "eager"),
            ratio([row], "eager", "tenon", max),
        ]
        for row in rows
    ]
    return table(["Case", "Tenon, µs", "Eager, µs", "Speed ÷ eager"], lines, labels=1)


def invariance(rows: list[Row]) -> str:
    """What `batch_invariant` costs."""
    header = ["Family", "Cases", "Time ÷ default", "Worst", "Time ÷ eager"]
    lines = [
        [
            f"`{family}`",
            str(len(own)),
            ratio(own, "invariant", "tenon", statistics.geometric_mean),
            ratio(own, "invariant", "tenon", max),
            ratio(own, "invariant", "eager", statistics.geometric_mean),
        ]
        for family, own in by_family(rows).items()
    ]
    return table(header, lines, labels=1)


def _case_line(row: Row) -> list[str]:
    if row["failure"]:
        return [row["family"], row["case"], "failed", *[""] * 6]
    times = _show_times(row, "tenon", "overlap", "eager", "inductor", "limit")
    excess = ratio([row], "tenon", "limit", max)
    return [row["family"], row["case"], *times, excess, row["workspace_bytes"]]


def each_case(rows: list[Row]) -> str:
    gpus = ", ".join(sorted({row["gpu"] for row in rows} - {""}))
    header = ["Family", "Case", "Tenon", "With overlap", "Eager", "Inductor", "Limit"]
    header += ["Tenon ÷ limit", "Workspace (B)"]
    cases = table(header, map(_case_line, rows), labels=2)
    return f"Times in µs on {gpus}.\n\n{cases}"


def markdown(rows: list[Row]) -> str:
    return f"{summary(rows)}\n{each_case(rows)}"


def main() -> None:
    parser = argparse.ArgumentParser(description="Prints results as Markdown.")
    parser.add_argument("csv", type=Path)
    try:
        print(markdown(read(parser.parse_args().csv)), end="")
    except (OSError, ValueError) as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
