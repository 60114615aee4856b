"""The marks by which a forward and a backward graph compute equal values alike.

`_recomputation.py` sets them. They travel in the nodes' `meta` to the pass, which
sees each graph by itself.
"""

import enum
from typing import Any

import torch


class Duty(enum.Enum):
    """Most nodes have none."""

    EITHER = enum.auto()
    """Both graphs compute it, and whoever does gets the same bits.

    A product needs a call of its own for that, with the strides that were traced.
    """
    TENON = enum.auto()
    INDUCTOR = enum.auto()


def duty_of(node: Any) -> Duty | None:
    duty: Duty | None = node.meta.get("tenon_duty")
    return duty


def assign(node: Any, duty: Duty) -> None:
    node.meta["tenon_duty"] = duty


def must_be_rounded(node: Any) -> bool:
    """Whether even the readers in its own kernel must see it as it is stored."""
    return "tenon_rounds" in node.meta


def demand_rounding(node: Any) -> None:
    node.meta["tenon_rounds"] = True


def mark_training(graph: Any) -> None:
    for node in graph.nodes:
        node.meta["tenon_trains"] = True


def is_training(graph: Any) -> bool:
    return any("tenon_trains" in node.meta for node in graph.nodes)


def marks(graph: Any) -> list[str]:
    return [f"{x} {duty_of(x)} {must_be_rounded(x)}" for x in graph.nodes]


def traced_operands(node: Any) -> list[Any]:
    """The fake tensors that it reads, as they were at `keep_operands` if that ran."""
    if "tenon_operands" in node.meta:
        return list(node.meta["tenon_operands"])
    return [x.meta["val"] for x in node.args if isinstance(x, torch.fx.Node)]


def keep_operands(node: Any) -> None:
    """Inductor may yet pad a saved tensor, and retrace the backward graph with that."""
    node.meta["tenon_operands"] = traced_operands(node)
