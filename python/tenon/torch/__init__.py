"""The backend of `torch.compile(model, backend="tenon")`, its report, and a loader of
quantised models."""

import os
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from tenon.torch._report import Decision, Report, report

__all__ = ["Decision", "Report", "backend", "load_quantized", "report"]

_OLDEST, _NEWEST = (2, 9), (2, 16)
"""The backend reaches into Inductor, so another release could be silently wrong."""


def _is_supported(torch: Any) -> bool:
    return _OLDEST <= tuple(map(int, torch.__version__.split(".")[:2])) <= _NEWEST


if "torch" in sys.modules and _is_supported(sys.modules["torch"]):
    # Code that Inductor saved may call the op without asking for the backend.
    from tenon.torch import _op  # noqa: F401


def backend(
    graph: Any,
    example_inputs: Sequence[Any],
    *,
    mode: str | None = None,
    options: Mapping[str, Any] | None = None,
    name: str | None = None,
) -> Callable[..., Any]:
    """What `torch.compile(model, backend="tenon")` calls for each graph.

    Args:
        graph: Dynamo's `GraphModule`.
        example_inputs: Its inputs.
        mode: One of Inductor's, such as "reduce-overhead".
        options: Inductor's, and three more. "batch_invariant" gives a sequence the
            same bits in any batch, "simulate" sends CPU tensors to Tenon's simulator,
            and "force" takes every supported region, whatever the gain.
        name: What `torch.compile` was told to call the graph.

    Raises:
        RuntimeError: This release of PyTorch is not one that the backend supports, or
            "batch_invariant" cannot hold for an op.
    """
    import torch

    if not _is_supported(torch):
        oldest, newest = (".".join(map(str, end)) for end in (_OLDEST, _NEWEST))
        raise RuntimeError(
            f"Tenon's backend supports PyTorch {oldest} to {newest}, but this is "
            f"{torch.__version__}. Install one of those, or use backend='inductor'."
        )

    # Importing Inductor starts the GPU's driver, after which a process cannot fork.
    from tenon.torch._backend import compile_graph

    return compile_graph(graph, example_inputs, mode, dict(options or {}), name)


def load_quantized(
    folder: str | os.PathLike[str], *, device: Any = None, dtype: Any = None
) -> Any:
    """A model of transformers from a compressed-tensors, GPTQ or AWQ checkpoint.

    Its linear layers hold the packed tensors as plain buffers, and decode them in each
    call, which is fast only under this backend. It is frozen, and in `eval` mode.

    Args:
        folder: Has config.json and the .safetensors files.
        device: By default PyTorch's.
        dtype: Of the activations and the other weights; by default the checkpoint's.

    Raises:
        FileNotFoundError: The folder lacks a file.
        ValueError: The scheme is unknown, or a tensor is missing or does not fit.
    """
    from tenon.torch._checkpoints import load

    return load(Path(folder).expanduser(), device, dtype)
