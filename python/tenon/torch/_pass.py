"""What Inductor calls: the partitioner of a training graph, and the passes."""

import abc
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch._functorch.partitioners import min_cut_rematerialization_partition
from torch._inductor import custom_graph_pass
from torch._inductor.custom_graph_pass import (
    CustomGraphPass,
    CustomPartitionerFn,
    get_hash_for_files,
)

import tenon
from tenon.torch._decoding import (
    ask_to_decode_again,
    mark_decoders,
    protect_conversions,
)
from tenon.torch._duties import marks
from tenon.torch._groups import Grouping
from tenon.torch._invariance import check, exempt_gradients, isolate
from tenon.torch._masks import restore_masks
from tenon.torch._plan import Plan
from tenon.torch._recomputation import agree, ask_to_save, assume_repeated
from tenon.torch._report import Decision, is_reporting, publish
from tenon.torch._rounding import round_marked
from tenon.torch._steady import restate_scalars
from tenon.torch._ties import protect_ties
from tenon.torch._writing import precision

_InferenceAwarePass: Any = getattr(
    custom_graph_pass, "CustomInferenceAwareGraphPass", None
)
"""From PyTorch 2.12, such a pass is also told `is_inference`."""


class Settings(NamedTuple):
    simulate: bool
    force: bool
    batch_invariant: bool
    is_repeated: bool
    """Whether another compiled graph may compute this one's values again."""


def take_regions(
    graph: Any, *, simulate: bool, force: bool, batch_invariant: bool = False
) -> list[Decision]:
    """Replaces the regions that are worth it with calls of `tenon::region`."""
    if batch_invariant:
        restate_scalars(graph)
    graph.eliminate_dead_code()
    restore_masks(graph)
    mark_decoders(graph, simulate=simulate)
    grouping = Grouping(
        graph, simulate=simulate, force=force, batch_invariant=batch_invariant
    )
    if not batch_invariant:  # Which rounds every value.
        protect_ties(grouping)
    plan = Plan(grouping)
    if batch_invariant:
        check(grouping, plan.taken, plan.refused)
        isolate(grouping, plan.taken)
    decisions = plan.decisions()
    plan.apply()
    round_marked(graph)
    return decisions


class _Pass(_InferenceAwarePass or CustomGraphPass):  # type: ignore[misc]
    """Runs after `earlier`, the pass or passes that the user had in its slot."""

    def __init__(self, earlier: Any, settings: Settings) -> None:
        passes = earlier if isinstance(earlier, list | tuple) else [earlier]
        self._earlier = [each for each in passes if each is not None]
        self._settings = settings

    def __call__(self, graph: Any, **context: bool) -> None:
        for each in self._earlier:
            is_aware = context and isinstance(each, _InferenceAwarePass)
            each(graph, **(context if is_aware else {}))
        self._run(graph)

    @abc.abstractmethod
    def _run(self, graph: Any) -> None: ...

    def uuid(self) -> Any:
        """What Inductor's cache must tell apart; None keeps the cache out."""
        theirs = [isinstance(x, CustomGraphPass) and x.uuid() for x in self._earlier]
        if is_reporting() or not all(theirs):
            return None
        sources = sorted(map(str, Path(tenon.__file__).parent.rglob("*.py")))
        ours = tenon.__version__, get_hash_for_files((*sources,))
        return ours, theirs, (*self._settings,), precision()


class TenonJointPass(_Pass):
    """Comes before Inductor's own rewrites."""

    def _run(self, graph: Any) -> None:
        protect_conversions(graph)


class TenonPass(_Pass):
    def _run(self, graph: Any) -> None:
        simulate, force, batch_invariant, is_repeated = self._settings
        if is_repeated and not batch_invariant:
            assume_repeated(graph, simulate=simulate)
        publish(
            take_regions(
                graph, simulate=simulate, force=force, batch_invariant=batch_invariant
            )
        )


class TenonPartitioner(CustomPartitionerFn):  # type: ignore[misc]
    """Partitions as the user's `earlier` would, or Inductor, and marks the graphs."""

    def __init__(self, earlier: Any, settings: Settings) -> None:
        self._earlier = earlier
        self._settings = settings
        self._marks: list[str] = []

    def __call__(self, joint: Any, inputs: Any, **options: Any) -> Any:
        partition = self._earlier or min_cut_rematerialization_partition
        mark_decoders(joint.graph, simulate=self._settings.simulate)
        ask_to_decode_again(joint.graph)
        ask_to_save(joint.graph)
        modules = forward, backward = partition(joint, inputs, **options)
        if self._settings.batch_invariant:  # Then the two agree as they are.
            exempt_gradients(forward, backward, options["num_fwd_outputs"])
        else:
            self._agree(forward, backward)
        for module in modules:
            self._marks += marks(module.graph)
        return modules

    def _agree(self, forward: Any, backward: Any) -> None:
        simulate, force, *_ = self._settings
        agree(forward.graph, backward.graph, simulate=simulate, force=force)
        for module in (forward, backward):
            module.meta["tenon_agreed"] = True
            # The branch of a `cond`, or a loop's body, runs again to be differentiated.
            for body in module.modules():
                is_graph = isinstance(body, torch.fx.GraphModule)
                if is_graph and "tenon_agreed" not in body.meta:
                    assume_repeated(body.graph, simulate=simulate)

    def uuid(self) -> Any:
        """The key of each graph must cover its marks, which follow from the other."""
        theirs = self._earlier.uuid() if self._earlier else "min-cut"
        return theirs and (theirs, " ".join(self._marks))
