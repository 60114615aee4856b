"""Whether Tenon or the library is faster on a product; see docs/pytorch.md.

The pass asks, and so does each call of a product whose answer depends on its sizes.
"""

from typing import Any, NamedTuple

import torch

_THIN_ROWS = {1: 64, 2: 64, 4: 16, 8: 8}
"""By element size: up to this many rows, a product waits for memory."""


class Verdict(NamedTuple):
    taken: bool
    reason: str


class Product(NamedTuple):
    """Its methods need numbers, where the pass begins with symbolic sizes."""

    batch: Any
    m: Any
    n: Any
    k: Any
    left_pitch: Any
    """The bytes from one row of the factor to the next, or from one column."""
    right_pitch: Any
    factor_bytes: int
    result_type: str
    allows_tf32: bool
    saves_pass: bool

    @property
    def is_thin(self) -> bool:
        """Whether reading the larger factor takes longer than multiplying."""
        batch, m, n, k, *_ = self
        # The libraries fill the chip with a batch, unless its matrices are tiny.
        side = min(m, n) if batch == 1 else max(m, n)
        return bool(min(m, n, k) <= 8 or side <= _THIN_ROWS[self.factor_bytes])

    def judge(self) -> Verdict:
        """The sizes must be numbers."""
        if self.is_thin:
            return Verdict(True, "it is thin, so its time is that of reading a factor")
        batch, m, n, k, *_ = self
        dtype = getattr(torch, self.result_type)
        if batch * m * n <= 256 * 256 and k >= 16 * max(m, n) and dtype.itemsize <= 4:
            return Verdict(True, "its few long sums would leave most of the chip idle")
        is_single = dtype == torch.float32
        is_half = dtype in (torch.float16, torch.bfloat16)
        if is_half or (is_single and self.allows_tf32):
            pitches = (self.left_pitch, self.right_pitch, n * dtype.itemsize)
            if any(pitch % 16 for pitch in pitches):
                reason = "its rows are too odd for the library's fast kernels"
                return Verdict(True, reason)
        elif is_single and batch * m * n * k <= 1024**3:
            return Verdict(True, "it is small for the library's f32 tiles")
        if not is_half:
            return Verdict(False, f"the library is as fast on dense {dtype}")
        if self.saves_pass:
            return Verdict(True, "its epilogue saves a pass over the result")
        return Verdict(
            False, "it is dense and saves no pass, so the library is as fast"
        )
