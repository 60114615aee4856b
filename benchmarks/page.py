"""Rewrites the tables of docs/performance.md from the recorded CSV files."""

import re
from pathlib import Path

from benchmarks import results
from benchmarks.cliffs import report

_FOLDER = Path(__file__).parent
PAGE = _FOLDER.parent / "docs" / "performance.md"


def refresh(page: str) -> str:
    """Replaces what stands between each `<!-- name -->` and `<!-- end -->`."""
    listed = results.read(_FOLDER / "h100.csv")
    swept = results.read(_FOLDER / "h100-cliffs.csv", report.COLUMNS)
    tables = {
        "families": results.summary(listed),
        "cases": results.each_case(listed),
        "cliffs": report.summary(swept),
    }
    return re.sub(
        r"(<!-- (\w+) -->\n).*?(<!-- end -->)",
        lambda match: match[1] + tables[match[2]] + match[3],
        page,
        flags=re.DOTALL,
    )


if __name__ == "__main__":
    PAGE.write_text(refresh(PAGE.read_text("utf-8")), "utf-8")
