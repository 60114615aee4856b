"""What `pip install` gives a user. `./dev check` and `check-deep` run this."""

import platform
import re
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
TANH = """
func.func @f(%x: tensor<64xf32>) -> tensor<64xf32> {
  %y = math.tanh %x : tensor<64xf32>
  return %y : tensor<64xf32>
}
"""

# What manylinux_2_34 guarantees.
SYSTEM_LIBRARIES = {"libc", "libm", "libgcc_s", "libstdc++", "libz", "ld-linux-x86-64"}
NEWEST_VERSIONS = {
    "GLIBC": "2.34",
    "GLIBCXX": "3.4.29",
    "CXXABI": "1.3.13",
    "GCC": "7.0.0",
    "ZLIB": "1.2.9",
}


def parse_version(text):
    return tuple(map(int, text.split(".")))


needs_old_glibc = pytest.mark.skipif(
    parse_version(platform.libc_ver()[1]) > (2, 36),
    reason="only a build on glibc 2.36 or older runs on 2.34",
)


@pytest.fixture
def wheel(pytestconfig):
    source = pytestconfig.getoption("--install")
    return Path(source) if source.endswith(".whl") else pytest.skip("not a wheel")


@pytest.fixture(params=["_native*.so", "lib/libtenon.so", "bin/tenon-run"])
def elf(installed, request):
    """What readelf says of each binary's dependencies."""
    (path,) = (installed.site / "tenon").glob(request.param)
    command = ["readelf", "--dynamic", "--version-info", path]
    return subprocess.check_output(command, text=True, env={"LC_ALL": "C"})


def test_size(wheel):
    assert wheel.stat().st_size < 45_000_000


@needs_old_glibc
def test_platform_tag(wheel):
    assert "manylinux_2_34_" in wheel.name


def test_needs_only_system_libraries(elf):
    needed = set(re.findall(r"Shared library: \[(.*)\.so", elf))
    assert "libc" in needed
    assert needed <= SYSTEM_LIBRARIES | {"libtenon"}


def test_searches_only_the_package(elf):
    for path in re.findall(r"Library r(?:un)?path: \[(.*)\]", elf):
        assert all(folder.startswith("$ORIGIN") for folder in path.split(":"))


@needs_old_glibc
def test_symbol_versions(elf):
    versions = re.findall(r"Name: (\w+?)_(\S+)", elf)
    assert "GLIBC" in dict(versions)
    for library, version in versions:
        assert parse_version(version) <= parse_version(NEWEST_VERSIONS[library])


def test_python(installed):
    script = f"""
import numpy as np, tenon
x = np.linspace(-3, 3, 64, dtype=np.float32)
np.testing.assert_allclose(tenon.compile({TANH!r})(x), np.tanh(x), rtol=1e-6)
print(open("/proc/self/maps").read())
"""
    mapped = installed.run("python", "-c", script)
    assert str(installed.site / "tenon/lib/libtenon.so") in mapped
    assert not re.search("libLLVM|libMLIR|libtorch", mapped)


def test_backend_is_registered(installed):
    script = """
import importlib.metadata, importlib.util
(entry,) = importlib.metadata.entry_points(group="torch_dynamo_backends")
print(entry.name, importlib.util.find_spec(entry.module).origin)
"""
    found = installed.run("python", "-c", script)
    assert found == f"tenon {installed.site}/tenon/torch/__init__.py\n"


def test_tenon_run(installed):
    run = ["tenon-run", "-", "--device", "sim", "--check"]
    assert "check: passed" in installed.run(*run, input=TANH)
    assert "error" in installed.run(*run, input="no program", status=1)


def test_libdevice_comes_with_it(installed):
    compile = ["tenon-run", "-", "--target", "sm_90", "--emit", "isa", "-o", "f.ptx"]
    every_op = (ROOT / "test/Compatibility/Inputs/0.1/math.mlir").read_text()
    for element in "f64", "f32":
        installed.run(*compile, input=every_op.replace("f32", element))
    assert "ex2.approx" in (installed.root / "f.ptx").read_text()

    # It was that copy, and not the toolkit's that this host may have.
    (libdevice,) = installed.site.glob("nvidia/*/nvvm/libdevice/libdevice.10.bc")
    bitcode = libdevice.read_bytes()
    libdevice.write_bytes(b"no bitcode")
    try:
        assert str(libdevice) in installed.run(*compile, input=TANH, status=1)
    finally:
        libdevice.write_bytes(bitcode)


def test_c_library(installed):
    prefix = installed.site / "tenon"
    example = ROOT / "examples/embedding/linear.c"
    flags = [f"-I{prefix}/include", f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib"]
    output = installed.root / "bin/linear"
    subprocess.run(["clang", example, *flags, "-ltenon", "-o", output], check=True)
    assert "y[1] = 654 -6" in installed.run("linear")
