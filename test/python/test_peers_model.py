"""The PyTorch backend's model of its peers, against their recorded times."""

import statistics

import pytest

from benchmarks.fit.peers import timings
from tenon.torch._crossover import Product
from tenon.torch._peers import H100, Pass


@pytest.mark.parametrize("kind", [Product, Pass])
def test_it_knows_the_peers_where_they_are_close(kind):
    """If this fails after a new recording, run `python -m benchmarks.fit.peers`."""
    recorded = [*timings("h100.csv"), *timings("h100-cliffs.csv")]
    close = [x for x in recorded if x.is_close and isinstance(x.work, kind)]
    errors = statistics.quantiles([x.error(H100) for x in close], n=10)
    assert errors[4] < 0.08
    assert errors[8] < 0.3


def test_the_choice_is_rarely_the_slower_one():
    products = [x for x in timings("h100.csv") if isinstance(x.work, Product)]
    chosen = [x.ours if x.work.judge().taken else x.theirs for x in products]
    pairs = [*zip(chosen, products, strict=True)]
    assert max(time / x.theirs for time, x in pairs) < 1.15
    regrets = [time / min(x.ours, x.theirs) for time, x in pairs]
    assert statistics.geometric_mean(regrets) < 1.05


def test_all_numbers_of_rows_are_a_few_questions():
    def product(rows):
        sizes = 1, rows, 4096, 4096, 8192, 8192
        return Product(*sizes, "nt", "bf16", "bf16", "default", "sm_90")

    assert len({product(rows).coarsened() for rows in range(65, 8192)}) == 28


@pytest.mark.parametrize("chip", ["sm_80", "gfx942"])
def test_on_another_chip_the_peers_keep_in_step_with_its_memory(chip):
    def is_taken(rows):
        sizes = 1, rows, 8192, 8192, 16384, 16384
        return Product(*sizes, "nt", "bf16", "bf16", "default", chip).judge().taken

    assert [is_taken(1), is_taken(8), is_taken(8192)] == [True, True, False]
