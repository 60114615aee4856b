"""Writes each program of the examples and lit tests to a folder, as text and bytecode.

usage: seed_programs.py TENON-OPT FOLDER
"""

import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
FOLDERS = [
    "examples",
    "test/Codegen",
    "test/Dialect",
    "test/Reference",
    "test/Transforms",
]


def main(tenon_opt: str, folder: str) -> None:
    files = sorted(path for top in FOLDERS for path in (ROOT / top).rglob("*.mlir"))
    programs = [
        re.sub(r"(?m)^\s*//.*\n", "", part)
        for path in files
        for part in path.read_text().split("// -----")
    ]
    for index, program in enumerate(programs):
        text = Path(folder, f"{index}.mlir")
        text.write_text(program)
        if index % 4 == 0:
            # The tests of diagnostics have no bytecode.
            bytecode = text.with_suffix(".mlirbc")
            command = [tenon_opt, "--emit-bytecode", str(text), "-o", str(bytecode)]
            subprocess.run(command, check=False, stderr=subprocess.DEVNULL)


if __name__ == "__main__":
    main(*sys.argv[1:])
