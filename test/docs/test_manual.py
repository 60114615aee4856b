"""The manual's examples work, its links resolve, and what is generated is current."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
PAGES = [
    ROOT / "README.md",
    ROOT / "benchmarks/README.md",
    *sorted(ROOT.glob("docs/*.md")),
]
# test/Install follows this one from start to end.
TUTORIAL = ROOT / "docs/writing-a-rewrite.md"
# Their commands build on each other, and show their output.
TRANSCRIPTS = [ROOT / "docs/walkthrough.md", ROOT / "docs/explain.md"]
WIDTH = 116
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.M | re.S)


def read(page):
    return page.read_text(encoding="utf-8")


def find_blocks(page, *languages):
    blocks = [] if page in (TUTORIAL, *TRANSCRIPTS) else BLOCK.findall(read(page))
    return [text for language, text in blocks if language in languages]


def for_each(find):
    """Runs a test for each example that `find` gives for a page."""
    examples = [
        pytest.param(example, id=f"{page.relative_to(ROOT)}-{number}")
        for page in PAGES
        for number, example in enumerate(find(page))
    ]
    assert examples
    return pytest.mark.parametrize("example", examples)


@pytest.fixture
def run(tmp_path):
    """Runs a command in what looks like the checkout, but may be written to."""
    for name in "build", "examples":
        (tmp_path / name).symlink_to(ROOT / name)

    def run(*command, input=None):
        result = subprocess.run(
            command, input=input, cwd=tmp_path, capture_output=True, text=True
        )
        assert result.returncode == 0, result.stderr
        return result.stdout

    return run


def as_function(op):
    """A function around a lone op, whose operands are its arguments."""
    names = re.findall(r"%\w+", op)[1:]
    types = re.findall(r"tensor<.*?>", op)[:-1] + ["index"] * op.count("sizes(")
    arguments = ", ".join(map(": ".join, zip(names, types, strict=True)))
    return f"func.func @f({arguments}) {{\n{op}return\n}}"


@for_each(lambda page: find_blocks(page, "mlir"))
def test_program(example, run):
    if "func.func" in example:
        run(
            "build/bin/tenon-opt",
            "--tenon-import-linalg",
            "--tenon-prepare",
            input=example,
        )
    else:
        run("build/bin/tenon-opt", input=as_function(example))


@for_each(
    lambda page: [b for b in find_blocks(page, "sh", "") if b.startswith("build/bin/")]
)
def test_command(example, run, request):
    if re.search("--tune|--benchmark", example):
        request.getfixturevalue("gpu")
    if "device_function" in example and "CUDA_HOME" not in os.environ:
        pytest.skip("needs CUDA_HOME, for NVRTC")
    run("bash", "-euo", "pipefail", "-c", example)


def find_script(page):
    """A page's Python blocks are one script."""
    return ["\n".join(blocks)] if (blocks := find_blocks(page, "python")) else []


@for_each(find_script)
def test_python(example, run, request):
    if "cuda" in example:
        request.getfixturevalue("gpu")
    run(sys.executable, "-c", example)


def wrap(output):
    """Breaks long lines, if possible before a value or a field."""
    lines = []
    for line in output.splitlines():
        indent = " " * (len(line) - len(line.lstrip()) + 4)
        while len(line) > WIDTH:
            commas = re.finditer(r",( )(?=[%#]|\w+ =)", line[:WIDTH])
            cut = max((c.start(1) for c in commas), default=line.rfind(" ", 0, WIDTH))
            assert cut > len(indent), line
            lines.append(line[:cut])
            line = indent + line[cut + 1 :]
        lines.append(line)
    return "".join(f"{line}\n" for line in lines if line)


def hide_choices(text):
    """What follows from the time model's prices, which each refit may change."""
    text = re.sub(r"(kernel \d+: #tenon\.\w+)<.*?>", r"\1", text, flags=re.S)
    return re.sub(r"(grid|workspace): .*", lambda m: re.sub(r"\d+", "N", m[0]), text)


@pytest.mark.parametrize("page", TRANSCRIPTS, ids=lambda page: page.name)
def test_transcript(page, run, tmp_path):
    """An `mlir` block is the file that its first line names, and a `text` block is
    what the `sh` block before it prints."""
    printed = []

    def follow(block):
        language, text = block.groups()
        if language == "mlir":
            (tmp_path / text.split()[1]).write_text(text, encoding="utf-8")
        elif language == "sh":
            printed.append(run("bash", "-euo", "pipefail", "-c", text))
        else:
            text = wrap(printed.pop())
            assert text
        return f"```{language}\n{text}```"

    current = BLOCK.sub(follow, read(page))
    if os.environ.get("TENON_REWRITE_DOCS"):
        page.write_text(current, encoding="utf-8")
    assert hide_choices(read(page)) == hide_choices(current), (
        "to rewrite the page, run this test with TENON_REWRITE_DOCS=1"
    )


def find_anchors(page):
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", read(page)), re.M)
    return {re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links(page):
    prose = re.sub(r"`[^`]*`", "", BLOCK.sub("", read(page)))
    for link in re.findall(r"\]\((?!https?:)(\S+?)\)", prose):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in find_anchors(target), link


def test_generated_pages(run, tmp_path):
    run(sys.executable, ROOT / "tools/generate_docs.py", ".")
    for name in "ops.md", "passes.md":
        assert read(ROOT / "docs" / name) == read(tmp_path / name), "run ./dev docs"
