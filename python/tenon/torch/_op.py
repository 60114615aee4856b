"""The custom op that stands for a region in Inductor's graph.

A hit in Inductor's cache skips Tenon's pass, so the op carries its whole program.
"""

import base64
import functools
import json
import zlib
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import torch

import tenon
from tenon._function import Precision

_PLAIN = (torch.Tensor, torch.nn.Parameter)


class Call(NamedTuple):
    program: str
    precision: Precision
    index_count: int
    """The program takes the op's tensors, and then so many of its sizes."""
    results: list[tuple[str, list[int]]]
    """The type and shape of each. `~i` in a shape stands for the op's size `i`."""

    def encode(self) -> str:
        """Compressed, since every call copies and hashes it."""
        return base64.b64encode(zlib.compress(json.dumps(self).encode())).decode()

    @classmethod
    def decode(cls, encoded: str) -> Self:
        return cls(*json.loads(zlib.decompress(base64.b64decode(encoded))))


@functools.lru_cache(maxsize=4096)
def load(encoded: str) -> tuple[Call, tenon.Function]:
    call = Call.decode(encoded)
    return call, tenon.compile(call.program, precision=call.precision, overlap=True)


def _run(encoded: str, tensors: Sequence[Any], sizes: Sequence[int]) -> Sequence[Any]:
    call, function = load(encoded)
    # Dynamo has traced whatever a subclass does, so only its memory matters here.
    plain = [x if type(x) in _PLAIN else x.as_subclass(torch.Tensor) for x in tensors]
    results = function(*plain, *sizes[: call.index_count])
    return results if isinstance(results, tuple) else [results]


def _simulate(encoded: str, tensors: Sequence[Any], sizes: Sequence[int]) -> Any:
    # Weights that are mapped from a file may start at any byte.
    aligned = [x.clone() if x.data_ptr() % x.itemsize else x for x in tensors]
    return _run(encoded, aligned, sizes)


def _describe(encoded: str, tensors: Sequence[Any], sizes: Sequence[Any]) -> list[Any]:
    return [
        tensors[0].new_empty(
            [size if size >= 0 else sizes[~size] for size in shape],
            dtype=getattr(torch, dtype),
        )
        for dtype, shape in Call.decode(encoded).results
    ]


_library = torch.library.Library("tenon", "DEF")
_library.define(
    "region(str call, Tensor[] tensors, SymInt[] sizes) -> Tensor[]",
    tags=[torch.Tag.flexible_layout, torch.Tag.pt2_compliant_tag],
)
_library.impl("region", _run, "CUDA")
_library.impl("region", _simulate, "CPU")
torch.library.register_fake("tenon::region", _describe, lib=_library)

region = torch.ops.tenon.region.default
