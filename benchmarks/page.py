"""Refreshes the manual's measured figures and plots from the recorded CSV files.

A figure stands between `<!-- name -->` and `<!-- end -->`. This needs no GPU.
"""

import re
from pathlib import Path
from statistics import geometric_mean

from benchmarks import estimates, plots, results
from benchmarks.cases import listed_cases
from benchmarks.cliffs import plots as sweep_plots
from benchmarks.cliffs import report
from benchmarks.experts import table as experts
from benchmarks.models import table
from benchmarks.quantized import table as quantized
from benchmarks.results import Row

_FOLDER = Path(__file__).parent
_CASES, _CLIFFS = _FOLDER / "h100.csv", _FOLDER / "h100-cliffs.csv"
_MODELS, _TF32 = _FOLDER / "models/h100.csv", _FOLDER / "h100-tf32.csv"
DOCS = _FOLDER.parent / "docs"
_TOPICS = "experts", "invariance", "performance", "pytorch", "quantization"
PAGES = [_FOLDER.parent / "README.md", *(DOCS / f"{name}.md" for name in _TOPICS)]
BLOCK = re.compile(r"(<!-- (\w+) -->\n)(.*?)(<!-- end -->)", re.DOTALL)

# Of the model in models/workloads.py, in bf16.
_LLAMA_WEIGHT_BYTES = 2 * 1_235_814_400
_LLAMA_CACHE_BYTES = 2 * (16 * 2 * 1024 * 8 * 64)
"""For one sequence: layers, keys and values, tokens, heads, and a head's width."""


def _find_read_rate(listed: list[Row]) -> float:
    """The most bytes in a µs that a kernel which only reads has reached."""
    sizes = {case.name: case.bytes for case in listed_cases()}
    reads = results.by_family(listed)["matvec"]
    return max(sizes[r["case"]] / float(r["limit_us"]) for r in reads if r["limit_us"])


def _add_limits(models: list[Row], rate: float) -> list[Row]:
    """A decoding step must read the weights and the cache."""
    limits = []
    for model in results.steps_by_model(models):
        if match := re.fullmatch(r"llama-(\d+)", model):
            size = _LLAMA_WEIGHT_BYTES + int(match[1]) * _LLAMA_CACHE_BYTES
            step = f"{size / rate:.1f}"
            limits.append({"model": model, "compiler": "limit", "step_us": step})
    return models + limits


def _write_headline(listed: list[Row], models: list[Row]) -> str:
    def show(ratios: list[float]) -> str:
        low, high = f"{min(ratios):.2f}", f"{max(ratios):.2f}"
        return low if low == high else f"{low} to {high}"

    def mean(rows: list[Row], name: str, base: str) -> str:
        return results.ratio(rows, name, base, geometric_mean)

    speeds: dict[bool, list[float]] = {True: [], False: []}
    for model, times in results.steps_by_model(models).items():
        speeds[model.startswith("llama-")].append(times["inductor"] / times["tenon"])
    timed = [row for row in listed if not row["failure"]]
    streaming = [row for row in timed if not results.is_dense(row)]
    dense = [row for row in timed if row["family"] in ("dense-16", "middle")]
    return (
        f"- Llama 3.2 1B decodes **{show(speeds[True])} times** as fast as under "
        f"Inductor in that mode. The other models run {show(speeds[False])} "
        "times as fast.\n"
        f"- Single memory-bound calls take **{mean(streaming, 'tenon', 'limit')} "
        "times** as long as moving their bytes, on average. The faster of PyTorch "
        f"eager and Inductor takes {mean(streaming, 'best peer', 'limit')} times.\n"
        f"- Dense 16-bit products run at {mean(dense, 'eager', 'tenon')} times "
        "cuBLAS's speed on average, and at "
        f"{results.ratio(dense, 'eager', 'tenon', min)} times in the worst listed "
        "case.\n"
    )


def write_recorded() -> dict[str, str]:
    """The figures that follow from the CSV files alone, by name."""
    listed = results.read(_CASES)
    layers = results.read(_FOLDER / "experts/h100.csv", experts.COLUMNS)
    return {
        "headline": _write_headline(listed, results.read(_MODELS, table.COLUMNS)),
        "models": table.markdown(_MODELS),
        "quantized": quantized.markdown(
            results.read(_FOLDER / "quantized/h100.csv", quantized.COLUMNS)
        ),
        "quantized_steps": table.costs(_FOLDER / "models/h100-quantized.csv"),
        "experts": experts.beside_limit(layers),
        "grouped": experts.beside_inductor(layers),
        "invariant": results.invariance(
            results.read(_FOLDER / "h100-invariant.csv", results.INVARIANT_COLUMNS)
        ),
        "invariant_steps": table.invariance(_FOLDER / "models/h100-invariant.csv"),
        "families": results.summary(listed),
        "losses": results.losses(listed),
        "cliffs": report.summary(results.read(_CLIFFS, report.COLUMNS)),
        "fp8": results.beside_eager(results.read(_FOLDER / "h100-fp8.csv")),
        "tf32": results.beside_eager(results.read(_TF32)),
    }


def fill(page: str, figures: dict[str, str]) -> str:
    return BLOCK.sub(lambda m: m[1] + figures.get(m[2], m[3]) + m[4], page)


def draw(folder: Path) -> None:
    listed, models = results.read(_CASES), results.read(_MODELS, table.COLUMNS)
    limited = _add_limits(models, _find_read_rate(listed))
    plots.draw_models(limited, folder / "models.svg")
    plots.draw_cases(listed, folder / "cases.svg")
    sweep_plots.draw(results.read(_CLIFFS, report.COLUMNS), folder / "sweeps.svg")


def main() -> None:
    figures = write_recorded()
    # These ask the compiler as it is built now.
    figures["estimates"] = estimates.summary(results.read(_CASES), "sm_90")
    for page in PAGES:
        page.write_text(fill(page.read_text("utf-8"), figures), "utf-8")
    draw(DOCS)


if __name__ == "__main__":
    main()
