"""The results of `python -m benchmarks.quantized`, and their table."""

import collections
from statistics import geometric_mean

from benchmarks import results
from benchmarks.results import Row

_TIMES = ("tenon", "limit", "cublas", "peer")
COLUMNS = ("family", "case", "gpu", *(f"{x}_us" for x in _TIMES), "schedule")
FEW_ROWS = 128
"""With more, the time of the bytes says nothing."""


def _mean(rows: list[Row], over: str, under: str) -> str:
    if not all(row[f"{x}_us"] for row in rows for x in (over, under)):
        return ""
    ratios = [float(row[f"{over}_us"]) / float(row[f"{under}_us"]) for row in rows]
    return f"{geometric_mean(ratios):.2f}"


def markdown(rows: list[Row]) -> str:
    """Geometric means over the weights' shapes."""
    formats: dict[str, dict[int, list[Row]]] = {}
    for row in rows:
        name, _, m, *_ = row["case"].split()
        formats.setdefault(name, collections.defaultdict(list))[int(m)].append(row)
    header = ["Format", "Rows", "Time ÷ limit", "Speed ÷ cuBLAS", "Speed ÷ PyTorch's"]
    cells = [
        [
            f"`{name}`",
            str(m),
            _mean(group, "tenon", "limit") if m <= FEW_ROWS else "",
            _mean(group, "cublas", "tenon"),
            _mean(group, "peer", "tenon"),
        ]
        for name, groups in formats.items()
        for m, group in sorted(groups.items())
    ]
    return results.table(header, cells, labels=1)
