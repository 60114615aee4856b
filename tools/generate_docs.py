"""Writes the pages of the manual that come from ODS. `./dev docs` runs this."""

import argparse
import re
import shutil
import subprocess
from pathlib import Path

INCLUDE = Path(__file__).resolve().parents[1] / "include"
NOTICE = "<!-- `./dev docs` generates this page from include/tenon. -->\n"

OPS = """
# Ops

Each operand and result is a ranked tensor, except for the `sizes` of `broadcast` and
`iota`. Where two sizes must be equal, a `?` passes the verifier and is checked at
launch.
[dialect.md](dialect.md) shows how programs are put together, and
[numerics.md](numerics.md) how they round.
"""

PASSES = """
# Passes

These are flags of `tenon-opt`. [architecture.md](architecture.md#stages) gives their
order, which `--tenon-pipeline` runs, and says
[which names will stay](architecture.md#what-stays-compatible).
"""


def describe(source: str, kind: str) -> str:
    """What mlir-tblgen has to say of the ops or the passes in a file."""
    tablegen = Path(shutil.which("mlir-tblgen") or "mlir-tblgen").resolve()
    includes = [f"-I{INCLUDE}", f"-I{tablegen.parents[1] / 'include'}"]
    command = [
        str(tablegen),
        f"-gen-{kind}-doc",
        *includes,
        f"{INCLUDE}/tenon/{source}",
    ]
    text = subprocess.check_output(command, encoding="utf-8")
    return text[text.index("\n###") :].rstrip() + "\n"


def describe_ops() -> str:
    text = describe("Dialect/Ops.td", "op")
    # The traits and the tables of types are nearly the same for every op.
    text = re.sub(r"\nTraits: .*?(?=\n### |\Z)", "", text, flags=re.S)
    return text.replace("\n### ", "\n## ")


def describe_passes() -> str:
    tensors = describe("Transforms/Passes.td", "pass")
    kernels = describe("Codegen/Passes.td", "pass")
    text = f"\n## On tensors\n{tensors}\n## On kernels\n{kernels}"
    return text.replace("### `-", "### `--")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the pages go")
    folder = parser.parse_args().folder
    pages = {"ops.md": OPS + describe_ops(), "passes.md": PASSES + describe_passes()}
    for name, text in pages.items():
        (folder / name).write_text(NOTICE + text, encoding="utf-8")


if __name__ == "__main__":
    main()
