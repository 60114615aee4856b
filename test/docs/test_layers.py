"""Includes run one way, as docs/architecture.md says."""

import functools
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
INCLUDE = re.compile(r'^#include ["<](.+?)[">]', re.M)
SEARCHED = [ROOT / "include", ROOT / "lib/Codegen", ROOT / "runtime"]


def layer(name):
    return [f"include/tenon/{name}/", f"lib/{name}/"]


PLAN = ["llvm/", *layer("Plan")]
DIALECT = [*PLAN, "mlir/", *layer("Dialect")]
TRANSFORMS = [*DIALECT, *layer("Transforms")]
CODEGEN = [*TRANSFORMS, "include/tenon/Codegen/", "lib/Codegen/TargetPass.h"]
FUSION = [*CODEGEN, "lib/Codegen/Fusion/"]
COST = [*FUSION, "lib/Codegen/Cost/"]
EMIT = [*COST, "lib/Codegen/Emit/", "lib/Codegen/Target/DeviceFunction.h"]
TILE = [*EMIT, "lib/Codegen/Tile/"]
C_API = ["include/tenon/tenon.h", "runtime/tenon_internal.h"]

# What the files under each path may include, directly or not.
ALLOWED = {
    **dict.fromkeys(layer("Plan"), PLAN),
    **dict.fromkeys(layer("Dialect"), DIALECT),
    **dict.fromkeys(layer("Transforms"), TRANSFORMS),
    **dict.fromkeys(layer("Reference"), TRANSFORMS + layer("Reference")),
    **dict.fromkeys(layer("Codegen"), TRANSFORMS + layer("Codegen")),
    # Fusion asks the search whether two kernels should be one.
    "lib/Codegen/Fusion/": [
        *FUSION,
        "lib/Codegen/Generators/Search.h",
        "lib/Codegen/Generators/Fingerprint.h",
    ],
    "lib/Codegen/Cost/": COST,
    "lib/Codegen/Emit/": EMIT,
    "lib/Codegen/Tile/": TILE,
    "lib/Codegen/Overlap/": FUSION,
    "lib/Codegen/Generators/": [*TILE, "lib/Codegen/Overlap/Overlap.h"],
    "lib/Codegen/Target/": CODEGEN,
    "runtime/": [*PLAN, *C_API, "include/tenon/Codegen/", "include/tenon/Reference/"],
    "tools/tenon-run/": [
        *C_API,
        "llvm/",
        "include/tenon/Plan/ElementType",
        "include/tenon/Plan/Limits.h",
    ],
    "python/native/": C_API,
}


@functools.cache
def find_includes(file):
    """Tenon's own headers as paths, and LLVM's and MLIR's by their names."""
    found = []
    for name in INCLUDE.findall(file.read_text(encoding="utf-8")):
        paths = [folder / name for folder in [file.parent, *SEARCHED]]
        if name.startswith(("llvm/", "mlir/")):
            found.append(name)
        elif path := next(filter(Path.is_file, paths), None):
            found.append(path.resolve())
    return found


def reach(file):
    reached, pending = set(), [file]
    while pending:
        new = set(find_includes(pending.pop())) - reached
        reached |= new
        pending += [header for header in new if isinstance(header, Path)]
    return {str(header).removeprefix(f"{ROOT}/") for header in reached}


@pytest.mark.parametrize("folder", ALLOWED)
def test_includes(folder):
    files = [p for p in (ROOT / folder).rglob("*") if p.suffix in (".cpp", ".h")]
    assert files
    strays = [
        f"{file.relative_to(ROOT)} includes {header}"
        for file in files
        for header in sorted(reach(file))
        if not header.startswith((folder, *ALLOWED[folder]))
    ]
    assert not strays


def test_only_its_own_folder_names_a_schedule():
    generators = ROOT / "lib/Codegen/Generators"
    # Tile and Mma write one kernel.
    owners = {"Tile": ["Tile", "Tiled"], "Mma": ["Mma", "Tiled"]}
    named = {
        (file, family)
        for file in (ROOT / "lib/Codegen").rglob("*.[ch]*")
        for family in re.findall(
            r"\b([A-Z][a-z]+)ScheduleAttr", file.read_text("utf-8")
        )
    }
    assert named
    for file, family in named:
        folders = [generators / name for name in owners.get(family, [family])]
        assert file.parent in folders, f"{file} names {family}'s schedule"
