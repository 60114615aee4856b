"""Times f32 products with TF32 allowed, beside cuBLAS with the same permission."""

import argparse
from pathlib import Path

import torch

import tenon
from benchmarks import cases, data, peers, results
from benchmarks.cases import Case
from benchmarks.programs import program_text
from benchmarks.results import Row
from benchmarks.timing import Graph, Rotation, settle

_LARGE = [f"dense-f32,1,4096,4096,4096,{layout},f32,f32" for layout in ("nn", "nt")]
_LOW_BITS = (1 << 13) - 1
"""Those of an f32 that TF32 lacks."""


def compare(case: Case) -> Row:
    rotation, inputs = Rotation.of(case), data.allocate_inputs(case)
    outputs = data.allocate(case.result, rotation.sets)
    # Factors that need no rounding let the check be as strict as for f32.
    for factor in inputs[0]:
        factor.view(torch.int32).bitwise_and_(~_LOW_BITS)
    function = tenon.compile(program_text(case, static=False), precision="tf32")
    data.check(case, function, inputs[0], outputs[0])
    eager = peers.eager(case)
    eager(*inputs[0])

    graphs = [
        Graph(rotation, lambda turn: function(*inputs[turn], out=outputs[turn])),
        Graph(rotation, lambda turn: eager(*inputs[turn])),
    ]
    settle()
    ours, theirs = (graph.microseconds() for graph in graphs)
    return {
        "family": case.family,
        "case": case.name,
        "sizes": "dynamic",
        "tenon_us": f"{ours:.2f}",
        "eager_us": f"{theirs:.2f}",
        "gpu": torch.cuda.get_device_name(),
    }


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.tf32", description=__doc__)
    default = Path("build/benchmarks/tf32.csv")
    parser.add_argument("-o", "--output", type=Path, default=default)
    output = parser.parse_args().output
    torch.backends.cuda.matmul.allow_tf32 = True
    rows = []
    with torch.cuda.stream(torch.cuda.Stream()):
        for case in cases.select(["dense-f32", *_LARGE]):
            rows.append(compare(case))
            results.write(output, results.COLUMNS, rows)
    print(results.beside_eager(rows), end="")


if __name__ == "__main__":
    main()
