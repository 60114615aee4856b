"""The experts' CSV file as Markdown tables."""

from benchmarks import results
from benchmarks.results import Row

COLUMNS = (
    *("shape", "experts", "mode", "compiler", "routing", "gpu"),
    *("us", "limit_us", "peak_mb", "error"),
)
ROUTINGS = "uniform", "uneven"


def _by_case(rows: list[Row], compiler: str) -> dict[tuple[str, ...], list[Row]]:
    cases: dict[tuple[str, ...], list[Row]] = {}
    for row in rows:
        if row["compiler"] == compiler:
            cases.setdefault((row["shape"], row["experts"], row["mode"]), []).append(
                row
            )
    return cases


def _describe(shape: str) -> list[str]:
    tokens, experts, chosen, hidden, inner = shape.split()
    return [f"{chosen} of {experts}, {hidden} by {inner}", tokens]


def _divide(a: str, b: str) -> str:
    return f"{float(a) / float(b):.2f}"


def beside_limit(rows: list[Row]) -> str:
    lines = [
        [
            *("int4" if experts == "int4" else "bf16", *_describe(shape)),
            *(x for r in own for x in (r["us"], _divide(r["us"], r["limit_us"]))),
        ]
        for (shape, experts, _), own in _by_case(rows, "tenon").items()
        if own[0]["limit_us"]
    ]
    times = [x for name in ROUTINGS for x in (f"{name.title()}, µs", "÷ limit")]
    return results.table(["Weights", "Experts", "Tokens", *times], lines, labels=2)


def beside_inductor(rows: list[Row]) -> str:
    ours, lines = _by_case(rows, "tenon"), []
    for case, theirs in _by_case(rows, "inductor").items():
        if own := ours.get(case):
            pairs = zip(theirs, own, strict=True)
            lines.append(
                [
                    *(case[2].title(), *_describe(case[0]), own[0]["us"]),
                    *(_divide(peer["us"], row["us"]) for peer, row in pairs),
                    _divide(own[0]["peak_mb"], theirs[0]["peak_mb"]),
                ]
            )
    header = "Pass", "Experts", "Tokens", "Tenon, µs", "Speed ÷ Inductor"
    return results.table([*header, "If uneven", "Memory ÷ Inductor"], lines, labels=2)
