"""The models' CSV file as a Markdown table, which this prints when run on one."""

import sys
from pathlib import Path

from benchmarks import results
from benchmarks.results import Row

COLUMNS = (
    *("model", "compiler", "step_us", "spread", "kernels_us", "tenon_share"),
    *("peak_mb", "compile_s", "error", "eager_error"),
)
_HEADER = (
    *("Model", "Tenon, µs", "Inductor, µs", "Speed ÷ Inductor"),
    *("Speed ÷ `max-autotune`", "Tenon's share", "Memory ÷ Inductor"),
    "Compile time ÷ Inductor",
)


def _line(model: str, rows: dict[str, Row]) -> list[str]:
    ours = rows["tenon"]

    def speed(peer: str) -> str:
        if peer not in rows:
            return "not run"
        return f"{float(rows[peer]['step_us']) / float(ours['step_us']):.2f}"

    def cost(column: str) -> str:
        a, b = ours[column], rows["inductor"][column]
        return f"{float(a) / float(b):.2f}" if a and b else "not run"

    return [
        model,
        *(f"{float(rows[name]['step_us']):.0f}" for name in ("tenon", "inductor")),
        f"**{speed('inductor')}**",
        speed("max-autotune"),
        f"{float(ours['tenon_share']):.0%}",
        cost("peak_mb"),
        cost("compile_s"),
    ]


def _beside(path: Path, peer: str) -> list[tuple[str, dict[str, Row]]]:
    """Each model that both Tenon and `peer` ran, with its rows by compiler."""
    models: dict[str, dict[str, Row]] = {}
    for row in results.read(path, COLUMNS):
        models.setdefault(row["model"], {})[row["compiler"]] = row
    return [item for item in models.items() if {"tenon", peer} <= {*item[1]}]


def markdown(path: Path) -> str:
    lines = [_line(*item) for item in _beside(path, "inductor")]
    return results.table(_HEADER, lines, labels=1)


def invariance(path: Path) -> str:
    """What the option "batch_invariant" costs."""
    lines = []
    for model, rows in _beside(path, "invariant"):
        off, on = (float(rows[name]["step_us"]) for name in ("tenon", "invariant"))
        lines.append([model, f"{off:.0f}", f"{on:.0f}", f"**{on / off:.2f}**"])
    header = "Model", "Default, µs", "Invariant, µs", "Time ÷ default"
    return results.table(header, lines, labels=1)


def costs(path: Path) -> str:
    """Tenon's rows alone."""
    columns = "kernels_us", "step_us", "peak_mb"
    lines = [
        [row["model"], *(f"{float(row[column]):.0f}" for column in columns)]
        for row in results.read(path, COLUMNS)
        if row["compiler"] == "tenon"
    ]
    header = "Weights", "GPU's time, µs", "Wall time, µs", "Memory, MB"
    return results.table(header, sorted(lines), labels=1)


if __name__ == "__main__":
    print(markdown(Path(sys.argv[1])), end="")
