"""Where Tenon is faster than the libraries and Inductor; see docs/pytorch.md.

Tenon's time is its own estimate, and theirs is from `_peers.py`. Nothing is timed, so
a graph always compiles the same way. An op is taken if it gains at some sample of its
sizes.
"""

import itertools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from typing import Any, NamedTuple

from tenon._function import Estimate
from tenon.torch._aten import Kind, attention, indexing, products
from tenon.torch._aten.table import aten
from tenon.torch._crossover import Product
from tenon.torch._duties import is_decoding, traced_operands
from tenon.torch._estimates import Operand, Verdict, compare, estimate
from tenon.torch._groups import Group, Grouping
from tenon.torch._peers import H100, Pass
from tenon.torch._program import (
    ELEMENT_TYPES,
    Size,
    UnsupportedError,
    as_size,
    count,
    shape_of,
)
from tenon.torch._samples import samples, typical
from tenon.torch._translate import (
    Node,
    chip_of,
    escaping,
    fake,
    is_tensor,
    kind_of,
    refusing_on_faults,
    tensor_inputs,
)
from tenon.torch._updates import updates
from tenon.torch._writing import borrowed, precision, write

_VARIANCES = (aten.var.correction, aten.var_mean.correction)
_POSITIONS = (aten.argmax.default, aten.argmin.default, aten.max.dim, aten.min.dim)
_TOP_K_KERNELS = 9
"""ATen's own two for a router take as long as so many of Inductor's."""
_FEW_ROWS_PER_GROUP, _MANY_ROWS_PER_GROUP = 8, 64
"""In between, the library's grouped product can be the faster."""


def _best(verdicts: Iterable[Verdict]) -> Verdict:
    return max(verdicts, key=lambda verdict: verdict.taken)


def _bytes(node: Node) -> Size:
    return count([*shape_of(fake(node)), fake(node).itemsize])


def bytes_of(node: Node) -> int:
    return typical([_bytes(node)])[0]


def _in_place(updated: Mapping[Node, Node]) -> set[Node]:
    """The scatters that write only what they change, to give these new values."""
    found: set[Node] = set()
    for value, target in updated.items():
        steps = []
        while value.target in indexing.SCATTERS:
            steps.append(value)
            value = value.args[0]
        found.update(steps if value is target else [])
    return found


def _results(grouping: Grouping, own: set[Node]) -> set[Node]:
    nodes = sorted(own | borrowed(grouping, own, frozenset()))
    return {*filter(is_tensor, own & escaping(nodes, own))}


def _traffic(
    grouping: Grouping, nodes: Sequence[Node], in_place: Set[Node] = frozenset()
) -> Size:
    """The bytes that one kernel for the nodes would read and write."""
    own = set(nodes)
    written = _results(grouping, own) - in_place
    reads: dict[Node, Node] = {}
    for node in nodes:
        for operand in tensor_inputs([node]):
            is_first = operand is node.args[0]
            if is_first and node in in_place:
                continue
            part = [node] if is_first and node.target in indexing.GATHERS else []
            is_view = grouping.is_view(operand)
            for source in grouping.sources(operand) if is_view else [operand]:
                if source not in own and is_tensor(source):
                    # A view may be a part of its source, or repeat it.
                    read = min(operand, source, *part, key=bytes_of)
                    reads[source] = max(reads.get(source, read), read, key=bytes_of)
    return as_size(sum(map(_bytes, [*reads.values(), *written])))


class _Sample(NamedTuple):
    sizes: list[int]
    ours: Estimate | None


def _estimates(
    grouping: Grouping,
    nodes: Sequence[Node],
    sizes: Sequence[Size],
    updated: Mapping[Node, Node] = {},
) -> Iterator[_Sample]:
    """Of the nodes as one call, with the values that `sizes` have meanwhile."""
    try:
        with refusing_on_faults():
            views = borrowed(grouping, {*nodes}, frozenset())
            written = write({*nodes}, views, updated)
    except UnsupportedError:
        yield _Sample(typical(sizes), None)
        return
    tensors = [*map(fake, written.inputs)]
    parts = [sizes, written.sizes, *(p for x in tensors for p in (x.shape, x.stride()))]
    for sample in map(iter, samples([as_size(x) for part in parts for x in part])):
        known, arguments, *rest = ((*itertools.islice(sample, len(p)),) for p in parts)
        types = (ELEMENT_TYPES[x.dtype] for x in tensors)
        operands = (*map(Operand, types, rest[::2], rest[1::2]),)
        chip = chip_of(tensors[0].device)
        ours = estimate(chip, written.text, precision(), operands, arguments)
        yield _Sample([*known], ours)


def _layout(matrix: Any) -> tuple[Size, str]:
    strides = matrix.stride()[-2:]
    down, across = typical(strides)
    return as_size(strides[across > down]) * matrix.itemsize, "nt"[across > down]


def _product(node: Node) -> Product:
    a, b = products.factors(node, traced_operands(node))
    *batch, m, k = shape_of(a)
    (left_pitch, left), (right_pitch, right) = _layout(a), _layout(b)
    types = ELEMENT_TYPES[a.dtype], ELEMENT_TYPES[fake(node).dtype]
    sizes = count(batch), m, shape_of(b)[-1], k, left_pitch, right_pitch
    product = Product(*sizes, left + right, *types, precision(), chip_of(a.device))
    factors = products.factors(node, node.args)
    return product._replace(decodes=any(map(is_decoding, factors)))


def _with_epilogue(grouping: Grouping, node: Node, epilogue: Group) -> Product:
    """What the epilogue costs at large sizes, it is taken to cost at all.

    Products that meet in it share it equally, provided that they become one kernel.
    """
    product = _product(node)
    group = [x.nodes[0] for x in epilogue.producers if epilogue.is_epilogue_of(x)]
    if product.decodes or any(_product(other) != product for other in group):
        return product
    sizes = [*product[:6], _traffic(grouping, epilogue.nodes)]
    (*known, traffic), fused = next(_estimates(grouping, group + epilogue.nodes, sizes))
    bare = Product._make([*known, *product[6:]]).estimate()
    if not (fused and bare) or (len(group) > 1 and fused.kernel_count > 1):
        return product
    return product._replace(
        epilogue_traffic=traffic / len(group) / math.prod(known[:3]),
        epilogue_cost=fused.microseconds / len(group) / bare.microseconds,
        epilogue_kernels=fused.kernel_count - bare.kernel_count,
    )


def _is_thin_by_kind(node: Node) -> bool:
    """Attention and groups of rows are taken only where they suit a chain."""
    return node.target in attention.OVERLOADS or node.target is aten._grouped_mm.default


def _rows_per_group(node: Node) -> list[float]:
    """At each sample of its sizes."""
    a, b, ends = map(shape_of, traced_operands(node)[:3])
    sizes = [b[0] if len(b) == 2 else a[0], ends[0]]
    return [rows / groups for rows, groups in samples(sizes)]


def _judge_groups(node: Node) -> Verdict:
    means = _rows_per_group(node)
    if max(means) <= _FEW_ROWS_PER_GROUP:
        return Verdict(True, "its groups have few rows")
    has_boxes = chip_of(fake(node).device) == "sm_90" and fake(node).itemsize == 2
    if has_boxes and min(means) >= _MANY_ROWS_PER_GROUP:
        return Verdict(True, "its groups fill whole tiles")
    return Verdict(False, "its groups may have rows for which it is no clear gain")


def may_be_thin(node: Node) -> bool:
    if node.target is aten._grouped_mm.default:
        return min(_rows_per_group(node)) < _MANY_ROWS_PER_GROUP
    return _is_thin_by_kind(node) or any(
        Product(*sample).is_thin for sample in samples(_product(node))
    )


def streams(node: Node) -> bool:
    """Whether at any size a product is thin, and its result small."""

    def is_small(x: Product) -> bool:
        return (
            4 * x.result_traffic <= x.factor_traffic or Pass(x.result_traffic).is_short
        )

    return _is_thin_by_kind(node) or all(
        x.is_thin and is_small(x) for x in map(Product._make, samples(_product(node)))
    )


def keeps_up(node: Node) -> bool:
    """Whether at no size a product clearly loses to the library's."""
    return _is_thin_by_kind(node) or all(
        compare(x.chip, x.estimate(), x.library_time(), 1, favoured=True).taken
        for x in map(Product._make, samples(_product(node)))
    )


def judge_product(
    grouping: Grouping, node: Node, epilogue: Group | None
) -> tuple[Verdict, Product | None]:
    """`epilogue` is a cluster that Tenon could take, and its products' only reader.

    Also gives the product if it gains only at some sizes, for each call to judge.
    """
    if node.target in attention.OVERLOADS:
        return Verdict(True, "it has few queries for each key"), None
    if node.target is aten._grouped_mm.default:
        return _judge_groups(node), None
    product = _product(node)
    points = [Product(*sample) for sample in samples(product)]
    if epilogue and not epilogue.reductions and not all(x.is_thin for x in points):
        product = _with_epilogue(grouping, node, epilogue)
    verdicts = [Product(*sample).judge() for sample in samples(product)]
    best = _best(verdicts)
    if best.taken and not all(verdict.taken for verdict in verdicts):
        return Verdict(True, f"at some sizes {best.reason}"), product
    return best, None


def _space(reduction: Node) -> tuple[Size, Size]:
    """How many results there are, and how many elements make them all."""
    result = fake(reduction)
    result = result[0] if isinstance(result, tuple | list) else result
    return count(shape_of(result)), count(shape_of(fake(reduction.args[0])))


def _stages(grouping: Grouping, nodes: Sequence[Node]) -> int:
    """As `Pass` counts them."""
    depths: dict[Node, int] = {}
    for node in sorted(nodes):
        depth = max((depths.get(x, 0) for x in grouping.sources(node)), default=0)
        own = (kind_of(node) is Kind.REDUCTION) + (node.target in _VARIANCES)
        depths[node] = depth + own
    return max(depths.values(), default=0)


class _Cluster:
    """Elementwise ops and reductions, as Inductor's kernel and as Tenon's call."""

    def __init__(
        self, grouping: Grouping, nodes: list[Node], updated: Mapping[Node, Node] = {}
    ) -> None:
        self._question = grouping, nodes
        self._updated = updated
        self.spaces = [_space(x) for x in nodes if kind_of(x) is Kind.REDUCTION]
        traffic = _traffic(grouping, nodes, _in_place(updated))
        self._sizes = [traffic, *next(iter(self.spaces), (1, 1))]
        has_position = any(node.target in _POSITIONS for node in nodes)
        # Results of different shapes, as indexing gives, have a kernel each.
        has_indexing = any(kind_of(node) is Kind.INDEXING for node in nodes)
        kernels = len(_results(grouping, {*nodes})) if has_indexing else 1
        self.choices = sum(node.target is aten.topk.default for node in nodes)
        kernels += _TOP_K_KERNELS * self.choices
        self._traits = _stages(grouping, nodes), has_position, max(1, kernels)

    def _pass(self, traffic: int, results: int, elements: int) -> Pass:
        return Pass(traffic, results, elements // results, *self._traits)

    def is_short(self) -> Iterator[bool]:
        """At each sample of its sizes."""
        return (self._pass(*sample).is_short for sample in samples(self._sizes))

    def verdicts(self, *, is_link: bool) -> Iterator[Verdict]:
        """Likewise. `is_link` says that it would complete a chain."""
        chip = chip_of(fake(next(filter(is_tensor, self._question[1]))).device)
        for known, ours in _estimates(*self._question, self._sizes, self._updated):
            theirs = self._pass(*known)
            if not (is_link and theirs.is_short):
                # Its recorded splits were tuned, as those of its default mode are not.
                favoured = is_link or theirs.is_split
                # To end a chain costs Tenon a call, which no kernel overlaps.
                time = H100.kernel(theirs) + H100.launch * is_link
                yield compare(chip, ours, time, theirs.launches, favoured=favoured)


def judge_reductions(
    grouping: Grouping, group: Group, beside_thin_product: bool
) -> Verdict:
    cluster = _Cluster(grouping, group.nodes)
    if len(set(cluster.spaces)) > 1 and not cluster.choices:
        return Verdict(False, "Inductor may share one pass among its different sums")
    if beside_thin_product and any(cluster.is_short()):
        return Verdict(True, "it is short, and overlaps with a thin product")
    return _best(cluster.verdicts(is_link=False))


def _sums_experts(group: Group) -> bool:
    """Inductor gathers and adds their rows at a quarter of memory's rate."""
    targets = {x.target for each in (group, *group.producers) for x in each.nodes}
    is_gathered = not targets.isdisjoint(indexing.GATHERS)
    return (
        bool(group.reductions) and is_gathered and aten._grouped_mm.default in targets
    )


def is_glue(
    grouping: Grouping, group: Group, copies: Set[Node], *, must_be_short: bool
) -> bool:
    """Whether a chain loses nothing by a cluster, whose `copies` others repeat."""
    nodes = [node for node in group.nodes if node not in copies]
    updated = updates(grouping, {*nodes}, copies)
    cluster = _Cluster(grouping, nodes, updated)
    if all(cluster.is_short()):
        return True
    # Inductor might do such a scatter in place, where Tenon copies.
    scatters = {
        node
        for node in nodes
        if node.target in indexing.SCATTERS
        and node.args[0].target is not aten.empty.memory_format
    }
    if must_be_short or scatters - _in_place(updated):
        return False
    return _sums_experts(group) or all(x.taken for x in cluster.verdicts(is_link=True))
