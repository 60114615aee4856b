"""Fits each chip's prices to its timings, and writes them for the next build.

It needs no GPU. `python -m benchmarks.fit.collect` makes the timings.
"""

import argparse
from pathlib import Path

import numpy as np
from scipy.optimize import least_squares

from benchmarks import results
from benchmarks.fit.model import Counts, Floats
from benchmarks.fit.timings import FOLDER, Timings

_OUTPUT = Path(__file__).parents[2] / "lib/Codegen/Cost/Fitted.inc"
_DEFAULT_CHIP = "sm_90"
"""It comes first, and so lends its prices to the chips that have no timings."""

_RANKING = 2
"""How much more an error counts between a case's schedules than in all of them."""
_CAUTION = 0.15
"""A price that is e times its guess costs as much as one error of this size."""
_OUTLIER = 0.1
"""Errors beyond this count by their size, and no longer by its square."""


def fit(counts: Counts, rows: Floats) -> Floats:
    """Minimises the errors of the logarithms. `rows` weighs each timing."""
    guesses = np.array([*counts.guesses.values()])
    # It matters less how slow a schedule is that nobody would choose.
    weights = rows / counts.slowdown**3
    totals = np.maximum(np.bincount(counts.case, weights), 1e-9)

    def weigh(errors: Floats, prior: Floats) -> Floats:
        """Both have a column for each derivative, if they are those."""
        means = np.zeros((len(totals), errors.shape[1]))
        np.add.at(means, counts.case, errors * weights[:, None])
        apart = errors - (means / totals[:, None])[counts.case]
        both = np.vstack([errors, _RANKING * apart]) * np.tile(weights, 2)[:, None]
        return np.vstack([both, _CAUTION * prior])

    def residuals(logs: Floats) -> Floats:
        times, _ = counts.predict(guesses * np.exp(logs))
        return weigh(np.log(times / counts.measured)[:, None], logs[:, None])[:, 0]

    def slopes(logs: Floats) -> Floats:
        return weigh(counts.predict(guesses * np.exp(logs))[1], np.eye(len(logs)))

    start = np.zeros_like(guesses)
    found = least_squares(
        residuals, start, slopes, loss="soft_l1", f_scale=_OUTLIER, ftol=1e-4
    )
    prices: Floats = guesses * np.exp(found.x)
    return prices


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.fit", description=__doc__)
    parser.add_argument("-o", "--output", type=Path, default=_OUTPUT)
    parser.add_argument(
        "--hold-out",
        action="store_true",
        help="also fit to half of the cases, and judge that by the others",
    )
    options = parser.parse_args()

    lines = ["// Written by `python -m benchmarks.fit`, from benchmarks/fit/timings."]
    table = []
    for path in sorted(
        FOLDER.glob("*.json"), key=lambda x: (x.stem != _DEFAULT_CHIP, x)
    ):
        timings = Timings.read(path)
        counts = Counts(timings)
        prices = fit(counts, np.ones_like(counts.measured))
        lines += ["", f'{{"{timings.card.chip}", {{']
        named = zip(counts.guesses, prices, strict=True)
        lines += [f"  .{name} = {price:.4g}," for name, price in named]
        lines += ["}},"]

        judged = {"before": counts.compiled, "fitted": counts.predict(prices)[0]}
        if options.hold_out:
            is_odd = counts.case % 2 == 1
            by_odd, by_even = (
                counts.predict(fit(counts, 1.0 * half))[0] for half in (is_odd, ~is_odd)
            )
            judged["held out"] = np.where(is_odd, by_even, by_odd)
        for name, times in judged.items():
            error, regret, worst = counts.judge(times)
            figures = f"{error:.1%}", f"{regret:.3f}", f"{worst:.2f}"
            table.append([timings.gpu, name, str(len(times)), *figures])

    options.output.write_text("\n".join(lines) + "\n", "utf-8")
    header = ["GPU", "Prices", "Timings", "Median error", "Chosen ÷ best", "At worst"]
    print(results.table(header, table, labels=2), end="")
    print(f"Wrote {options.output}; build again to use it.")


if __name__ == "__main__":
    main()
