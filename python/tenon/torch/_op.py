"""The custom op that stands for a region in Inductor's graph.

A hit in Inductor's cache skips Tenon's pass, so the op carries its whole program.
"""

import base64
import functools
import json
import zlib
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

import torch

import tenon
from tenon._function import Precision
from tenon.torch._crossover import Product

_PLAIN = (torch.Tensor, torch.nn.Parameter)


class Apart(NamedTuple):
    """A region with its products left to the library, for the sizes where they lose."""

    products: list[Product]
    source: str
    """FX's code for a function of the op's tensors and of `numbers`."""
    numbers: list[int]


class Call(NamedTuple):
    """Wherever it holds sizes, `~i` stands for the op's size `i`."""

    program: str
    precision: Precision
    index_count: int
    """The program takes the op's tensors, and then so many of its sizes."""
    results: list[tuple[str, list[int]]]
    """The type and shape of each."""
    apart: Apart | None = None
    update_count: int = 0
    """So many results come first, and are also the program's first inputs."""
    settled: Sequence[int] = ()
    """The inputs that no kernel in flight can write."""
    batch_invariant: bool = False

    def encode(self) -> str:
        """Compressed, since every call copies and hashes it."""
        return base64.b64encode(zlib.compress(json.dumps(self).encode())).decode()

    @classmethod
    def decode(cls, encoded: str) -> Self:
        call = cls(*json.loads(zlib.decompress(base64.b64decode(encoded))))
        return call._replace(apart=call.apart and Apart(*call.apart))


@functools.lru_cache(maxsize=4096)
def load(encoded: str) -> tuple[Call, tenon.Function]:
    call = Call.decode(encoded)
    return call, tenon.compile(
        call.program,
        precision=call.precision,
        overlap=True,
        settled=call.settled,
        batch_invariant=call.batch_invariant,
    )


def filled(fields: Sequence[Any], sizes: Sequence[Any]) -> list[Any]:
    return [sizes[~x] if isinstance(x, int) and x < 0 else x for x in fields]


@functools.lru_cache(maxsize=4096)
def _define(source: str) -> Any:
    names = dict(torch.fx.Graph().python_code("self").globals)
    exec(source, names)
    return names["forward"]


@functools.lru_cache(maxsize=4096)
def _choose_apart(encoded: str, *sizes: int) -> Callable[..., list[Any]] | None:
    """None if a product gains at these sizes."""
    call = Call.decode(encoded)
    assert call.apart
    products, source, numbers = call.apart
    known = (Product(*filled(product, sizes)) for product in products)
    if any(product.coarsened().judge().taken for product in known):
        return None
    forward, numbers = _define(source), filled(numbers, sizes)
    return lambda *tensors: [x.contiguous() for x in forward(None, *tensors, *numbers)]


def _plain(tensors: Sequence[Any]) -> list[Any]:
    """Dynamo has traced whatever a subclass does, so only its memory matters here."""
    return [x if type(x) in _PLAIN else x.as_subclass(torch.Tensor) for x in tensors]


def _run(encoded: str, tensors: Sequence[Any], sizes: Sequence[int]) -> Sequence[Any]:
    call, function = load(encoded)
    plain = _plain(tensors)
    if call.apart and (apart := _choose_apart(encoded, *sizes)):
        return apart(*plain)
    results = function(*plain, *sizes[: call.index_count])
    return results if isinstance(results, tuple) else [results]


def _update(
    encoded: str, tensors: Sequence[Any], sizes: Sequence[int], results: Sequence[Any]
) -> None:
    call, function = load(encoded)
    out, count = _plain(results), call.update_count
    others = *_plain(tensors), *sizes[: call.index_count]
    try:
        function(*out[:count], *others, out=out)
    except ValueError as error:
        if "overlap" not in str(error):
            raise
        # Dynamo keeps a graph for inputs that have come to share memory.
        copies = [x.clone() for x in out[:count]]
        function(*copies, *others, out=copies + out[count:])
        torch._foreach_copy_(out[:count], copies)


def _simulate(run: Any, encoded: str, tensors: Sequence[Any], *others: Any) -> Any:
    # Weights that are mapped from a file may start at any byte.
    aligned = [x.clone() if x.data_ptr() % x.itemsize else x for x in tensors]
    return run(encoded, aligned, *others)


def _describe(encoded: str, tensors: Sequence[Any], sizes: Sequence[Any]) -> list[Any]:
    return [
        tensors[0].new_empty(filled(shape, sizes), dtype=getattr(torch, dtype))
        for dtype, shape in Call.decode(encoded).results
    ]


_library = torch.library.Library("tenon", "DEF")


def _register(name: str, rest: str, run: Any, describe: Any, layout: Any) -> Any:
    _library.define(
        f"{name}(str call, Tensor[] tensors, SymInt[] sizes{rest}",
        tags=[layout, torch.Tag.pt2_compliant_tag],
    )
    _library.impl(name, run, "CUDA")
    _library.impl(name, functools.partial(_simulate, run), "CPU")
    torch.library.register_fake(f"tenon::{name}", describe, lib=_library)
    return getattr(torch.ops.tenon, name).default


_FUNCTIONAL = ") -> Tensor[]", _run, _describe
_MUTATING = ", Tensor(a!)[] results) -> ()", _update, lambda *_: None

region = _register("region", *_FUNCTIONAL, torch.Tag.flexible_layout)
strided_region = _register(
    "strided_region", *_FUNCTIONAL, torch.Tag.needs_exact_strides
)
"""For a call that must repeat another's bits, on which strides have a bearing."""
updating_region = _register("updating_region", *_MUTATING, torch.Tag.flexible_layout)
"""Inductor lets an op that mutates return no list, so it is given all its results."""
