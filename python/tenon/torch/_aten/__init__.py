"""The ATen ops that Tenon can take, as Inductor's decompositions leave them."""

from tenon.torch._aten import (
    attention,
    indexing,
    pointwise,
    products,
    reductions,
    views,
)
from tenon.torch._aten.table import LOWERINGS, Kind

__all__ = [
    "LOWERINGS",
    "Kind",
    "attention",
    "indexing",
    "pointwise",
    "products",
    "reductions",
    "views",
]
