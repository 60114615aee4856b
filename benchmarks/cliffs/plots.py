"""Draws the sweeps' CSV file. It needs Matplotlib, but no GPU."""

import argparse
from collections.abc import Callable, Sequence
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.ticker import NullFormatter

from benchmarks import results
from benchmarks.cliffs.report import COLUMNS, ratio, with_peers
from benchmarks.plots import COLOURS, picture
from benchmarks.results import Row


def _field(row: Row, index: int) -> str:
    return row["case"].split()[index]


def _use_log_scale(axes: Axes) -> None:
    axes.set_yscale("log", base=2)
    axes.yaxis.set_major_formatter("{x:g}")
    axes.yaxis.set_minor_formatter(NullFormatter())


def _draw_times(axes: Axes, rows: list[Row], place: Callable[[Row], int]) -> None:
    for name in "tenon", "eager", "limit":
        times = [float(row[f"{name}_us"]) for row in rows]
        axes.plot(
            list(map(place, rows)), times, color=COLOURS[name], label=name.title()
        )
    axes.set_ylabel("µs")


def _draw_rows(axes: Axes, rows: list[Row]) -> None:
    _draw_times(axes, rows, lambda row: int(_field(row, 1)))
    axes.set(title="M rows by 4096 x 4096 bf16 weights", xlabel="M", ylim=(0, None))
    axes.legend()


def _draw_sums(axes: Axes, rows: list[Row], axis: int) -> None:
    own = [row for row in rows if _field(row, -1) == str(axis)]
    _draw_times(
        axes, own, lambda row: int(_field(row, 2).partition("x")[0]).bit_length() - 1
    )
    axes.set(title=f"f32 sums of (2^i, 2^(24-i)) over axis {axis}", xlabel="i")
    _use_log_scale(axes)


def _draw_batched(axes: Axes, rows: list[Row], dtype: str) -> None:
    own = [row for row in rows if _field(row, -1) == dtype]
    _draw_times(axes, own, lambda row: int(_field(row, 1)))
    axes.set(title=f"Batches of n x n {dtype} products", xlabel="n")
    _use_log_scale(axes)


def _draw_random(axes: Axes, rows: list[Row]) -> None:
    shares = [100 * (rank + 1) / len(rows) for rank in range(len(rows))]
    for name in ("tenon", "eager"):
        ratios = sorted(ratio(row, name, "limit") for row in rows)
        axes.plot(shares, ratios, color=COLOURS[name])
    axes.axhline(1, color=COLOURS["limit"])
    axes.set(title=f"{len(rows)} random shapes", xlabel="Percentile")
    axes.set_ylabel("Time ÷ limit")
    _use_log_scale(axes)


def draw(rows: list[Row], path: Path) -> None:
    panels: Sequence[tuple[str, Callable[[Axes, list[Row]], None]]] = (
        ("rows", _draw_rows),
        ("sums", lambda axes, own: _draw_sums(axes, own, 0)),
        ("batched", lambda axes, own: _draw_batched(axes, own, "f32")),
        ("random", _draw_random),
        ("sums", lambda axes, own: _draw_sums(axes, own, 1)),
        ("batched", lambda axes, own: _draw_batched(axes, own, "bf16")),
    )
    sweeps = results.by_family(with_peers(rows))
    with picture(path, (11, 6), rows) as figure:
        for index, (sweep, draw_panel) in enumerate(panels, 1):
            if sweep in sweeps:
                draw_panel(figure.add_subplot(2, 3, index), sweeps[sweep])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("csv", type=Path)
    parser.add_argument("picture", type=Path, help="an .svg or .png file to write")
    options = parser.parse_args()
    try:
        draw(results.read(options.csv, COLUMNS), options.picture)
    except (OSError, ValueError) as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
