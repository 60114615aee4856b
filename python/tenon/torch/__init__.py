"""The backend of `torch.compile(model, backend="tenon")`, and its report."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tenon.torch._report import Decision, Report, report

__all__ = ["Decision", "Report", "backend", "report"]


def backend(
    graph: Any,
    example_inputs: Sequence[Any],
    *,
    mode: str | None = None,
    options: Mapping[str, Any] | None = None,
) -> Callable[..., Any]:
    """What `torch.compile(model, backend="tenon")` calls for each graph.

    Args:
        graph: Dynamo's `GraphModule`.
        example_inputs: Its inputs.
        mode: One of Inductor's, such as "reduce-overhead".
        options: Inductor's, and two more. "simulate" sends CPU tensors to Tenon's
            simulator, and "force" takes every supported region, whatever the gain.
    """
    # Importing Inductor starts the GPU's driver, after which a process cannot fork.
    from tenon.torch._backend import compile_graph

    return compile_graph(graph, example_inputs, mode, dict(options or {}))
