"""Numbers that stand for symbolic sizes.

None is the value that a symbol has while it is traced, which Inductor's cache ignores.
"""

import contextlib
import itertools
from collections.abc import Iterable, Iterator, Sequence, Set
from contextvars import ContextVar
from typing import Any

import sympy

from tenon.torch._program import as_size

_LARGE, _BETWEEN, _SMALL = 8192, (512, 32), 2
_known_small: ContextVar[Set[Any]] = ContextVar("known_small", default=frozenset())


@contextlib.contextmanager
def taken_as_small(symbols: Set[Any]) -> Iterator[None]:
    """Meanwhile these are small in every sample."""
    token = _known_small.set(symbols)
    try:
        yield
    finally:
        _known_small.reset(token)


def symbols_of(sizes: Iterable[Any]) -> set[Any]:
    return {s for x in sizes if isinstance(x, sympy.Expr) for s in x.free_symbols}


def samples(sizes: Sequence[Any]) -> Iterator[list[Any]]:
    """The sizes with each symbol large or small, and first with all of them large.

    Then with all of them in between. What is not a symbolic size stays as it is.
    """
    symbolic = [size for size in sizes if isinstance(size, sympy.Expr)]
    small = dict.fromkeys(_known_small.get(), _SMALL)
    symbols = sorted(symbols_of(symbolic) - small.keys(), key=str)
    corners = itertools.product((_LARGE, _SMALL), repeat=len(symbols))
    diagonal = [(value,) * len(symbols) for value in _BETWEEN if symbols]
    for values in itertools.chain(corners, diagonal):
        point = small | dict(zip(symbols, values, strict=True))
        known = {size: max(1, int(size.subs(point))) for size in symbolic}
        yield [known.get(size, size) for size in sizes]


def typical(sizes: Iterable[Any]) -> list[int]:
    """Numbers that stand for these sizes where only their order matters."""
    return next(samples([*map(as_size, sizes)]))
