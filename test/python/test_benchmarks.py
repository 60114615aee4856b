"""The parts of the benchmarks that need no GPU."""

import pytest

import tenon
from benchmarks import cases, results, sweeps
from benchmarks.programs import program_text


@pytest.mark.parametrize("static", [False, True])
def test_every_listed_case_has_a_valid_program(static):
    for case in cases.listed_cases():
        assert isinstance(
            tenon.compile(program_text(case, static=static)), tenon.Function
        )


def test_selection():
    assert len(cases.select(cases.DEFAULT_FAMILIES)) == 134
    row = "mine,2,3,5,7,nt,f16,f32"
    dot, mine = cases.select(["dot 1 1 1 4096 *", row, "dot,1,1,1,4096,nn,f32,f32"])
    assert (dot.bytes, mine.bytes) == (2 * 4 * 4096 + 4, 2 * (42 + 70 + 60))
    assert [x.transposed for x in mine.inputs] == [False, True]


@pytest.mark.parametrize("selector", ["dots", "dot,1,2", "dot,1,1,1,8,nx,f32,f32"])
def test_a_bad_selector(selector):
    with pytest.raises(ValueError, match=f"'{selector}'"):
        cases.select([selector])


def test_sweeps():
    text = "// A comment\n\ndot 1 * #tenon.row<a = {1, 2}, b = {3,4}>\n#tenon.map<c>"
    first, second = sweeps.parse(text, "file")
    assert first.selector == "dot 1 *"
    assert first.schedules == [
        f"#tenon.row<a = {a}, b = {b}>" for a in (1, 2) for b in (3, 4)
    ]
    assert second == ("*", ["#tenon.map<c>"])
    with pytest.raises(ValueError, match="file:2"):
        sweeps.parse("\ndot", "file")


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("1 2 3 4 nt f16 f16", "f16 product, M=2 N=3 K=4, nt"),
        (
            "9 2 3 4 nn bf16+1 f32",
            "unaligned bf16 batch of 9 into f32, M=2 N=3 K=4, nn",
        ),
        ("argmax f32+3 1x3810x32 0", "argmax of unaligned f32 1x3810x32 over axis 0"),
        (
            "2 8 4 64 100 f16",
            "f16 attention, batch of 2, 8 heads of 64 on 4, 100 keys",
        ),
        ("any bool 1024 all", "any of bool 1024 over all axes"),
        ("softmax f32 64 128", "f32 softmax, M=64 N=128"),
    ],
)
def test_a_case_in_words(name, words):
    assert results.describe(name) == words


def test_tables(tmp_path):
    common = {"family": "dot", "limit_us": "2", "overlap_us": "2", "gpu": "H100"}
    rows = [
        common | {"tenon_us": "2", "eager_us": "8", "workspace_bytes": "64"},
        common
        | {"tenon_us": "8", "eager_us": "16", "inductor_us": "2"}
        | {"workspace_bytes": "0", "cold_plan_ms": "50"},
        {"family": "dot", "case": "third", "failure": "timed out"},
    ]
    results.write(tmp_path / "results.csv", results.COLUMNS, rows)
    text = results.markdown(results.read(tmp_path / "results.csv"))
    assert "| dot | 2 | 2.00 | 1.00 | 5.66 | 2.00 | 0.50 | 4.00 | 64 |" in text
    for expected in (
        "median 50 ms",
        "1 of 3 cases failed",
        "not run",
        "third | failed",
    ):
        assert expected in text
