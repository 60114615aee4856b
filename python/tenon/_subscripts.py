"""The notation of `einsum`, as PyTorch and NumPy write it."""

import operator
import string
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

Term: TypeAlias = tuple[str, ...]
"""A label for each axis: a letter, or "...0" for an ellipsis's last, and so on."""

_ELLIPSIS = "..."
_LETTERS = string.ascii_uppercase + string.ascii_lowercase


class Equation(NamedTuple):
    operands: list[Term]
    result: Term
    sizes: dict[str, int]
    """Of each label. An operand may have 1 instead, and then repeats."""


def read_sublists(args: Sequence[Any]) -> tuple[str, tuple[Any, ...]]:
    """`(a, [0, 1], b, [1], [0])` gives `("AB,B->A", (a, b))`."""
    subscripts = ",".join(map(_spell, args[1::2]))
    if len(args) % 2 == 0:
        return subscripts, tuple(args[::2])
    return f"{subscripts}->{_spell(args[-1])}", tuple(args[:-1:2])


def _spell(sublist: object) -> str:
    if not isinstance(sublist, list | tuple | range):
        raise TypeError(
            "einsum takes a string and then the operands, or else a list of "
            f"subscripts after each operand, not {type(sublist).__name__}"
        )
    return "".join(_ELLIPSIS if item is ... else _letter(item) for item in sublist)


def _letter(number: Any) -> str:
    if not 0 <= operator.index(number) < len(_LETTERS):
        raise ValueError(f"a subscript must be from 0 to 51, not {number}")
    return _LETTERS[number]


def read_equation(subscripts: str, shapes: Sequence[tuple[int, ...]]) -> Equation:
    """Checks `subscripts` against the operands' shapes."""
    left, arrow, right = subscripts.replace(" ", "").partition("->")
    texts = left.split(",")
    if len(texts) != len(shapes):
        raise ValueError(
            f"{subscripts!r} has subscripts for {len(texts)} operands, but got "
            f"{len(shapes)}"
        )
    operands, widest = [], 0
    for index, (text, shape) in enumerate(zip(texts, shapes, strict=True)):
        width = max(len(shape) - len(text.replace(_ELLIPSIS, "")), 0)
        operands.append(_read_term(text, width))
        widest = max(widest, width)
        if len(operands[-1]) != len(shape):
            raise ValueError(
                f"operands[{index}] has shape {shape}, which does not fit its "
                f"subscripts {text!r}"
            )

    if not arrow:
        counts = Counter(left.replace(_ELLIPSIS, "").replace(",", ""))
        right = _ELLIPSIS + "".join(sorted(c for c in counts if counts[c] == 1))
    result, sizes = _read_term(right, widest), _relate_sizes(operands, shapes)
    for label in result:
        if label not in sizes:
            raise ValueError(f"the result's subscript {label!r} is in no operand")
        if result.count(label) > 1:
            raise ValueError(f"the result has the subscript {label!r} twice")
    return Equation(operands, result, sizes)


def _read_term(text: str, width: int) -> Term:
    """An ellipsis stands for `width` axes."""
    before, ellipsis, after = text.partition(_ELLIPSIS)
    if not set(before + after) <= set(_LETTERS):
        raise ValueError(
            f"subscripts must be letters and at most one '...', not {text!r}"
        )
    hidden = [f"{ellipsis}{n}" for n in reversed(range(width))] if ellipsis else []
    return (*before, *hidden, *after)


def _relate_sizes(
    terms: Sequence[Term], shapes: Sequence[tuple[int, ...]]
) -> dict[str, int]:
    sizes: dict[str, int] = {}
    sources: dict[str, int] = {}
    for index, (term, shape) in enumerate(zip(terms, shapes, strict=True)):
        for label, size in zip(term, shape, strict=True):
            if size != shape[term.index(label)]:
                raise ValueError(
                    f"operands[{index}] has shape {shape}, but its diagonal "
                    f"{label!r} needs axes of one size"
                )
            if sizes.get(label, 1) == 1:
                sizes[label], sources[label] = size, index
            elif size not in (1, sizes[label]):
                raise ValueError(
                    f"{label[: len(_ELLIPSIS)]!r} has size {size} in "
                    f"operands[{index}], but {sizes[label]} in "
                    f"operands[{sources[label]}]"
                )
    return sizes
