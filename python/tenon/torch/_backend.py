"""Inductor, with Tenon's pass."""

import contextlib
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch._dynamo import compiled_autograd
from torch._inductor import config
from torch._inductor.compile_fx import compile_fx, compile_fx_inner
from torch._subclasses import FakeTensor
from torch.utils._python_dispatch import is_traceable_wrapper_subclass
from torch.utils._pytree import tree_leaves

from tenon.torch import _steady
from tenon.torch._artifact import Artifact
from tenon.torch._decompositions import decompositions, differentiable
from tenon.torch._pass import Settings, TenonJointPass, TenonPartitioner, TenonPass
from tenon.torch._report import Decision, publish
from tenon.torch._translate import why_closed


def _compile_traced(*args: Any, get_decomp_fn: Any = None, **kwargs: Any) -> Any:
    """The table has done its work by now, and would keep Inductor's cache out."""
    return compile_fx_inner(*args, **kwargs)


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


def _gpus(graph: Any, example_inputs: Sequence[Any]) -> set[Any]:
    modules = [x for x in graph.modules() if isinstance(x, torch.fx.GraphModule)]
    values = [x.meta.get("example_value") for m in modules for x in m.graph.nodes]
    tensors = tree_leaves([*example_inputs, *values])
    return {x.device for x in tensors if isinstance(x, torch.Tensor) and x.is_cuda}


def _obstacles(example_inputs: Sequence[Any], gpus: set[Any]) -> Iterator[str]:
    """Why a graph must be Inductor's alone, and so be cached as that."""
    for value in filter(_refuses_custom_ops, example_inputs):
        yield f"an input is of the subclass {type(value).__name__}"
    for reason in filter(None, map(why_closed, gpus)):
        message = f"Tenon leaves a graph to Inductor: {reason}"
        warnings.warn(message, RuntimeWarning, stacklevel=1)
        yield reason


def _is_repeated() -> bool:
    """Whether autograd runs the caller, or will trace its backward graph afresh.

    A reentrant checkpoint runs it within a `Function` and again in the backward
    pass, and those are compiled apart.
    """
    in_function = not (
        torch._C._is_fwd_grad_enabled() or torch.is_inference_mode_enabled()
    )
    return bool(
        in_function
        or torch._C._current_graph_task_id() >= 0
        or torch._dynamo.config.compiled_autograd
        or compiled_autograd.compiled_autograd_enabled
    )


def compile_graph(
    graph: Any,
    example_inputs: Sequence[Any],
    mode: str | None,
    options: dict[str, Any],
    name: str | None,
) -> Callable[..., Any]:
    flags = (_take_flag(options, x) for x in ("simulate", "force", "batch_invariant"))
    simulate, force, batch_invariant = flags
    patches = torch._TorchCompileInductorWrapper(mode, options, None).config
    arguments: dict[str, Any] = {"compile_region_name": name} if name else {}

    gpus = _gpus(graph, example_inputs)
    if obstacle := next(_obstacles(example_inputs, gpus), None):
        if batch_invariant:
            raise RuntimeError(f"The option 'batch_invariant' cannot hold: {obstacle}")
        publish([Decision(False, ("the whole graph",), obstacle)])
    else:
        settings = Settings(simulate, force, batch_invariant, _is_repeated())
        hooks: dict[str, Any] = {"post_grad_custom_pre_pass": TenonPass}
        if simulate or gpus:  # Otherwise the pass has only a report to make.
            hooks["joint_custom_pre_pass"] = TenonJointPass
            hooks["custom_partitioner_fn"] = TenonPartitioner
            # Padding would hide odd sizes, which Tenon takes as they are.
            patches.setdefault("shape_padding", False)
            with config.patch({k: patches[k] for k in patches.keys() & config._config}):
                arguments["decompositions"] = decompositions(simulate=simulate)
            if batch_invariant:
                patches |= _steady.PATCHES
                arguments["decompositions"] |= _steady.DECOMPOSITIONS
        for slot, hook in hooks.items():
            patches[slot] = hook(patches.get(slot, getattr(config, slot)), settings)

    with (
        differentiable(arguments.get("decompositions", {})),
        _steady.tracing(graph) if batch_invariant else contextlib.nullcontext(),
    ):
        compiled: Callable[..., Any] = compile_fx(
            graph, example_inputs, _compile_traced, patches, **arguments
        )
    if torch._functorch.config.bundled_autograd_cache:
        return Artifact(compiled, getattr(graph, "_backend_id", ""))
    return compiled
