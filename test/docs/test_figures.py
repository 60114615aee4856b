"""The manual's measured figures and plots are those of the recorded CSV files."""

import re

import pytest

from benchmarks import page

ADVICE = "run python -m benchmarks.page"


@pytest.mark.parametrize("path", page.PAGES, ids=lambda path: path.name)
def test_figures(path):
    text, recorded = path.read_text("utf-8"), page.write_recorded()
    # The estimates move with each count of a generator, so they may lag.
    names = {block[1] for block in page.BLOCK.findall(text)} - {"estimates"}
    assert names and names <= recorded.keys()
    emptied = page.fill(text, dict.fromkeys(recorded, ""))
    assert emptied != text
    assert page.fill(emptied, recorded) == text, ADVICE


def test_plots(tmp_path):
    def find_words(folder):
        """Labels and the digest of the data. Coordinates depend on the host."""
        pattern = re.compile(r">([^<>]+)</(?:text|dc:description)>")
        pictures = folder.glob("*.svg")
        return {svg.name: pattern.findall(svg.read_text("utf-8")) for svg in pictures}

    page.draw(tmp_path)
    drawn = find_words(tmp_path)
    assert drawn and all(drawn.values())
    assert find_words(page.DOCS) == drawn, ADVICE
