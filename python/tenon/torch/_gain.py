"""Where Tenon is faster than the libraries and Inductor; see docs/pytorch.md.

These are rules rather than timings, so that a model always compiles the same way.
A symbolic size counts with the value that it has while the graph is traced.
"""

import math
from typing import Any, NamedTuple

import torch

from tenon.torch._aten import attention
from tenon.torch._aten.table import aten
from tenon.torch._groups import Group
from tenon.torch._translate import Node, fake

_THIN_ROWS = {1: 64, 2: 64, 4: 16, 8: 8}
"""By element size: up to this many rows, a product waits for memory."""
_VARIANCES = (aten.var.correction, aten.var_mean.correction)


class Verdict(NamedTuple):
    taken: bool
    reason: str


def hints(sizes: Any) -> list[int]:
    return [size if isinstance(size, int) else size.node.hint for size in sizes]


def _sizes(product: Node) -> tuple[int, int, int, int]:
    """The batch, M, N and K."""
    a, b = _factors(product)
    *batch, m, k = hints(a.shape)
    return math.prod(batch), m, hints(b.shape)[-1], k


def _factors(product: Node) -> list[Any]:
    return [fake(x) for x in product.args if isinstance(x, torch.fx.Node)][-2:]


def is_thin(product: Node) -> bool:
    """Whether reading the larger factor takes longer than multiplying."""
    if product.target in attention.OVERLOADS:
        return True
    batch, m, n, k = _sizes(product)
    rows = _THIN_ROWS[_factors(product)[0].dtype.itemsize]
    # The libraries fill the chip with a batch, unless its matrices are tiny.
    return min(m, n, k) <= 8 or (min(m, n) if batch == 1 else max(m, n)) <= rows


def allows_tf32() -> bool:
    return bool(torch.backends.cuda.matmul.fp32_precision == "tf32")


def _is_misaligned(matrix: Any) -> bool:
    return bool(max(hints(matrix.stride())[-2:]) * matrix.dtype.itemsize % 16)


def _has_warpgroups(device: Any) -> bool:
    """The simulator stands for an H100."""
    if device.type == "cpu":
        return True
    return not torch.version.hip and torch.cuda.get_device_capability(device) == (9, 0)


def judge_product(product: Node, epilogue: Group | None) -> Verdict:
    """`epilogue` is its only reader, if that is a cluster that Tenon could take."""
    if product.target in attention.OVERLOADS:
        return Verdict(True, "with so few queries, it is two thin products")
    if is_thin(product):
        return Verdict(True, "it is thin, so its time is that of reading a factor")

    batch, m, n, k = _sizes(product)
    result = fake(product)
    if batch * m * n <= 256 * 256 and k >= 16 * max(m, n) and result.itemsize <= 4:
        return Verdict(True, "its few long sums would leave most of the chip idle")
    is_single = result.dtype == torch.float32
    is_half = result.dtype in (torch.float16, torch.bfloat16)
    if is_half or (is_single and allows_tf32()):
        if any(map(_is_misaligned, [*_factors(product), result])):
            return Verdict(True, "its rows are too odd for the library's fast kernels")
    elif is_single and batch * m * n * k <= 1024**3:
        return Verdict(True, "it is small for the library's f32 tiles")
    if not is_half:
        return Verdict(False, f"the library is as fast on dense {result.dtype}")
    if epilogue and not epilogue.reductions and _has_warpgroups(result.device):
        return Verdict(True, "its epilogue saves a pass over the result")
    return Verdict(False, "it is dense and saves no pass, so the library is as fast")


def _space(reduction: Node) -> tuple[int, int]:
    """How many results there are, and how many elements make each."""
    result = fake(reduction)
    result = result[0] if isinstance(result, tuple | list) else result
    results = math.prod(hints(result.shape))
    return results, math.prod(hints(fake(reduction.args[0]).shape)) // results


def judge_reductions(cluster: Group, beside_thin_product: bool) -> Verdict:
    spaces = set(map(_space, cluster.reductions))
    if len(spaces) > 1:
        return Verdict(False, "Inductor may share one pass among its different sums")
    ((results, length),) = spaces
    if beside_thin_product and results <= 64:
        return Verdict(True, "it is short, and overlaps with a thin product")
    # Inductor finds a variance in one pass, and Tenon would read a long row twice.
    if not any(node.target in _VARIANCES for node in cluster.reductions):
        if length >= 8192 and length >= 4 * results:
            return Verdict(True, "its few long rows are split within one launch")
        if len(cluster.reductions) > 1 and 4096 <= length <= 16384:
            return Verdict(True, "its rows stay in registers between its reductions")
    return Verdict(False, "Inductor makes one good kernel of it")
