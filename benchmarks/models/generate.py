"""Tokens a second from transformers' `generate()`, as docs/pytorch.md calls it.

All compile at once, each in its own process. Then they take turns on the GPU.
"""

import argparse
import contextlib
import functools
import itertools
import multiprocessing
import os
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, wait
from pathlib import Path
from typing import Any

import torch
import transformers

from benchmarks import results
from benchmarks.models.workloads import DECODERS

_COLUMNS = ("model", "cache", "compiler", "tokens_per_second", "first_call_s")
_CACHES, _COMPILERS = ("static", "default"), ("eager", "inductor", "tenon")
_PROMPT, _NEW_TOKENS, _ROUNDS = 128, 128, 3


@functools.cache
def _generator(name: str, cache: str, compiler: str) -> Callable[[], Any]:
    torch.set_num_threads(1)
    torch.manual_seed(0)
    with torch.device("cuda"):
        model = DECODERS[name]().to(torch.bfloat16)
        prompt = torch.randint(model.config.vocab_size, (1, _PROMPT))
    options: dict[str, Any] = {"do_sample": False, "pad_token_id": 0}
    options |= dict.fromkeys(("min_new_tokens", "max_new_tokens"), _NEW_TOKENS)
    if cache == "static":
        options["cache_implementation"] = "static"
    if compiler == "eager":
        options["disable_compile"] = True
    elif cache == "static":
        options["compile_config"] = transformers.CompileConfig(backend=compiler)
    else:
        model.forward = torch.compile(model.forward, backend=compiler)
    mask = torch.ones_like(prompt)
    return functools.partial(model.generate, prompt, attention_mask=mask, **options)


def _seconds(*contestant: str) -> float:
    generate = _generator(*contestant)
    torch.cuda.synchronize()
    start = time.perf_counter()
    generate()
    torch.cuda.synchronize()
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(
        "python -m benchmarks.models.generate", description=__doc__
    )
    add = parser.add_argument
    add("--models", nargs="+", choices=DECODERS, default=["llama"])
    add("--caches", nargs="+", choices=_CACHES, default=_CACHES)
    add("--compilers", nargs="+", choices=_COMPILERS, default=_COMPILERS)
    add("-o", "--output", type=Path, default=Path("build/benchmarks/generate.csv"))
    options = parser.parse_args()
    # Inductor's own pool would only compete with the other contestants.
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"
    context, rows = multiprocessing.get_context("spawn"), []
    with contextlib.ExitStack() as stack:
        processes = {
            who: stack.enter_context(ProcessPoolExecutor(1, context))
            for who in itertools.product(
                options.models, options.caches, options.compilers
            )
        }
        firsts = {who: pool.submit(_seconds, *who) for who, pool in processes.items()}
        # A second call may compile again, for the cache that the first has left.
        wait([pool.submit(_seconds, *who) for who, pool in processes.items()])
        for who, pool in processes.items():
            if error := firsts[who].exception():
                print(*who, f"FAILED: {error!r}", flush=True)
                continue
            times = [pool.submit(_seconds, *who).result() for _ in range(_ROUNDS)]
            speed = _NEW_TOKENS / statistics.median(times)
            values = *who, f"{speed:.0f}", f"{firsts[who].result():.1f}"
            rows.append(dict(zip(_COLUMNS, values, strict=True)))
            results.write(options.output, _COLUMNS, rows)
            print(*values, flush=True)
    raise SystemExit(len(rows) < len(processes))


if __name__ == "__main__":
    main()
