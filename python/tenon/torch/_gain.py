"""Where Tenon is faster than the libraries and Inductor; see docs/pytorch.md.

These are rules rather than timings, and never see the value that a symbolic size has
while it is traced, so a graph always compiles the same way. An op is taken if it
gains at some extreme of its sizes.
"""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import sympy
import torch

from tenon.torch._aten import attention
from tenon.torch._aten.table import aten
from tenon.torch._crossover import Product, Verdict
from tenon.torch._duties import traced_operands
from tenon.torch._groups import Group
from tenon.torch._program import Size, as_size, count, shape_of, type_name
from tenon.torch._translate import Node, fake

_VARIANCES = (aten.var.correction, aten.var_mean.correction)
_SMALL, _LARGE = 2, 8192
"""The values at which a symbol is tried."""


def _extremes(sizes: Sequence[Any]) -> Iterator[list[Any]]:
    """The sizes with each symbol large or small, and first with all of them large."""
    symbolic = [size for size in sizes if isinstance(size, sympy.Expr)]
    symbols = sorted({s for size in symbolic for s in size.free_symbols}, key=str)
    for values in itertools.product((_LARGE, _SMALL), repeat=len(symbols)):
        point = dict(zip(symbols, values, strict=True))
        known = {size: max(1, int(size.subs(point))) for size in symbolic}
        yield [known.get(size, size) for size in sizes]


def typical(sizes: Iterable[Any]) -> list[int]:
    """Numbers that stand for these sizes where only their order matters."""
    return next(_extremes([*map(as_size, sizes)]))


def _best(verdicts: Iterable[Verdict]) -> Verdict:
    return max(verdicts, key=lambda verdict: verdict.taken)


def allows_tf32() -> bool:
    return bool(torch.backends.cuda.matmul.fp32_precision == "tf32")


def _has_warpgroups(device: Any) -> bool:
    """The simulator stands for an H100."""
    if device.type == "cpu":
        return True
    return not torch.version.hip and torch.cuda.get_device_capability(device) == (9, 0)


def _pitch(matrix: Any) -> Size:
    strides = matrix.stride()[-2:]
    down, across = typical(strides)
    return as_size(strides[across > down]) * matrix.dtype.itemsize


def _product(node: Node, epilogue: Group | None) -> Product:
    a, b = traced_operands(node)[-2:]
    *batch, m, k = shape_of(a)
    is_elementwise = epilogue is not None and not epilogue.reductions
    return Product(
        *(count(batch), m, shape_of(b)[-1], k, _pitch(a), _pitch(b)),
        factor_bytes=a.dtype.itemsize,
        result_type=type_name(fake(node).dtype),
        allows_tf32=allows_tf32(),
        saves_pass=is_elementwise and _has_warpgroups(a.device),
    )


def may_be_thin(node: Node) -> bool:
    return node.target in attention.OVERLOADS or any(
        Product(*extreme).is_thin for extreme in _extremes(_product(node, None))
    )


def judge_product(node: Node, epilogue: Group | None) -> tuple[Verdict, Product | None]:
    """`epilogue` is its only reader, if that is a cluster that Tenon could take.

    Also gives the product if it gains only at some sizes, for each call to judge.
    """
    if node.target in attention.OVERLOADS:
        return Verdict(True, "with so few queries, it is two thin products"), None
    product = _product(node, epilogue)
    verdicts = [Product(*extreme).judge() for extreme in _extremes(product)]
    best = _best(verdicts)
    if best.taken and not all(verdict.taken for verdict in verdicts):
        return Verdict(True, f"at some sizes {best.reason}"), product
    return best, None


def _space(reduction: Node) -> tuple[Size, Size]:
    """How many results there are, and how many elements make them all."""
    result = fake(reduction)
    result = result[0] if isinstance(result, tuple | list) else result
    return count(shape_of(result)), count(shape_of(fake(reduction.args[0])))


def judge_reductions(cluster: Group, beside_thin_product: bool) -> Verdict:
    spaces = set(map(_space, cluster.reductions))
    if len(spaces) > 1:
        return Verdict(False, "Inductor may share one pass among its different sums")
    # Inductor finds a variance in one pass, and Tenon would read a long row twice.
    has_variance = any(node.target in _VARIANCES for node in cluster.reductions)

    def judge(results: int, elements: int) -> Verdict:
        length = elements // results
        if beside_thin_product and results <= 64:
            return Verdict(True, "it is short, and overlaps with a thin product")
        if not has_variance and length >= 8192 and length >= 4 * results:
            return Verdict(True, "its few long rows are split within one launch")
        if not has_variance and len(cluster.reductions) > 1 and 4096 <= length <= 16384:
            return Verdict(True, "its rows stay in registers between its reductions")
        return Verdict(False, "Inductor makes one good kernel of it")

    return _best(itertools.starmap(judge, _extremes(spaces.pop())))


def bytes_of(node: Node) -> int:
    return int(math.prod(typical(fake(node).shape)) * fake(node).itemsize)
