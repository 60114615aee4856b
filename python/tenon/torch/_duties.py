"""The marks by which a forward and a backward graph compute equal values alike.

`_recomputation.py`, `_decoding.py` and `_ties.py` set them. They travel in the nodes'
`meta` to the pass, which sees each graph by itself.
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


def is_decoding(node: Any) -> bool:
    """Whether it is part of a factor's decoder."""
    return "tenon_decodes" in node.meta


def mark_decoding(node: Any) -> None:
    node.meta["tenon_decodes"] = True


def elements_of(node: Any) -> list[float]:
    """Of a small constant in a decoder."""
    return list(node.meta["tenon_elements"])


def keep_elements(node: Any, elements: list[float]) -> None:
    node.meta["tenon_elements"] = elements


def mark_training(graph: Any) -> None:
    for node in graph.nodes:
        node.meta["tenon_trains"] = True


def is_training(graph: Any) -> bool:
    return any("tenon_trains" in node.meta for node in graph.nodes)


def is_for_gradients(node: Any) -> bool:
    """Whether no result of the forward pass depends on it."""
    return "tenon_for_gradients" in node.meta


def mark_for_gradients(node: Any) -> None:
    node.meta["tenon_for_gradients"] = True


def marks(graph: Any) -> list[str]:
    questions = str, duty_of, must_be_rounded, is_decoding, is_for_gradients
    return [str(ask(node)) for node in graph.nodes for ask in questions]


def traced_operands(node: Any) -> list[Any]:
    """The fake tensors that it reads, as they were at `keep_operands` if that ran."""
    if "tenon_operands" in node.meta:
        return list(node.meta["tenon_operands"])
    return [x.meta["val"] for x in node.args if isinstance(x, torch.fx.Node)]


def keep_operands(node: Any) -> None:
    """Inductor may yet pad a saved tensor, and retrace the backward graph with that."""
    node.meta["tenon_operands"] = traced_operands(node)
