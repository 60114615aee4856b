"""Which parts of the compiled graphs Tenon took, and why it left the others."""

import collections
import contextlib
import logging
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

_log = logging.getLogger("tenon.torch")


@dataclass(frozen=True)
class Decision:
    """About one region, or one product or reduction that stays with Inductor."""

    __module__ = "tenon.torch"

    taken: bool
    ops: tuple[str, ...]
    """Its products and reductions, such as "mm(bf16[8, 64], bf16[64, 32])"."""
    reason: str
    """In words that may change between releases."""


@dataclass(eq=False)
class Report:
    """Printing it gives a summary, in which equal decisions are counted."""

    __module__ = "tenon.torch"

    decisions: list[Decision] = field(default_factory=list)

    def __str__(self) -> str:
        lines = []
        for taken, title in [(True, "Taken by Tenon"), (False, "Left to Inductor")]:
            decisions = [d for d in self.decisions if d.taken == taken]
            lines.append(f"{title}: {len(decisions)}")
            for decision, number in collections.Counter(decisions).items():
                ops = collections.Counter(decision.ops).items()
                named = (f"{n} of {op}" if n > 1 else op for op, n in ops)
                lines.append(f"{number:5} x {', '.join(named)}")
                lines.append(f"{'':8}because {decision.reason}")
        return "\n".join(lines)


# Not a context variable: backward graphs are compiled on autograd's threads.
_open_reports: list[Report] = []


@contextlib.contextmanager
def report() -> Iterator[Report]:
    """Collects the decisions about every graph that is compiled within the block.

    A graph is compiled at its first call. Inductor's cache would skip the
    decisions, so it is not consulted meanwhile.
    """
    collected = Report()
    _open_reports.append(collected)
    try:
        yield collected
    finally:
        _open_reports.remove(collected)


def is_reporting() -> bool:
    return bool(_open_reports)


def publish(decisions: Iterable[Decision]) -> None:
    graph_report = Report(list(decisions))
    _log.info("%s", graph_report)
    for collected in _open_reports:
        collected.decisions += graph_report.decisions
