"""The compiler's prices against the timings that they were fitted to."""

import numpy as np
import pytest

from benchmarks.fit.model import Counts
from benchmarks.fit.timings import FOLDER, Timings


@pytest.fixture(
    scope="module", params=sorted(FOLDER.glob("*.json")), ids=lambda x: x.stem
)
def counts(request):
    return Counts(Timings.read(request.param))


def test_the_times_are_close_and_the_choices_good(counts):
    """If this fails after a change to a count, run `python -m benchmarks.fit`."""
    error, regret, worst_regret = counts.judge(counts.compiled)
    assert error < 0.06
    assert regret < 1.035
    assert worst_regret < 1.5


def test_the_fit_computes_what_the_compiler_does(counts):
    prices = np.array([*counts.prices.values()])
    np.testing.assert_allclose(counts.predict(prices)[0], counts.compiled, rtol=1e-9)


def test_the_slopes_are_those_of_the_times(counts):
    prices = np.array([*counts.prices.values()])
    step = np.random.default_rng(0).normal(size=len(prices)) * 1e-7
    before, slopes = counts.predict(prices)
    after, _ = counts.predict(prices * np.exp(step))
    np.testing.assert_allclose(np.log(after / before), slopes @ step, atol=1e-11)
