"""The files in timings/, one for each chip.

They are JSON, with a line for each schedule: its fields without their spaces, and its
microseconds.
"""

import json
import re
from pathlib import Path
from typing import NamedTuple, Self

from benchmarks.fit.survey import Card

FOLDER = Path(__file__).parent / "timings"


class Timings(NamedTuple):
    gpu: str
    card: Card
    cases: dict[str, dict[str, float]]
    """By a case's CSV row, and then by schedule."""

    @classmethod
    def read(cls, path: Path) -> Self:
        gpu, card, cases = json.loads(path.read_text("utf-8")).values()
        whole = {
            row: {_expand(schedule): us for schedule, us in times.items()}
            for row, times in cases.items()
        }
        return cls(gpu, Card(**card), whole)

    def add(self, row: str, times: dict[str, float]) -> None:
        """Keeps the shorter of two timings, as noise only ever adds."""
        known = self.cases.setdefault(row, {})
        for schedule, us in times.items():
            known[schedule] = min(us, known.get(schedule, us))

    def write(self, path: Path) -> None:
        brief = {
            row: {_abridge(schedule): us for schedule, us in sorted(times.items())}
            for row, times in sorted(self.cases.items())
        }
        content = {"gpu": self.gpu, "card": self.card._asdict(), "cases": brief}
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(content, indent=0) + "\n", "utf-8")


def _abridge(schedule: str) -> str:
    return schedule.removeprefix("#tenon.").replace(" ", "")


def _expand(schedule: str) -> str:
    return "#tenon." + re.sub(",", ", ", schedule).replace("=", " = ")
