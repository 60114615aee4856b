"""The parts of `benchmarks.cliffs` that need no GPU."""

import pytest

import tenon
from benchmarks import cases, results
from benchmarks.cliffs import probes, report
from benchmarks.programs import program_text


def test_the_seed_decides_the_random_cases():
    first, again, other = (probes.list_probes("random", seed) for seed in (0, 0, 1))
    assert first == again != other
    drawn = [probe.case for probe in first if not probe.is_neighbour]
    assert len(drawn) == 300
    assert all(map(probes.is_memory_bound, drawn))
    assert {case.inputs[0].offset for case in drawn} == {0, 1, 2, 3}
    for text in {program_text(case, static=False) for case in drawn}:
        assert isinstance(tenon.compile(text), tenon.Function)


def test_a_large_square_product_is_not_memory_bound():
    assert not probes.is_memory_bound(cases.parse_row("x,1,512,512,512,nn,f16,f16"))


@pytest.mark.parametrize("sweep", ["rows", "sums", "random"])
def test_a_neighbour_has_one_more_of_one_size(sweep):
    pairs = [probe for probe in probes.list_probes(sweep, 0) if probe.smaller]
    assert len(pairs) >= 50
    for case, smaller, _ in pairs:
        steps = [
            sum(large.shape) - sum(small.shape)
            for large, small in zip(case.inputs, smaller.inputs, strict=True)
        ]
        assert set(steps) - {0} == {1}


def test_summary(tmp_path):
    def row(case, size, tenon, eager=None, smaller=""):
        own = {"case": case, "bytes": size, "tenon_us": tenon, "smaller": smaller}
        peers = {"eager_us": eager, "limit_us": 2, "static_us": 2} if eager else {}
        return {"family": "random", "gpu": "H100", "seed": 7} | own | peers

    rows = [
        row("a", 100, tenon=2, eager=4),
        row("twice a", 200, tenon=4.4, smaller="a"),
        row("b", 100, tenon=8, eager=4),
        row("past b", 110, tenon=12, smaller="b"),
        {"family": "random", "case": "c", "seed": 7, "failure": "timed out"},
    ]
    results.write(tmp_path / "cliffs.csv", report.COLUMNS, rows)
    text = report.summary(results.read(tmp_path / "cliffs.csv", report.COLUMNS))
    for expected in (
        "| random | 2 | 2.00 | 2.00 | 50% | 0.50 | 2.000 | 1 of 2 |",
        "| b | past b | 8.00 | 12.00 | 1.40 |",
        "| a | twice a | 2.00 | 4.40 | 1.20 |",
        "1 of 5 cases failed",
    ):
        assert expected in text
