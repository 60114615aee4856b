"""Checks and times whole models under Tenon's backend and under Inductor.

All compile at once, each in its own process and with empty caches. Then they take
turns on the GPU.
"""

import argparse
import contextlib
import itertools
import multiprocessing
import os
import statistics
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from benchmarks import results
from benchmarks.models import table, workloads
from benchmarks.models.contestant import COMPILERS, WORKLOADS, serve

_ROUNDS = 5
_BUILDERS = 4
"""So many models at a time may be in f32."""
_SETTLING_SECONDS = 0.2
"""A dense model runs into the power limit, which would slow the next one."""
_MAX_ERROR_RATIO = 1.5
"""Of a compiled model's distance from f32, to that of eager bf16."""


class Entry:
    """A contestant's process, and what it has answered."""

    def __init__(self, model: str, compiler: str, caches: Path) -> None:
        self.model, self.compiler = model, compiler
        self.facts: dict[str, Any] = {}
        self.times: list[float] = []
        context = multiprocessing.get_context("spawn")
        self._pipe, theirs = context.Pipe()
        arguments = (model, compiler, caches, theirs)
        self.process = context.Process(target=serve, args=arguments)
        self.process.start()
        theirs.close()

    def ask(self, method: str, timeout: float = 60) -> Any:
        self._pipe.send(method)
        if not self._pipe.poll(max(0, timeout)):
            raise RuntimeError("timed out")
        answer = self._pipe.recv()
        if isinstance(answer, RuntimeError):
            raise answer
        return answer


def _row(entry: Entry, kernels: list[tuple[str, float, float]]) -> results.Row:
    total = sum(us for _, _, us in kernels)
    ours = sum(us for name, _, us in kernels if name.startswith("tenon_"))
    median = statistics.median(entry.times)
    return {
        "model": entry.model,
        "compiler": entry.compiler,
        "step_us": f"{median:.1f}",
        "spread": f"{(max(entry.times) - min(entry.times)) / median:.3f}",
        "kernels_us": f"{total:.1f}",
        "tenon_share": f"{ours / total:.3f}",
        "peak_mb": f"{entry.facts['peak_mb']:.0f}",
        "compile_s": f"{entry.facts['compile_s']:.1f}",
        "error": f"{entry.facts['error']:.4f}",
        "eager_error": f"{entry.facts['eager_error']:.4f}",
    }


def _prepare(
    entries: list[Entry], method: str, at_once: int, deadline: float
) -> list[Entry]:
    """Those that get through `method` in time."""

    def attempt(entry: Entry) -> bool:
        try:
            entry.facts |= entry.ask(method, deadline - time.monotonic()) or {}
        except (RuntimeError, EOFError, BrokenPipeError) as error:
            entry.process.kill()
            print(f"{entry.model} under {entry.compiler} FAILED: {error}", flush=True)
            return False
        return True

    start = time.monotonic()
    with ThreadPoolExecutor(at_once) as pool:
        ready = [*itertools.compress(entries, pool.map(attempt, entries))]
    print(f"{len(ready)} {method} in {time.monotonic() - start:.0f} s", flush=True)
    return ready


def _compete(entries: list[Entry], output: Path, patience: float) -> bool:
    deadline = time.monotonic() + patience
    ready = _prepare(entries, "build", _BUILDERS, deadline)
    ready = _prepare(ready, "compile", len(entries), deadline)
    for entry in ready * _ROUNDS:
        time.sleep(_SETTLING_SECONDS)
        entry.times.append(entry.ask("time"))
    # A profiler takes seconds to start, and then slows the host's launches.
    with ThreadPoolExecutor(len(entries)) as pool:
        list(pool.map(lambda entry: entry.ask("profile"), ready))
    rows, details, passed = [], [], len(ready) == len(entries)
    for entry in ready:
        kernels = entry.ask("profile")
        rows.append(_row(entry, kernels))
        results.write(output, table.COLUMNS, rows)
        is_close = entry.facts["error"] <= _MAX_ERROR_RATIO * entry.facts["eager_error"]
        passed &= is_close
        print(*rows[-1].values(), "" if is_close else "FAILED: its error", flush=True)
        details += [f"\n# {entry.model}, {entry.compiler}", entry.facts["report"]]
        details += [f"{us:9.1f} us {n:6.1f} x {name[:150]}" for name, n, us in kernels]
        output.with_suffix(".txt").write_text("\n".join(details), "utf-8")
    if rows:
        is_invariant = any(entry.compiler == "invariant" for entry in ready)
        print((table.invariance if is_invariant else table.markdown)(output))
    return passed


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks.models", description=__doc__)
    add = parser.add_argument
    add(
        "--models",
        nargs="+",
        choices=WORKLOADS,
        default=list(workloads.WORKLOADS),
        help="(default: all that are not quantised)",
    )
    add(
        "--compilers",
        nargs="+",
        choices=COMPILERS,
        default=["tenon", "inductor"],
        help="(default: tenon inductor)",
    )
    add("--patience", type=float, default=1800, help="the seconds to allow compilers")
    add(
        "-o",
        "--output",
        type=Path,
        default=Path("build/benchmarks/models.csv"),
        help="reports and profiles go beside it as .txt (default: %(default)s)",
    )
    options = parser.parse_args()
    # Inductor's own pool would only compete with the other contestants.
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"
    with contextlib.ExitStack() as stack:
        entries = []
        for who in itertools.product(options.models, options.compilers):
            caches = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
            entries.append(Entry(*who, Path(stack.enter_context(caches))))
            stack.callback(entries[-1].process.kill)
        return int(not _compete(entries, options.output, options.patience))


if __name__ == "__main__":
    sys.exit(main())
