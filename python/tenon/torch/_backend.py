"""Inductor, with Tenon's pass."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch._inductor import config
from torch._inductor.compile_fx import compile_fx
from torch._inductor.decomposition import select_decomp_table
from torch._subclasses import FakeTensor
from torch.utils._python_dispatch import is_traceable_wrapper_subclass

from tenon.torch._aten.table import aten
from tenon.torch._pass import TenonPass
from tenon.torch._report import Decision, publish


def decompositions() -> dict[Any, Any]:
    """Inductor's, except those that would turn a thin product into something else."""
    products = (aten.mm, aten.bmm, aten.addmm)
    return {
        op: decompose
        for op, decompose in select_decomp_table().items()
        if getattr(op, "overloadpacket", None) not in products
    }


def _take_flag(options: dict[str, Any], name: str) -> bool:
    flag = options.pop(name, False)
    if not isinstance(flag, bool):
        raise TypeError(f"the option {name!r} must be True or False, not {flag!r}")
    return flag


def _refuses_custom_ops(value: Any) -> bool:
    """PyTorch's check of a graph's first run calls no op on such a subclass."""
    return (
        isinstance(value, torch.Tensor)
        and not is_traceable_wrapper_subclass(value)
        and type(value.data) not in (torch.Tensor, FakeTensor)
    )


def compile_graph(
    graph: Any,
    example_inputs: Sequence[Any],
    mode: str | None,
    options: dict[str, Any],
) -> Callable[..., Any]:
    simulate, force = _take_flag(options, "simulate"), _take_flag(options, "force")
    patches = torch._TorchCompileInductorWrapper(mode, options, None).config

    table = None
    if subclassed := [x for x in example_inputs if _refuses_custom_ops(x)]:
        reason = f"an input is of the subclass {type(subclassed[0]).__name__}"
        publish([Decision(False, ("the whole graph",), reason)])
    else:
        slot = "post_grad_custom_pre_pass"
        earlier = patches.get(slot, getattr(config, slot))
        patches[slot] = TenonPass(earlier, simulate=simulate, force=force)
        # Padding would hide odd sizes, which Tenon takes as they are.
        patches.setdefault("shape_padding", False)
        if simulate or any(getattr(x, "is_cuda", False) for x in example_inputs):
            with config.patch(patches):
                table = decompositions()

    compiled: Callable[..., Any] = compile_fx(
        graph, example_inputs, config_patches=patches, decompositions=table
    )
    return compiled
