"""Times many schedules of many cases on this GPU, for `python -m benchmarks.fit`.

Workers compile at the same time, and take turns on the GPU.
"""

import argparse
import collections
import contextlib
import fcntl
import random
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch

import tenon
from benchmarks import cases
from benchmarks.cases import Case
from benchmarks.fit import timings
from benchmarks.fit.cases import list_cases
from benchmarks.fit.survey import Card, survey
from benchmarks.measure import Bench
from benchmarks.programs import program_text
from benchmarks.timing import settle
from benchmarks.workers import DEFAULT_JOBS, Failure, run_each
from tenon import _testing

_PLAUSIBLE = 1.6
"""A schedule is never timed if the model has it slower than the best by this."""
_SURPRISE = 1.3
"""One of its favourites is timed again if it is slower than the best by this."""


def choose(times: dict[str, float], count: int, draw: random.Random) -> list[str]:
    """The model's favourites, each generator's best, and others at random."""
    ranked = sorted(times, key=times.__getitem__)
    plausible = [x for x in ranked if times[x] < _PLAUSIBLE * times[ranked[0]]]
    families = collections.defaultdict(list)
    for schedule in plausible:
        families[schedule.partition("<")[0]].append(schedule)
    chosen = [x for family in families.values() for x in family[:2]]
    chosen += plausible[: count // 4]
    while len(set(chosen)) < min(count, len(plausible)):
        chosen.append(plausible[int(len(plausible) ** draw.random() - 0.5)])
        chosen.append(draw.choice(plausible))
    return list(dict.fromkeys(chosen))


@contextlib.contextmanager
def _turn(lock: Path) -> Iterator[None]:
    with lock.open() as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield
        torch.cuda.synchronize()


def collect(case: Case, count: int, lock: Path) -> dict[str, Any]:
    kind = _testing.HIP if torch.version.hip else _testing.CUDA
    device = _testing.device_at((kind, torch.cuda.current_device()))
    try:
        found = survey(case, device, Card(""))
    except NotImplementedError:
        return {}
    predicted = {name: entry["ns"] for name, entry in found["schedules"].items()}
    drawn = choose(predicted, count, random.Random(str(case)))
    text = program_text(case, static=False)
    original = tenon.compile(text, batch_invariant=case.is_ordered)
    functions = {
        schedule: _testing.override(original, schedule=schedule)
        for schedule in [found["chosen"], *drawn]
    }

    with _turn(lock):
        bench = Bench(case)
    legal = {}
    for schedule, function in functions.items():
        # Only emitting shows whether a split's combining fits shared memory.
        with contextlib.suppress(ValueError):
            bench.plan(function)
            legal[schedule] = function
    with _turn(lock):
        times = bench.time_alike(legal)
    # Other workers load kernels out of turn, so a surprise deserves a second look.
    favourites = sorted(times, key=lambda name: predicted.get(name, 0))[: count // 3]
    if slow := [x for x in favourites if times[x] > _SURPRISE * min(times.values())]:
        with _turn(lock):
            settle()
            again = bench.time_alike({name: legal[name] for name in slow})
        times |= {name: min(us, times[name]) for name, us in again.items()}
    card = Card(found["chip"], **found["card"])
    return {"gpu": torch.cuda.get_device_name(), "card": card, "times": times}


def main() -> int:
    parser = argparse.ArgumentParser(
        "python -m benchmarks.fit.collect", description=__doc__
    )
    add = parser.add_argument
    add("cases", nargs="*", help="as for the benchmarks (default: listed and random)")
    add("--schedules", type=int, default=24, help="of a case (default: %(default)s)")
    add("--seconds", type=float, default=1800, help="at most (default: %(default)s)")
    add("--seed", type=int, default=0, help="of the random cases")
    add("--jobs", type=int, default=DEFAULT_JOBS)
    add("-o", "--output", type=Path, default=timings.FOLDER, help="a folder")
    options = parser.parse_args()
    try:
        wanted = cases.select(options.cases) or list_cases(options.seed)
    except ValueError as error:
        parser.error(str(error))

    deadline, failures = time.monotonic() + options.seconds, 0
    recorded: timings.Timings | None = None
    with tempfile.NamedTemporaryFile() as lock:
        for done, (case, outcome) in enumerate(
            run_each(
                lambda case: collect(case, options.schedules, Path(lock.name)),
                wanted,
                timeout=120,
                processes=options.jobs,
            )
        ):
            if isinstance(outcome, Failure):
                print(f"{case}: FAILED: {outcome.message[:400]}", flush=True)
                failures += 1
            elif outcome:
                path = options.output / f"{outcome['card'].chip}.json"
                recorded = recorded or _resume(path, outcome["gpu"], outcome["card"])
                recorded.add(case.row, outcome["times"])
                recorded.write(path)
            if time.monotonic() > deadline:
                print(f"Stopped after {done + 1} of {len(wanted)} cases")
                break
    return int(failures > 0)


def _resume(path: Path, gpu: str, card: Card) -> timings.Timings:
    """Timings of the same kind of card add up."""
    if not path.exists():
        return timings.Timings(gpu, card, {})
    if (earlier := timings.Timings.read(path)).card != card:
        sys.exit(f"error: {path} is of another card, {earlier.gpu}; move it away")
    return earlier


if __name__ == "__main__":
    sys.exit(main())
