"""Counts the distinct greedy completions of one prompt, among random other prompts.

The model has Llama 3.2 1B's shape and random weights. With "batch_invariant" there must
be one completion, whose logits are those of one forward pass over the whole text. The
batches are shared among processes, which each compile the model for themselves.
"""

import argparse
import collections
import functools
import multiprocessing
import os
import random
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import torch
import transformers

from benchmarks import results
from benchmarks.models.workloads import llama

_COLUMNS = (
    *("batch_invariant", "layers", "new_tokens", "batch_sizes", "completions"),
    *("distinct_texts", "distinct_logits", "equal_to_forward"),
)
_PROMPT, _LARGEST_BATCH = 100, 128


class Batch(NamedTuple):
    size: int
    rows: list[int]
    """Those that hold the prompt."""
    seed: int
    """Of the others."""


class Completion(NamedTuple):
    tokens: tuple[int, ...]
    logits: tuple[int, ...]
    """A 64-bit hash of those behind each token."""


def draw_batches(completions: int) -> list[Batch]:
    """In order of size. Sizes are even on a log scale, and include both ends."""
    draws, batches = random.Random(0), list[Batch]()
    while completions > 0:
        power = len(batches) if len(batches) < 2 else draws.random()
        size = round(_LARGEST_BATCH**power)
        count = draws.randint(1, min(size, completions))
        batches.append(Batch(size, draws.sample(range(size), count), len(batches)))
        completions -= count
    return sorted(batches)


class Server:
    def __init__(self, model: Any, options: dict[str, bool], new_tokens: int) -> None:
        self._model, self._new_tokens = model, new_tokens
        self._forward = torch.compile(
            model, backend="tenon", options=options, dynamic=True, fullgraph=True
        )
        vocabulary = model.config.vocab_size
        self._prompt = torch.randint(vocabulary, (_PROMPT,), device=model.device)
        self._weights = torch.randint(2**62, (vocabulary,), device=model.device) | 1

    def _hash(self, logits: Any) -> Any:
        return (logits.view(torch.int16) * self._weights).sum(-1)

    def complete(self, batch: Batch) -> list[Completion]:
        model, config = self._model, self._model.config
        torch.manual_seed(batch.seed)
        rows = torch.tensor(batch.rows, device=model.device)
        shape = batch.size, _PROMPT
        tokens = torch.randint(config.vocab_size, shape, device=model.device)
        tokens[rows] = self._prompt
        cache = transformers.StaticCache(config, _PROMPT + self._new_tokens)
        heads = config.num_key_value_heads, config.head_dim
        cache.early_initialization(batch.size, *heads, model.dtype, model.device)
        steps = []
        for _ in range(self._new_tokens):
            output = self._forward(tokens, past_key_values=cache, logits_to_keep=1)
            tokens = output.logits.argmax(-1)
            hashes = self._hash(output.logits[rows])
            steps.append(torch.stack([tokens[rows], hashes], 1))
        return [Completion(*map(tuple, row)) for row in torch.cat(steps, 2).tolist()]

    def score(self, tokens: Sequence[int]) -> tuple[int, ...]:
        """A completion's `logits`, from one pass without a cache."""
        text = torch.cat([self._prompt, self._prompt.new_tensor(tokens)])
        logits = self._forward(text[None], use_cache=False).logits
        return tuple(self._hash(logits[0, _PROMPT - 1 : -1]).tolist())


class _Setup(NamedTuple):
    batch_invariant: bool
    layers: int
    new_tokens: int


@functools.cache
def _server(setup: _Setup) -> Server:
    torch.set_num_threads(1)
    torch.manual_seed(0)
    torch.set_default_dtype(torch.bfloat16)  # All the processes' f32 would not fit.
    with torch.device("cuda"):
        model = llama(setup.layers)
    return Server(model, {"batch_invariant": setup.batch_invariant}, setup.new_tokens)


def _complete(setup: _Setup, batches: Sequence[Batch]) -> list[Completion]:
    return [each for batch in batches for each in _server(setup).complete(batch)]


def _score(setup: _Setup, tokens: Sequence[int]) -> tuple[int, ...]:
    return _server(setup).score(tokens)


def _share(batches: Sequence[Batch], count: int) -> list[list[Batch]]:
    """Neighbouring sizes have the same kernels, and a batch of 1 has its own graphs."""
    sizes = sorted({batch.size for batch in batches} - {1})
    shares = collections.defaultdict(list)
    for batch in batches:
        rank = sizes.index(batch.size) * count // len(sizes) if batch.size > 1 else -1
        shares[rank].append(batch)
    return [*shares.values()]


def _count(setup: _Setup, batches: Sequence[Batch], processes: int) -> results.Row:
    context = multiprocessing.get_context("spawn")
    shares = _share(batches, processes)
    with (
        ProcessPoolExecutor(1, context) as scorer,
        ProcessPoolExecutor(len(shares), context) as pool,
    ):
        scorer.submit(_score, setup, [0] * setup.new_tokens)  # Compiles meanwhile.
        parts = pool.map(functools.partial(_complete, setup), shares)
        found = [each for part in parts for each in part]
        texts = collections.Counter(each.tokens for each in found)
        ((commonest, _),) = texts.most_common(1)
        whole = Completion(commonest, scorer.submit(_score, setup, commonest).result())
    sizes = {batch.size for batch in batches}
    counts = len(sizes), len(found), len(texts), len({*found}), found.count(whole)
    return dict(zip(_COLUMNS, map(str, (*setup, *counts)), strict=True))


def main() -> None:
    parser = argparse.ArgumentParser(
        "python -m benchmarks.models.completions", description=__doc__
    )
    add = parser.add_argument
    add("--layers", type=int, default=16)
    add("--completions", type=int, default=1000)
    add("--new-tokens", type=int, default=64)
    add("--processes", type=int, default=5, help="for each setting's larger batches")
    add("-o", "--output", type=Path, default=Path("build/benchmarks/completions.csv"))
    options = parser.parse_args()
    # Inductor's own pool would only compete with the other processes.
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"
    batches, rows = draw_batches(options.completions), []
    setups = [_Setup(x, options.layers, options.new_tokens) for x in (True, False)]
    with ThreadPoolExecutor() as threads:
        for row in threads.map(lambda x: _count(x, batches, options.processes), setups):
            rows.append(row)
            results.write(options.output, _COLUMNS, rows)
            print(*(f"{name}={value}" for name, value in row.items()), flush=True)
    raise SystemExit(rows[0]["equal_to_forward"] != rows[0]["completions"])


if __name__ == "__main__":
    main()
