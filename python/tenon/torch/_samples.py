"""Numbers that stand for symbolic sizes.

None is the value that a symbol has while it is traced, which Inductor's cache ignores.
"""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import sympy

from tenon.torch._program import as_size

_LARGE, _BETWEEN, _SMALL = 8192, (512, 32), 2


def samples(sizes: Sequence[Any]) -> Iterator[list[Any]]:
    """The sizes with each symbol large or small, and first with all of them large.

    Then with all of them in between. What is not a symbolic size stays as it is.
    """
    symbolic = [size for size in sizes if isinstance(size, sympy.Expr)]
    symbols = sorted({s for size in symbolic for s in size.free_symbols}, key=str)
    corners = itertools.product((_LARGE, _SMALL), repeat=len(symbols))
    diagonal = [(value,) * len(symbols) for value in _BETWEEN if symbols]
    for values in itertools.chain(corners, diagonal):
        point = dict(zip(symbols, values, strict=True))
        known = {size: max(1, int(size.subs(point))) for size in symbolic}
        yield [known.get(size, size) for size in sizes]


def typical(sizes: Iterable[Any]) -> list[int]:
    """Numbers that stand for these sizes where only their order matters."""
    return next(samples([*map(as_size, sizes)]))
