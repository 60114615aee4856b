"""Draws recorded times. It needs Matplotlib, but no GPU."""

import contextlib
import hashlib
import re
from collections.abc import Iterator
from pathlib import Path

from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import NullLocator

from benchmarks import results
from benchmarks.results import Row

COLOURS = {
    "tenon": "#0072b2",
    "eager": "#d55e00",
    "inductor": "#009e73",
    "max-autotune": "#8fd3bf",
    "limit": "#777777",
}
# Text stays text, and the same figures give the same file.
_STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "tenon",
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}
_MODELS = {
    r"llama-(\d+)": r"Llama 3.2 1B decoding, batch \1",
    r"qwen-(\d+)": r"Qwen3 0.6B decoding, batch \1",
    r"gemma-(\d+)": r"Gemma 3 1B decoding, batch \1",
    r"phi-(\d+)": r"Phi-1.5 decoding, batch \1",
    r"mistral-(\d+)": r"Mistral at 3B decoding, batch \1",
    r"gpt2-(\d+)": r"GPT-2 decoding, batch \1",
    r"whisper-(\d+)": r"Whisper small decoding, batch \1",
    r"prefill-(\d+)": r"Llama 3.2 1B prefill, \1 tokens",
    r"bert-(\d+)x(\d+)": r"BERT-base, \1 x \2 tokens",
    r"bart-(\d+)x(\d+)": r"BART-base, \1 x \2 tokens",
    r"gpt2-(\d+)x(\d+)": r"GPT-2 training, \1 x \2 tokens",
}


@contextlib.contextmanager
def picture(path: Path, size: tuple[float, float], rows: list[Row]) -> Iterator[Figure]:
    """Saves what is drawn, with a digest by which to tell a stale picture of `rows`."""
    digest = hashlib.sha256(repr(rows).encode()).hexdigest()[:16]
    with style.context(["default", _STYLE]):
        figure = Figure(figsize=size, layout="constrained")
        yield figure
        figure.savefig(path, metadata={"Date": None, "Description": digest})


def _name_model(model: str) -> str:
    for pattern, title in _MODELS.items():
        if match := re.fullmatch(pattern, model):
            return match.expand(title)
    return model


def draw_models(rows: list[Row], path: Path) -> None:
    """A bar for each row, as a share of Inductor's time for that model."""
    labels = {
        "inductor": "Inductor",
        "max-autotune": "Inductor, max-autotune",
        "tenon": "Tenon",
        "limit": "Memory limit",
    }
    models = results.steps_by_model(rows)
    slots = sum(len(times) + 1 for times in models.values())
    with picture(path, (9, 0.9 + 0.135 * slots), rows) as figure:
        axes = figure.add_subplot()
        place, middles = 0, []
        for times in models.values():
            shown = [name for name in labels if name in times]
            middles.append(place + (len(shown) - 1) / 2)
            for name in shown:
                share = times[name] / times["inductor"]
                bar = axes.barh(place, share, 0.92, color=COLOURS[name])
                text = f"{times[name] / 1000:.2f} ms"
                axes.bar_label(bar, [text], padding=3, fontsize=8)
                place += 1
            place += 1
        axes.set_yticks(middles, list(map(_name_model, models)))
        axes.tick_params(axis="y", length=0)
        axes.xaxis.set_major_formatter("{x:.0%}")
        axes.margins(x=0.1)
        axes.set_ylim(place - 1, -1)
        axes.set_xlabel("Time of a step, as a share of Inductor's; shorter is faster")
        keys = [
            Patch(color=COLOURS[name], label=label)
            for name, label in labels.items()
            if any(name in times for times in models.values())
        ]
        figure.legend(handles=keys, loc="outside upper right", ncols=len(keys))


def _draw_ratios(axes: Axes, rows: list[Row], base: str, ticks: list[float]) -> None:
    """A line of dots for each family and contender."""
    families = results.by_family(rows)
    for offset, name in zip(
        (-0.22, 0, 0.22), ("tenon", "inductor", "eager"), strict=True
    ):
        dots = [
            (float(row[f"{name}_us"]) / float(row[f"{base}_us"]), place + offset)
            for place, members in enumerate(families.values())
            for row in members
            if row[f"{name}_us"] and name != base
        ]
        if dots:
            ratios, places = zip(*dots, strict=True)
            colour, label = COLOURS[name], name.title()
            axes.scatter(ratios, places, 16, colour, alpha=0.7, lw=0, label=label)
    for place in range(0, len(families), 2):
        axes.axhspan(place - 0.5, place + 0.5, color="#f2f2f2", lw=0, zorder=0)
    axes.axvline(1, color=COLOURS[base], lw=1, zorder=0.5)
    axes.set_xscale("log")
    limits = axes.get_xlim()
    axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
    axes.xaxis.set_minor_locator(NullLocator())
    axes.set_yticks(range(len(families)), list(families))
    axes.set(xlim=limits, ylim=(len(families) - 0.5, -0.5))


def draw_cases(rows: list[Row], path: Path) -> None:
    timed = [row for row in rows if not row["failure"]]
    dense = [row for row in timed if results.is_dense(row)]
    streaming = [row for row in timed if row not in dense]
    heights = [len(results.by_family(part)) for part in (streaming, dense)]
    with picture(path, (9, 7.5), rows) as figure:
        upper, lower = figure.subplots(2, height_ratios=heights)
        _draw_ratios(upper, streaming, "limit", [1, 1.5, 2, 3, 5, 10, 20, 50])
        upper.set_xlabel("Time ÷ memory limit; left is faster")
        _draw_ratios(lower, dense, "eager", [0.2, 0.3, 0.5, 0.7, 1, 1.2, 1.5, 2])
        lower.set_xlabel("Time ÷ eager (cuBLAS); left is faster")
        legend = upper.get_legend_handles_labels()
        figure.legend(*legend, loc="outside upper right", ncols=3)
