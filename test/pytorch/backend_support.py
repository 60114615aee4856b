"""What the backend's tests share."""

import re

import torch

import tenon.torch
from tenon.torch import _op


def record_programs(set_attribute):
    """A list to which the op then adds each program that it has run."""
    programs, load = [], _op.load

    def load_recorder(encoded):
        call, function = load(encoded)

        def run(*args, **options):
            results = function(*args, **options)
            programs.append(call.program)
            return results

        return call, run

    set_attribute(_op, "load", load_recorder)
    return programs


def count_products(programs):
    return len(re.findall(r"tenon\.(?:batch_)?matmul", "".join(programs)))


def count_reductions(programs):
    return len(re.findall(r"tenon\.(?:reduce|arg_reduce|any)", "".join(programs)))


def compiled(function, dynamic=None, **options):
    options = {"simulate": True, "force": True} | options
    return torch.compile(
        function, backend="tenon", options=options, fullgraph=True, dynamic=dynamic
    )


def run_whole(function, *args, **options):
    """Calls it compiled, and demands that Tenon took every product and reduction."""
    with tenon.torch.report() as report:
        result = compiled(function, **options)(*args)
    assert_all_taken(report)
    return result


def assert_all_taken(report):
    assert report.decisions, "the graph has no product or reduction"
    assert all(decision.taken for decision in report.decisions), str(report)
