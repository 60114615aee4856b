"""The cases that prices are fitted to, and fresh ones to judge them by."""

import random
from collections.abc import Iterator

from benchmarks.cases import Case, listed_cases, parse_row
from benchmarks.cliffs.probes import list_probes
from benchmarks.quantized.formats import FORMATS

_LARGEST_BYTES = 600e6
_LARGEST_FLOPS = 3e11


def draw_middle(draw: random.Random, granule: int = 64) -> Case:
    """A 16-bit layer between skinny and dense. Its sizes are log-uniform."""
    m = round(33 * (2048 / 33) ** draw.random())
    n, k = (
        round(512 / granule * (20000 / 512) ** draw.random()) * granule for _ in "nk"
    )
    layout, dtype = draw.choice(["nt", "nn"]), draw.choice(["bf16", "bf16", "f16"])
    return parse_row(f"fresh-middle,1,{m},{n},{k},{layout},{dtype},{dtype}")


def _draw_layer(draw: random.Random) -> Case:
    """Such a layer with an epilogue."""
    sizes = ",".join(draw_middle(draw).name.split()[1:4])
    graph = draw.choice(["swiglu", "swiglu", "linear_bias_gelu", "linear_residual"])
    return parse_row(f"layer,{graph},bf16,{sizes}")


def _draw_dense(draw: random.Random) -> Case:
    """Any type and layout, with a batch or odd sizes now and then."""
    batch = draw.choice([1, 1, 1, 2, 12, 64])
    granule = draw.choice([1, 8, 64, 64, 64])
    longest = 4096 / batch**0.5
    sizes = [64 * (longest / 64) ** draw.random() for _ in "mnk"]
    m, n, k = (round(size / granule) * granule for size in sizes)
    layout = draw.choice(["nt", "nn", "tn"])
    dtype = draw.choice(["bf16", "bf16", "f32", "f64"])
    return parse_row(f"dense,{batch},{m},{n},{k},{layout},{dtype},{dtype}")


def _draw_quantized(draw: random.Random) -> Case:
    """Mostly with the few rows of a decoding step."""
    name = draw.choice([*FORMATS, "packed"])
    group = {"mxfp4": 32, "nf4": 64}.get(name, draw.choice([32, 64, 128, 128]))
    name += "" if name.endswith("8") and draw.random() < 0.7 else f"/{group}"
    m = max(1, round(1024 ** (1.2 * draw.random() ** 1.5 - 0.2)))
    n, k = (round(4 * 32 ** draw.random()) * 128 for _ in "nk")
    return parse_row(f"quantized,{name},bf16,{m},{n},{k}")


def _draw_ordered(draw: random.Random) -> Case:
    """A layer of a decoding step, or now and then of a prompt."""
    m = draw.choice([1, 1, 1, 2, 4, 8, 8, 16, 32, 64, round(64 * 32 ** draw.random())])
    n, k = round(2 * 32 ** draw.random()) * 256, round(3 * 16 ** draw.random()) * 256
    kind = draw.choice(
        [
            *["1,{},nt,bf16,bf16"] * 4,
            *["packed/128,bf16,{}"] * 4,
            "1,{},nn,bf16,bf16",
            *(f"{graph},bf16,{{}}" for graph in ("swiglu", "int8_linear")),
            *(f"{name},bf16,{{}}" for name in ("fp8", "gptq/128", "mxfp4/32")),
        ]
    )
    return parse_row("ordered," + kind.format(f"{m},{n},{k}"))


def _draw(seed: int) -> Iterator[Case]:
    draw = random.Random(seed)
    yield from (draw_middle(draw) for _ in range(120))
    yield from (draw_middle(draw, granule=16) for _ in range(30))
    yield from (_draw_dense(draw) for _ in range(70))
    yield from (_draw_layer(draw) for _ in range(40))
    for sweep, step in [("random", 1), ("batched", 6), ("rows", 8), ("sums", 3)]:
        probes = [x.case for x in list_probes(sweep, seed) if not x.is_neighbour]
        yield from probes[::step]
    yield from (_draw_quantized(draw) for _ in range(100))
    yield from (_draw_ordered(draw) for _ in range(130))


def list_cases(seed: int) -> list[Case]:
    """The listed ones come first. Any beginning of the others is a fair sample."""
    drawn = list(_draw(seed))
    random.Random(seed).shuffle(drawn)
    return [
        case
        for case in dict.fromkeys(listed_cases() + drawn)
        if case.bytes <= _LARGEST_BYTES and case.flops <= _LARGEST_FLOPS
    ]
