"""Asks the compiler for a case's candidates, and what it counts of each."""

import json
from collections.abc import Iterable
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np

import tenon
from benchmarks.cases import Case, Operand
from benchmarks.programs import program_text
from tenon import _testing
from tenon._dtypes import FROM_NUMPY
from tenon._native import Tensor

_NUMPY_TYPES = {
    "i1": np.bool,
    "i8": np.int8,
    "i32": np.int32,
    "f8E8M0FNU": ml_dtypes.float8_e8m0fnu,
    "f8E4M3FN": ml_dtypes.float8_e4m3fn,
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "f32": np.float32,
    "f64": np.float64,
}


class Card(NamedTuple):
    """A figure of 0 is that of the chip's best-known card."""

    chip: str
    units: int = 0
    cache_bytes: int = 0
    gigabytes_per_second: int = 0


def describe(operand: Operand, location: tuple[int, int] = _testing.HOST) -> Tensor:
    """A tensor that has no memory."""
    shape = operand.shape
    order = list(range(len(shape)))
    if operand.transposed:
        order[-2:] = order[-1], order[-2]
    strides, step = [0] * len(shape), 1
    for axis in reversed(order):
        strides[axis], step = step, step * shape[axis]
    element = np.dtype(_NUMPY_TYPES[operand.dtype])
    address = 256 + operand.offset * element.itemsize
    return Tensor(address, location, FROM_NUMPY[element], shape, strides, operand)


def survey(
    case: Case,
    device: _testing.Device,
    card: Card,
    schedules: Iterable[str] = (),
    *,
    static: bool = False,
) -> dict[str, Any]:
    """Without `schedules`, it has the time of each candidate, and else their counts.

    Raises `NotImplementedError` if the case takes several kernels.
    """
    text = program_text(case, static=static)
    program = tenon.compile(text, batch_invariant=case.is_ordered)._program
    inputs = [describe(operand, device.location) for operand in case.inputs]
    answer = program.survey(device, inputs, "\n".join(schedules), *card[1:])
    return dict(json.loads(answer))
