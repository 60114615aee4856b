"""The limit: one launch that only reads, or only writes, a case's bytes."""

import functools
import math
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from benchmarks import data
from benchmarks.cases import Case, Operand
from benchmarks.timing import Graph, Rotation


class _Shape(NamedTuple):
    threads: int
    unroll: int
    blocks_per_unit: int | None = None
    """If set, the blocks loop instead of each taking one tile."""


_SHAPES = (
    _Shape(128, 1),
    _Shape(256, 1),
    _Shape(256, 2),
    _Shape(256, 4),
    _Shape(512, 8),
    _Shape(512, 4, blocks_per_unit=4),
    _Shape(1024, 4, blocks_per_unit=2),
)


@functools.cache
def _load() -> tuple[Any, dict[str, Any]]:
    """The current stream as CuPy's, and the kernels by name."""
    import cupy  # Not before the worker process exists: it may touch the driver.

    unrolls = sorted({shape.unroll for shape in _SHAPES})
    names = [f"{name}<{u}>" for name in ("readOnly", "writeOnly") for u in unrolls]
    source = Path(__file__).with_suffix(".cu").read_text()
    module = cupy.RawModule(code=source, name_expressions=names)
    stream = cupy.cuda.Stream.from_external(torch.cuda.current_stream())
    return stream, {name: module.get_function(name) for name in names}


class Limit:
    def __init__(self, case: Case) -> None:
        self._kernel = "writeOnly" if 2 * case.result.bytes > case.bytes else "readOnly"
        self._vectors = math.ceil(case.bytes / 16)
        rotation = Rotation.of(case)
        self._buffers = data.allocate(
            Operand((4 * self._vectors,), "f32"), rotation.sets
        )
        self._graphs = [self._capture(rotation, shape) for shape in _SHAPES]

    def microseconds(self, *, rest: bool = True) -> float:
        return min(graph.microseconds(rest=rest) for graph in self._graphs)

    def _capture(self, rotation: Rotation, shape: _Shape) -> Graph:
        stream, kernels = _load()
        kernel = kernels[f"{self._kernel}<{shape.unroll}>"]
        blocks = math.ceil(self._vectors / (shape.threads * shape.unroll))
        if shape.blocks_per_unit:
            units = torch.cuda.get_device_properties().multi_processor_count
            blocks = min(blocks, units * shape.blocks_per_unit)

        def call(turn: int) -> None:
            address = np.uint64(self._buffers[turn].data_ptr())
            kernel((blocks,), (shape.threads,), (address, np.uint64(self._vectors)))

        with stream:
            call(0)
            return Graph(rotation, call)
