"""The compiler's counts for a chip's timings, and their time at any prices.

`Counts.predict` is `time` of lib/Codegen/Cost/Resources.cpp, with its derivatives.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from benchmarks.cases import parse_row
from benchmarks.fit.survey import survey
from benchmarks.fit.timings import Timings
from tenon import _testing

Floats: TypeAlias = NDArray[np.float64]


class Accuracy(NamedTuple):
    error: float
    """The median, over the schedules within a quarter of their case's best."""
    regret: float
    """The model's favourite of a case ÷ its best, as a geometric mean."""
    worst_regret: float


class Counts:
    """A row for each timed schedule that is still legal."""

    def __init__(self, timings: Timings, cases: Iterable[str] | None = None) -> None:
        device = _testing.Device.open_target(timings.card.chip)
        self.labels: list[tuple[str, str]] = []
        entries: list[dict[str, Any]] = []
        for row in timings.cases if cases is None else cases:
            found = survey(parse_row(row), device, timings.card, timings.cases[row])
            self.labels += [(row, schedule) for schedule in found["schedules"]]
            entries += found["schedules"].values()
        self.guesses: dict[str, float] = dict(found["guesses"])
        self.prices: dict[str, float] = dict(found["prices"])

        self.measured = 1e3 * np.array([timings.cases[c][s] for c, s in self.labels])
        self.compiled = np.array([entry["ns"] for entry in entries])
        """At the prices that the compiler has now."""
        rows = [row for row, _ in self.labels]
        self.rows, self.case = np.unique(rows, return_inverse=True)
        best = np.full(self.case.max() + 1, np.inf)
        np.minimum.at(best, self.case, self.measured)
        self.slowdown = self.measured / best[self.case]

        # The last index stands for no factor.
        index = {name: i for i, name in enumerate([*self.guesses, None])}
        uses = [
            (row, limit, index[price], index[factor], count)
            for row, entry in enumerate(entries)
            for limit, price, factor, count in entry["uses"]
        ]
        *indices, self._count = map(np.array, zip(*uses, strict=True))
        self._row, self._limit, self._price, self._factor = indices
        self._sharpness = np.array([[entry["sharpness"]] for entry in entries])

    def _sum_by(self, column: NDArray[Any], width: int, values: Floats) -> Floats:
        size = len(self.labels) * width
        sums = np.bincount(self._row * width + column, values, size)
        return sums.astype(np.float64).reshape(-1, width)

    def predict(self, prices: Floats) -> tuple[Floats, Floats]:
        """Each row's time, and its logarithm's slope in that of each price."""
        padded = np.append(prices, 1)
        terms = self._count * padded[self._price] * padded[self._factor]
        limits = self._sum_by(self._limit, self._limit.max() + 1, terms)
        busy = (limits[:, 1:] ** self._sharpness).sum(1, keepdims=True)
        busy **= 1 / self._sharpness
        times = limits[:, 0] + busy[:, 0]

        shares = (limits / busy) ** (self._sharpness - 1)
        shares[:, 0] = 1
        terms *= shares[self._row, self._limit] / times[self._row]
        slopes = sum(
            self._sum_by(column, len(padded), terms)
            for column in (self._price, self._factor)
        )
        return times, np.asarray(slopes)[:, :-1]

    def regrets(self, times: Floats) -> Floats:
        """For each case, the slowdown of the schedule that has the least of `times`."""
        order = np.lexsort((times, self.case))
        _, firsts = np.unique(self.case[order], return_index=True)
        regrets: Floats = self.slowdown[order[firsts]]
        return regrets

    def judge(self, times: Floats) -> Accuracy:
        errors = np.abs(times / self.measured - 1)[self.slowdown < 1.25]
        regrets = self.regrets(times)
        return Accuracy(
            np.median(errors), np.exp(np.log(regrets).mean()), regrets.max()
        )
