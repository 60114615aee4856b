"""Which of a call's inputs it may load while the kernel before it still runs.

Anything may have written a graph's inputs just before it, an optimizer for one. But a
call lets nothing else start until all before it has ended. So once a call has run, the
inputs are settled, unless the graph itself writes them.
"""

from collections.abc import Sequence

from torch.fx.experimental.symbolic_shapes import statically_known_true

from tenon.torch._replace import Replacement
from tenon.torch._translate import Node, fake


def _is_unwritten_input(node: Node) -> bool:
    return node.op == "placeholder" and not any(
        user.op == "call_function" and user.is_impure() for user in node.users
    )


def with_settled_inputs(replacements: Sequence[Replacement]) -> list[Replacement]:
    """Inductor orders the calls, so one surely follows only those that it reads."""
    launched = {
        node
        for each in replacements
        for node in each.outputs[each.call.update_count :]
        if not each.call.apart and statically_known_true(fake(node).numel() > 0)
    }

    def declare(each: Replacement) -> Replacement:
        if launched.isdisjoint(each.inputs):
            return each
        settled = [i for i, x in enumerate(each.inputs) if _is_unwritten_input(x)]
        return each._replace(call=each.call._replace(settled=settled))

    return [*map(declare, replacements)]
