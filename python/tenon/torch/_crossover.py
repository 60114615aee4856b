"""Whether Tenon or the library is faster on a product; see docs/pytorch.md.

The pass asks, and so does each call of a product whose answer depends on its sizes.
"""

import dataclasses
from typing import Any, NamedTuple, Self

from tenon._dtypes import BY_NAME
from tenon._function import Estimate, Precision
from tenon._graph import Graph
from tenon.torch._estimates import MARGIN, Operand, Verdict, compare, estimate
from tenon.torch._peers import H100, Library, Pass, Peers

_VECTOR = 16
"""The bytes to which the library wants rows aligned."""
_DECODED_ROWS = 128
"""Up to so many, Tenon stores no decoded factor."""


def _bytes(element: str) -> int:
    return BY_NAME[element].numpy.itemsize


def _coarse(size: int) -> int:
    """Its three leading bits."""
    shift = size.bit_length() - 3 if size > 64 else 0
    return size >> shift << shift


class Product(NamedTuple):
    """Its methods need numbers, where the pass begins with symbolic sizes."""

    batch: Any
    m: Any
    n: Any
    k: Any
    left_pitch: Any
    """The bytes from one row of the factor to the next, or from one column."""
    right_pitch: Any
    layout: str
    """For each factor, "n" if its rows are contiguous, and "t" if its columns are."""
    factor: str
    result: str
    precision: Precision
    chip: str
    epilogue_traffic: float = 0
    """Of Inductor's kernel for what Tenon would fuse, for each result."""
    epilogue_cost: float = 1
    """By how much that multiplies Tenon's time."""
    epilogue_kernels: int = 0
    """Those that it adds to Tenon's."""
    decodes: bool = False
    """Whether a factor has a decoder, whose result the library needs in memory."""

    @property
    def factor_traffic(self) -> int:
        return int(self.batch * (self.m + self.n) * self.k * _bytes(self.factor))

    @property
    def result_traffic(self) -> int:
        return int(self.batch * self.m * self.n * _bytes(self.result))

    @property
    def _uses_tensor_cores(self) -> bool:
        is_tf32 = self.factor == "f32" and self.precision == "tf32"
        return is_tf32 or _bytes(self.factor) < 4

    def _library(self, peers: Peers) -> Library:
        if not self._uses_tensor_cores:
            return peers.single if _bytes(self.factor) == 4 else peers.double
        pitches = self.left_pitch, self.right_pitch, self.n * _bytes(self.result)
        return peers.odd if any(x % _VECTOR for x in pitches) else peers.tensor

    def library_time(self, peers: Peers = H100) -> float:
        library, (batch, m, n, k, *_) = self._library(peers), self
        # A single matrix with one row or column has kernels of its own.
        tile = 1 if batch == 1 and 1 in (m, n) else library.tile
        flops = 2 * batch * max(m, tile) * max(n, tile) * max(k, tile / 4)
        weight = _bytes(self.factor) / 2 if self._uses_tensor_cores else 1
        traffic = self.factor_traffic + self.result_traffic
        return peers.product(library, traffic, flops * weight)

    @property
    def is_thin(self) -> bool:
        """Whether it leaves part of the library's smallest tile empty."""
        batch, m, n, k, *_ = self
        tile = self._library(H100).tile
        # It fills the chip with a batch, unless the matrices are small.
        is_small = min(m, n) <= tile if batch == 1 else max(m, n) <= max(tile, 64)
        return bool(is_small or min(m, n, k) <= max(8, tile // 4))

    @property
    def is_short(self) -> bool:
        """Whether most of the library's time is its latency."""
        return self.library_time() < 2 * self._library(H100).latency

    def estimate(self) -> Estimate | None:
        """Without its epilogue."""

        def operand(rows: int, columns: int, pitch: int, letter: str) -> Operand:
            inner, outer = (rows, columns) if letter == "t" else (columns, rows)
            inner += (pitch // _bytes(self.factor) - inner) % per_vector
            strides = (1, inner) if letter == "t" else (inner, 1)
            shape = self.batch, rows, columns
            return Operand(self.factor, shape, (inner * outer, *strides))

        per_vector = _VECTOR // _bytes(self.factor)
        a = operand(self.m, self.k, self.left_pitch, self.layout[0])
        b = operand(self.k, self.n, self.right_pitch, self.layout[1])
        g = Graph()
        left, right = (g.tensor(x.shape, self.factor) for x in (a, b))
        program = g.finish(g.contract("batch_matmul", left, right, self.result))
        return estimate(self.chip, program, self.precision, (a, b))

    def _lenience(self, *, has_epilogue: bool) -> float:
        """Hopper's aligned products are seldom far behind the library. Those with few
        rows are often far ahead, and those with an epilogue beat their estimate."""
        if self._library(H100) is not H100.tensor or self.chip != "sm_90":
            return 1
        return 1.1 if has_epilogue else MARGIN if self.batch * self.m <= 2048 else 1

    def judge(self) -> Verdict:
        if self.decodes and min(self.m, self.n) <= _DECODED_ROWS:
            return Verdict(True, "it decodes a factor that Inductor would write out")
        ours, theirs, launches = self.estimate(), self.library_time(), 1
        if ours and self.epilogue_traffic:
            ours = dataclasses.replace(
                ours,
                kernel_count=ours.kernel_count + self.epilogue_kernels,
                microseconds=ours.microseconds * self.epilogue_cost,
            )
            traffic = int(self.epilogue_traffic * self.batch * self.m * self.n)
            theirs, launches = theirs + H100.kernel(Pass(traffic)), 2
        favoured = self.is_thin or self.decodes or (launches > 1 and self.is_short)
        lenience = self._lenience(has_epilogue=launches > 1)
        taken, reason = compare(
            self.chip, ours, theirs, launches, favoured=favoured, lenience=lenience
        )
        if self.is_thin:
            return Verdict(taken, f"it is thin, and {reason}")
        return Verdict(
            taken, f"with its epilogue, {reason}" if launches > 1 else reason
        )

    def coarsened(self) -> Self:
        """One of the few that stand for all sizes, since an estimate takes its time."""
        return self._replace(
            batch=_coarse(self.batch),
            m=_coarse(self.m),
            n=_coarse(self.n) | (self.n * _bytes(self.result) % _VECTOR > 0),
            k=_coarse(self.k),
            left_pitch=self.left_pitch % _VECTOR,
            right_pitch=self.right_pitch % _VECTOR,
        )
