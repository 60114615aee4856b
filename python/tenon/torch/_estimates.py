"""Tenon's estimates for tensors that do not exist, and how far they are trusted."""

import functools
from typing import NamedTuple

import tenon
from tenon._devices import HOST
from tenon._dtypes import BY_NAME, INT64, make_scalar
from tenon._frameworks import NUMPY
from tenon._function import Estimate, Precision
from tenon._graph import Graph
from tenon._native import Device, Tensor

MARGIN = 1.25
"""The estimate and the peers' model are each off by 10% as a rule, and can be by 25."""


class Verdict(NamedTuple):
    taken: bool
    reason: str


class Operand(NamedTuple):
    element: str
    shape: tuple[int, ...]
    strides: tuple[int, ...]


_open = functools.cache(Device.open_target)
"""A chip by its name, so that an answer depends on no more than Inductor's key."""
_parse = functools.lru_cache(maxsize=256)(tenon.compile)


@functools.lru_cache(maxsize=4096)
def estimate(
    chip: str,
    program: str,
    precision: Precision,
    operands: tuple[Operand, ...],
    sizes: tuple[int, ...] = (),
) -> Estimate | None:
    """None if the program cannot run at these sizes."""
    inputs = [
        Tensor(256, HOST, BY_NAME[element].dtype, shape, strides, operands)
        for element, shape, strides in operands
    ]
    inputs += [NUMPY.view(make_scalar(size, INT64)) for size in sizes]
    try:
        parsed = _parse(program, precision=precision)._program
        return Estimate(*parsed.estimate(_open(chip), inputs, []))
    except (ValueError, NotImplementedError):
        return None


@functools.cache
def _slowness(chip: str) -> float:
    """Of its memory, beside an H100's. The peers are taken to keep in step with it."""
    g = Graph()
    program = g.finish(g.op("arith.negf", g.tensor([1 << 28], "f32")))
    operands = (Operand("f32", (1 << 28,), (1,)),)
    here, there = (estimate(x, program, "default", operands) for x in (chip, "sm_90"))
    assert here
    assert there
    return here.microseconds / there.microseconds


def compare(
    chip: str,
    ours: Estimate | None,
    theirs: float,
    launches: int,
    *,
    favoured: bool,
    lenience: float = 1,
) -> Verdict:
    """Against the peers' time on an H100, and their launches.

    Work is `favoured` for a gain that neither time counts, such as the overlap of
    short kernels, and is then taken unless it clearly loses. Other work must clearly
    win, unless it saves a launch. `lenience` multiplies what it may then take.
    """
    if ours is None:
        return Verdict(False, "Tenon cannot estimate it")
    theirs *= _slowness(chip)
    saves_launch = ours.kernel_count < launches
    allowance = MARGIN if favoured else lenience / (1 if saves_launch else MARGIN)
    taken = ours.microseconds < theirs * allowance
    figures = f"Tenon expects {ours.microseconds:.1f} us against {theirs:.1f}"
    if taken and saves_launch:
        figures += ", and saves a launch"
    return Verdict(taken, figures if taken else f"{figures}, which is no clear gain")
