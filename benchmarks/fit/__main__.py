"""Fits each chip's prices to its timings, and writes them for the next build.

It needs no GPU. `python -m benchmarks.fit.collect` makes the timings.
"""

import argparse
import fnmatch
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize

from benchmarks import results
from benchmarks.cases import listed_cases
from benchmarks.fit.model import Counts, Floats
from benchmarks.fit.timings import FOLDER, Timings

_OUTPUT = Path(__file__).parents[2] / "lib/Codegen/Cost/Fitted.inc"
_DEFAULT_CHIP = "sm_90"
"""It comes first, and so lends its prices to the chips that have no timings."""

_OUTLIER = 0.1
"""Errors beyond this count by their size, and no longer by its square."""
_CAUTION = 0.1
"""What it costs for a price to be e times its guess, in cases that are 100% off."""
_CHOICE = 2
"""How much more a slow choice counts than an error of the same size."""
_DOUBT = 0.015
"""A schedule predicted to be this much slower is chosen e times less often."""
_LISTED = 3
"""A listed case is from a real model, and counts as so many random ones."""


def fit(counts: Counts, cases: Floats, only: str = "*") -> Floats:
    """Minimises the errors of the times, and the slowdown of the schedules that they
    would choose. `cases` weighs each case. Prices whose names do not match `only`
    stay as they are."""
    is_free = np.array([fnmatch.fnmatch(name.lower(), only) for name in counts.guesses])
    guesses = np.where(
        is_free,
        [*counts.guesses.values()],
        [counts.prices[name] for name in counts.guesses],
    )
    slowdowns = np.log(counts.slowdown)

    def total(values: Floats) -> Floats:
        """For each row, over its case."""
        return np.bincount(counts.case, values).astype(np.float64)[counts.case]

    # It matters less how slow a schedule is that nobody would choose.
    interest = counts.slowdown**-3
    weights = cases[counts.case]
    interest *= weights / total(interest)

    def cost(logs: Floats, choice: float) -> tuple[float, Floats]:
        times, slopes = counts.predict(guesses * np.exp(logs))
        errors = np.log(times / counts.measured)
        sizes = np.hypot(errors, _OUTLIER)
        chances = _softmax_by(counts.case, -np.log(times) / _DOUBT)
        excess = slowdowns - total(chances * slowdowns)
        chances *= choice * weights
        pulls = interest * errors / sizes - chances * excess / _DOUBT
        return (
            interest @ sizes + chances @ slowdowns + _CAUTION * logs @ logs,
            (pulls @ slopes + 2 * _CAUTION * logs) * is_free,
        )

    # Choices alone have many local minima, so the times come first.
    logs = np.zeros_like(guesses)
    for choice in (0, _CHOICE):
        logs = minimize(cost, logs, choice, "L-BFGS-B", jac=True, tol=1e-6).x
    prices: Floats = guesses * np.exp(logs)
    return prices


def _softmax_by(groups: NDArray[np.intp], values: Floats) -> Floats:
    peaks = np.full(groups.max() + 1, -np.inf)
    np.maximum.at(peaks, groups, values)
    powers: Floats = np.exp(values - peaks[groups])
    return powers / np.bincount(groups, powers)[groups]


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.fit", description=__doc__)
    parser.add_argument("-o", "--output", type=Path, default=_OUTPUT)
    parser.add_argument(
        "--hold-out",
        action="store_true",
        help="also fit to half of the cases, and judge that by the others",
    )
    parser.add_argument(
        "--only", default="*", help="the prices to fit, as a glob in lower case"
    )
    options = parser.parse_args()

    lines = ["// Written by `python -m benchmarks.fit`, from benchmarks/fit/timings."]
    table = []
    for path in sorted(
        FOLDER.glob("*.json"), key=lambda x: (x.stem != _DEFAULT_CHIP, x)
    ):
        timings = Timings.read(path)
        counts = Counts(timings)
        listed = [case.row for case in listed_cases()]
        weights = np.where(np.isin(counts.rows, listed), _LISTED, 1.0)
        prices = fit(counts, weights, options.only)
        lines += ["", f'{{"{timings.card.chip}", {{']
        named = zip(counts.guesses, prices, strict=True)
        lines += [f"  .{name} = {price:.4g}," for name, price in named]
        lines += ["}},"]

        judged = {"before": counts.compiled, "fitted": counts.predict(prices)[0]}
        if options.hold_out:
            is_odd = np.arange(len(weights)) % 2 == 1
            by_odd, by_even = (
                counts.predict(fit(counts, weights * half, options.only))[0]
                for half in (is_odd, ~is_odd)
            )
            judged["held out"] = np.where(is_odd[counts.case], by_even, by_odd)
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
