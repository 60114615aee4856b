"""`tenon.einsum`.

Diagonals, broadcasting and the order of axes become strides, and axes that all
tensors walk as one are merged. What is left is a chain of products of two.
"""

import functools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias, overload

from tenon._direct import Array, Call, Lowered, cached_program, operation
from tenon._dtypes import DType, ir_name, is_unsigned
from tenon._graph import Graph, Labelled, Labels
from tenon._native import Tensor
from tenon._products import product_type
from tenon._subscripts import Equation, Term, read_equation, read_sublists

_Path: TypeAlias = tuple[tuple[int, ...], ...]
"""Each step takes these positions out of a list, and appends their product."""


@overload
def einsum(
    subscripts: str,
    /,
    *operands: Array | Sequence[Array],
    out_dtype: object = None,
    out: Array | None = None,
    batch_invariant: bool = False,
) -> Array: ...
@overload
def einsum(
    operand: Array,
    /,
    *rest: Any,
    out_dtype: object = None,
    out: Array | None = None,
    batch_invariant: bool = False,
) -> Array: ...
def einsum(
    subscripts: Any,
    /,
    *operands: Any,
    out_dtype: object = None,
    out: Any = None,
    batch_invariant: bool = False,
) -> Any:
    """Sums products of the operands' elements, like `torch.einsum`.

    Three or more operands are multiplied in the order that `opt_einsum` finds.
    Each product of two is summed and rounded like a `matmul`.

    Args:
        subscripts: Such as "bij,bjk->bik", "...ii" or "i,j". Instead, each operand
            may be followed by a list of ints, and the last by the result's.
        *operands: Arrays of one element type, or a list of them.
        out_dtype: As for `matmul`. If it is wider, the steps keep that width too.
        out: The array to write the result to.
        batch_invariant: As for `tenon.compile`. The operands are then multiplied from
            left to right.

    Returns:
        A new array, even where PyTorch or NumPy would give a view.

    Raises:
        TypeError: An operand is no array, or the element types do not fit.
        ValueError: The subscripts are malformed, or do not fit the shapes.
    """
    if not isinstance(subscripts, str):
        subscripts, operands = read_sublists((subscripts, *operands))
    elif len(operands) == 1 and isinstance(operands[0], (list, tuple)):
        operands = tuple(operands[0])
    return _operation(subscripts, len(operands), out_dtype, batch_invariant)(
        operands, out
    )


@functools.lru_cache(maxsize=256)
def _operation(
    subscripts: str, count: int, out_dtype: object, batch_invariant: bool
) -> Callable[[tuple[object, ...], object], Any]:
    names = " ".join(f"operands[{index}]" for index in range(count))
    return operation(_lower, names, batch_invariant, subscripts, out_dtype)


class _Axis(NamedTuple):
    size: int
    strides: Mapping[int, int]
    """In each tensor that has it, by the tensor's position."""


def _lower(call: Call, subscripts: str, out_dtype: object) -> Lowered:
    operands = [*call.operands.values()]
    equation = read_equation(subscripts, [x.shape for x in operands])
    dtype = product_type(call.operands, out_dtype)
    result = call.result([equation.sizes[label] for label in equation.result], dtype)

    tensors = [*operands, result]
    if call.is_batch_invariant:
        terms, views = zip(*_as_written(tensors, equation), strict=True)
        path: _Path = (tuple(range(len(operands))),)
    else:
        axes = _merge(_find_axes(tensors, [*equation.operands, equation.result]))
        labelled = (_view(x, i, axes) for i, x in enumerate(tensors))
        terms, views = zip(*labelled, strict=True)
        path = _find_path(terms, [axis.size for axis in axes])
    program = _einsum(terms, path, operands[0].dtype, dtype)
    return Lowered(program, views[:-1], views[-1])


def _as_written(
    tensors: Sequence[Tensor], equation: Equation
) -> Iterator[tuple[Labels, Tensor]]:
    """Like `_view`, but neither sizes nor strides decide which axes there are.

    Each operand also gets an axis of size 1 that it shares with the result alone, so a
    vector is multiplied as a matrix of one row is.
    """
    sizes = equation.sizes | {str(index): 1 for index in range(len(tensors) - 1)}
    labels = {name: label for label, name in enumerate(sizes)}
    units = [*sizes][len(equation.sizes) :]
    terms = [*equation.operands, equation.result]
    for x, term, own in zip(tensors, terms, [*zip(units), units], strict=True):
        strides = dict.fromkeys([*own, *term], 0)
        for name, size, stride in zip(term, x.shape, x.strides, strict=True):
            strides[name] += stride if size != 1 else 0
        view = x.restride([sizes[name] for name in strides], [*strides.values()])
        yield tuple(labels[name] for name in strides), view


def _find_axes(tensors: Sequence[Tensor], terms: Sequence[Term]) -> list[_Axis]:
    """An axis of size 1 is left out, so its tensor repeats. A diagonal is one axis."""
    sizes: dict[str, int] = {}
    strides: dict[str, dict[int, int]] = {}
    for index, (x, term) in enumerate(zip(tensors, terms, strict=True)):
        for label, size, stride in zip(term, x.shape, x.strides, strict=True):
            if size != 1:
                sizes[label], known = size, strides.setdefault(label, {})
                known[index] = known.get(index, 0) + stride
    return [_Axis(sizes[label], strides[label]) for label in sizes]


def _merge(axes: Sequence[_Axis]) -> list[_Axis]:
    """Joins each axis to any that lies just inside it in the same tensors."""
    merged: list[_Axis] = []
    for axis in sorted(axes, key=lambda axis: sum(map(abs, axis.strides.values()))):
        for position, (size, strides) in enumerate(merged):
            if axis.strides == {index: size * strides[index] for index in strides}:
                merged[position] = _Axis(axis.size * size, strides)
                break
        else:
            merged.append(axis)
    return sorted(merged, key=lambda axis: [*axis.strides])  # Few distinct programs.


def _view(x: Tensor, index: int, axes: Sequence[_Axis]) -> tuple[Labels, Tensor]:
    """The tensor at `index` with its axes in the order of memory, and their labels."""
    strides = {
        label: axis.strides[index]
        for label, axis in enumerate(axes)
        if index in axis.strides
    }
    labels = tuple(sorted(strides, key=lambda label: -abs(strides[label])))
    shape = [axes[label].size for label in labels]
    return labels, x.restride(shape, [strides[label] for label in labels])


def _find_path(terms: Sequence[Labels], sizes: Sequence[int]) -> _Path:
    """The last term is the result's."""
    if len(terms) <= 3 or math.prod(sizes) == 0:
        return (tuple(range(len(terms) - 1)),)
    import opt_einsum

    *left, right = ("".join(map(opt_einsum.get_symbol, term)) for term in terms)
    shapes = [tuple(sizes[label] for label in term) for term in terms[:-1]]
    equation = f"{','.join(left)}->{right}"
    return tuple(opt_einsum.contract_path(equation, *shapes, shapes=True)[0])


@cached_program
def _einsum(terms: Sequence[Labels], path: _Path, factor: DType, result: DType) -> str:
    g, goal = Graph(), terms[-1]
    step = result if result[1] > factor[1] else factor
    # A contraction extends integers by their sign.
    widened = step if is_unsigned(factor) else None
    pool = [Labelled(g.operand(len(t), factor, widened), t) for t in terms[:-1]]
    for positions in path:
        y, *factors = [pool.pop(i) for i in sorted(positions, reverse=True)][::-1]
        while factors:
            x = factors.pop(0)
            later = [label for other in pool + factors for label in other.labels]
            dtype = ir_name(step if pool or factors else result)
            y = g.einsum_product(y, x, (*later, *goal), dtype)
        pool.append(y)
    return g.finish(g.arrange(g.einsum_sum(pool[0], goal, ir_name(result)), goal))
